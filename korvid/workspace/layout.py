"""How panes share the screen."""

from collections.abc import Iterator

import attrs

from korvid.workspace.pane import Pane

_STEP = 0.05  # of a split's room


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

    def towards_focus(self, split: Split) -> Pane | Split:
        """The child that holds the focus, else the first."""
        node: Pane | Split | None = self.focus
        while node and node not in split.children:
            node = self.parent(node)
        return node or split.children[0]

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
        split, before = self.parent(pane), self.panes.index(pane) - 1
        assert split
        place = split.children.index(pane)
        del split.children[place], split.weights[place]
        if len(split.children) == 1 and (outer := self.parent(split)):
            outer.children[outer.children.index(split)] = split.children[0]
        if self.focus is pane:
            self.focus = self.panes[max(before, 0)]
            self.zoomed = False
        self.zoomed &= len(self.panes) > 1

    def resize(self, pane: Pane, steps: int, side_by_side: bool | None = None) -> bool:
        """Within the nearest split, or the nearest of one direction. Returns whether there is one."""
        node: Pane | Split = pane
        while split := self.parent(node):
            if len(split.children) > 1 and side_by_side in (None, split.side_by_side):
                place, total = split.children.index(node), sum(split.weights)
                others, least = total - split.weights[place], 1 / (5 * len(split.children))
                share = split.weights[place] / total + max(min(steps, 20), -20) * _STEP
                share = min(max(share, least), 1 - least * (len(split.children) - 1))
                split.weights = [weight / others * (1 - share) for weight in split.weights]
                split.weights[place] = share
                return True
            node = split
        return False

    def _walk(self, split: Split) -> Iterator[tuple[Split, Pane | Split]]:
        for child in split.children:
            yield split, child
            if isinstance(child, Split):
                yield from self._walk(child)
