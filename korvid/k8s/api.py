"""Requests to one API server, as one identity."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import trio

from korvid.k8s.credentials import Credential, Credentials
from korvid.k8s.errors import ClusterError, SignInNeeded, Unreachable, refusal
from korvid.k8s.kubeconfig import Context, is_set
from korvid.nursery.threads import ThreadStream, in_thread

if TYPE_CHECKING:
    from korvid.k8s.transport import Reply, Transport

T = TypeVar("T")
Params = Mapping[str, str | int | bool | list[str] | None]
JSON = "application/json"
TIMEOUT = 30


def target(path: str, params: Params | None = None) -> str:
    """A path with its query. Parameters that are None, empty or False are left out."""
    kept = {
        key: "true" if value is True else value
        for key, value in (params or {}).items()
        if value is not None and value is not False and value != ""
    }
    return f"{path}?{urlencode(kept, doseq=True)}" if kept else path


def decode(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ClusterError("the server's answer is not JSON; is a proxy or a sign-in page in the way?") from None


class Api:
    """Reads are here; `writes` has the one function that mutates."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.credentials = Credentials(context)
        self._transport: Transport | None = None
        self._certificate = b""
        self._connecting = trio.Lock()
        self._clock_offset = 0.0

    def now(self) -> float:
        """The server's time, which is what its timestamps are relative to."""
        return time.time() + self._clock_offset

    async def get(
        self, path: str, params: Params | None = None, *, accept: str = JSON, timeout: float = TIMEOUT
    ) -> Any:
        return decode(await self.get_bytes(path, params, accept=accept, timeout=timeout))

    async def get_bytes(
        self, path: str, params: Params | None = None, *, accept: str = "*/*", timeout: float = TIMEOUT
    ) -> bytes:
        async with self.stream(path, params, iter, accept=accept, timeout=timeout, silence=timeout) as stream:
            return b"".join([chunk async for chunks in stream for chunk in chunks])

    @contextlib.asynccontextmanager
    async def stream(
        self,
        path: str,
        params: Params | None,
        parse: Callable[[Iterator[bytes]], Iterable[T]],
        *,
        accept: str = "*/*",
        timeout: float = TIMEOUT,
        silence: float | None = None,
        backlog: int = 64,
    ) -> AsyncIterator[ThreadStream[T]]:
        """GET, with the body's chunks passed through `parse` in a thread. Leaving the block shuts the socket.

        `timeout` is for the headers; `silence` is the longest pause in the body, by default endless.
        """
        reply = await self.open("GET", target(path, params), accept=accept, timeout=timeout)
        reply.allow_silence(silence)

        def produce() -> Iterator[T]:
            with contextlib.closing(reply):
                yield from parse(reply.chunks())

        with ThreadStream(produce, reply.interrupt, backlog) as stream:
            yield stream

    async def review(self, kind: str, spec: Mapping[str, Any]) -> dict[str, Any]:
        """Ask a question that is posted and stores nothing, such as a SelfSubjectAccessReview; returns its status."""
        if not kind.endswith("Review"):
            raise ValueError(f"{kind} is not a review")
        version = "authentication.k8s.io/v1" if kind == "SelfSubjectReview" else "authorization.k8s.io/v1"
        body = {"apiVersion": version, "kind": kind} | ({"spec": spec} if spec else {})
        reply = await self.open("POST", f"/apis/{version}/{kind.lower()}s", body=body)
        return dict(decode(await in_thread(reply.read)).get("status") or {})

    async def open(
        self,
        method: str,
        url: str,
        *,
        body: Any = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = TIMEOUT,
    ) -> "Reply":
        """A successful reply with its body unread. Only a 401, which changed nothing, is sent again."""
        credential = await self.credentials.current()
        headers = [("Accept", accept), *([("Content-Type", content_type)] if body is not None else [])]
        if not is_set(self.context.cluster, "disable-compression"):
            headers.append(("Accept-Encoding", "gzip"))
        for last_try in (False, True):
            transport = await self._transport_for(credential)
            reply = await in_thread(_send, transport, method, url, headers + self.headers(credential), body, timeout)
            self._set_clock(reply.headers.get("Date"))
            if reply.status < 300:
                return reply
            problem = await in_thread(reply.read)
            if reply.status != 401:
                raise refusal(reply.status, problem)
            if not last_try:
                self.credentials.refused(credential)
                used, credential = credential, await self.credentials.current()
                if (credential.authorization, credential.certificate) == (used.authorization, used.certificate):
                    break
        raise SignInNeeded(f"authentication expired: {self.credentials.advice}")

    def headers(self, credential: Credential) -> list[tuple[str, str]]:
        """What says who is asking, for every request and upgrade."""
        user = self.context.user
        headers = [("User-Agent", "korvid"), ("Authorization", credential.authorization)]
        headers += [("Impersonate-User", user.get("as", "")), ("Impersonate-Uid", user.get("as-uid", ""))]
        headers += [("Impersonate-Group", group) for group in user.get("as-groups") or []]
        for key, values in (user.get("as-user-extra") or {}).items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        if not all(str(value).isprintable() for _, value in headers):
            raise ClusterError("a name to impersonate holds a control character")
        # Header bytes are sent as Latin-1, and the server reads them as UTF-8.
        return [(name, str(value).encode().decode("latin-1")) for name, value in headers if value]

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    async def _transport_for(self, credential: Credential) -> "Transport":
        async with self._connecting:
            if self._transport is None or credential.certificate != self._certificate:
                self.close()
                self._transport = await in_thread(_connect, self.context, credential)
                self._certificate = credential.certificate
            return self._transport

    def _set_clock(self, date: str | None) -> None:
        with contextlib.suppress(TypeError, ValueError):
            offset = parsedate_to_datetime(date or "").timestamp() + 0.5 - time.time()
            if abs(offset - self._clock_offset) > 5:  # less is the header's rounding, or a slow reply
                self._clock_offset = offset


def _connect(context: Context, credential: Credential) -> "Transport":
    from korvid.k8s.transport import Transport  # slow to import, so not on the main thread

    return Transport(context, credential.certificate, credential.key)


def _send(
    transport: "Transport", method: str, url: str, headers: list[tuple[str, str]], body: Any, timeout: float
) -> "Reply":
    started = time.monotonic()
    try:
        reply = transport.send(method, url, headers, body, timeout)
    except Unreachable:
        # A kept connection may have been closed just as it was reused. Reading twice is harmless.
        if method != "GET" or time.monotonic() - started > 1:
            raise
        reply = transport.send(method, url, headers, body, timeout)
    try:
        trio.from_thread.check_cancelled()
    except trio.Cancelled:
        reply.close()
        raise
    return reply
