"""The API of the simulated cluster: discovery, get, list, watch, logs and delete. The rest is answered with 501."""

import contextlib
import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Raw, Struct
from msgspec.json import decode, encode

from korvid.k8s.selectors import Selector
from korvid.sim.kinds import KINDS, Kind, Manifest
from korvid.sim.world import Stored, World

Log = Callable[[Manifest, dict[str, str]], Iterator[bytes]]
_PATH = re.compile(r"(/api/v1|/apis/[^/]+/[^/]+)(?:/namespaces/([^/]+)(?=/))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")
_ROWS_A_CHUNK = 100
_REVIEWS = {
    "selfsubjectaccessreviews": {"allowed": True},
    "selfsubjectreviews": {"userInfo": {"username": "demo", "groups": ["system:masters"]}},
    "selfsubjectrulesreviews": {"resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}]},
}


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, world: World, log: Log) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.world, self.log = world, log
        self.extras: dict[str, Callable[[], object]] = {}  # paths outside the Kubernetes API


class _Partial(Struct):
    metadata: Raw


class _Refusal(Exception):
    pass


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, *_: Any, **__: Any) -> None:
        pass

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            code, chunks = 200, self._answer(url.path, body)
        except _Refusal as refusal:
            code, chunks = refusal.args[0], [_status(*refusal.args)]
        with contextlib.suppress(ConnectionError):
            self.send_response(code)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in filter(None, chunks):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    do_DELETE = do_POST = do_PUT = do_PATCH = do_GET

    def _answer(self, path: str, body: bytes) -> Iterable[bytes]:
        if path == "/version":
            return [encode({"major": "1", "minor": "34", "gitVersion": "v1.34.0-simulated"})]
        if extra := self.server.extras.get(path):
            return [encode(extra())]
        if path in ("/api", "/apis"):
            return [encode(_discovery(path))]
        if review := _REVIEWS.get(path.rpartition("/")[2]):
            return [encode({"status": review})]
        root, namespace, plural, name, part = (
            map(unquote, match.groups("")) if (match := _PATH.fullmatch(path)) else [""] * 5
        )
        if self.command not in ("GET", "DELETE") or part not in ("", "log") or (self.command == "DELETE" and not name):
            raise _Refusal(501, "the simulated cluster can only read and delete; try this on a real one")
        kind = next((kind for kind in KINDS if (kind.path, kind.plural) == (root, plural)), None)
        if kind is None:
            raise _Refusal(404, "the server could not find the requested resource")
        if not name:
            return (self._watch if self.query.get("watch") else self._list)(kind, self._matcher(namespace))
        if not (stored := self.server.world.get(kind.kind, namespace, name)):
            raise _Refusal(404, f'{plural} "{name}" not found')
        if part:
            if not any(
                "waiting" not in c["state"] or "lastState" in c
                for c in stored.manifest["status"].get("containerStatuses", [])
            ):
                raise _Refusal(400, f'the container in pod "{name}" is waiting to start')
            return self.server.log(stored.manifest, self.query)
        if self.command == "DELETE":
            options, uid = decode(body or b"{}"), stored.manifest["metadata"]["uid"]
            if options.get("preconditions", {}).get("uid", uid) != uid:
                raise _Refusal(409, "Precondition failed: the UID differs")
            if not options.get("dryRun"):
                self.server.world.delete(kind.kind, namespace, name)
        return [stored.encoded]

    def _matcher(self, namespace: str) -> Callable[[Manifest], bool]:
        labels = Selector.parse(self.query.get("labelSelector", ""))
        fields = re.findall(r"([\w.]+)(!?)==?([^,]*)", self.query.get("fieldSelector", ""))
        fields += [("metadata.namespace", "", namespace)] if namespace else []

        def field(value: Any, path: str) -> str:
            for key in path.split("."):
                value = value.get(key, {})
            return str(value or "")

        if not fields and not self.query.get("labelSelector"):
            return lambda each: True
        return lambda each: (
            labels.matches(each["metadata"].get("labels", {}))
            and all((field(each, path) == value) != bool(negated) for path, negated, value in fields)
        )

    def _form(
        self, kind: Kind, metadata: Manifest, *, headings: bool = True
    ) -> tuple[bytes, Callable[[Stored], bytes]]:
        """A list's text up to its first item, and how to write each item."""
        if "as=Table" not in self.headers.get("Accept", ""):
            head: Manifest = {"kind": f"{kind.kind}List", "apiVersion": kind.api_version, "metadata": metadata}
            return encode(head)[:-1] + b',"items":[', lambda stored: stored.encoded
        names = kind.headings.split(",") if headings else []
        columns = [{"name": name.rstrip("+"), "priority": name.count("+")} for name in names]
        head = {"kind": "Table", "metadata": metadata, "columnDefinitions": columns}
        metadata_only = self.query.get("includeObject") == "Metadata"

        def row(stored: Stored) -> bytes:
            included = encode(decode(stored.encoded, type=_Partial)) if metadata_only else stored.encoded
            return b'{"cells":%b,"object":%b}' % (stored.cells, included)

        return encode(head)[:-1] + b',"rows":[', row

    def _list(self, kind: Kind, matches: Callable[[Manifest], bool]) -> Iterator[bytes]:
        everything, version = self.server.world.listed(kind.kind)
        start = int(self.query.get("continue", 0))
        items = [stored for stored in everything if matches(stored.manifest)][start:]
        limit = int(self.query.get("limit", 0)) or len(items)
        more = {"continue": str(start + limit), "remainingItemCount": len(items) - limit} if limit < len(items) else {}
        head, write = self._form(kind, {"resourceVersion": str(version)} | more)
        yield head
        items = items[:limit]
        for place in range(0, len(items), _ROWS_A_CHUNK):
            yield b"," * bool(place) + b",".join(map(write, items[place : place + _ROWS_A_CHUNK]))
        yield b"]}"

    def _watch(self, kind: Kind, matches: Callable[[Manifest], bool]) -> Iterator[bytes]:
        world = self.server.world
        version = int(self.query.get("resourceVersion") or world.version)
        deadline = time.monotonic() + int(self.query.get("timeoutSeconds", 600))
        head, write = self._form(kind, {"resourceVersion": "%b"}, headings=False)
        wrapped = head + b"%b]}" if b'"rows"' in head else b"%.0b%b"
        while (left := deadline - time.monotonic()) > 0:
            if (found := world.changes_since(version, left)) is None:
                yield b'{"type":"ERROR","object":%b}\n' % _status(410, "too old resource version")
                return
            changes, latest = found
            events = (
                b'{"type":"%b","object":%b}\n'
                % (change.type.encode(), wrapped % (b"%d" % number, write(change.stored)))
                for number, change in enumerate(changes, version + 1)
                if change.kind == kind.kind and matches(change.stored.manifest)
            )
            while chunk := b"".join(itertools.islice(events, _ROWS_A_CHUNK)):
                yield chunk
            version = latest
        yield encode({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str(version)}}}) + b"\n"


def _status(code: int, message: str) -> bytes:
    return encode({"kind": "Status", "status": "Failure", "code": code, "message": message})


def _discovery(root: str) -> Manifest:
    groups: dict[str, list[Manifest]] = {}
    for kind in KINDS:
        if kind.path.startswith(f"{root}/"):
            groups.setdefault(kind.api_version, []).append(
                {
                    "resource": kind.plural,
                    "responseKind": {"kind": kind.kind},
                    "scope": "Namespaced" if kind.namespaced else "Cluster",
                    "verbs": ["get", "list"] if "Metrics" in kind.kind else ["get", "list", "watch", "delete"],
                    "shortNames": kind.short.split(),
                }
            )
    return {
        "items": [
            {
                "metadata": {"name": name.rpartition("/")[0]},
                "versions": [{"version": name.split("/")[-1], "resources": kinds}],
            }
            for name, kinds in groups.items()
        ]
    }
