import pytest
import trio

from korvid.changes.change import Action, Change, ChangeError, Status
from korvid.errors import KorvidError
from korvid.nursery.commands import Origin
from korvid.text.lines import plain
from korvid.workspace import approvals
from korvid.workspace.approvals import Approvals, permit, propose
from korvid.workspace.dialogs import Prompt
from korvid.workspace.keys import KeyPress
from tests.harness.changing import answer, audit_lines, finished, shown
from tests.harness.driver import driven, press, until


class Proposed:
    """A change that only counts its runs."""

    def __init__(self, workspace, origin=Origin.USER, run=None):
        self.runs, self.outcome = 0, None
        session = workspace.pane.session
        change = Change(session.name, "run it", (Action("the-program --now", run or self._run),))

        async def wait():
            self.outcome = await propose(session, change, origin)

        self.scope = workspace.tasks.start(wait, workspace.report)

    async def _run(self):
        self.runs += 1

    async def status(self):
        return (await until(lambda: self.outcome)).status


@pytest.mark.parametrize(
    "keys",
    [
        [("enter", 5)],
        [("y", -1)],
        [("y", 0.29)],
        [("j", 5), ("y", 5.29)],
        [("y", 5), ("e", 5), ("s", 5)],
        [("y", 5), ("enter", 5)],
        [("y", 5), ("y", 5.03)],
        [("paste", 5)],
        [("Y", 5)],
    ],
    ids=str,
)
async def test_keys_that_never_approve(keys):
    async with driven(demo=True) as workspace:
        proposed = Proposed(workspace)
        await shown(workspace)
        for name, at in keys:
            await workspace.press(KeyPress(name, at, pasted="y" * (name == "paste")))
        await trio.sleep(0.35)
        await press(workspace, "esc")
        assert (await proposed.status(), proposed.runs) == (Status.DECLINED, 0)


async def test_another_origin_raises_a_badge_and_waits_to_be_asked_for():
    async with driven(demo=True) as workspace:
        proposed = Proposed(workspace, Origin.AGENT)
        await until(lambda: "1 change to review" in plain(workspace.part(Approvals).badge()))
        assert workspace.dialog is None
        for origin in (Origin.AGENT, Origin.PLUGIN, Origin.HOST):
            with pytest.raises(KorvidError, match="cannot be sent"):
                await workspace.bus.call(workspace.parse("review", origin))
        await press(workspace, "ctrl g")
        text = await answer(workspace)
        assert all(part in text for part in ("the agent", "the-program --now", "no dry run"))
        assert (await proposed.status(), proposed.runs) == (Status.DONE, 1)
        assert [(line["origin"], line["approver"], line["outcome"]) for line in audit_lines()] == [
            ("agent", "user", "sending"),
            ("agent", "user", "done"),
        ]


async def test_a_badge_expires_or_is_withdrawn(monkeypatch):
    async with driven(demo=True) as workspace:
        withdrawn = Proposed(workspace, Origin.HOST)
        await until(lambda: workspace.part(Approvals).pending)
        withdrawn.scope.cancel()
        await finished(workspace)
        monkeypatch.setattr(approvals, "EXPIRES", 0.05)
        expired = Proposed(workspace, Origin.PLUGIN)
        assert await expired.status() is Status.DECLINED
        assert "expired" in expired.outcome.message
        assert not workspace.part(Approvals).badge()


async def test_the_users_own_change_does_not_cover_a_prompt():
    async with driven(demo=True) as workspace:
        await press(workspace, ":")
        Proposed(workspace)
        await until(lambda: workspace.part(Approvals).pending)
        assert isinstance(workspace.dialog, Prompt)


async def test_a_protected_context_needs_its_name_even_with_skip_approvals(write_config):
    write_config("protected_contexts: ['*']")
    async with driven(demo=True, skip_approvals=True) as workspace:
        proposed, name = Proposed(workspace), workspace.pane.session.name
        assert f"Type {name} to go on" in await shown(workspace)
        await workspace.press(KeyPress("y", 5))
        await trio.sleep(0.35)
        await press(workspace, "enter", *name, "enter")
        assert (proposed.runs, "to go on" in await answer(workspace)) == (0, False)
        assert await proposed.status() is Status.DONE
        assert {(line["approver"], line["skip_approvals"]) for line in audit_lines()} == {("user", True)}


async def test_skip_approvals_shows_and_is_recorded():
    async with driven(demo=True, skip_approvals=True) as workspace:
        assert await Proposed(workspace, Origin.AGENT).status() is Status.DONE
        assert any("--skip-approvals" in plain(banner()) for banner in workspace.hooks.banners)
        assert {(line["approver"], line["skip_approvals"]) for line in audit_lines()} == {("--skip-approvals", True)}


async def test_an_action_can_be_cancelled_and_is_then_recorded_as_unknown():
    async with driven(demo=True, skip_approvals=True) as workspace:
        proposed = Proposed(workspace, run=trio.sleep_forever)
        await until(audit_lines)
        workspace.send("cancel")
        assert await proposed.status() is Status.UNKNOWN
        workspace.send("audit")
        await until(lambda: workspace.view.title == "audit" and workspace.view.settled)
        assert [row.split()[2:5] for row in workspace.view.export()[1:]] == [["unknown", "run", "it"]]


async def test_acts_that_are_no_writes(write_config):
    async with driven(demo=True, readonly=True) as workspace:
        with pytest.raises(ChangeError, match="read-only"):
            await permit(workspace.pane.session, "shell", None, "sh", Origin.USER)
        await permit(workspace.pane.session, "reveal", None, "get", Origin.USER, reads_only=True)
    write_config("protected_contexts: ['*']")
    async with driven(demo=True) as workspace, trio.open_nursery() as nursery:
        nursery.start_soon(answer, workspace, "esc")
        with pytest.raises(ChangeError, match="declined"):
            await permit(workspace.pane.session, "shell", None, "sh", Origin.USER)
    assert [line["outcome"] for line in audit_lines()] == ["refused", "allowed", "declined"]
