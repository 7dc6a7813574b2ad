"""Kubernetes's numbered channels over a WebSocket, by the same route and identity as every other request.

The protocol object does no I/O and nothing reads in the background, so a slow reader slows the sender and
cancelling only closes a socket.
"""

import contextlib
import socket
import ssl
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from urllib.parse import urlsplit

import trio
from websockets.client import ClientProtocol
from websockets.exceptions import WebSocketException
from websockets.frames import Frame, Opcode
from websockets.http11 import Response
from websockets.protocol import State
from websockets.proxy import parse_proxy
from websockets.trio.client import connect_http_proxy, connect_socks_proxy
from websockets.typing import Subprotocol
from websockets.uri import WebSocketURI, parse_uri

from korvid.k8s.api import Api, Params, target
from korvid.k8s.credentials import Credential
from korvid.k8s.errors import ClusterError, SignInNeeded, Unreachable, refusal
from korvid.k8s.tls import proxy_url, tls_context
from korvid.nursery.threads import in_thread

V4, V5 = "v4.channel.k8s.io", "v5.channel.k8s.io"
OPEN_SECONDS = 15
PING_SECONDS = 10  # after this much silence a ping goes out, and after as much again the connection counts as lost
# A ping queues behind data, so past this much it may only be waiting for a program that is slow to read.
_UNREAD_EXCUSE = 16 << 10
_CHUNK = 1 << 18


class Channels:
    """One task may receive while any number send."""

    def __init__(self, stream: trio.abc.Stream, protocol: ClientProtocol) -> None:
        self._stream, self._protocol = stream, protocol
        self._sending = trio.StrictFIFOLock()
        self._messages: deque[tuple[int, bytes]] = deque()
        self._channel = 0
        self._sent = self._confirmed = 0
        self._pong = trio.Event()

    @property
    def version(self) -> str:
        return self._protocol.subprotocol or ""

    async def send(self, channel: int, data: bytes) -> None:
        """Once the connection has ended this does nothing; `receive` tells why, after what is still unread."""
        async with self._sending:
            if self._protocol.state is State.OPEN:
                self._sent += len(data)
                self._protocol.send_binary(bytes([channel]) + data)
                await self._flush()

    async def delivered(self) -> None:
        """Wait until the other end has read all that was sent. Another task must be receiving."""
        async with self._sending:
            await self._ping()
        while self._confirmed < self._sent:
            await self._pong.wait()

    async def receive(self) -> tuple[int, bytes] | None:
        """A channel's number and some of its bytes, or None at an orderly end."""
        pinged = False
        while not self._messages:
            if self._protocol.close_rcvd:
                return None
            if self._protocol.state is not State.OPEN:
                raise Unreachable("the connection was lost")
            with trio.move_on_after(PING_SECONDS) as silence:
                self._take(await self._read())
            if silence.cancelled_caught and pinged and self._sent - self._confirmed < _UNREAD_EXCUSE:
                raise Unreachable("the connection went silent")
            pinged = silence.cancelled_caught
            # Never wait for a sender: it may be waiting for us to read.
            if not self._sending.locked() and (pinged or self._protocol.writes):
                self._sending.acquire_nowait()
                try:
                    await (self._ping() if pinged else self._flush())
                finally:
                    self._sending.release()
        return self._messages.popleft()

    async def handshake(self, headers: list[tuple[str, str]]) -> Response:
        request = self._protocol.connect()
        request.headers.update(headers)
        self._protocol.send_request(request)
        await self._flush()
        while not (events := await self._read()):
            if self._protocol.handshake_exc:
                raise Unreachable("the connection was cut")
        response, *frames = events
        assert isinstance(response, Response)
        self._take(frames)
        return response

    async def _read(self) -> Sequence[object]:
        try:
            data = await self._stream.receive_some(_CHUNK)
        except trio.BrokenResourceError:
            data = b""
        if data:
            self._protocol.receive_data(data)
        else:
            self._protocol.receive_eof()
        return self._protocol.events_received()

    def _take(self, frames: Sequence[object]) -> None:
        for frame in frames:
            assert isinstance(frame, Frame)
            data = bytes(frame.data)
            if frame.opcode is Opcode.BINARY and data:
                self._channel, data = data[0], data[1:]
            if frame.opcode in (Opcode.BINARY, Opcode.CONT) and data:
                self._messages.append((self._channel, data))
            elif frame.opcode is Opcode.PONG and data.isdigit():
                self._confirmed = int(data)
                self._pong.set()
                self._pong = trio.Event()

    async def _ping(self) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_ping(b"%d" % self._sent)
            await self._flush()

    async def _flush(self) -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            await self._stream.send_all(b"".join(self._protocol.data_to_send()))


