import json
import re

import pytest
import trio

from korvid.app import Options, connect
from tests.harness.driver import driven, until
from tests.harness.kube import deployment, eventually, pod, pod_spec
from tests.harness.terminal import ENTER, ESC


def test_drilling_down_and_back_returns_to_the_same_row(kube, tui):
    kube.apply(deployment("api"), deployment("web", replicas=2))
    screen = tui("deploy", size=(80, 24))
    screen.see("api", "2/2", "live")
    screen.type("j", ENTER)
    screen.see("pods of deployment/web", "Running")
    assert "api-" not in screen.text
    screen.type(ENTER)
    screen.see("containers of pod/web-", "busybox:1")
    screen.type(ESC, ESC)
    screen.until(lambda: screen.cursor_row.split()[:2] == ["web", "2/2"])


EVERY_KIND = """
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {greeting: "hello\\nworld"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {password: hunter2-hunter2}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: web}, spec: {hard: {services: 9}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: web}
spec: {accessModes: [ReadWriteOnce], storageClassName: none, resources: {requests: {storage: 1Gi}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules:
  - host: web.example.com
    http: {paths: [{path: /shop, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web}, spec: {podSelector: {}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
"""
KINDS = (
    "pods deploy rs sts ds jobs cj svc endpointslices cm secrets quota pvc ing netpol pdb hpa sa rolebindings nodes "
    "priorityclasses gadgets"
)


def crd(group, plural, short="", versions=("v1",)):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    columns = [{"name": "Size", "type": "integer", "jsonPath": ".spec.size"}]
    served = [
        {
            "name": name,
            "served": True,
            "storage": name == versions[0],
            "schema": schema,
            "additionalPrinterColumns": columns,
        }
        for name in versions
    ]
    names = {"plural": plural, "kind": plural[:-1].title(), "shortNames": short.split()}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": served}
    metadata = {"name": f"{plural}.{group}", "labels": {"made-by": "browsing"}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }


@pytest.fixture(scope="module")
def shop(module_kube):
    kube, web = module_kube, deployment("web")
    others = {"selector": {"matchLabels": {"app": "other"}}, "template": deployment("other")["spec"]["template"]}
    job = {"template": {"spec": pod_spec("true", restartPolicy="Never")}}
    sidecar = pod_spec()["containers"][0] | {"name": "proxy", "restartPolicy": "Always"}
    kube.apply(
        crd("a.example.com", "gadgets", "wd"),
        crd("b.example.com", "widgets", "wd po"),
        crd("b.example.com", "services"),
        crd("b.example.com", "relics", versions=("v1alpha1",)),
        EVERY_KIND,
        web,
        web | {"kind": "StatefulSet", "spec": others | {"replicas": 0}},
        web | {"kind": "DaemonSet", "spec": others},
        web | {"apiVersion": "batch/v1", "kind": "Job", "spec": job},
        web
        | {
            "apiVersion": "batch/v1",
            "kind": "CronJob",
            "spec": {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job}},
        },
        pod("with-sidecar", initContainers=[sidecar]),
        pod("pending", nodeSelector={"no": "where"}),
        pod(
            "failing-init", restartPolicy="Never", initContainers=[pod_spec("exit 3")["containers"][0] | {"name": "i"}]
        ),
    )
    kube("wait", "--for=condition=Established", "crd", "-l", "made-by=browsing")
    kube.apply("{apiVersion: a.example.com/v1, kind: Gadget, metadata: {name: web}, spec: {size: 3, deep: [{a: b}]}}")
    kube.wait_ready("pod/with-sidecar")
    kube("wait", "--for=condition=Available", "--timeout=120s", "deployment/web")
    yield kube
    kube("delete", "crd", "-l", "made-by=browsing", "--wait=false")


def cells(lines):
    """Ages move on between two readings."""
    return [[re.sub(r"\b(\d+[smhd])+\b", "AGE", cell) for cell in re.split(r"\s{3,}", line.strip())] for line in lines]


async def show(workspace, line):
    await workspace.bus.call(workspace.parse(line))
    await until(lambda: workspace.view.settled or workspace.view.error)
    assert not workspace.view.error
    return workspace.view


async def test_columns_and_cells_are_those_of_kubectl(shop):
    async with driven(kubeconfig=shop.kubeconfig) as workspace:
        for kind in KINDS.split():
            view = await show(workspace, kind)
            printed = {heading.name.upper() for heading in view.stores[0].headings}  # korvid adds usage columns
            view.columns = [column for column in view.columns if column.name in printed]
            for output in ([], ["-o", "wide"]):
                view.wide = bool(output)
                await until(lambda: cells(view.export()) == cells(shop("get", kind, *output).splitlines()))  # noqa: B023
        pods = {row[0]: row[1:3] for row in cells((await show(workspace, "pods")).export())}
    assert pods["with-sidecar"] == ["2/2", "Running"] and pods["pending"] == ["0/1", "Pending"]
    assert pods["failing-init"] == ["0/1", "Init:Error"]


async def test_names_resolve_with_the_core_group_first(shop):
    expected = {
        "services": "v1/services",
        "po": "v1/pods",
        "services.b.example.com": "b.example.com/v1/services",
        "wd": "a.example.com/v1/gadgets",
        "wd.b": "b.example.com/v1/widgets",
        "Relic": "b.example.com/v1alpha1/relics",
        "deployments.v1.apps": "apps/v1/deployments",
        "autoscaling/v1/horizontalpodautoscalers": "autoscaling/v1/horizontalpodautoscalers",
        "hpa": "autoscaling/v2/horizontalpodautoscalers",
    }
    async with connect(Options(kubeconfig=shop.kubeconfig)) as cluster:
        found = {name: await cluster.discovery.resolve(name) for name in expected}
    assert {name: f"{each.api_version}/{each.plural}" for name, each in found.items()} == expected


