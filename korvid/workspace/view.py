"""What a pane shows. A view holds state, draws itself as lines, and does its I/O in `run`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from korvid.errors import KorvidError
from korvid.k8s.resources import Ref
from korvid.text.lines import Line
from korvid.workspace.keys import KeyPress

if TYPE_CHECKING:
    from korvid.workspace.session import Session


class View:
    """Override what applies. The movement, filter and Enter keys reach every view through these methods."""

    title = ""
    tags: tuple[str, ...] = ()  # which commands apply, the most specific tag first
    address = ""  # what to type after `:` to open it again; empty if nothing does
    namespaces: tuple[str, ...] | None = None  # of a list that has a scope; empty means all
    hints: Sequence[tuple[str, str]] = ()  # key and meaning, for a view that takes keys itself
    filter_text = ""
    caret: tuple[int, int] | None = None  # column and line of the terminal's cursor, as of the last `lines`
    settled = True  # it has all that it was waiting for

    def __init__(self, session: "Session") -> None:
        self.session = session
        self.error: Exception | None = None  # shown as a card, in place of the lines

    async def run(self) -> None:
        """Runs while the view is in front: cancelled when it is covered or closed, run again when it returns."""

    def lines(self, width: int, height: int) -> list[Line]:
        """What is visible, and no more. Lines are sanitised and clipped on their way to the screen."""
        raise NotImplementedError

    def status(self) -> Line:
        """Shown beside the title: counts, and whatever is partial, stale or dropped."""
        return []

    def export(self) -> list[str]:
        """The whole content as plain text."""
        raise KorvidError("this view has no plain form")

    def missing(self) -> list[str]:
        """What `export` lacks, and why."""
        return []

    def changed(self) -> None:
        """Ask for a frame."""
        self.session.workspace.redraw.fire()

    def tick(self) -> bool:
        """Called each second: whether time alone has changed what is visible."""
        return False

    def current(self) -> Ref | None:
        """The object under the cursor, or the one that the view is about."""
        return None

    def targets(self) -> tuple[Ref, ...]:
        """What a command acts on."""
        return (ref,) if (ref := self.current()) else ()

    def keypress(self, key: KeyPress) -> bool:
        """For views that take text: return True to keep a key from the key map."""
        return False

    def move(self, lines: int) -> None:
        pass

    def page(self, pages: int) -> None:
        pass

    def jump(self, *, end: bool) -> None:
        pass

    def pan(self, steps: int) -> None:
        pass

    def click(self, line: int) -> None:
        pass

    def set_filter(self, text: str) -> None:
        raise KorvidError("this view has no filter")

    def find(self, direction: int) -> None:
        """Go to the next (1) or previous (-1) match."""

    def enter(self) -> "View | None":
        """Act on Enter; a returned view opens on top."""
        return None

    def escape(self) -> bool:
        """Undo something within the view; False when Esc should leave it."""
        if not self.filter_text:
            return False
        self.set_filter("")
        return True
