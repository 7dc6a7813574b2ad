"""What the agent has read, by id, and the citations of it in an answer."""

import re
from collections.abc import Iterator

import attrs

from korvid.errors import KorvidError
from korvid.k8s.resources import Ref
from korvid.workspace.address import Address

_MOST_CHARACTERS = 20_000_000
_ONE = r"E(\d{1,9})(?::\s?L?(\d{1,9})(?:-\d{1,9})?)?"
CITATIONS = re.compile(rf"\[{_ONE}(?:[,;]\s?{_ONE})*\]")


@attrs.frozen
class Result:
    """What a tool gives back, and where on the screen the same can be seen. With no such place, `note` is shown."""

    text: str
    ref: Ref | None = None
    address: Address | None = None
    log: str = ""  # "current" or "previous": numbered lines of ref's log, of which the last matter most
    note: str = ""
    names: tuple[str, ...] = ()  # of objects in the text, for `agent.anonymize`
    failed: bool = False


@attrs.frozen
class Citation:
    id: str
    line: int = 0


@attrs.define
class Evidence:
    id: str
    source: str  # the call, as it is shown
    result: Result  # whole, and redacted


class Ledger:
    def __init__(self) -> None:
        self.entries: dict[str, Evidence] = {}
        self._size = self._dropped = 0

    def add(self, source: str, result: Result) -> Evidence:
        evidence = Evidence(f"E{len(self.entries) + 1}", source, result)
        self.entries[evidence.id] = evidence
        self._size += len(result.text)
        while self._size > _MOST_CHARACTERS and self._dropped < len(self.entries) - 1:
            self._dropped += 1
            oldest = self.entries[f"E{self._dropped}"]
            self._size -= len(oldest.result.text)
            oldest.result = attrs.evolve(oldest.result, text="(dropped to save memory; read it again)")
        return evidence

    def __getitem__(self, name: str) -> Evidence:
        if found := self.entries.get(name.strip("[] ").upper()):
            return found
        raise KorvidError(f"there is no evidence {name}")


def citations(text: str) -> Iterator[Citation]:
    """`[E1]`, `[E2:14]` for a line of a log, and lists such as `[E1, E3]`."""
    for group in CITATIONS.finditer(text):
        for number, line in re.findall(_ONE, group[0]):
            yield Citation(f"E{int(number)}", int(line or 0))
