"""The one function that changes a cluster. Only `changes` may import it."""

import json
import re
from typing import Any

from korvid.k8s.api import JSON, Api, Params, decode, target
from korvid.k8s.errors import ClusterError, Unreachable
from korvid.nursery.threads import in_thread

_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


async def write(
    api: Api, method: str, path: str, params: Params | None = None, body: Any = None, content_type: str = JSON
) -> tuple[Any, list[str]]:
    """Send once and never again: the answer and its warnings. After `Unreachable`, whether it landed is unknown."""
    if content_type.endswith("+yaml"):
        # JSON is YAML, but for surrogate pairs, which must not be escaped, and these characters, which must.
        body = _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(body, ensure_ascii=False)).encode()
    reply = await api.open(method, target(path, params), body=body, content_type=content_type)
    warnings = [re.sub(r"\\(.)", r"\1", text) for text in _WARNING.findall(reply.headers.get("Warning", ""))]
    answer = await in_thread(reply.read)
    try:
        return decode(answer) if answer else {}, warnings
    except ClusterError as error:
        raise Unreachable(str(error)) from None
