"""The one function that changes a cluster. Only `changes` may import it."""

import re
from typing import Any

from korvid.k8s.api import JSON, Api, Params, decode, target
from korvid.k8s.errors import ClusterError, Unreachable
from korvid.nursery.threads import in_thread

_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


async def write(
    api: Api, method: str, path: str, params: Params | None = None, body: Any = None, content_type: str = JSON
) -> tuple[Any, list[str]]:
    """Send once and never again: the answer and its warnings. After `Unreachable`, whether it landed is unknown."""
    reply = await api.open(method, target(path, params), body=body, content_type=content_type)
    warnings = [re.sub(r"\\(.)", r"\1", text) for text in _WARNING.findall(reply.headers.get("Warning", ""))]
    answer = await in_thread(reply.read)
    try:
        return decode(answer) if answer else {}, warnings
    except ClusterError as error:
        raise Unreachable(str(error)) from None
