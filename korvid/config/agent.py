"""The `agent` section."""

import os
from typing import Any, Literal, get_args

import attrs

from korvid.config.checks import at_least
from korvid.errors import KorvidError, did_you_mean

ProviderName = Literal[
    "", "openai", "openai-compatible", "azure", "anthropic", "gemini", "ollama", "claude-code", "copilot"
]


@attrs.frozen
class Prices:
    """Dollars for a million tokens. Cached input costs as much as other input unless it is given."""

    input: float | None = attrs.field(default=None, validator=at_least(0))
    output: float | None = attrs.field(default=None, validator=at_least(0))
    cached_input: float | None = attrs.field(default=None, validator=at_least(0))

    def __attrs_post_init__(self) -> None:
        if (self.input is None) != (self.output is None):
            raise ValueError("give both input and output")


@attrs.frozen
class MonitorSettings:
    enabled: bool = False
    interval: float = attrs.field(default=300, validator=at_least(1))  # seconds


@attrs.frozen
class AgentSettings:
    enabled: bool = True
    disable_in_protected: bool = False

    provider: ProviderName = ""
    model: str = ""
    base_url: str = ""
    api_key_env: str = ""
    api_version: str = ""  # Azure's dated API
    reasoning_effort: str = ""
    timeout_seconds: float = attrs.field(default=120, validator=at_least(1))  # the longest silence of the model
    prices: Prices = attrs.Factory(Prices)

    context_window: int | None = attrs.field(default=None, validator=at_least(4096))
    max_output_tokens: int | None = attrs.field(default=None, validator=at_least(16))
    max_iterations: int = attrs.field(default=15, validator=at_least(1))
    max_result_tokens: int = attrs.field(default=2000, validator=at_least(200))
    max_tokens_per_session: int = attrs.field(default=200_000, validator=at_least(1))
    log_lines: int = attrs.field(default=100, validator=at_least(1))
    events: int = attrs.field(default=30, validator=at_least(1))

    anonymize: bool = False
    context: str = ""  # a kubeconfig context for the agent's reads
    impersonate: str = ""  # a user for the agent's reads
    mirror: bool = True  # show each read on screen
    monitor: MonitorSettings = attrs.Factory(MonitorSettings)

    @property
    def window(self) -> int:
        """The tokens that one request and its answer may take. A model that may be local is taken to be small."""
        return self.context_window or (8192 if self.provider in ("ollama", "openai-compatible") else 128_000)

    @property
    def output_tokens(self) -> int:
        return self.max_output_tokens or min(self.window // 8, 8192)

    def with_environment(self) -> "AgentSettings":
        """KORVID_PROVIDER and KORVID_MODEL win over the file."""
        provider: Any = os.environ.get("KORVID_PROVIDER", "").strip() or self.provider
        if provider not in (known := get_args(ProviderName)):
            raise KorvidError(f"KORVID_PROVIDER: no provider {provider!r}{did_you_mean(provider, known)}")
        chosen = attrs.evolve(self, provider=provider)
        if self.provider not in ("", provider):
            # These describe the file's provider; another's key must never go to its address.
            chosen = attrs.evolve(chosen, model="", base_url="", api_key_env="", api_version="", prices=Prices())
        model = os.environ.get("KORVID_MODEL", "").strip() or chosen.model
        return (
            chosen
            if model == chosen.model
            else attrs.evolve(chosen, model=model, prices=Prices() if chosen.model else chosen.prices)
        )
