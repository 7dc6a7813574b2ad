import json
import re
import socket

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.app import Options, connect
from korvid.diagnose import gather
from korvid.diagnose.facts import Facts
from korvid.diagnose.report import Evidence, Finding, Report, Severity
from korvid.diagnose.rules.custom import failing_condition
from korvid.diagnose.rules.logs import errors_in, lines_of
from korvid.diagnose.rules.services import addresses_in
from korvid.diagnose.rules.symptoms import Trouble, symptom_of
from korvid.diagnose.run import diagnose
from korvid.diagnose.shapes import Pod, conditions_in
from korvid.k8s.resources import PODS, Ref
from korvid.k8s.units import timestamp

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["type", "status", "reason", "msg"]), inner),
    max_leaves=10,
)
NOON = timestamp("2026-03-01T12:00:00Z")


@pytest.mark.parametrize(
    ("log", "deciding"),
    [
        ("INFO up\nERROR bind: address already in use\nINFO shutting down", "already in use"),
        (
            'Traceback (most recent call last):\n  File "a.py", line 1\n    raise KeyError(x)\nKeyError: "k"',
            "KeyError: ",
        ),
        (
            "Exception in thread main\n\tat a.B(B.java:1)\nCaused by: java.net.UnknownHostException: db\n\t... 3 more",
            "db",
        ),
        ("panic: assignment to entry in nil map\n\ngoroutine 1 [running]:\nmain.main()\n\t/app/error.go:9", "nil map"),
        ('{"level":"warn","msg":"slow"}\n{"ts":1,"level":"fatal","msg":"no table","table":"t1"}', "no table table=t1"),
        ("2026-03-01T11:00:00Z \x1b[31mERROR\x1b[0m dial db:5432: refused\nFATAL giving up", "ERROR dial db:5432"),
    ],
)
def test_the_deciding_line_is_the_one_that_says_what_went_wrong(log, deciding):
    assert deciding in errors_in(lines_of(log))[0]


def test_a_calm_log_has_no_deciding_line():
    assert errors_in(lines_of("INFO loaded 3 error pages\nlistening on :80")) == []


@given(st.text() | JSON.map(json.dumps))
def test_any_log_and_any_setting_can_be_read(text):
    lines = lines_of(text)
    assert set(errors_in(lines)) <= {line.strip() for line in lines}
    assert all(host in text for host, _ in addresses_in([("HOST", text)]))


@given(JSON)
def test_any_status_can_be_read_for_conditions(value):
    conditions = conditions_in(value)
    assert failing_condition(conditions, NOON, 0) in (None, *conditions)


@pytest.mark.parametrize(
    ("conditions", "fails"),
    [
        ([("Ready", "False", "InstallFailed")], True),
        ([("Ready", "True", ""), ("Degraded", "True", "")], True),
        ([("Ready", "True", ""), ("Synced", "False", "ReconcileError")], True),
        ([("Ready", "False", "Provisioning")], False),
        ([("Ready", "False", "Suspended")], False),
        ([("Ready", "True", ""), ("Degraded", "False", ""), ("Active", "False", ""), ("NoErrors", "True", "")], False),
    ],
)
def test_conditions_are_judged_by_their_sense(conditions, fails):
    listed = [dict(zip(("type", "status", "reason"), each, strict=True)) for each in conditions]
    assert bool(failing_condition(conditions_in(listed), NOON, NOON - 120)) == fails


@pytest.mark.parametrize(
    ("last_began", "restarted", "restarts", "crashes"),
    [("11:59:00", "11:59:40", 4, True), ("11:50:00", "11:50:05", 4, False), ("01:00:00", "11:59:55", 4, False)],
    ids=["between crashes", "recovered", "after a long run"],
)
def test_a_ready_pod_is_in_a_crash_loop_until_it_outlives_its_last_run(last_began, restarted, restarts, crashes):
    began, ended = (f"2026-03-01T{clock}Z" for clock in (last_began, restarted))
    container = {"name": "app", "ready": True, "restartCount": restarts, "state": {"running": {"startedAt": ended}}}
    container["lastState"] = {"terminated": {"exitCode": 1, "startedAt": began, "finishedAt": ended}}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]}
    symptom = symptom_of(msgspec.convert({"status": status}, Pod), 0, NOON)
    assert (symptom is not None and symptom.trouble is Trouble.CRASH) == crashes


def test_no_form_of_a_report_shows_a_credential_or_a_control_character():
    pod = Ref(PODS, "shop", "web", container="app")
    said = "x" * 570 + " postgres://app:hunter2hunter2hunter2@db/shop \x1b]52;c;aGk=\x07"
    finding = Finding(Severity.WARNING, pod, said, "--password hunter2", (Evidence("log", pod, said[560:] + "\nnext"),))
    report = Report((finding,), ("token=hunter2hunter2",))
    for text in (report.to_text(), json.dumps(report.to_json())):
        assert not re.search("hunter|\x1b|u001b", text)


def test_what_could_not_be_read_is_not_taken_for_absent():
    facts = Facts(("shop",), NOON)
    facts.known[facts.query(PODS, "shop")] = OSError()
    assert not facts.lacks(PODS, "shop", "web")


def test_the_demo_is_diagnosed(korvid):
    result = korvid("diagnose", "--demo", "-A")
    assert result.returncode == 1
    assert "PAYMENT_GATEWAY_URL" in result.stdout
    assert "Could not read" not in result.stdout


async def test_past_the_limit_on_reads_trouble_still_shows_and_the_gap_is_told(monkeypatch):
    async with connect(Options(demo=True)) as cluster:
        whole = await diagnose(cluster, ())
        monkeypatch.setattr(gather, "MOST_READS", 1)
        limited = await diagnose(cluster, ())
    assert {each.ref for each in limited.problems} == {each.ref for each in whole.problems}
    assert "narrow the scope" in limited.unread[0]


def test_a_server_that_refuses_connections_exits_with_2(korvid, tmp_path):
    # Bound and not listening: the port is ours, and refuses.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster = {"name": "c", "cluster": {"server": f"http://127.0.0.1:{closed.getsockname()[1]}"}}
        context = {"name": "c", "context": {"cluster": "c"}}
        (tmp_path / "config").write_text(
            json.dumps({"current-context": "c", "clusters": [cluster], "contexts": [context]})
        )
        result = korvid("diagnose", "--kubeconfig", tmp_path / "config")
    assert (result.returncode, result.stdout) == (2, "")
    assert "cannot reach" in result.stderr
