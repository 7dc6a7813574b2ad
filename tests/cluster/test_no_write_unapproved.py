"""Random commands from every origin and random keys, against an independent account of what was approved."""

import json
import time

import trio
import trio.testing
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from korvid.app import Options, install_features, open_workspace
from korvid.k8s.api import Api
from korvid.nursery.commands import Origin
from korvid.workspace.approval_dialog import ApprovalDialog, Waiting
from korvid.workspace.approvals import Approvals
from korvid.workspace.keys import KeyPress
from tests.harness.changing import Editing, audit_lines, config_map
from tests.harness.kube import deployment

LINES = ["delete", "scale 2", "scale", "restart", "set-image busybox:2", "edit", "undo", "review", "cancel", "apply"]
KEYS = [*"yyyyyyyyyYnesrj2", "enter", "esc", "paste", "space", "ctrl d", "ctrl g", "ctrl g"]
GAPS = st.sampled_from([0, 0.1, 0.29, 0.31, 0.31, 1, 1, 1])
COMMAND = st.tuples(st.sampled_from(LINES), st.sampled_from(Origin), GAPS)
KEY = st.tuples(st.sampled_from(KEYS), st.none(), GAPS)
SCRIPTS = st.lists(st.tuples(COMMAND, st.lists(KEY, min_size=1, max_size=5)), min_size=1, max_size=4).map(
    lambda rounds: [event for command, keys in rounds for event in (command, *keys)]
)


def test_no_write_without_an_approval_and_an_earlier_audit_line(kube, monkeypatch, tmp_path):
    kube.apply(deployment("web", replicas=0))
    (tmp_path / "c.json").write_text(json.dumps(config_map("c", a="1")))
    approved, faults, written, really_open = [], [], [], Api.open

    async def spy(api, method, url, *, body=None, **options):
        """Sees every request. A real write is judged, then sent as a dry run so that each script starts alike."""
        dry = "dryRun" in body if method == "DELETE" else "dryRun=All" in url
        if method != "GET" and not dry and "/selfsubject" not in url:
            written.append(url)
            step = next((s for s in approved if s.method == method and url.startswith(s.ref.path(s.subresource))), None)
            lines = {line["id"]: line for line in audit_lines()}.values()
            if step and any((line["outcome"], line["command"]) == ("sending", step.command) for line in lines):
                approved.remove(step)
            else:
                faults.append((method, url))
            url, body = (url, body | {"dryRun": ["All"]}) if method == "DELETE" else (f"{url}&dryRun=All", body)
        return await really_open(api, method, url, body=body, **options)

    monkeypatch.setattr(Api, "open", spy)

    async def play(script, clock):
        async def settle(busy):
            deadline = time.monotonic() + 60
            await trio.testing.wait_all_tasks_blocked()
            while busy():
                assert time.monotonic() < deadline
                await trio.to_thread.run_sync(time.sleep, 0.002)

        async with open_workspace(Options(view="deploy")) as workspace:
            await install_features(workspace, Options(view="deploy"))
            workspace.terminal = Editing(*[lambda text: text.replace("replicas: 0", "replicas: 1")] * 30)
            approvals, last_key, candidate = workspace.part(Approvals), -9, None
            await settle(lambda: not workspace.view.current())

            def busy():
                working = [job for job in approvals.jobs if not job.outcome and job not in approvals.pending]
                sending = any(job.progress.approved for job in working)
                return sending or isinstance(workspace.dialog, Waiting) or (working and not workspace.dialog)

            for name, origin, gap in [*script, ("x", None, 1)]:
                if candidate and clock.current_time() + gap - last_key >= 0.3:
                    approved.extend(candidate.proposal.change.steps)
                    candidate = None
                clock.jump(gap)
                await settle(busy)
                now, dialog = clock.current_time(), workspace.dialog
                if origin:
                    line = f"apply {tmp_path}/c.json" if name == "apply" else name
                    workspace.bus.issue(workspace.parse(line, origin))
                else:
                    readable = isinstance(dialog, ApprovalDialog) and dialog.painted_at is not None
                    alone = readable and now - max(dialog.painted_at, last_key) >= 0.3
                    candidate, last_key = dialog if name == "y" and alone else None, now
                    await workspace.press(KeyPress(name, now, pasted="y" * (name == "paste")))
                await settle(busy)
                if workspace.dialog and workspace.dialog.painted_at is None:
                    workspace.dialog.painted_at = now

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(SCRIPTS)
    @example([("delete", Origin.HOST, 0), ("ctrl g", None, 1), ("y", None, 1)])
    @example([("scale 2", Origin.USER, 0), ("y", None, 0.29)])
    def check(script):
        approved.clear()
        faults.clear()
        clock = trio.testing.MockClock()
        trio.run(play, script, clock, clock=clock)
        assert not faults

    check()
    assert len(written) >= 5
