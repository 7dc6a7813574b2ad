"""An object as YAML."""

import re
from collections.abc import Sequence
from typing import overload

from korvid.k8s.cluster import Manifest
from korvid.k8s.resources import Ref
from korvid.nursery.threads import in_thread
from korvid.text.lines import Line
from korvid.text.redact import hide_secret_values
from korvid.text.yamls import dump
from korvid.workspace.session import Session
from korvid.workspace.views.live import LiveObject
from korvid.workspace.views.text import TextView

_ENTRY = re.compile(r"""( *(?:- )*)(?:("[^"]*"|'[^']*'|[^\s"'][^\s]*)(:)(?= |$))?(.*)""", re.DOTALL)
_OPENS_BLOCK = re.compile(r"(?:: |- )\|[-+\d]*$")
_LITERAL = re.compile(r" ?(true|false|null|-?[\d.]+|\{\}|\[\])")


class YamlLines(Sequence[Line]):
    """The lines of YAML that `dump` wrote, coloured only when they are looked at."""

    def __init__(self, text: str) -> None:
        self._lines = text.rstrip("\n").split("\n")
        self._in_block = bytearray(len(self._lines))
        depth = None
        for number, line in enumerate(self._lines):
            if depth is not None and (not line or line.startswith(depth)):
                self._in_block[number] = True
            elif _OPENS_BLOCK.search(line[-8:]):
                nested = len(line) - len(line.lstrip("- "))
                depth = " " * (nested if line[nested] == "|" else nested + 1)
            else:
                depth = None

    def __len__(self) -> int:
        return len(self._lines)

    @overload
    def __getitem__(self, number: int) -> Line: ...
    @overload
    def __getitem__(self, number: slice) -> list[Line]: ...
    def __getitem__(self, number: int | slice) -> Line | list[Line]:
        if isinstance(number, slice):
            return [self[each] for each in range(*number.indices(len(self)))]
        text = self._lines[number]
        if self._in_block[number] or not (entry := _ENTRY.fullmatch(text)):
            return [("", text)]
        indent, key, colon, value = entry.groups("")
        return [("dim", indent), ("name", key), ("dim", colon), ("literal" if _LITERAL.fullmatch(value) else "", value)]


class ManifestView(TextView):
    def __init__(self, session: Session, ref: Ref) -> None:
        super().__init__(session, f"yaml {ref}", ref=ref)
        self.tags = ("yaml", *self.tags)
        self.managed_fields = False
        self.live = LiveObject(session.cluster, ref, self.changed)
        self._text = ""

    async def run(self) -> None:
        await self.live.run(self._show)

    def status(self) -> Line:
        return super().status() + self.live.status

    async def _show(self, manifest: Manifest) -> None:
        if not self.managed_fields:
            manifest["metadata"].pop("managedFields", None)
        text = await in_thread(dump, hide_secret_values(manifest))
        if text != self._text:
            self.publish(await in_thread(YamlLines, text))
            self._text = text