def test_a_kind_that_is_newer_than_the_cache_is_found_and_its_removal_is_said(shop, tui, korvid, home):
    assert korvid("--kubeconfig", shop.kubeconfig, "deploy").returncode == 0
    assert list(home.glob(".cache/korvid/discovery/*.json"))
    shop.apply(crd("c.example.com", "novelties"))
    eventually(lambda: "novelties" in shop("api-resources", check=False))
    screen = tui("--kubeconfig", shop.kubeconfig, "novelties")
    screen.see("no novelties(", "live")
    shop("delete", "crd", "novelties.c.example.com")
    screen.see("the server no longer has novelties.c.example.com", "stale")


FACTS = {
    "pods /with-sidecar": ["Init Containers:", "Sidecar:", "Restart Count:", "node-1/", "Started", "QoS Class:"],
    "deploy": ["1 desired | 1 updated", "RollingUpdate", "Pod Template:", "busybox:1", "ScalingReplicaSet", "Revision"],
    "svc": ["app=web", "80/TCP", "Endpoints:"],
    "ing": ["web.example.com  /shop  web:80"],
    "cm /web": ["hello", "world"],
    "secrets": ["password:", "15 bytes"],
    "nodes": ["Allocatable", "Kubelet Version:", "with-sidecar", "MemoryPressure"],
    "pvc": ["Pending", "Used By:"],
    "cj": ["0 0 29 2 *"],
    "gadgets": ["Size:", "Deep:"],
}


async def test_describe_tells_the_main_facts_of_every_kind(shop):
    async with driven(kubeconfig=shop.kubeconfig) as workspace:
        for kind in {*KINDS.split(), *FACTS, "clusterroles /view", f"namespaces /{shop.namespace}"}:
            await show(workspace, kind)
            text = "\n".join((await show(workspace, "describe")).export())
            assert [fact for fact in ["Name:", "Events:", *FACTS.get(kind, [])] if fact not in text] == [], text


async def test_a_secrets_values_show_nowhere(shop):
    shop("apply", "-f", "-", stdin="{apiVersion: v1, kind: Secret, metadata: {name: z}, stringData: {key: hunter2}}")
    async with driven(kubeconfig=shop.kubeconfig, view="secrets /z") as workspace:
        for command in ("yaml", "describe"):
            text = "\n".join((await show(workspace, command)).export())
            assert "key:" in text and "hunter2" not in text and "aHVudGVyMg" not in text


def test_changes_show_as_they_happen_and_yaml_can_be_searched(kube, tui):
    screen = tui("cm", "tier=web", size=(80, 24))
    screen.see("no configmaps", "live")
    kube.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: colours, labels: {tier: web}}, data: {sky: blue}}")
    screen.see("colours")
    screen.type("y", "/BLUE", ENTER)
    screen.see("sky: blue", "match 1 of 1")
    kube("delete", "configmap", "colours")
    screen.see("deleted", "sky: blue")
    screen.type(ESC, ESC)
    screen.see("no configmaps")


def test_a_tenant_sees_no_noise_and_forbidden_never_reads_as_empty(kube, tui):
    kube.apply(pod("mine"))
    screen = tui("--context", "tenant", size=(120, 24))
    screen.see("mine", "Running", "live", ": command")
    screen.type(":svc ")
    screen.pump(1)
    assert b"permission" not in screen.output and b"forbidden" not in screen.output.lower()
    screen.type(ESC, f":pods {kube.namespace},kube-system", ENTER)
    screen.see("mine", "partial", "missing permission: list pods (ns: kube-system)")
    screen.type(":nodes", ENTER)
    screen.see("missing permission: list nodes")
    assert "no nodes" not in screen.text


def test_with_no_right_to_watch_rows_come_by_polling(kube, tui):
    kube("create", "role", "lister", "--verb=list", "--resource=configmaps")
    kube("create", "rolebinding", "lister", "--role=lister", "--user=lister")
    screen = tui("--as", "lister", "cm")
    screen.see("polling", "missing permission: watch configmaps")
    kube("create", "configmap", "later")
    screen.see("later")


async def test_a_watch_stays_live_across_bookmarks_and_renewals(kube):
    async with driven(kubeconfig=kube.kubeconfig) as workspace:
        (store,) = workspace.view.stores
        await until(lambda: store.freshness == "live")
        seen = set()
        with store.subscribed(lambda _: seen.add(store.freshness)):
            # The server sends a bookmark shortly before it ends a watch, if pods changed anywhere.
            for number in range(12):
                await trio.to_thread.run_sync(kube.apply, pod("p", labels={"n": str(number)}, schedulerName="none"))
                await trio.sleep(1)
        assert seen == {"live"}


async def test_pods_that_are_going_or_lost_have_the_servers_own_status(kube):
    stays = {"terminationGracePeriodSeconds": 120}
    kube.apply(pod("evicted", schedulerName="none"), pod("lost", schedulerName="none"), pod("leaving", **stays))
    for name, status in (("evicted", {"phase": "Failed", "reason": "Evicted"}), ("lost", {"reason": "NodeLost"})):
        kube("patch", "pod", name, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))
    kube.wait_ready("pod/leaving")
    kube("delete", "pod", "leaving", "--wait=false")
    async with driven(kubeconfig=kube.kubeconfig) as workspace:
        view = workspace.view
        shown = [(view.cell(row, "Status"), view.row_style(row)) for _, row in sorted(view.index.rows.items())]
    assert shown == [("Evicted", "error"), ("Terminating", "warn"), ("NodeLost", "error")]
    kube("delete", "pod", "leaving", "--force")
