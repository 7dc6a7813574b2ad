"""The blocking side of a request: the `kubernetes` client, used raw. Imported and run in threads only."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from kubernetes.client.configuration import Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.client.rest import RESTClientObject

from korvid.k8s.errors import KubeconfigError, Unreachable
from korvid.k8s.kubeconfig import Context
from korvid.k8s.tls import proxy_url, tls_context

CONNECT_SECONDS = 4
_CHUNK = 1 << 20
_GATHER_SECONDS = 0.04


class Transport:
    """A pool of connections that share one client certificate."""

    def __init__(self, context: Context, certificate: bytes, key: bytes) -> None:
        self._server = context.server
        settings = Configuration(host=self._server)
        settings.retries = False  # or urllib3 would send a write again, and follow redirects
        settings.keep_alive = True
        settings.connection_pool_maxsize = 16
        settings.no_proxy = ""
        settings.tls_server_name = context.cluster.get("tls-server-name")
        try:
            # Go has a SOCKS proxy resolve names.
            settings.proxy = proxy_url(context).replace("socks5://", "socks5h://") or None
            proxy = urlsplit(settings.proxy or "")
            if proxy.username and proxy.scheme.startswith("http"):
                pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
                settings.proxy_headers = urllib3.make_headers(proxy_basic_auth=pair)
            self._client = RESTClientObject(settings)
        except ValueError:
            raise KubeconfigError("the proxy's address must be a URL with http, https or socks5") from None
        self._pools = self._client.pool_manager
        if self._server.startswith("https:"):
            tls = tls_context(context, certificate, key)
            self._pools.connection_pool_kw |= {"ssl_context": tls, "cert_reqs": tls.verify_mode}

    def send(self, method: str, target: str, headers: list[tuple[str, str]], body: Any, timeout: float) -> "Reply":
        """Send once, and return when the headers have come."""
        with self.translating_errors():
            sent = self._client.request(
                method,
                self._server + target,
                headers=urllib3.HTTPHeaderDict(headers),
                body=body,
                _request_timeout=(CONNECT_SECONDS, timeout),
            )
        return Reply(sent.response, self, watch="watch=true" in target)

    def close(self) -> None:
        for key in self._pools.pools.keys():  # noqa: SIM118 (this container refuses iteration)
            if pool := self._pools.pools.pop(key, None):
                pool.close()

    @contextlib.contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, ApiException, OSError) as error:
            if isinstance(error, urllib3.exceptions.ReadTimeoutError):
                self._pools.clear()  # the idle connections took the same dead route
            host = urlsplit(self._server).netloc.rpartition("@")[2]
            raise Unreachable(f"cannot reach {host}: {_reason(error)}") from None


class Reply:
    def __init__(self, response: urllib3.HTTPResponse, transport: Transport, *, watch: bool = False) -> None:
        self._response, self._transport, self._watch = response, transport, watch
        self._lock = threading.Lock()
        self._finished = False
        self.status = response.status
        self.headers = response.headers

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def chunks(self) -> Iterator[bytes]:
        """The body as it arrives."""
        response = self._response
        try:
            with self._transport.translating_errors():
                if response.chunked:
                    chunks = response.read_chunked(_CHUNK, decode_content=True)
                    yield from self._gathered(chunks) if self._watch else chunks
                else:
                    yield from iter(lambda: response.read1(_CHUNK, decode_content=True), b"")
        finally:
            self.close()

    def _gathered(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Waking for an event costs more than reading it. So a lone one passes at once, and those close behind it wait
        to be read together. There is no pause while there is a backlog.
        """
        connection, asked = self._response.connection, time.monotonic()
        for chunk in chunks:
            was_idle = time.monotonic() - asked > 0.001
            yield chunk
            if was_idle and connection and connection.sock and not urllib3.util.wait_for_read(connection.sock, 0):
                time.sleep(_GATHER_SECONDS)
            asked = time.monotonic()

    def allow_silence(self, seconds: float | None) -> None:
        if (connection := self._response.connection) and connection.sock:
            connection.sock.settimeout(seconds)

    def interrupt(self) -> None:
        """Free the thread that is reading. Safe from any thread, at any time."""
        with self._lock, contextlib.suppress(OSError, RuntimeError, ValueError):
            if not self._finished:
                self._response.shutdown()

    def close(self) -> None:
        with self._lock:
            self._finished = True
        self._response.close()
        self._response.release_conn()


def _reason(error: BaseException) -> str:
    """The innermost cause, which is the one in plain words."""
    through = "the proxy: " if isinstance(error, urllib3.exceptions.ProxyError) else ""
    while inner := error.__cause__ or error.__context__:
        if getattr(error, "verify_message", None):
            break
        error = inner
    if problem := getattr(error, "verify_message", None):
        return f"its certificate is not trusted ({problem})"
    if isinstance(error, TimeoutError):
        return through + "no answer in time"
    if isinstance(error, ValueError):
        return through + "the connection was cut"
    return through + str(getattr(error, "strerror", None) or error)
