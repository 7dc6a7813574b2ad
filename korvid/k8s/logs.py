"""Reading a container's log."""

from korvid.k8s.api import Api, Params
from korvid.k8s.resources import Ref


async def read_log(
    api: Api, pod: Ref, *, previous: bool = False, tail: int = 200, since_seconds: int | None = None
) -> str:
    """The last lines of `pod.container`, once."""
    params: Params = {
        "container": pod.container,
        "previous": previous,
        "tailLines": tail,
        "sinceSeconds": since_seconds,
    }
    return (await api.get_bytes(pod.path("log"), params)).decode(errors="replace")
