"""The dialog in which a person approves a change, and the rules for which key press counts."""

from collections.abc import Callable, Iterator

import trio

from korvid.changes.change import Action, Proposal, named
from korvid.nursery.commands import Origin
from korvid.text.lines import Line, fit_line, paragraph, spread, wrap_line
from korvid.workspace.dialogs import Dialog
from korvid.workspace.keys import KeyPress, LineEdit
from korvid.workspace.session import Session
from korvid.workspace.views.text import TextView

QUIET = 0.3  # seconds that must separate an approving key from the painting, and from any other key
_PIECE = 1000
_SHORT_DIFF = 10


class Waiting(Dialog):
    """Holds the approval dialog's place from the moment of the command, so that typing ahead reaches nothing."""

    hints = (("Esc", "cancel"),)

    def __init__(self, title: str, text: Callable[[], str], cancel: Callable[[], object]) -> None:
        self.title, self._text, self._cancel = title, text, cancel

    def lines(self, width: int, height: int) -> list[Line]:
        return [[("dim", self._text())]]

    def keypress(self, key: KeyPress) -> None:
        if key.name in ("esc", "ctrl c", "n"):
            self.close()
            self._cancel()


class _Body(TextView):
    """A wrapped line hangs under its own text, so that it cannot pose as another field or another change."""

    def has_more(self) -> bool:
        top = self._top
        self.move(1)
        moved, self._top = self._top != top, top
        return moved

    def _rows(self, number: int) -> list[Line]:
        line, width = self.content[number], self._size[0]
        indent = len(line[0][1]) if len(line) == 2 else 0
        first, *rest = wrap_line(line[bool(indent) :], width - indent)
        return [[*line[: bool(indent)], *first], *([("", " " * indent), *row] for row in rest)]


class ApprovalDialog(Dialog):
    """`previous_key` tells when the key before the current one came, wherever it went."""

    width = 110

    def __init__(self, session: Session, proposal: Proposal, previous_key: Callable[[], float]) -> None:
        self.proposal = proposal
        self.title = ("Refused: " if proposal.problems else "Approve: ") + proposal.change.title[:200]
        self.style = "error" if proposal.problems or proposal.protected else "warn"
        self._previous_key = previous_key
        self._body = _Body(session, "", list(_describe(session, proposal)))
        self._names = [] if proposal.problems else list(proposal.names)
        self._typed = LineEdit()
        self._notice = ""
        self._pressed = ""  # y or e, until it has stood alone for long enough
        self._decided = trio.CancelScope()
        self._answer = ""

    @property
    def hints(self) -> list[tuple[str, str]]:  # type: ignore[override]
        if self._names:
            return [("type", "the name"), ("Esc", "decline"), ("Up/Down", "scroll")]
        edit = [("e", "edit")] if self.proposal.change.draft else []
        first = [("Esc", "close")] if self.proposal.problems else [("y", "approve"), ("n", "decline")]
        return [*first, *edit, ("j/k", "scroll")]

    async def answer(self) -> str:
        """`y`, `e` or `n`."""
        try:
            with self._decided:
                await trio.sleep_forever()
            return self._answer or self._pressed
        finally:
            self.close()

    def keypress(self, key: KeyPress) -> None:
        if self._decided.cancel_called:
            return
        interrupted, self._pressed = self._pressed, ""
        self._decided.deadline = float("inf")
        self._notice = f"{interrupted} was ignored, since more typing followed; press it alone" if interrupted else ""
        steps = {"up": -1, "down": 1} | ({} if self._names else {"k": -1, "j": 1})
        pages = {"page up": -1, "ctrl b": -1, "page down": 1, "ctrl f": 1} | ({} if self._names else {"space": 1})
        if key.name in ("esc", "ctrl c") or (key.name in ("n", "q") and not self._names):
            self._answer = "n"
            self._decided.cancel()
            self.close()
        elif key.name in steps:
            self._body.move(steps[key.name])
        elif key.name in pages:
            self._body.page(pages[key.name])
        elif self._names:
            self._type(key)
        elif key.name in ("g", "G", "home", "end"):
            self._body.jump(end=key.name in ("G", "end"))
        elif (key.name == "y" and not self.proposal.problems) or (key.name == "e" and self.proposal.change.draft):
            if self.painted_at is not None and key.at - max(self.painted_at, self._previous_key()) >= QUIET:
                # A paste that the terminal does not mark, or a word, may begin with this letter.
                self._pressed, self._decided.deadline = key.name, trio.current_time() + QUIET
            else:
                self._notice = f"{key.name} came too soon to count; press it again"
        elif key.name in ("enter", "paste") and not self.proposal.problems:
            self._notice = self._notice or "only the y key approves"

    def _type(self, key: KeyPress) -> None:
        if key.name == "enter" and self._typed.text:
            self._notice = "that is not the name; type it again"
            self._typed.set("")
        elif self.painted_at is not None and key.at >= self.painted_at:
            self._typed.keypress(key)
        if self._typed.text.strip() == self._names[0]:
            self._names.pop(0)
            self._typed.set("")

    def lines(self, width: int, height: int) -> list[Line]:
        foot = paragraph(self._notice, width, "warn")[:1] if self._notice else []
        if self._names:
            foot += paragraph(f"Type {self._names[0]} to go on:", width, "bold")[: max(height - 3, 1)]
            typed, caret = self._typed.draw(width - 2)
            foot.append([("key", "> "), *typed])
        elif self._pressed:
            foot.append([("bold", "approving…" if self._pressed == "y" else "opening…")])
        else:
            foot.append([span for key, text in self.hints[:-1] for span in (("key", key), ("", f" {text}   "))])
        room = max(height - len(foot) - 1, 1)
        body = self._body.lines(width, room)
        more: Line = [("warn", "more below: "), *self._body.status()] if self._body.has_more() else []
        rows = [*body, spread([], more, width), *foot][-height:]
        self.caret = (caret + 2, len(rows) - 1) if self._names else None
        return [fit_line(row, width) for row in rows]


