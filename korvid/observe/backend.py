"""One bounded, masked read from a backend."""

import contextlib
import itertools
import json
import os
import re
import stat
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import attrs
import trio

from korvid.errors import KorvidError
from korvid.nursery.threads import in_thread
from korvid.observe.settings import BackendSettings
from korvid.observe.web import SetupError, endpoint, header_safe, http_client, why_unreachable
from korvid.text.redact import MASK, redact

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
Kind = Literal["config", "auth", "permission", "network", "timeout", "limit", "backend"]
DEEPEST = 64
LONGEST_ARGUMENT = 1000
_LONGEST_TOKEN = 65536
_KINDS: dict[int, Kind] = {401: "auth", 403: "permission", 408: "timeout", 504: "timeout"}
_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[^][{}"]++', re.S)
_LINE_BREAKS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")


class ConnectorError(KorvidError):
    def __init__(self, kind: Kind, problem: str) -> None:
        super().__init__(f"[{kind}] {problem}")
        self.kind, self.problem = kind, problem


@attrs.frozen
class Subject:
    namespace: str
    workload: str = ""
    pod: str = ""

    def __attrs_post_init__(self) -> None:
        # An empty matcher would select whatever lacks the label.
        if not self.namespace:
            raise ConnectorError("config", "one namespace is needed")


def quoted(text: str) -> str:
    """A PromQL or LogQL string that means exactly this text."""
    if len(text) > LONGEST_ARGUMENT:
        raise ConnectorError("limit", f"an argument is longer than {LONGEST_ARGUMENT} characters")
    return _quoted(text)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).encode(errors="replace").decode()


def literal(text: str) -> str:
    """An RE2 pattern that matches exactly this text."""
    return re.sub(r"[][\\.+*?(){}|^$]", r"\\\g<0>", text)


class Mask:
    """Both passes: whatever is shaped like a credential, then the values of the labels in `mask_labels`."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = {label.lower() for label in labels}
        self._values: dict[str, str] = {}  # each with its case folded
        self.token = ""

    def learn(self, labels: Mapping[str, str]) -> None:
        for name, value in labels.items():
            if name.lower() in self._labels and value and value not in self._values:
                # As a query or a JSON log line spells it, too.
                spellings = {value, literal(value), json.dumps(value)[1:-1]}
                spellings |= {_quoted(each)[1:-1] for each in spellings}
                self._values |= {each: each.casefold() for each in spellings}

    def __call__(self, text: str) -> str:
        """The text masked, and on one line, so that it cannot pass for a line of korvid's."""
        text = redact(text.replace(self.token, MASK) if self.token else text)
        folded = text.casefold()
        # A pattern of all the values would be slow, and few of them are in any one text.
        if present := [value for value, sought in self._values.items() if sought in folded]:
            longest_first = sorted([MASK, *present], key=len, reverse=True)
            text = re.sub("|".join(map(re.escape, longest_first)), MASK, text, flags=re.I)
        return _LINE_BREAKS.sub(lambda found: ascii(found[0])[1:-1], text)


@attrs.frozen
class Answer:
    """Masked already."""

    provenance: dict[str, str]
    lines: list[str]
    pods: set[str]  # that the lines name

    def __str__(self) -> str:
        return "\n".join([*(f"{label}: {text}" for label, text in self.provenance.items()), *self.lines])


