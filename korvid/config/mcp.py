"""The `mcp` section."""

import attrs


@attrs.frozen
class McpSettings:
    servers: dict[str, dict[str, str]] = attrs.Factory(dict)
