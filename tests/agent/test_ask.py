import json

from tests.harness.model import ScriptedModel, calls, say


def script():
    return ScriptedModel(calls(("get_events", {}), text="Looking."), say("It \x1b[2Jcrashed [E1]."))


def test_the_answer_alone_goes_to_stdout(korvid, write_config):
    with script() as model:
        write_config(model.config())
        done = korvid("ask", "--demo", "what", "is", "wrong?")
    assert (done.returncode, done.stdout) == (0, "It \ufffd[2Jcrashed [E1].\n")
    assert "Looking." in done.stderr and "> get_events" in done.stderr
    assert "what is wrong?" in model.sent


def test_json_gives_events(korvid, write_config):
    with script() as model:
        write_config(model.config(model=""))
        done = korvid("ask", "--demo", "-o", "json", "-", stdin="why?", env={"KORVID_MODEL": "named"})
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [each["type"] for each in events if each["type"] != "text"] == ["call", "result", "answer"]
    assert events[-1]["citations"] == ["E1"] and events[-1]["usage"]["cost"] is None
    assert model.requests[0]["model"] == "named"


def test_it_says_why_it_cannot_ask(korvid, write_config):
    done = korvid("ask", "--demo", "why?")
    assert done.returncode == 2 and "no model is set up" in done.stderr
    with script() as model:
        write_config(model.config(disable_in_protected=True) + "protected_contexts: [demo]")
        done = korvid("ask", "--demo", "why?")
    assert done.returncode == 2 and "protected" in done.stderr and not model.received
