"""Gates, dialogs and editors, as the tests of changes use them."""

import contextlib
import json
import sys

import trio

from korvid.app import Options, connect
from korvid.changes.gate import Gate
from korvid.files import state_dir
from korvid.text.lines import plain
from korvid.workspace.approval_dialog import ApprovalDialog
from korvid.workspace.approvals import Approvals
from korvid.workspace.keys import KeyPress
from korvid.workspace.terminal import Terminal
from tests.harness.driver import until


async def agree(proposal):
    return True


@contextlib.asynccontextmanager
async def gated(approver=agree, **options):
    async with connect(Options(**options)) as cluster:
        yield Gate(cluster, Options(**options).load_config(), approver)


def audit_lines():
    path = state_dir() / "audit.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


async def shown(workspace):
    """The text of the approval dialog, once it is open. It counts as painted long ago."""
    await until(lambda: isinstance(workspace.dialog, ApprovalDialog))
    workspace.dialog.painted_at = 0
    return "\n".join(plain(line).rstrip() for line in workspace.dialog.lines(400, 200))


async def answer(workspace, key="y"):
    """Press a key in the approval dialog as a person would, and return what it showed."""
    text, dialog = await shown(workspace), workspace.dialog
    await workspace.press(KeyPress("x", 1))
    await workspace.press(KeyPress(key, trio.current_time()))
    await until(lambda: dialog.closed)
    return text


async def finished(workspace):
    """The status line, once no change is under way."""
    await until(lambda: not workspace.part(Approvals).jobs)
    return workspace.message[1]


class Editing(Terminal):
    """Stands in for the editor: each function gets the file's text and returns what to save, or None not to."""

    def __init__(self, *edits):
        self._edits, self.texts, self.paths, self.modes = list(edits), [], [], []

    async def run(self, argv, environment=None):
        path = trio.Path(argv[-1])
        self.paths.append(path)
        self.modes.append((await path.stat()).st_mode & 0o777)
        self.texts.append((await path.read_bytes()).decode())
        if (text := self._edits.pop(0)(self.texts[-1])) is not None:
            await path.write_bytes(text.encode())
        return 0


def replacing_editor(folder, old, new):
    """A command line for $EDITOR."""
    script = folder / "my editor.py"
    script.write_text(
        f"import sys, pathlib\np = pathlib.Path(sys.argv[1])\np.write_text(p.read_text().replace({old!r}, {new!r}))"
    )
    return f"{sys.executable} '{script}'"