class Dialer:
    """Opens WebSockets to one server. Keep it to open many, since it remembers the TLS set-up."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._route: tuple[bytes, str, ssl.SSLContext] | None = None
        self._preparing = trio.Lock()

    @contextlib.asynccontextmanager
    async def open(self, path: str, params: Params, versions: Sequence[str]) -> AsyncIterator[Channels]:
        api, refused = self._api, None
        for _ in range(2):
            credential = await api.credentials.current()
            if refused == (credential.authorization, credential.certificate):
                break
            async with contextlib.AsyncExitStack() as stack:
                with self._reaching():
                    uri = parse_uri("ws" + api.context.server.removeprefix("http") + target(path, params))
                    stream = await self._connect(uri, credential, stack)
                    protocol = ClientProtocol(uri, subprotocols=[*map(Subprotocol, versions)], max_size=16 << 20)
                    channels = Channels(stream, protocol)
                    response = await channels.handshake(api.headers(credential))
                if response.status_code == 401:
                    api.credentials.refused(credential)
                    refused = credential.authorization, credential.certificate
                    continue
                if response.status_code >= 400:
                    raise refusal(response.status_code, bytes(response.body))
                if protocol.handshake_exc or not channels.version:
                    raise ClusterError("the server did not agree to a WebSocket; does a proxy on the way block them?")
                yield channels
                return
        raise SignInNeeded(f"authentication expired: {api.credentials.advice}")

    async def _connect(
        self, uri: WebSocketURI, credential: Credential, stack: contextlib.AsyncExitStack
    ) -> trio.abc.Stream:
        context = self._api.context
        async with self._preparing:
            if self._route is None or self._route[0] != credential.certificate:
                tls = await in_thread(tls_context, context, credential.certificate, credential.key)
                self._route = credential.certificate, await in_thread(proxy_url, context), tls
            _, proxy, tls = self._route
        stream: trio.abc.Stream
        if not proxy:
            stream = await trio.open_tcp_stream(uri.host, uri.port)
        elif proxy.startswith("socks"):
            stream = await connect_socks_proxy(parse_proxy(proxy.replace("socks5://", "socks5h://")), uri)
        else:
            stream = await connect_http_proxy(parse_proxy(proxy), uri)
        stack.push_async_callback(trio.aclose_forcefully, stream)
        if isinstance(stream, trio.SocketStream):
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        if uri.secure:
            name = context.cluster.get("tls-server-name") or uri.host
            stream = trio.SSLStream(stream, tls, server_hostname=name, https_compatible=True)
            await stream.do_handshake()
        return stream

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            with trio.fail_after(OPEN_SECONDS):
                yield
        except (OSError, WebSocketException, trio.BrokenResourceError, trio.TooSlowError, Unreachable) as error:
            host = urlsplit(self._api.context.server).netloc.rpartition("@")[2]
            raise Unreachable(f"cannot reach {host}: {_reason(error)}") from None


def _reason(error: BaseException) -> str:
    if isinstance(error, trio.TooSlowError):
        return "no answer in time"
    while inner := error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__:
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLEOFError):
        return "the connection was cut"
    # The text of an invalid proxy or address would show its password.
    return str(getattr(error, "strerror", None) or getattr(error, "msg", None) or error) or "the connection was cut"
