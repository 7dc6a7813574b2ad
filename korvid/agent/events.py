"""What happens in a turn, for whoever shows it. Stand-ins are already mapped back."""

import json
import re
from collections.abc import Callable
from typing import Any

import attrs

from korvid.agent.budget import Spent
from korvid.agent.evidence import Citation, Result
from korvid.text.lines import printable


@attrs.frozen
class Said:
    """The next piece of the model's text."""

    text: str


@attrs.frozen
class Status:
    """What the turn is waiting for, until the next event."""

    text: str


@attrs.frozen
class Notice:
    text: str


@attrs.define(eq=False)
class Step:
    """A tool call. It is announced as it starts, and again once it has its result."""

    name: str
    arguments: dict[str, Any]
    result: Result | None = None
    evidence: str = ""

    def __str__(self) -> str:
        """`get_logs name=web previous=true`, on one line."""
        given = [f"{key}={_shown(value)}" for key, value in self.arguments.items() if value is not None and value != ""]
        return printable(" ".join([self.name, *given]))


def _shown(value: Any) -> str:
    return value if isinstance(value, str) and re.fullmatch(r"[!-~]+", value) else json.dumps(value)


@attrs.frozen
class Answer:
    text: str
    cited: tuple[Citation, ...]
    unknown: tuple[str, ...]  # ids that it cites and that do not exist
    spent: Spent
    paused: str = ""  # why it stopped short; `resume` goes on

    @property
    def warnings(self) -> list[str]:
        invented = [f"the answer cites {', '.join(self.unknown)}, which was never read"] if self.unknown else []
        return invented + ([f"paused: {self.paused}"] if self.paused else [])


Event = Said | Status | Notice | Step | Answer
Listener = Callable[[Event], object]
