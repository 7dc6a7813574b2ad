"""What plugins that are not used add to start-up: `python bench/plugins.py`. CPU time of the main thread, in ms."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 7
CHILD = """
import time, trio
from korvid.app import Options, open_workspace
from korvid.agent import commands as agent
from korvid.workspace import commands
from korvid.workspace.keymap import Keymap

async def main():
    async with open_workspace(Options(demo=True), idle=True) as workspace:
        commands.install(workspace)
        started = time.thread_time()
        Keymap(workspace.commands, {})  # needed with or without plugins
        keys = time.thread_time() - started
        started = time.thread_time()
        from korvid.plugins.install import install
        install(workspace)
        workspace.keymap.bindings(workspace.view.tags)
        print((time.thread_time() - started - keys) * 1000)

import gc; gc.set_threshold(50_000, 20, 100)  # as the command line does
trio.run(main)
"""


def populate(home: Path) -> None:
    """50 k9s plugin files, a few aliases and hotkeys, and 10 Python plugins that are not enabled."""
    program = "shortCut: Ctrl-L\ndescription: logs\nscopes: [po]\ncommand: kubectl\nargs: [logs, $NAME]\n"
    files = {f"k9s/plugins/p{number}.yaml": program for number in range(50)}
    files |= {f"korvid/plugins/p{number}.py": "" for number in range(10)}
    files["k9s/aliases.yaml"] = "aliases:\n" + "".join(f"  a{number}: v1/pods\n" for number in range(10))
    files["k9s/hotkeys.yaml"] = "hotKeys:\n" + "".join(
        f"  h{number}: {{shortCut: Shift-{number}, command: svc}}\n" for number in range(10)
    )
    for name, text in files.items():
        (path := home / ".config" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def measure(home: str) -> float:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "K9S_"))}
    environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{home}/bytecode"}  # as when installed
    argv = [sys.executable, "-c", CHILD]
    return statistics.median(
        float(subprocess.check_output(argv, env=environment | {"HOME": home})) for _ in range(RUNS)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(f"no files:           {measure(folder):.1f} ms")
        populate(Path(folder))
        print(f"a full k9s set-up:  {measure(folder):.1f} ms")
