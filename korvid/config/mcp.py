"""The `mcp` section."""

import re

import attrs


@attrs.frozen
class ServerSettings:
    enabled: bool = True
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = attrs.field(factory=dict, repr=False)
    inherit_env: tuple[str, ...] = ("PATH", "HOME")
    url: str = ""
    token_env: str = ""
    tools: tuple[str, ...] = ()  # none means all
    read_only_tools: tuple[str, ...] = ()
    timeout_seconds: float = 30

    def __attrs_post_init__(self) -> None:
        if self.enabled and bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.url and (self.args or self.env):
            raise ValueError("args and env go with command, not with url")
        if self.command and self.token_env:
            raise ValueError("token_env goes with url; for a command, name the variable in inherit_env")
        if not 1 <= self.timeout_seconds <= 3600:
            raise ValueError("timeout_seconds must be from 1 to 3600")
        for field in ("inherit_env", "tools", "read_only_tools"):
            if any(re.search(r"[,\s*]", name) for name in getattr(self, field)):
                raise ValueError(f"{field}: write whole names, several as a list such as [one, two]")


@attrs.frozen
class McpSettings:
    servers: dict[str, ServerSettings] = attrs.Factory(dict)
    max_result_tokens: int = 8000  # of what `korvid mcp` gives a host

    def __attrs_post_init__(self) -> None:
        if self.max_result_tokens < 200:
            raise ValueError("max_result_tokens must be at least 200")
        for name in self.servers:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,23}", name):
                raise ValueError(f"{name!r}: a server's name is a letter, then up to 23 letters, digits, - or _")
