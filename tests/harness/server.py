"""A loopback HTTP server whose answers a test writes, for faults that a real API server will not produce on demand."""

import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@contextlib.contextmanager
def serve(answer, certificate=None):
    """`answer(request)` returns a status and a JSON value, or an iterator of them to stream. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            self.route, self.query = url.path, dict(parse_qsl(url.query))
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = answer(self)
            with contextlib.suppress(OSError):
                self.send_response(status)
                self.end_headers()
                for value in [reply] if isinstance(reply, dict) else reply:
                    self.wfile.write(json.dumps(value).encode() + b"\n")

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(tls)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_kubeconfig(path, cluster, user=None, name="test"):
    settings = {
        "current-context": name,
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user or {}}],
        "contexts": [{"name": name, "context": {"cluster": "c", "user": "u"}}],
    }
    path.write_text(json.dumps(settings))
    return path
