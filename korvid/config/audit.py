"""The `audit` section."""

import attrs


@attrs.frozen
class AuditSettings:
    max_megabytes: int = 50
