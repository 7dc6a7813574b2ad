"""Drains of a node that has no kubelet, so that its pods can be in any state."""

import json
import re
import subprocess

import pytest
import trio

from korvid.changes import plans, requests
from korvid.changes.change import Status
from korvid.changes.drain import Fate, drain, plan_drain
from korvid.changes.follow import follow
from korvid.changes.gate import Progress
from korvid.changes.undo import undo
from korvid.k8s.errors import Forbidden, refusal
from korvid.k8s.resources import NODES, Ref
from korvid.nursery.commands import Origin
from tests.harness.changing import answer, audit_lines, finished, gated, shown
from tests.harness.cluster import tool
from tests.harness.driver import driven, press, until
from tests.harness.kube import deployment, eventually, pod

USER = Origin.USER


@pytest.fixture
def node(kube):
    taints = [{"key": "test", "effect": "NoSchedule"}]
    kube.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": kube.namespace}, "spec": {"taints": taints}})
    yield Ref(NODES, "", kube.namespace)
    kube("delete", "daemonsets,pods", "--all", "--force", check=False)
    kube("delete", "node", kube.namespace)


def place(kube, name, owner="Thing", phase="Running", metadata=None, **fields):
    """The garbage collector leaves a pod alone whose owner is of an unknown kind."""
    manifest = pod(name, labels={"app": name.rstrip("0123456789")}, nodeName=kube.namespace, **fields)
    manifest["metadata"] |= metadata or {}
    if owner:
        reference = {"apiVersion": "example.com/v1", "kind": owner, "name": "agent", "uid": "1", "controller": True}
        manifest["metadata"]["ownerReferences"] = [reference]
    kube.apply(manifest)
    status = {"status": {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}}
    kube("patch", "pod", name, "--subresource=status", "-p", json.dumps(status))


def budget(kube, name, selector, least, allowed):
    spec = {"minAvailable": least, "selector": selector} if selector is not None else {"minAvailable": least}
    kube.apply({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})

    def settled():
        status = kube.get("pdb", name)["status"]
        return status.get("observedGeneration") and status["disruptionsAllowed"] == allowed

    eventually(settled)


def names(kube):
    return {each["metadata"]["name"] for each in kube.get("pods")["items"]}


async def fates(gate, node, *options):
    return {each.pod.name: each.fate for each in (await plan_drain(gate.cluster, node, *options)).pods}


async def test_the_plan_agrees_with_kubectl(kube, node):
    daemons = deployment("agent", nodeName=node.name, tolerations=[{"operator": "Exists"}]) | {"kind": "DaemonSet"}
    del daemons["spec"]["replicas"]
    kube.apply(daemons)
    (daemon,) = eventually(lambda: names(kube))
    place(kube, "owned")
    place(kube, "lookalike", "DaemonSet")
    place(kube, "bare", None)
    place(kube, "finished", None, "Succeeded", volumes=[{"name": "v", "emptyDir": {}}])
    place(kube, "scratch", volumes=[{"name": "v", "emptyDir": {}}])
    mirror = {"annotations": {"kubernetes.io/config.mirror": "x"}}
    place(kube, "mirror", None, metadata=mirror, automountServiceAccountToken=False)

    def kubectl(*flags):
        argv = [tool("kubectl"), "drain", node.name, "--ignore-daemonsets", "--dry-run=client", *flags]
        ran = subprocess.run(argv, capture_output=True, text=True)
        lines = [line for line in (ran.stdout + ran.stderr).splitlines() if line.startswith(("cannot", "evicting"))]
        return set(re.findall(rf"{kube.namespace}/(\w+)", "\n".join(lines)))

    async with gated() as gate:
        plain, forced = await fates(gate, node), await fates(gate, node, True, True)
        assert {name for name in plain if plain[name] is Fate.REFUSED} == kubectl() == {"bare", "scratch"}
        assert {name for name in forced if forced[name] is Fate.EVICTED} == kubectl("--force", "--delete-emptydir-data")
        assert (await gate.submit(await drain(gate.cluster, node), USER)).status is Status.REFUSED
        assert not kube.get("node", node.name)["spec"].get("unschedulable")
        outcome = await gate.submit(await drain(gate.cluster, node, True, True, grace=0), USER)
        assert (await follow(gate.cluster, outcome)).text == "all 5 gone"
        assert names(kube) == {daemon, "mirror"}
        inverse = await undo(gate.cluster, outcome)
        assert inverse.warnings == ("not undone: evicted pods do not return",)
        await gate.submit(inverse, USER)
        assert not kube.get("node", node.name)["spec"].get("unschedulable")


