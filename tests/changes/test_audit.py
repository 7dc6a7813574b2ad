import fcntl
import json
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from korvid.changes import audit
from korvid.changes.audit import AuditError, AuditLog, Entry
from korvid.config.audit import AuditSettings
from korvid.config.reading import ConfigError
from korvid.config.settings import load_config

WRITER = """
import os, resource, signal, sys
from korvid.changes.audit import *
log = AuditLog(AuditSettings(max_megabytes=1, keep=50))
def add(name, size=30_000):
    log.append(Entry(version=1, id=name, time="", detail="x" * size))
"""


def entry(name, size=0):
    return Entry(version=1, id=str(name), time="", detail="x" * size)


def writer(script):
    return subprocess.Popen([sys.executable, "-c", WRITER + script], stderr=subprocess.PIPE, text=True)


def ids(log):
    return [each.id for each in log.recent(1 << 30)[0]]


@pytest.fixture
def log():
    return AuditLog(AuditSettings(max_megabytes=1, keep=2))


def test_it_is_private_even_if_it_was_not(log):
    log.append(entry(1))
    assert log.path.stat().st_mode & 0o777 == 0o600
    log.path.chmod(0o644)
    log.append(entry(2))
    assert log.path.stat().st_mode & 0o777 == 0o600


def test_rotation_keeps_the_newest_files(log):
    for number in range(25):
        log.append(entry(number, 500_000))
    assert {path.name for path in log.path.parent.glob("*.jsonl")} == {
        "audit.jsonl",
        "audit.11.jsonl",
        "audit.12.jsonl",
    }
    assert ids(log) == ["20", "21", "22", "23", "24"]
    entries, unreadable, older = log.recent(1_200_000)
    assert ([each.id for each in entries], unreadable, older) == (["23", "24"], 0, True)


def test_instances_share_it_across_rotations(log):
    writers = [writer(f"for n in range(40): add(f'{who}{{n}}')") for who in "abc"]
    assert [each.communicate()[1] for each in writers] == [""] * 3
    assert sorted(ids(log)) == sorted(f"{who}{number}" for who in "abc" for number in range(40))
    assert all(path.stat().st_size <= 1 << 20 for path in log.path.parent.iterdir())


@pytest.mark.parametrize(
    ("fault", "torn"),
    [
        ("real = os.write; os.write = lambda file, data: (real(file, data[:50]), die())", 1),
        ("real = os.rename; os.rename = lambda *paths: (real(*paths), die())", 0),
        ("os.rename = lambda *paths: die()", 0),
    ],
)
def test_a_kill_in_a_write_or_a_rotation_loses_no_earlier_line(log, fault, torn):
    killed = writer(f"die = lambda: os.kill(os.getpid(), 9)\nadd('a', 600_000)\n{fault}\nadd('b', 600_000)")
    assert (killed.communicate()[1], killed.returncode) == ("", -9)
    log.append(entry("c"))
    assert ids(log) == ["a", "c"]
    assert log.recent(1 << 30)[1] == torn


def test_a_disk_that_fills_in_mid_line_is_an_error_and_leaves_whole_lines(log):
    full = writer("add('a', 10)\nresource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\nadd('b')")
    assert "AuditError: cannot write the audit log" in full.communicate()[1]
    assert [json.loads(line)["id"] for line in log.path.read_text().splitlines()] == ["a"]


def test_a_read_only_home_is_an_error(log, home):
    home.chmod(0o500)
    try:
        process = writer("os.geteuid() or os.seteuid(65534)\nadd('a')")  # root may write anywhere
        assert "cannot write the audit log" in (error := process.communicate()[1])
        assert "Permission denied" in error
    finally:
        home.chmod(0o700)


def test_a_log_that_leads_nowhere_is_an_error(log):
    log.path.parent.mkdir(parents=True)
    os.mkfifo(log.path)
    with pytest.raises(AuditError, match="not a regular file"):
        log.append(entry(1))


def test_a_lock_that_is_never_released_is_an_error(log, monkeypatch):
    monkeypatch.setattr(audit, "_LOCK_SECONDS", 0.05)
    log.append(entry(1))
    with log.path.with_suffix(".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(AuditError, match="another korvid"):
            log.append(entry(2))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.binary() | st.text('{}[]":,1versionidtme\n').map(str.encode))
def test_any_damage_leaves_later_lines_readable(log, damage):
    log.path.parent.mkdir(parents=True, exist_ok=True)
    log.path.write_bytes(damage)
    log.append(entry("last"))
    assert ids(log)[-1] == "last"


def test_a_context_cannot_have_a_log_of_its_own(write_config):
    write_config("contexts: {prod: {audit: {keep: 99}}}")
    with pytest.raises(ConfigError, match=r"contexts\.prod\.audit: all contexts share one log"):
        load_config()


def test_retention_cannot_be_nothing(write_config):
    write_config("audit: {keep: 0}")
    with pytest.raises(ConfigError, match="at least 1"):
        load_config()
