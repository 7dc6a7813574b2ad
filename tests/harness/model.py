"""A scripted model on loopback that speaks Chat Completions and records what it is sent.

    with ScriptedModel(call("get_logs", name="web"), say("It crashed [E1].")) as model:
        write_config(model.config())
        ...
        assert "panic" in model.results[0]

Each request takes the next step. A step may also be a function from the request's body to a step.
"""

import contextlib
import json
import re
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import attrs

HANG, CUT = object(), object()
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 40}}


@attrs.frozen
class Step:
    """Pieces are sent in turn: bytes, a dict as an event, a threading.Event to wait for, HANG or CUT."""

    pieces: list
    status: int = 200
    headers: dict = attrs.Factory(lambda: {"Content-Type": "text/event-stream"})


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def _words(text):
    return [delta(content=word) for word in re.findall(r"\s*\S+|\s+", text)]


def _ending(reason, usage):
    counts = [{"choices": [], "usage": usage}] if usage else []
    return [{"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}, *counts, b"data: [DONE]\n\n"]


def say(*texts, usage=USAGE, finish="stop"):
    """An answer, a word at a time. A threading.Event among the texts holds back the rest until it is set."""
    pieces = [piece for text in texts for piece in (_words(text) if isinstance(text, str) else [text])]
    return Step([*pieces, *_ending(finish, usage)])


def calls(*made, text="", usage=USAGE):
    """Tool calls, each (name, arguments). Arguments that are text are sent as they are."""
    pieces = _words(text)
    for index, (name, arguments) in enumerate(made):
        encoded = arguments if isinstance(arguments, str) else json.dumps(arguments)
        start = {"index": index, "id": f"call_{secrets.token_hex(4)}", "function": {"name": name, "arguments": ""}}
        halves = [{"index": index, "function": {"arguments": half}} for half in (encoded[:5], encoded[5:])]
        pieces += [delta(tool_calls=[piece]) for piece in (start, *halves)]
    return Step([*pieces, *_ending("tool_calls", usage)])


def call(tool, /, **arguments):
    return calls((tool, arguments))


def hang(text=""):
    """Some text, then silence until the server closes."""
    return Step([*_words(text), HANG])


def cut(step):
    """A `say` or `call` step whose connection drops before the end event."""
    end = next(n for n, piece in enumerate(step.pieces) if "finish_reason" in str(piece))
    return Step([*step.pieces[:end], CUT])


def refuse(status, message="no", headers=None):
    return Step([json.dumps({"error": {"message": message}}).encode()], status, headers or {})


@attrs.frozen
class Received:
    path: str
    headers: object
    body: bytes


class ScriptedServer:
    """Any HTTP server, played from steps. Once they run out it plays `then`, by default a 400."""

    def __init__(self, *steps, then=None, tls=None):
        self.steps, self.received = list(steps), []
        self.then = then or refuse(400, "the script has no more steps")
        self._closed, self._lock = threading.Event(), threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.play = self._play
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _argument(self, received):
        return received

    def _play(self, handler):
        received = Received(
            handler.path, handler.headers, handler.rfile.read(int(handler.headers["Content-Length"] or 0))
        )
        with self._lock:
            self.received.append(received)
            step = self.steps.pop(0) if self.steps else self.then
        if callable(step):
            step = step(self._argument(received))
        handler.send_response(step.status)
        for name, value in {**step.headers, "Transfer-Encoding": "chunked"}.items():
            handler.send_header(name, value)
        handler.end_headers()
        for piece in step.pieces:
            if piece is HANG:
                self._closed.wait()
            if piece is HANG or piece is CUT:
                handler.close_connection = True
                return
            if isinstance(piece, threading.Event):
                piece.wait(120)
            elif data := piece if isinstance(piece, bytes) else f"data: {json.dumps(piece)}\n\n".encode():
                handler.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        handler.wfile.write(b"0\r\n\r\n")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):  # the client left
            super().handle()

    def do_POST(self):
        self.server.play(self)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class ScriptedModel(ScriptedServer):
    def _argument(self, received):
        return json.loads(received.body)

    def config(self, **agent):
        """The `agent` section of a config.yaml that uses this model."""
        section = {"provider": "openai-compatible", "base_url": f"{self.url}/v1", "model": "scripted"} | agent
        return f"agent: {json.dumps(section)}\n"

    @property
    def requests(self):
        return [json.loads(each.body) for each in self.received]

    @property
    def sent(self):
        """Every body as one text, for asserting that something never left."""
        return "\n".join(each.body.decode() for each in self.received)

    @property
    def results(self):
        """The text of each tool result, as it was first sent."""
        first = {}
        for request in self.requests:
            for message in request["messages"]:
                if message["role"] == "tool":
                    first.setdefault(message["tool_call_id"], message["content"])
        return list(first.values())
