import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.agent.anonymize import StandIns
from korvid.agent.tools.kubectl import parse
from korvid.agent.tools.registry import ToolError
from korvid.config.agent import AgentSettings
from korvid.text.lines import line_width, plain
from korvid.text.markdown import Splitter, render


def mixed(*pieces, joint=""):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=25).map(joint.join)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "exec web -- sh",
        "proxy",
        "port-forward web 80",
        "config view",
        "get --raw /api",
        "get pods -w",
        "logs web -f",
        "get pods -Aw",
        "get pods --context other",
        "get pods --kubeconfig=file",
        "get pods --as admin",
        "get -f file.yaml",
        "apply -f file.yaml",
        "create token default",
        "get secret db -o jsonpath={.data}",
        "get secret db -ogo-template={{.data}}",
        "get secrets -o custom-columns=A:.data",
        "get secrets --sort-by=.data.password",
        "get pods -n --watch",
        "get pods; id",
        "get $(id)",
        "'rollout status' web",
        "delete pods --all",
        "delete pods -l app=web",
        "scale deploy/web --replicas=1.9",
        "patch secret db --type=json -p []",
    ],
)
def test_kubectl_refuses_what_is_not_listed(line):
    with pytest.raises(ToolError):
        parse(line)


def test_kubectl_flags_are_read_in_any_spelling():
    assert parse("kubectl -n shop get po -owide -l 'a in (b)'") == parse(
        "get --namespace=shop po --output wide --selector='a in (b)'"
    )


@given(mixed("get", "rollout", "undo", "patch", "-p", "-n", "--", "-", "--tail=", "'", "pods", joint=" "))
def test_kubectl_parsing_raises_only_its_own_error(line):
    with contextlib.suppress(ToolError):
        assert not any(word.startswith("-") for word in parse(line).words)


def test_markdown_is_laid_out():
    text = "# Cause\n1. **Bad** `tag`\n   - [docs](http://x/y)\n\n|a|b|\n|-|-|\n|1|22|\n\n[E1]: gone\n<b>"
    assert [plain(line).rstrip() for line in render(text, 40)] == [
        *("Cause", "", "1. Bad tag", "   • docs (http://x/y)", ""),
        *("a  b", "1  22", "", "[E1]: gone", "<b>"),
    ]


@given(mixed("\n", "\n\n", "```", "*", "**", "- ", "1. ", "> ", "|a|b|\n|-|-|\n", "[x](y)", "![", "#", "界", "word "))
def test_any_text_renders_and_streams(text):
    assert all(line_width(line) >= 0 for line in render(text, 20))
    whole, streamed = Splitter(), Splitter()
    whole.feed(text)
    for character in text:
        streamed.feed(character)
    assert streamed.pieces == whole.pieces
    assert "".join(whole.pieces) == text


def test_deep_nesting_renders():
    assert "x" in plain(render("*" * 1500 + "x" + "*" * 1500, 80)[0])


@given(mixed("web", "WEB", "web-db", "-", ".", "_", " ", "\\n", "10.0.0.1", "fd00::1", "a@b.co", "10:30:00"))
def test_stand_ins_map_back_exactly(text):
    stand_ins = StandIns(on=True)
    stand_ins.learn(["web", "web-db"])
    assert stand_ins.reveal(stand_ins.hide(text)) == text


def test_stand_ins_keep_what_is_no_name():
    stand_ins = StandIns(on=True)
    stand_ins.learn(["web", "default"])
    hidden = stand_ins.hide("10:30:00 web-5d8f in default, webhook app.kubernetes.io/name=web to [fd00::1]:80 WEB_URL")
    assert hidden == "10:30:00 anon2-5d8f in default, webhook app.kubernetes.io/name=anon2 to [anon1]:80 anon3_URL"


def test_another_provider_from_the_environment_takes_none_of_the_files_addresses(monkeypatch):
    monkeypatch.setenv("KORVID_PROVIDER", "anthropic")
    monkeypatch.setenv("KORVID_MODEL", "b")
    settings = AgentSettings(provider="azure", model="a", base_url="https://a.example", api_key_env="A")
    assert settings.with_environment() == AgentSettings(provider="anthropic", model="b")
