"""Adapters for models. None is the default, and each is imported when it is first used."""

import contextlib
import importlib
from collections.abc import AsyncIterator

from korvid.agent.providers.base import Model, Provider, ProviderError
from korvid.config.settings import Settings
from korvid.nursery.threads import in_thread

# These run their own loop and have their own default model.
_PROGRAMS = {"claude-code": "claude", "copilot": "copilot"}


def open_provider(settings: Settings) -> Provider | None:
    """The provider that the settings or KORVID_PROVIDER name, if any. Nothing is started or sent until `connect`."""
    agent = settings.agent.with_environment()
    if not agent.provider:
        return None
    if not agent.model and agent.provider not in _PROGRAMS:
        raise ProviderError(f"{agent.provider} needs a model: set agent.model or KORVID_MODEL")

    @contextlib.asynccontextmanager
    async def connect() -> AsyncIterator[Model]:
        adapter = await in_thread(importlib.import_module, f"{__name__}.{_PROGRAMS.get(agent.provider, 'remote')}")
        async with adapter.connect(agent, settings.network.ca_bundle) as model:
            yield model

    return Provider(agent.provider, agent.model, connect)
