import contextlib
import json
import os
import subprocess
import sys

import pytest

from tests.harness.terminal import ENTER, TAB, Terminal

CONTEXTS = ["arn:aws:eks/prod", "odd $(name)"]


@pytest.fixture
def path(tmp_path, monkeypatch):
    """With a `korvid` on it, and a kubeconfig."""
    (tmp_path / "korvid").write_text(f'#!/bin/sh\nexec {sys.executable} -m korvid "$@"\n')
    (tmp_path / "korvid").chmod(0o755)
    (tmp_path / "kubeconfig").write_text(json.dumps({"contexts": [{"name": name} for name in CONTEXTS]}))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("korvid --demo di", ["diagnose"]),
        ("korvid -n x diagnose -o ", ["text", "json"]),
        ("korvid diagnose --out", ["--output"]),
        ("korvid completion z", ["zsh"]),
        ("korvid --context ", CONTEXTS),
        ("korvid --context=a", ["--context=arn:aws:eks/prod"]),
        ("korvid --demo -n kube-s", ["kube-system"]),
        ("korvid ask 'why", []),
    ],
)
def test_fish_offers(path, line, offered):
    script = "korvid completion fish | source; complete -C $argv[1]"
    found = subprocess.check_output(["fish", "-c", script, line], text=True).splitlines()
    assert sorted(found) == sorted(offered)


@pytest.mark.parametrize(
    ("argv", "before"), [(["bash", "--norc"], ""), (["zsh", "-f"], "autoload compinit; compinit -u -D; ")]
)
def test_tab_completes_and_quotes(path, argv, before):
    with contextlib.closing(Terminal(argv)) as shell:
        shell.type(f"{before}source <(korvid completion {argv[0]}); echo rea''dy", ENTER)
        shell.see("ready")
        shell.type("korvid doc", TAB, "--context arn:a", TAB, "--context=od", TAB)
        shell.see(r"korvid doctor --context arn:aws:eks/prod --context=odd\ \$\(name\)")
