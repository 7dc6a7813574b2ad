import pytest

from korvid.config.settings import load_config
from korvid.errors import KorvidError

CLEAN = """\
protected_contexts: ["*prod*"]
keybindings: {yaml: Y}
contexts:
  "007": {readonly: true}
  "no": {readonly: true, agent: {enabled: false}}
"""
AS_TYPED = """\
# mine
---
protected_contexts: "*prod*"
keybindings:
  yaml: [Y]
agent:
contexts:
  007: &guarded
    readonly: yes
  no:
    <<: *guarded
    agent: {enabled: Off}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_people_save_it_reads_as_the_clean_one(write_config, encoding, newline):
    clean = load_config(write_config(CLEAN))
    assert load_config(write_config(AS_TYPED.replace("\n", newline).encode(encoding))) == clean
    assert clean.for_context("007").readonly and not clean.for_context("7").readonly
    assert not clean.for_context("no").agent.enabled
    assert clean.is_protected("eu-PROD-1") and not clean.is_protected("staging")


def test_no_file_and_comments_alone_give_the_defaults(write_config):
    defaults = load_config()
    assert load_config(write_config("# nothing yet\n")) == defaults
    assert not defaults.settings.readonly


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("readonly: ture", "readonly: expected true or false, not 'ture'"),
        ("read_only: true", "read_only: unknown setting; did you mean 'readonly'"),
        ("protected_context: [prod]", "did you mean 'protected_contexts'"),
        ("contexts: {prod: {readonyl: true}}", "contexts.prod.readonyl: unknown setting"),
        ("contexts: {prod: {agent: {enabeld: false}}}", "contexts.prod.agent.enabeld: unknown setting; did you mean"),
        ("contexts: [prod]", "expected settings under each"),
        ("agent: off", "agent: expected `key: value`"),
        ("readonly:", "readonly: has no value"),
        ("protected_contexts: [*prod*]", "in quotes"),
        ("protected_contexts: prod, live", "as a list"),
        ("readonly: true\n---\nmouse: true", "2 YAML documents"),
        ("readonly true", "`key: value`"),
    ],
)
def test_a_mistake_that_may_be_about_safety_stops_start_up(write_config, korvid, text, complaint):
    with pytest.raises(KorvidError) as raised:
        load_config(write_config(text))
    assert complaint in str(raised.value)


def test_the_program_does_not_start_on_a_bad_file(write_config, korvid):
    write_config("readonly: ture")
    result = korvid("--demo")
    assert (result.returncode, result.stdout) == (2, "")
    assert "config.yaml: readonly" in result.stderr


def test_a_cosmetic_mistake_warns_and_keeps_the_rest(write_config):
    config = load_config(write_config("mouse: maybe\nkeybindngs: {}\ntheme: {ok: [1], warn: blue}\nreadonly: true"))
    assert len(config.warnings) == 3
    assert (config.settings.readonly, config.settings.mouse, config.settings.theme) == (True, False, {"warn": "blue"})