def _describe(session: Session, proposal: Proposal) -> Iterator[Line]:
    change, several = proposal.change, len(proposal.change.targets) > 1

    def field(label: str, text: str, style: str = "") -> Iterator[Line]:
        # In pieces, so that only what is visible is ever wrapped.
        for part in text.splitlines() or [""]:
            for start in range(0, len(part) or 1, _PIECE):
                yield [("dim", f"{label:<9}"), (style, part[start : start + _PIECE])]

    who = "you" if proposal.origin is Origin.USER else f"the {proposal.origin}"
    yield from field("asked by", f"{who} ({proposal.asker})" if proposal.asker else who, "bold")
    where = f"{change.context}{' (PROTECTED)' if proposal.protected else ''}, as {session.cluster.context.identity}"
    yield from field("context", where, "error" if proposal.protected else "bold")
    for problem in proposal.problems:
        yield from field("problem", problem, "error")
    targets = change.targets[:1] if change.verify else change.targets  # a drain's notes list its pods
    for ref in targets:
        place = f" in {ref.namespace}" if ref.namespace else ""
        yield from field(
            "target", f"{named(ref)}{place}" + (f", container {ref.container}" * bool(ref.container)), "bold"
        )
    warnings = list(change.warnings)
    for step, effect in proposal.effects.items():
        warnings += [f"{step.ref}: {text}" if several else text for text in effect.warnings]
    for warning in dict.fromkeys(warnings):
        yield from field("warning", warning, "warn")
    for command in [change.command] if change.command else dict.fromkeys(step.command for step in change.steps):
        yield from field("command", command)
    if proposal.reason:
        yield from field("it says", " ".join(proposal.reason.split())[:300])
    for note in change.notes:
        yield from field("also", note)
    if change.irreversible:
        yield from field("no undo", change.irreversible)
    if proposal.effects and any(isinstance(step, Action) for step in change.steps):
        yield from field("preview", "none: this has no dry run", "warn")
    diffs = [effect.diff for effect in proposal.effects.values()]
    if sum(map(len, diffs)) > _SHORT_DIFF:  # one long value must not hide what follows it
        paths = dict.fromkeys(line[0][1] for diff in diffs for line in diff if line[0][0] == "name")
        yield from field("fields", ", ".join(paths)) if paths else ()
    for step, effect in proposal.effects.items():
        if effect.diff:
            yield [("heading", f"{step.ref}{'' if effect.before else ' (new)'}")] if several else []
            yield from effect.diff