async def test_budgets(kube, node):
    for name in ("web1", "web2", "web3"):
        place(kube, name)
    place(kube, "waiting", phase="Pending")
    async with gated() as gate:
        budget(kube, "null", None, 9, 0)
        assert set((await fates(gate, node)).values()) == {Fate.EVICTED}
        budget(kube, "empty", {}, 9, 0)
        assert [name for name, fate in (await fates(gate, node)).items() if fate is Fate.EVICTED] == ["waiting"]
        budget(kube, "web", {"matchLabels": {"app": "web"}}, 2, 1)
        assert "empty and web both cover it" in (await plan_drain(gate.cluster, node)).text()
        kube("delete", "pdb/empty")
        plan = await plan_drain(gate.cluster, node)
        assert plan.summary == "2 blocked, 2 evicted"
        assert "PodDisruptionBudget web allows 1 at a time" in plan.text()
        progress = Progress()

        async def lift_the_budget():
            await until(lambda: [state for state, _ in progress.states.values()].count("waiting") == 2)
            await until(lambda: len(names(kube)) == 2)
            kube("delete", "pdb/web")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(lift_the_budget)
            outcome = await gate.submit(await drain(gate.cluster, node, grace=0), USER, progress=progress)
        assert (outcome.status, names(kube)) == (Status.DONE, set())
        place(kube, "late")
        assert "1 pod came after the plan" in (await follow(gate.cluster, outcome)).text


async def test_throttling_is_waited_out_and_not_taken_for_a_budget(kube, node, monkeypatch):
    place(kube, "web")
    write, throttled, details = requests.write, [], set()

    async def throttle(api, method, path, *rest):
        if path.endswith("/eviction") and len(throttled) < 2:
            throttled.append(path)
            raise refusal(429, b"Too many requests, please try again later.")
        return await write(api, method, path, *rest)

    monkeypatch.setattr(requests, "write", throttle)
    progress = Progress(lambda: details.update(detail for _, detail in progress.states.values()))
    async with gated() as gate:
        outcome = await gate.submit(await drain(gate.cluster, node, grace=0), USER, progress=progress)
    assert (outcome.status, names(kube)) == (Status.DONE, set())
    assert details == {"", "the server answered 429: Too many requests, please try again later."}


async def test_a_drain_needs_the_name_shows_progress_and_can_be_cancelled(kube, node):
    place(kube, "web")
    budget(kube, "strict", {}, 1, 0)
    async with driven(view=f"nodes /{node.name}") as workspace:
        await press(workspace, "r")
        text = await shown(workspace)
        assert "web: PodDisruptionBudget strict allows no disruption now" in text
        assert f"Type {node.name} to go on" in text
        await press(workspace, *node.name)
        await answer(workspace)
        await until(lambda: re.search(r"web +waiting +.*strict", "\n".join(workspace.view.export())))
        await press(workspace, "x")
        assert "1 of 2 steps done; cancelled" in await finished(workspace)
    assert names(kube) == {"web"}
    assert [line["outcome"] for line in audit_lines()] == ["sending", "done", "sending", "cancelled"]


async def test_cordon_as_each_user(kube, node):
    async with gated() as admin:
        change = await plans.cordon(admin.cluster, node)
        for context in ("viewer", "tenant"):
            async with gated(context=context) as gate:
                assert "planned for context admin" in (await gate.submit(change, USER)).message
                for plan in (plans.cordon, drain):
                    with pytest.raises(Forbidden, match="missing permission: get nodes"):
                        await plan(gate.cluster, node)
        outcome = await admin.submit(change, USER)
        assert kube.get("node", node.name)["spec"]["unschedulable"]
        assert (await admin.submit(change, USER)).status is Status.UNCHANGED
        await admin.submit(await undo(admin.cluster, outcome), USER)
        assert "unschedulable" not in kube.get("node", node.name)["spec"]
