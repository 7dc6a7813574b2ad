"""What the wire protocols share. A protocol does no I/O: it makes a body, and is fed the reply's events."""

import contextlib
import json
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

from korvid.agent.providers.base import (
    Assistant,
    ContextOverflow,
    Listener,
    ProviderError,
    Reply,
    Request,
    Text,
    Thinking,
    ToolCall,
    Usage,
)
from korvid.config.agent import AgentSettings
from korvid.observe.web import header_safe
from korvid.text.redact import MASK, redact

Json = dict[str, Any]
LONGEST_REPLY = 32 << 20
OWN_ID = "korvid_"  # starts the id of a call that came without one
_OVERFLOW = re.compile(
    r"context.(length|window|size)|prompt (is )?too long|input token count .* exceeds|input length exceeds", re.I
)
_PASSING = re.compile(r"overloaded|rate_limit|server_error|api_error|UNAVAILABLE|RESOURCE_EXHAUSTED")


class Transient(ProviderError):
    """Worth another try, after `seconds` if the server named a wait."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


def failure(error: Any, prefix: str = "") -> ProviderError:
    """The error that a server described, in any protocol's shape."""
    described = error
    for key in ("error", "message", "detail"):
        if isinstance(described, dict):
            described = described.get(key) or described
    message = prefix + " ".join(str(described).split())
    if _OVERFLOW.search(str(error)):
        return ContextOverflow(message)
    return Transient(message) if _PASSING.search(str(error)) else ProviderError(message)


def worded(error: ProviderError, source: str, key: str) -> ProviderError:
    """For the user: short, with its source, and without the key, which servers like to repeat."""
    problem = redact(str(error).replace(key, MASK) if len(key) > 7 else str(error))
    return (ContextOverflow if isinstance(error, ContextOverflow) else ProviderError)(f"{source}: {problem[:500]}")


def api_key(settings: AgentSettings, usual_variable: str) -> tuple[str, str]:
    """The key, if there is one, and what to call its source."""
    variable = settings.api_key_env.removeprefix("$") or usual_variable
    # Something that does not look like a variable's name may be the key itself.
    source = variable if re.fullmatch(r"[A-Z][A-Z0-9_]*", variable) else "the variable that agent.api_key_env names"
    key = os.environ.get(variable, "").strip()
    if settings.api_key_env and not key:
        raise ProviderError(f"{settings.provider} needs a key, and {source} is not set")
    if not header_safe(key):
        raise ProviderError(f"{source} holds a control character or one that is not ASCII")
    return key, source


@contextlib.contextmanager
def understood() -> Iterator[None]:
    """Around code that takes a reply's shape for granted."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError) as error:
        raise ProviderError(f"the reply does not follow the protocol ({type(error).__name__}: {error})") from None


def encode(value: Any) -> str:
    """Compact JSON. Half a surrogate pair, which a log may hold and no server takes, becomes `?`."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()


def tool_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    """From arguments as an object or as JSON text."""
    call_id, name = str(call_id or OWN_ID + secrets.token_hex(6)), str(name or "unnamed")
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(arguments, str):
            arguments = json.loads(arguments.strip() or "{}")
        if isinstance(arguments, dict | None):
            return ToolCall(call_id, name, arguments or {})
    return ToolCall(call_id, name, {}, "the arguments must be one JSON object")


def counted(input: Any, output: Any, cached: Any = 0) -> Usage | None:
    """Servers that do not count send nothing, or zeros."""
    return Usage(int(input), int(output or 0), int(cached or 0)) if input else None


def by_role(turns: Iterable[tuple[str, list[Json]]], key: str) -> list[Json]:
    """For protocols whose roles must alternate: neighbours of one role become one turn, and empty turns go."""
    merged: list[Json] = []
    for role, parts in turns:
        if merged and merged[-1]["role"] == role:
            merged[-1][key] += parts
        elif parts:
            merged.append({"role": role, key: list(parts)})
    return merged


class Streamed:
    """Text and thinking, passed on as they come, and kept."""

    listen: Listener
    text = thinking = ""

    def say(self, text: str | None) -> None:
        if text:
            self.text += text
            self.listen(Text(text))

    def think(self, text: str | None) -> None:
        if text:
            self.thinking += text
            self.listen(Thinking(text))


class Exchange(Streamed):
    """One request and its reply."""

    def __init__(self, settings: AgentSettings, request: Request, listen: Listener) -> None:
        self.settings, self.request, self.listen = settings, request, listen
        self.usage: Usage | None = None
        self.ended = self.truncated = False

    def path(self) -> str:
        raise NotImplementedError

    def body(self) -> Json:
        raise NotImplementedError

    def feed(self, event: Json) -> None:
        raise NotImplementedError

    def finish(self) -> tuple[list[ToolCall], Any]:
        """The calls, and the message's native form."""
        raise NotImplementedError

    def reply(self) -> Reply:
        if not self.ended:
            raise ProviderError("the reply was cut off before its end")
        if self.truncated:
            return Reply(Assistant(self.text), self.usage, truncated=True)
        calls, native = self.finish()
        return Reply(Assistant(self.text, tuple(calls), native), self.usage)
