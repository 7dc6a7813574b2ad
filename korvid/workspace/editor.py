"""Editing a proposal: its text in the user's editor, or its values in a form."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import trio

from korvid.changes.change import ChangeError, Draft
from korvid.text.lines import printable
from korvid.text.yamls import MOST_BYTES
from korvid.workspace.dialogs import Field, Form
from korvid.workspace.workspace import Workspace

_OURS = "#: "
_HEADER = re.compile(rf"\A\ufeff?(?:{_OURS}.*\n)*")


def _editor() -> list[str]:
    line = next(filter(None, (os.environ.get(name, "").strip() for name in ("KUBE_EDITOR", "EDITOR"))), "vi")
    try:
        return [line] if os.path.isfile(line) else [os.path.expanduser(word) for word in shlex.split(line)]
    except ValueError as error:
        raise ChangeError(f"cannot read the editor's command {line!r}: {error}") from None


async def edit_text(
    workspace: Workspace, title: str, text: str, problem: str, on_saved: Callable[[str], object]
) -> str | None:
    """What the user saved; None if they left without saving, or emptied the file.

    `on_saved` gets it too, even when the editor fails or the terminal hangs up.
    """
    notes = [f"{title}. Save and quit to see the diff; quit without saving to cancel."]
    notes += f"NOT APPLIED: {problem}".splitlines() if problem else []
    header = "".join(f"{_OURS}{printable(note)}\n" for note in notes)
    header = re.sub(r"(?<=, line )\d+", lambda number: str(int(number[0]) + len(notes)), header)
    try:
        # A folder of its own, so that the editor's swap and backup files go with it.
        with tempfile.TemporaryDirectory(prefix="korvid-") as folder:
            path = Path(folder, "edit.yaml")
            path.touch(0o600)
            path.write_bytes((header + text).encode(errors="surrogateescape"))
            os.utime(path, (0, written := int(path.stat().st_mtime) - 2))
            try:
                code = await workspace.terminal.run([*_editor(), str(path)])
            finally:
                saved = path.stat().st_mtime != written
                with path.open("rb") as file:
                    edited = _HEADER.sub("", file.read(MOST_BYTES + 1).decode(errors="surrogateescape"))
                if saved and edited.strip():
                    on_saved(edited)
    except OSError as error:
        raise ChangeError(f"cannot use a temporary file: {error.strerror}") from None
    if code:
        raise ChangeError(f"the editor ended with code {code}")
    return edited if saved and edited.strip() else None


class ValuesForm(Form):
    """`then` is called as it closes with values, before another key is read."""

    def __init__(self, title: str, draft: Draft, problem: str, then: Callable[[], object]) -> None:
        assert isinstance(draft.content, Mapping)
        self._old, self._then = draft.content, then
        self._result: dict[str, Any] | None = None
        self._ended = trio.Event()
        fields = [
            Field(name.replace("_", "-"), "yes" if value else "no", ("no", "yes"))
            if isinstance(value, bool)
            else Field(name.replace("_", "-"), "" if value is None else str(value), draft.choices.get(name, ()))
            for name, value in self._old.items()
        ]
        super().__init__(title, fields, self._read, problem)

    def _read(self, typed: dict[str, str]) -> None:
        values: dict[str, Any] = {}
        for (name, old), text in zip(self._old.items(), typed.values(), strict=True):
            if isinstance(old, bool | str):
                values[name] = text == "yes" if isinstance(old, bool) else text
            else:
                values[name] = None if old is None and not text else _whole_number(name, text)
        self._result = values
        self._then()

    def close(self) -> None:
        super().close()
        self._ended.set()

    async def result(self) -> dict[str, Any] | None:
        try:
            await self._ended.wait()
        finally:
            self.close()
        return self._result


def _whole_number(name: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text):
        raise ChangeError(f"{name} must be a whole number, not {text!r}")
    return int(text)
