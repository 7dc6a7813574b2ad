"""`korvid mcp`, playbooks and the monitor on a real cluster."""

import base64
import json

import pytest

from tests.harness.kube import deployment, eventually, pod
from tests.harness.mcp_host import host, text
from tests.harness.model import ScriptedModel, say

SECRET = "hunter2-7f3a"
ODD = "a,metadata.name!=$namespace"


@pytest.fixture(scope="module")
def broken(module_kube):
    kube, rbac = module_kube, "rbac.authorization.k8s.io/v1"
    kube.apply(
        deployment("web", f"echo FATAL cannot reach postgres://app:{SECRET}@db/shop; exit 3"),
        pod("nowhere", nodeSelector={"disk": "none"}),
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"plain": SECRET}},
        {"apiVersion": rbac, "kind": "Role", "metadata": {"name": ODD}},
    )
    kube("create", "service", "clusterip", "web", "--tcp=80")
    restarts = "jsonpath={.items[*].status.containerStatuses[*].restartCount}"
    eventually(lambda: int(kube("get", "pods", "-l", "app=web", "-o", restarts) or 0) >= 2, 120)
    return kube


async def test_an_sdk_client_diagnoses_a_crash_loop(broken):
    async with host("--kubeconfig", broken.kubeconfig) as client:
        found = await text(client, "diagnose", kind="deployment", name="web")
        secret = await text(client, "get_resource", kind="secret", name="db")
    assert "from context admin" in found and "deployment/web" in found and "code 3" in found
    assert "plain" in secret and SECRET not in found + secret
    assert base64.b64encode(SECRET.encode()).decode() not in secret


async def test_the_host_reads_as_the_agents_identity(broken, write_config):
    write_config("agent: {context: viewer}")
    async with host("--kubeconfig", broken.kubeconfig) as client:
        assert "missing permission" in await text(client, "get_resource", kind="secret", name="db")


async def test_each_shipped_playbook_gathers_its_evidence(broken):
    web = broken.get("pods", "-l", "app=web")["items"][0]
    name, node = web["metadata"]["name"], web["spec"]["nodeName"]
    cases = [
        ("crash-loop", "deploy", "web", "FATAL cannot reach"),
        ("crash-loop", "pod", name, "busybox"),
        ("pending", "pod", "nowhere", "FailedScheduling"),
        ("5xx", "service", "web", "1 endpointslices"),
        ("dns", "pod", name, "networkpolicies"),
        ("node-pressure", "node", node, "MemoryPressure"),
        ("node-pressure", "pod", name, f"spec.nodeName={node}"),
        ("node-pressure", "pod", "nowhere", "skipped list_resources: pod/nowhere has no node"),
    ]
    async with host("--kubeconfig", broken.kubeconfig) as client:
        for playbook, kind, target, expected in cases:
            result = await text(client, "run_playbook", playbook=playbook, kind=kind, name=target)
            assert expected in result and SECRET not in result and "internal error" not in result, result


async def test_a_name_is_data_in_a_playbook(broken, home):
    steps = [
        {"tool": "get_resource", "args": {"kind": "$kind", "name": "$name", "field": "metadata.name"}},
        {"tool": "list_resources", "args": {"kind": "roles", "field_selector": "metadata.name=$name"}},
    ]
    (home / ".config/korvid/playbooks").mkdir(parents=True)
    (home / ".config/korvid/playbooks/role.yaml").write_text(json.dumps({"version": 1, "symptom": "x", "steps": steps}))
    async with host("--kubeconfig", broken.kubeconfig) as client:
        result = await text(client, "run_playbook", playbook="role", kind="role", name=ODD)
    assert result.endswith(f"\n{ODD}") and "skipped list_resources" in result


def test_a_tenants_monitor_reviews_its_own_namespace(broken, korvid, write_config):
    with ScriptedModel(say('{"status": "critical", "summary": "web is down"}')) as model:
        write_config(model.config())
        done = korvid("monitor", "--once", "--kubeconfig", broken.kubeconfig, "--context", "tenant")
    assert (done.returncode, json.loads(done.stdout)["summary"]) == (1, "web is down")
    snapshot = model.requests[0]["messages"][-1]["content"]
    assert f"namespaces: {broken.namespace}\npods: 2 (" in snapshot and "node conditions: forbidden" in snapshot
    assert "deployment/web" in snapshot and "FailedScheduling" in snapshot and SECRET not in snapshot


def test_an_empty_namespace_is_healthy_and_a_missing_one_is_an_error(kube, korvid):
    assert korvid("monitor", "--once", "-n", kube.namespace).returncode == 0
    done = korvid("monitor", "--once", "-n", f"{kube.namespace}-absent")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (2, "error")
