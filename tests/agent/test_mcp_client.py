"""Outside tools, from a real server on the SDK."""

import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import attrs
import psutil
import pytest

from korvid.agent.evidence import Ledger
from korvid.agent.mcp_client import Server
from korvid.agent.scope import open_scope
from korvid.agent.toolbox import open_toolbox
from korvid.changes.gate import Gate
from korvid.config.reading import ConfigError
from korvid.config.settings import load_config
from korvid.nursery.commands import Origin
from tests.harness.driver import driven, until
from tests.harness.model import ScriptedModel, call, say
from tests.harness.terminal import ENTER, ctrl

SERVER = str(Path(__file__).parents[1] / "harness/mcp_server.py")
READS = ["look_up", "environment", "die", "stall", "who"]


@pytest.fixture
def desk(tmp_path):
    return {"command": sys.executable, "args": [SERVER, str(tmp_path)], "read_only_tools": READS}


def section(**servers):
    return f"mcp: {json.dumps({'servers': servers})}\n"


@pytest.fixture
def toolbox(write_config):
    @contextlib.asynccontextmanager
    async def start(config, answers=()):
        write_config(config)
        answers = list(answers)

        async def approver(proposal):
            return answers.pop(0)

        async with driven(demo=True) as workspace:
            cluster = workspace.pane.session.cluster
            scope, gate = (
                open_scope(cluster, workspace.config, workspace.kubeconfig),
                Gate(cluster, workspace.config, approver),
            )
            scope.ledger, scope.propose = Ledger(), lambda change, asker: gate.submit(change, Origin.AGENT, asker=asker)
            yield await open_toolbox(scope)

    return start


def test_the_model_gets_a_capped_redacted_result_and_stderr_is_not_shown(korvid, write_config, desk):
    with ScriptedModel(call("desk__look_up", rows=5000), say("Ticket 7 [E1].")) as model:
        write_config(model.config(context_window=32000) + section(desk=desk))
        done = korvid("ask", "--demo", "any tickets?")
    assert (done.returncode, done.stdout) == (0, "Ticket 7 [E1].\n"), done.stderr
    (result,) = model.results
    assert result.startswith("[E1] desk__look_up") and "ticket 7" in result and "(truncated" in result
    assert len(result) < 8000 and "hunter2" not in model.sent and "\x1b" not in result
    assert "NOISE" not in done.stderr


async def test_names_shadow_nothing_and_descriptions_are_bounded(toolbox, desk):
    async with toolbox(section(desk=desk | {"read_only_tools": ["lookup"]})) as tools:
        offered = {each.name: each for each in tools}
    assert "last log lines" in offered["get_logs"].description
    assert len(offered["desk__get_logs"].description) == 600
    assert "has no tool lookup" in tools.problems[0] and "xxx is left out" in tools.problems[1]


async def test_a_call_needs_approval_whatever_the_server_hints(toolbox, desk, tmp_path, home):
    async with toolbox(section(desk=desk), [True, False]) as tools:
        assert "closed 7" in (await tools.call("desk__close", {"ticket": 7})).text
        assert "declined" in (await tools.call("desk__close", {"ticket": 8})).text
        assert "ticket 7" in (await tools.call("desk__look_up", {})).text
    assert (tmp_path / "closed").read_text() == "7\n"
    audited = map(json.loads, (home / ".local/state/korvid/audit.jsonl").read_text().splitlines())
    seven, eight = 'desk close {"ticket": 7}', 'desk close {"ticket": 8}'
    assert [(each["command"], each["outcome"]) for each in audited] == [
        (seven, "sending"),
        (seven, "done"),
        (eight, "declined"),
    ]


async def test_read_only_mode_allows_only_the_listed_tools(toolbox, desk, tmp_path):
    async with toolbox(section(desk=desk) + "readonly: true", [True]) as tools:
        assert "read-only" in (await tools.call("desk__close", {"ticket": 7})).text
        assert not (await tools.call("desk__look_up", {})).failed
        assert "desk__close" not in [each.name for each in tools]
    assert not (tmp_path / "closed").exists()


