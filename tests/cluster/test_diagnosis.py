"""Every scenario, on one cluster at once; then the command and the screen on the same objects."""

import json
import re
import time

import pytest
import trio

from korvid.app import Options, connect
from korvid.diagnose.facts import PATIENCE
from korvid.diagnose.run import diagnose
from tests.cluster import scenarios
from tests.harness.kube import deployment, eventually
from tests.harness.terminal import ENTER, ESC

ALL = scenarios.load()
WAIT = 200


@pytest.fixture(scope="module")
def placed(module_kube):
    """Each scenario's namespace, and the time by which nothing is excused for being new."""
    with scenarios.applied(module_kube, ALL) as namespaces:
        yield namespaces, time.monotonic() + PATIENCE


@pytest.fixture
def where(placed, module_kube, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(module_kube.kubeconfig))
    return placed[0]


@pytest.fixture(scope="module")
def grown(placed, module_kube):
    """Waits until the healthy cases have started, and are too old to be excused."""
    healthy = {placed[0][each.name] for each in ALL if each.healthy}

    def started(pod):
        statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
        return pod["status"]["phase"] in ("Succeeded", "Failed") or (
            any("running" in each["state"] for each in statuses)
            or (pod["status"]["phase"] == "Running" and not statuses)
        )

    def all_started():
        pods = module_kube.get("pods", "--all-namespaces")["items"]
        return all(started(pod) for pod in pods if pod["metadata"]["namespace"] in healthy)

    eventually(lambda: time.monotonic() > placed[1] and all_started(), WAIT)


async def report_once(namespace, done):
    async with connect(Options()) as cluster:
        deadline = time.monotonic() + WAIT
        while not done(report := await diagnose(cluster, [namespace])):
            assert time.monotonic() < deadline, report.to_text()
            await trio.sleep(1)
        return report


@pytest.mark.parametrize("scenario", [each for each in ALL if not each.healthy], ids=lambda each: each.name)
async def test_a_fault_is_one_finding_that_names_its_cause(where, scenario):
    root = scenario.root.replace("$NS", where[scenario.name])

    def explained(report):
        return [str(each.ref) for each in report.problems] == [root] and not scenario.missed(report.problems[0].cause)

    report = await report_once(where[scenario.name], explained)
    assert report.problems[0].evidence
    assert report.problems[0].fix
    assert not report.blind


async def test_a_policy_that_allows_the_call_is_not_blamed(where):
    def only_the_timeout(report):
        return [each.cause for each in report.findings] == ["it exits with code 1: dial tcp vault:80: i/o timeout"]

    report = await report_once(where["policy-allows"], only_the_timeout)
    assert not report.blind


def test_the_command_prints_json_and_exits_with_1(where, korvid):
    def findings():
        result = korvid("diagnose", "deploy/ledger", "-n", where["unset-variable"], "-o", "json")
        return result.returncode == 1 and "service/ledger" in result.stdout and json.loads(result.stdout)["findings"]

    [finding] = eventually(findings, WAIT)
    assert list(finding) == ["severity", "namespace", "object", "cause", "evidence", "affected", "fix"]
    assert (finding["object"], finding["namespace"]) == ("deployment/ledger", where["unset-variable"])
    assert sum(name.startswith("pod/") for name in finding["affected"]) == 3


def test_all_namespaces_show_the_same_roots(where, korvid):
    def missing():
        findings = json.loads(korvid("diagnose", "-A", "-o", "json").stdout)["findings"]
        roots = {each["object"] for each in findings if each["severity"] != "info"}
        return {each.root.replace("$NS", where[each.name]) for each in ALL if not each.healthy} - roots

    eventually(lambda: not missing(), WAIT)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["-n", "no-such-place"], "namespace no-such-place does not exist"),
        (["deploy/absent"], "not found"),
        (["deploy"], "KIND/NAME"),
        (["deploy/web", "-A"], "needs one namespace"),
        (["-n", "kube-system", "--context", "tenant"], "missing permission: list pods"),
    ],
)
def test_not_being_able_to_look_exits_with_2(where, korvid, arguments, complaint):
    result = korvid("diagnose", *arguments)
    assert result.returncode == 2
    assert complaint in result.stdout + result.stderr


def test_rights_in_one_namespace_are_enough_and_nothing_outside_it_is_complained_of(where, korvid):
    result = korvid("diagnose", "--context", "tenant")
    assert result.returncode == 0
    assert not re.search("nodes|apiservices|webhook", result.stdout)


def test_a_secret_that_may_not_be_listed_is_unread_and_not_missing(where, korvid):
    def report():
        result = korvid("diagnose", "--context", "viewer", "-n", where["ingress-certificate"], "-o", "json")
        return "list secrets" in result.stdout and json.loads(result.stdout)

    assert eventually(report, WAIT)["findings"] == []


def test_problems_lead_to_the_log_the_field_and_the_events(where, tui):
    screen = tui("-n", f"{where['unset-variable']},{where['missing-configmap']}", size=(80, 24))
    screen.see("ledger-")
    screen.type("!")
    screen.see("problems(", "deploy/ledger", "deploy/signpost", "live", seconds=WAIT)
    screen.type("/ledger", ENTER, "w")
    screen.see("why deployment/ledger", "log of main", "service/ledger")
    screen.type(ENTER)
    screen.see("reading settings")
    screen.type(":", "problems ", where["missing-configmap"], ENTER)
    screen.see("ConfigMap directions")
    screen.type(ENTER)
    screen.see("why deployment/signpost", "FailedMount")
    screen.type(ENTER)
    screen.see("events", "Scheduled")
    screen.type(":", "problems ", where["node-selector"], ENTER)
    screen.see("rack=north")
    screen.type(ENTER, "j", ENTER)
    screen.see("yaml pod/smelter", "rack: north")
    screen.type(ESC)
    screen.see("why deployment/smelter")


def test_a_troubled_pod_has_its_cause_under_the_table(where, tui):
    tui("-n", where["missing-secret"], size=(80, 24)).see("w Secret sms-account does not exist", seconds=WAIT)


def test_the_list_is_live_and_a_certain_fix_goes_through_the_gate(kube, tui):
    kube.apply(deployment("web"))
    kube("rollout", "status", "deployment/web", "--timeout=200s")
    screen = tui("problems", size=(100, 30))
    screen.see("no problems")
    kube("set", "image", "deployment/web", "main=127.0.0.1:1/web:2")
    screen.see("deploy/web", "cannot pull", seconds=WAIT)
    screen.type("w")
    screen.see("roll back to revision 1")
    screen.type("k", ENTER)
    screen.see("Approve: roll deployment/web back", '+ "busybox:1"')
    assert "127.0.0.1:1" in kube("get", "deployment/web", "-o", "yaml")
    screen.until(
        lambda: screen.type("y") or screen.pump(1) or "busybox:1" in kube("get", "deployment/web", "-o", "wide")
    )
    screen.type(":", "problems", ENTER)
    screen.see("no problems", seconds=WAIT)


@pytest.mark.parametrize("scenario", [each for each in ALL if each.healthy], ids=lambda each: each.name)
async def test_a_healthy_case_raises_no_warning(where, grown, scenario):
    report = await report_once(where[scenario.name], lambda report: True)
    assert not report.problems, report.to_text()
    assert not report.blind


def test_an_object_that_goes_is_not_called_healthy(kube, tui):
    kube("create", "configmap", "brief")
    screen = tui("configmaps /brief", size=(80, 24))
    screen.see("brief", "live")
    screen.type("w")
    screen.see("nothing found wrong with configmap/brief")
    kube("delete", "configmap", "brief")
    screen.see("deleted")