class Backend:
    name: str

    def __init__(self, settings: BackendSettings, ca_bundle: str = "") -> None:
        self._settings, self._ca_bundle = settings, ca_bundle
        self._address = endpoint(settings.url)
        self._slots = trio.Semaphore(settings.max_concurrency)

    def window(self, minutes: int | None) -> int:
        """The minutes that a call covers: those asked for, or the default."""
        minutes, longest = (
            self._settings.default_window if minutes is None else minutes,
            self._settings.max_window_minutes,
        )
        if not 1 <= minutes <= longest:
            raise ConnectorError("limit", f"the window must be 1 to {longest} minutes, not {minutes}")
        return minutes

    def _mask(self, *known: Mapping[str, str]) -> Mask:
        mask = Mask(self._settings.mask_labels)
        for labels in (*known, {"tenant": self._settings.tenant}):
            mask.learn(labels)
        return mask

    def _provenance(self, mask: Mask, minutes: int, end: float, query: str, truncated: bool) -> dict[str, str]:
        return {
            "source": self.name,
            "endpoint": mask(self._address.geturl()),
            "window": f"{minutes} min up to {timestamp(end)}",
            "query": mask(query),
            "truncated": "yes" if truncated else "no",
        }

    async def _fetch(self, path: str, parameters: Mapping[str, Any], mask: Mask, read: Callable[[Any], T]) -> T:
        """One GET, whose JSON `read` takes apart in a thread. The wait for a slot counts against the timeout."""
        kind: Kind
        try:
            with trio.fail_after(self._settings.timeout_seconds):
                async with self._slots:
                    status, body = await self._get(path, parameters, mask)
                return await in_thread(_interpret, status, body, read)
        except trio.TooSlowError:
            kind, problem = "timeout", f"did not answer within {self._settings.timeout_seconds:g} s"
        except SetupError as error:
            kind, problem = "config", f"was not asked: {error}"
        except ConnectorError as error:
            kind, problem = error.kind, error.problem
        # Outside the handlers, so that the unmasked error is not chained to this one.
        raise ConnectorError(kind, (await in_thread(mask, f"{self._address.netloc} {problem}"))[:600])

    async def _get(self, path: str, parameters: Mapping[str, Any], mask: Mask) -> tuple[int, bytes]:
        headers = {"Accept-Encoding": "gzip"}
        if token := await in_thread(_token, self._settings):
            mask.token, headers["Authorization"] = token, f"Bearer {token}"
        if self._settings.tenant:
            headers["X-Scope-OrgID"] = self._settings.tenant
        client = await in_thread(http_client, self._ca_bundle)
        import httpx

        try:
            url = self._address.geturl() + path
            async with client, client.stream("GET", url, params=parameters, headers=headers) as reply:
                return reply.status_code, await _capped(reply, self._settings.max_response_bytes)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise ConnectorError("network", f"is unreachable: {why_unreachable(error)}") from None
        except zlib.error:
            raise ConnectorError("backend", "sent broken gzip") from None


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _token(settings: BackendSettings) -> str:
    """Read for each call, so that a rotated or corrected one needs no restart."""
    if settings.token_file:
        source, path = settings.token_file, Path(os.path.expanduser(settings.token_file))
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                raise SetupError(f"{source} is not a regular file")
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                token = file.read(_LONGEST_TOKEN + 1).decode("utf-8-sig", "replace")
        except OSError as error:
            raise SetupError(f"cannot read {source} ({error.strerror})") from None
    elif settings.token_env:
        # A name that does not look like a variable's may be the token itself.
        source = settings.token_env if settings.token_env.isupper() else "the variable that token_env names"
        token = os.environ.get(settings.token_env, "")
    else:
        return ""
    if len(token) > _LONGEST_TOKEN:
        raise SetupError(f"{source} is too long for a token")
    if not (token := token.strip(" \t\r\n")):
        raise SetupError(f"{source} is empty or not set")
    if not header_safe(token):
        raise SetupError(f"{source} holds a control character or one that is not ASCII")
    return token


async def _capped(reply: "httpx.Response", most: int) -> bytes:
    """Inflated here, since httpx inflates each chunk whole, and a small one can hold gigabytes."""
    gzipped = reply.headers.get("content-encoding", "").lower() == "gzip"
    inflater, body = zlib.decompressobj(zlib.MAX_WBITS | 16), bytearray()
    async with contextlib.aclosing(reply.aiter_raw()) as chunks:  # type: ignore[type-var]
        async for chunk in chunks:
            body += inflater.decompress(chunk, most + 1 - len(body)) if gzipped else chunk
            if max(len(body), reply.num_bytes_downloaded) > most:
                if not reply.is_success:
                    return b""  # the status still says what is wrong
                raise ConnectorError("limit", f"answered with over {most} bytes: narrow the scope or the window")
    return bytes(body)


def _interpret(status: int, body: bytes, read: Callable[[Any], T]) -> T:
    text = body.decode(errors="replace")
    if 300 <= status < 400:
        raise ConnectorError("config", f"redirects (HTTP {status}), which is never followed: correct the url")
    if status != 200:
        said = {}
        with contextlib.suppress(ConnectorError), _malformed():
            said = dict(_parse(text))
        raise _refusal(status, said, text)
    with _malformed():
        parsed = _parse(text)
        if parsed["status"] != "success":
            raise _refusal(status, parsed, text)
        return read(parsed)


def _refusal(status: int, said: dict[str, Any], text: str) -> ConnectorError:
    kind = _KINDS.get(status, "timeout" if said.get("errorType") == "timeout" else "backend")
    return ConnectorError(kind, f"refused the query (HTTP {status}): {str(said.get('error') or text).strip()}")


@contextlib.contextmanager
def _malformed() -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise ConnectorError("backend", f"answered with malformed JSON: {error}") from None
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, OSError):
        raise ConnectorError("backend", "answered with JSON that is not a query's result") from None


def _parse(text: str) -> Any:
    steps = (1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
    if any(depth > DEEPEST for depth in itertools.accumulate(steps)):
        raise ConnectorError("backend", f"answered with JSON nested over {DEEPEST} deep")
    return json.loads(text)
