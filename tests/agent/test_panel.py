"""The panel and the screen tools, with no terminal."""

import contextlib
import threading

import pytest
import trio

from korvid.agent.chat import Chat
from korvid.nursery.commands import Origin
from korvid.text.lines import plain
from korvid.workspace.keys import KeyPress
from tests.harness.driver import driven, press, until
from tests.harness.model import ScriptedModel, call, calls, hang, refuse, say


@pytest.fixture
def session(write_config):
    @contextlib.asynccontextmanager
    async def start(*steps, **settings):
        with ScriptedModel(*steps) as model:
            write_config(model.config(**settings))
            async with driven(demo=True) as workspace:
                yield workspace, model

    return start


def shown(view, height=40):
    return "\n".join(map(plain, view.lines(70, height)))


def badges(workspace):
    return " ".join(plain(badge()) for badge in workspace.hooks.badges)


async def finished(workspace):
    await until(lambda: not workspace.pane.session.part(Chat).doing)


async def ask(workspace, question):
    await press(workspace, *([] if workspace.panel_focused else ["ctrl a"]), *question, "enter")
    await finished(workspace)


async def test_without_a_provider_both_keys_show_how_to_set_one_up():
    async with driven(demo=True) as workspace:
        for key in ("ctrl a", "X"):
            await press(workspace, key)
            assert "provider: ollama" in shown(workspace.panel)
            await press(workspace, "esc")
            assert workspace.panel is None


def test_the_hint_is_given_once(tui, home):
    first = tui("--demo")
    first.see("needs a model")
    first.until((home / ".local/state/korvid/agent-hint.json").exists)
    first.type(":q\r")
    first.wait_exit()
    second = tui("--demo")
    second.see("checkout", ": command")
    second.type("\x01")
    second.see("provider: ollama")
    assert b"needs a model" not in second.output


async def test_where_it_is_off_no_entry_point_sends_anything(session):
    async with session(say("hello"), enabled=False) as (workspace, model):
        await press(workspace, "X")
        await workspace.bus.call(workspace.parse("ai why?"))
        assert "turned off in demo" in shown(workspace.panel)
        assert not workspace.pane.session.part(Chat).doing and not model.received


async def test_the_turn_goes_on_while_the_panel_is_hidden(session):
    rest = threading.Event()
    async with session(say("first **half**", rest, " second half"), max_tokens_per_session=200) as (workspace, _):
        await press(workspace, "ctrl a", *"hi", "enter")
        await until(lambda: "first half" in shown(workspace.panel))
        await press(workspace, "ctrl a")
        assert workspace.panel is None and "working" in badges(workspace)
        rest.set()
        await until(lambda: "done 110" in badges(workspace))
        await press(workspace, "ctrl a")
        assert "first half second half" in shown(workspace.panel)
        assert "in 100 (40 cached) · out 10" in shown(workspace.panel)
        assert workspace.panel.status() == [("warn", "110/200 tok")]


async def test_stopping_and_an_outage_show_in_the_panel_alone(session):
    async with session(hang("so far"), refuse(401, "bad key"), say("back")) as (workspace, _):
        await press(workspace, "ctrl a", *"hi", "enter")
        await until(lambda: "so far" in shown(workspace.panel))
        await press(workspace, "ctrl c")
        await finished(workspace)
        assert "stopped" in shown(workspace.panel)
        await ask(workspace, "again")
        assert "bad key" in shown(workspace.panel) and not workspace.message[1]
        await ask(workspace, "")
        assert "back" in shown(workspace.panel)


async def test_input_takes_several_lines_and_recalls(session):
    async with session(say("a"), say("b")) as (workspace, model):
        await press(workspace, "ctrl a", *"one\\", "enter", *"q:j", "ctrl o")
        await workspace.press(KeyPress("paste", trio.current_time(), pasted="x\r\ny"))
        await ask(workspace, "")
        await press(workspace, "up")
        await ask(workspace, "z")
    assert [each["messages"][-1]["content"].partition("\n")[2] for each in model.requests] == [
        "one\nq:j\nx\ny",
        "one\nq:j\nx\nyz",
    ]


