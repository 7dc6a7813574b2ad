"""How panes share the screen."""

from collections.abc import Iterator

import attrs

from korvid.workspace.pane import Pane


@attrs.define(eq=False)
class Split:
    side_by_side: bool
    children: list["Pane | Split"]
    weights: list[float]


class Layout:
    def __init__(self, first: Pane) -> None:
        self.root = Split(True, [first], [1])
        self.focus = first
        self.zoomed = False

    @property
    def panes(self) -> list[Pane]:
        return [child for _, child in self._walk(self.root) if isinstance(child, Pane)]

    @property
    def visible(self) -> Pane | Split:
        return self.focus if self.zoomed else self.root

    def parent(self, node: Pane | Split) -> Split | None:
        return next((split for split, child in self._walk(self.root) if child is node), None)

    def add(self, pane: Pane, beside: Pane, *, side_by_side: bool) -> None:
        split = self.parent(beside)
        assert split
        place = split.children.index(beside)
        if len(split.children) == 1:
            split.side_by_side = side_by_side
        if split.side_by_side == side_by_side:
            split.children.insert(place + 1, pane)
            split.weights.insert(place + 1, split.weights[place])
        else:
            split.children[place] = Split(side_by_side, [beside, pane], [1, 1])
        self.zoomed = False

    def remove(self, pane: Pane) -> None:
        """Any pane but the last."""
        before = self.panes.index(pane) - 1
        node: Pane | Split = pane
        while split := self.parent(node):
            place = split.children.index(node)
            del split.children[place], split.weights[place]
            if split.children:
                break
            node = split
        if self.focus is pane:
            self.focus, self.zoomed = self.panes[max(before, 0)], False

    def _walk(self, split: Split) -> Iterator[tuple[Split, Pane | Split]]:
        for child in split.children:
            yield split, child
            if isinstance(child, Split):
                yield from self._walk(child)
