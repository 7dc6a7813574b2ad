"""A loopback relay in front of a server, which a test can cut or silence. It can also be an HTTP proxy."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit


class Relay:
    def __init__(self, server_url, *, proxy=False):
        server = urlsplit(server_url)
        self._server, self._proxy = (server.hostname, server.port), proxy
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._sockets, self._muted = [], set()
        self.url = f"{'http' if proxy else server.scheme}://127.0.0.1:{self._listener.getsockname()[1]}"
        self.requests = []  # the CONNECT requests that it saw as a proxy
        self.silent = False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Drop every open connection."""
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with contextlib.suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def silenced(self):
        """Connections stay open and carry nothing, for good. Those made after the block work."""
        self.silent = True
        self._muted.update(self._sockets)
        try:
            yield
        finally:
            self.silent = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        self._sockets.append(client)
        if self.silent:
            return
        with contextlib.suppress(OSError):
            if self._proxy:
                request = b""
                while not request.endswith(b"\r\n\r\n") and (data := client.recv(4096)):
                    request += data
                self.requests.append(request.decode())
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            server = socket.create_connection(self._server)
            self._sockets.append(server)
            threading.Thread(target=self._carry, args=(server, client), daemon=True).start()
            self._carry(client, server)

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if source not in self._muted:
                    sink.sendall(data)
        if source not in self._muted:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