async def test_evidence_the_tool_log_and_the_payload_open(session):
    async with session(call("get_logs", kind="deploy", name="checkout"), say("See [E1:3], [E7].")) as (
        workspace,
        model,
    ):
        await ask(workspace, "why")
        assert "cites E7, which was never read" in shown(workspace.panel)
        await press(workspace, "ctrl t", "space")
        assert "FATAL" in shown(workspace.panel)
        await press(workspace, "space", "esc")
        assert "FATAL" not in shown(workspace.panel)
        await press(workspace, "ctrl e", "enter")
        (marked,) = [plain(line) for line in workspace.view.lines(90, 20) if line[0][0] == "match"]
        assert marked.startswith("3| FATAL")
        await press(workspace, "enter")
        assert workspace.view.title.startswith("logs pod/checkout")
        await workspace.bus.call(workspace.parse("ai payload"))
        await until(lambda: workspace.view.settled)
        assert "".join(model.received[-1].body.decode().split()) in "".join("".join(workspace.view.export()).split())


async def test_screen_tools_go_through_the_bus_until_a_key_takes_the_screen_back(session):
    later = threading.Event()
    steps = [
        calls(("navigate", {"view": "deploy", "namespace": "all"}), ("set_filter", {"text": "ca"})),
        calls(("split_pane", {}), ("highlight_resource", {"kind": "node", "name": "node-b"})),
        lambda _: (
            later.wait(60) and calls(("navigate", {"view": "services"}), ("list_resources", {"kind": "services"}))
        ),
        say("ok"),
    ]
    async with session(*steps) as (workspace, model):
        sent = []
        with workspace.bus.listening(lambda delivery: sent.append(delivery.command)):
            await press(workspace, "ctrl a", *"go", "enter")
            await until(lambda: len(model.received) == 3)
        assert [each.name for each in sent if each.origin is Origin.AGENT] == [
            "view",
            "filter",
            "split-below",
            "locate",
        ]
        upper, lower = workspace.layout.panes
        assert (upper.view.title, upper.view.filter_text, lower.mark) == ("deployments(all)", "ca", "agent")
        await until(lambda: lower.view.settled and lower.view.current().name == "node-b")
        await press(workspace, "esc", "j")
        later.set()
        await finished(workspace)
        assert (lower.view.title, lower.mark) == ("nodes", "")
        assert "taken the screen back" in model.results[4] and model.results[5].startswith("[E1]")


@pytest.mark.parametrize(("mirror", "title"), [(True, "nodes"), (False, "pods(shop)")])
async def test_reads_are_mirrored_and_one_esc_returns(session, mirror, title):
    steps = [call("list_resources", kind="services"), call("get_resource", kind="node", name="node-c"), say("ok")]
    async with session(*steps, mirror=mirror) as (workspace, _):
        await ask(workspace, "look")
        assert workspace.pane.view.title == title
        await press(workspace, "ctrl a", "esc")
        assert workspace.view.title == "pods(shop)"


async def test_it_knows_the_keys_and_the_first_request_is_small(session):
    async with session(call("find_key", action="describe an object"), say("d")) as (workspace, model):
        await ask(workspace, "which key describes?")
    assert model.results[0].startswith("keys: d; command :describe")
    assert len(model.received[0].body) / 3 < 3500


async def test_a_long_answer_scrolls_whole(session):
    text = "".join(f"Point {number}.\n\n" for number in range(300)) + "```\n" + "code\n\n" * 900 + "```\nThe end."
    async with session(say(text), context_window=100_000) as (workspace, _):
        await ask(workspace, "all")
        assert "The end." in shown(workspace.panel) and "```" not in shown(workspace.panel)
        workspace.panel.jump(end=False)
        assert "Point 0." in shown(workspace.panel)
        await press(workspace, "page down")
        assert "Point 0." not in shown(workspace.panel) and "Point 20." in shown(workspace.panel)
