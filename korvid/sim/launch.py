"""Starting the simulated server in a process of its own."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path


@contextlib.asynccontextmanager
async def simulated() -> AsyncIterator[Path]:
    """Yields a kubeconfig for it."""
    raise NotImplementedError
    yield
