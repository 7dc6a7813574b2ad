"""The `agent` section."""

import attrs


@attrs.frozen
class AgentSettings:
    enabled: bool = True
