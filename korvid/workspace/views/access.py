"""The answer to a question about access."""

from collections.abc import Awaitable, Callable
from typing import Any

from korvid.diagnose.rbac import Answer
from korvid.k8s.resources import Ref
from korvid.k8s.rows import Row
from korvid.text.lines import Line, paragraph
from korvid.workspace.columns import cell_column
from korvid.workspace.session import Session
from korvid.workspace.view import View
from korvid.workspace.views.manifest import ManifestView
from korvid.workspace.views.table import TableView

_PRIORITIES = {"SUBJECT": 0, "RESOURCE": 0, "VERBS": 1, "ONLY NAMED": 1, "SCOPE": 2, "BINDING": 3}


class AccessView(TableView):
    """A row's object is its binding."""

    tags = ("access", "object", "table")
    settled = False

    def __init__(self, session: Session, title: str, ask: Callable[[], Awaitable[Answer]]) -> None:
        super().__init__(session)
        self.title, self._ask = title, ask
        self._answer: Answer | None = None

    async def run(self) -> None:
        self._answer = answer = await self._ask()
        self.columns = [
            cell_column(name, place, priority=_PRIORITIES.get(name, 4), least=16 if name == "ONLY NAMED" else 30)
            for place, name in enumerate(answer.headings)
            if any(cells[place] for cells, _ in answer.rows)
        ]
        self.publish(
            Row(str(place), cells[0], cells, detail=(place, ref)) for place, (cells, ref) in enumerate(answer.rows)
        )
        self.empty_text = "no bindings to show"
        self.settled = True
        self.rearrange()

    def natural_order(self, row: Row) -> Any:
        return row.detail[0]

    def ref(self, row: Row) -> Ref | None:
        binding: Ref | None = row.detail[1]
        return binding

    def above(self, width: int) -> list[Line]:
        if not (answer := self._answer):
            return []
        style = {True: "ok", False: "error", None: "title"}[answer.allowed]
        texts = [(answer.headline, style), *((gap, "warn") for gap in answer.gaps)]
        return [[("", " "), *line] for text, style in texts for line in paragraph(text, width - 1, style)[:4]]

    def below(self, width: int) -> list[Line]:
        """The cursor's row in full, since the names of bindings and lists of verbs are long."""
        if not (row := self.row):
            return []
        lines = paragraph("  ".join(filter(None, row.cells)), width - 1)[:3]
        return [[("border", "─" * width)], *([("", " "), *line] for line in lines)]

    def export(self) -> list[str]:
        return [self._answer.headline, *self._answer.gaps, *super().export()] if self._answer else []

    def enter(self) -> View | None:
        return ManifestView(self.session, ref) if (ref := self.current()) else None
