"""Starting the simulated server in a process of its own."""

import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import trio

from korvid.errors import KorvidError

CONTEXT = "demo"


@contextlib.asynccontextmanager
async def simulated(*arguments: str) -> AsyncIterator[Path]:
    """Yields a kubeconfig for it. The server ends when its input closes, so it cannot outlive this process."""
    argv = [sys.executable, "-m", "korvid.sim", *arguments]
    # Its own session keeps the terminal's Ctrl-C and Ctrl-Z from it.
    process = await trio.lowlevel.open_process(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    )
    assert process.stdio
    try:
        port = (await process.stdio.receive_some()).strip()
        if not port.isdigit():
            raise KorvidError(f"the simulated cluster did not start; see why with: {' '.join(argv)}")
        kubeconfig = {
            "current-context": CONTEXT,
            "clusters": [{"name": CONTEXT, "cluster": {"server": f"http://127.0.0.1:{int(port)}"}}],
            "users": [{"name": CONTEXT, "user": {}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT, "namespace": "shop"}}],
        }
        with tempfile.NamedTemporaryFile("w", prefix="korvid-demo-") as file:
            json.dump(kubeconfig, file)
            file.flush()
            yield Path(file.name)
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.stdio.aclose()
            await process.wait()
