"""What the agent knows of any model.

    async with provider.connect() as model:      # for one turn: a connection, or a running program
        reply = await model.complete(Request(system, messages, tools), listen)

The caller runs `reply.message.calls`, appends the message and one ToolResult for each call, and completes again.
Programs that run their own loop fit this too: they wait inside their tool call until the next `complete` brings its
result. Cancelling stops a request at any moment.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

import attrs

from korvid.errors import KorvidError


class ProviderError(KorvidError):
    """No answer, or an unfinished one. Text that was already streamed is not an answer, and no call came of it."""


class ContextOverflow(ProviderError):
    """The request is longer than the model takes; a shorter history may fit."""


@attrs.frozen
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema of an object


@attrs.frozen
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]
    problem: str = ""  # the arguments were no JSON object: don't run it, and give this as its failed result


@attrs.frozen
class User:
    text: str


@attrs.frozen
class Assistant:
    """A model's turn. Keep it as it came, since `native` is what is sent back; to change it, make a new one without.

    Earlier messages may be folded or dropped freely: an adapter leaves out the thinking that was bound to them.
    """

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    native: Any = attrs.field(default=None, repr=False)


@attrs.frozen
class ToolResult:
    """Every call needs one, even a cancelled call, straight after the message that made it."""

    call: ToolCall
    text: str
    failed: bool = False


Message = User | Assistant | ToolResult


@attrs.frozen
class Request:
    system: str
    messages: tuple[Message, ...] = attrs.field(converter=tuple[Message, ...])
    tools: Sequence[ToolSpec] = ()


@attrs.frozen
class Usage:
    input: int = 0  # all of it, the cached part included
    output: int = 0  # thinking included
    cached: int = 0


@attrs.frozen
class Reply:
    message: Assistant
    usage: Usage | None = None  # None: the server did not count
    truncated: bool = False  # it stopped at the output limit; such a message has no calls


@attrs.frozen
class Sent:
    """Exactly what left korvid, without the headers, which hold the key."""

    destination: str
    body: str


@attrs.frozen
class Text:
    text: str


@attrs.frozen
class Thinking:
    text: str


@attrs.frozen
class Retrying:
    """Only before any Text or Thinking, so nothing is shown twice."""

    reason: str
    seconds: float


Event = Sent | Text | Thinking | Retrying
Listener = Callable[[Event], object]


class Model(Protocol):
    async def complete(self, request: Request, listen: Listener) -> Reply:
        """One whole message, or ProviderError."""


@attrs.frozen
class Provider:
    name: str
    model: str  # empty where a program chooses its own
    connect: Callable[[], AbstractAsyncContextManager[Model]]

    def __str__(self) -> str:
        return self.model or self.name