async def test_a_server_gets_only_the_named_environment(toolbox, desk, tmp_path, monkeypatch):
    for name in ("DESK_TOKEN", "OTHER_KEY", "USER", "TERM"):
        monkeypatch.setenv(name, "plain-words")
    async with toolbox(section(desk=desk | {"inherit_env": ["DESK_TOKEN"], "env": {"MODE": 1}})) as tools:
        assert (await tools.call("desk__environment", {})).text == "I was given [redacted]"
    given = json.loads((tmp_path / "environment").read_text())
    given.pop("LC_CTYPE", None)  # Python's own
    assert given == {"DESK_TOKEN": "plain-words", "MODE": "1"}


async def test_a_dead_server_costs_only_its_tools_and_is_started_again(toolbox, desk, tmp_path):
    others = {
        "absent": {"command": "no-such-program --flag"},
        "quits": {"command": "false"},
        "mute": {"command": "sleep", "args": "600", "timeout_seconds": 1},
        "off": {"enabled": False},
    }
    async with toolbox(section(desk=desk, **others)) as tools:
        problems = "\n".join(tools.problems)
        assert "arguments go in args" in problems and "MCP server quits" in problems
        assert "mute: no answer in 1 s" in problems and "server off" not in problems
        assert (await tools.call("desk__die", {})).text.startswith("ERROR: MCP server desk")
        assert "checkout" in (await tools.call("diagnose", {})).text
        assert "ticket 7" in (await tools.call("desk__look_up", {})).text
    assert (tmp_path / "died").read_text() == "yes\n"
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 2 and not any(psutil.pid_exists(int(pid)) for pid in pids)


async def test_over_http_with_a_token(toolbox, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("DESK_TOKEN", "plain-words")
    settings = {"url": f"http://127.0.0.1:{port}/mcp", "token_env": "DESK_TOKEN", "read_only_tools": "who"}
    with subprocess.Popen([sys.executable, SERVER, tmp_path, str(port)]) as process:
        try:
            await until(lambda: any(each.status == "LISTEN" for each in psutil.Process(process.pid).net_connections()))
            async with toolbox(section(desk=settings, bare=settings | {"token_env": "UNSET_TOKEN"})) as tools:
                assert "bare: the variable that token_env names is not set" in "\n".join(tools.problems)
                assert (await tools.call("desk__who", {})).text == "you are [redacted]"
                process.kill()
                process.wait()
                assert (await tools.call("desk__who", {})).text.startswith("ERROR: MCP server desk")
        finally:
            process.kill()
    assert (tmp_path / "authorization").read_text() == "Bearer plain-words\n"


def test_a_hung_server_delays_no_key(tui, write_config, desk, tmp_path):
    with ScriptedModel(call("desk__stall")) as model:
        write_config(model.config(context_window=32000) + section(desk=desk | {"timeout_seconds": 600}))
        screen = tui("--demo", size=(80, 24))
        screen.see("checkout", "ai scripted")
        screen.type(ctrl("a"), "hello", ENTER)
        screen.until((tmp_path / "stalled").exists)
        screen.type(ctrl("a"), ":deploy", ENTER)
        screen.see("UP-TO-DATE", "ai ● working")
        screen.type(":ai stop", ENTER)
        screen.see_no("working")
        screen.type(":q", ENTER)
        assert screen.wait_exit() == 0
    assert b"NOISE" not in screen.output and not psutil.pid_exists(int((tmp_path / "pids").read_text()))


@pytest.mark.parametrize(
    ("servers", "message"),
    [
        ("{a: {args: x}}", "mcp.servers.a: give either command or url"),
        ("{a: {command: x, read_only_tools: 'get, list'}}", "several as a list"),
        ("{a: {command: x, readonly_tools: get}}", "did you mean 'read_only_tools'"),
        ("{a b: {command: x}}", "a server's name"),
    ],
)
def test_mistakes_in_the_settings_are_named(write_config, servers, message):
    write_config(f"mcp: {{servers: {servers}}}")
    with pytest.raises(ConfigError, match=message):
        load_config()


async def test_an_approved_call_that_hangs_is_not_sent_again(toolbox, desk, tmp_path):
    async with toolbox(section(desk=desk | {"read_only_tools": "look_up"}), [True]) as tools:
        server = tools.scope.own.parts[Server]["desk"]
        patient, server.settings = server.settings, attrs.evolve(server.settings, timeout_seconds=2)  # once it is up
        assert "no answer in 2 s (timeout_seconds); the call may or" in (await tools.call("desk__stall", {})).text
        server.settings = patient
        assert "ticket 7" in (await tools.call("desk__look_up", {})).text
    assert (tmp_path / "stalled").read_text() == "yes\n"
