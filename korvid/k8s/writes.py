"""The one function that changes a cluster. Only `changes` may import it."""

from typing import Any

from korvid.k8s.api import JSON, Api, Params, decode, target
from korvid.nursery.threads import in_thread


async def write(
    api: Api, method: str, path: str, params: Params | None = None, body: Any = None, content_type: str = JSON
) -> Any:
    """Send once and never again. After `Unreachable`, whether it landed is unknown."""
    reply = await api.open(method, target(path, params), body=body, content_type=content_type)
    return decode(await in_thread(reply.read))
