import contextlib
import re
from datetime import UTC, datetime, timedelta

import pytest
import trio

from korvid.app import Options, connect, install_features, open_workspace
from korvid.diagnose.capacity import analyze_usage, top_pods
from korvid.k8s.api import Api
from korvid.k8s.units import quantity
from korvid.text.lines import plain
from tests.harness.kube import deployment, eventually, pod
from tests.harness.terminal import ENTER


def container(name, requests=None, limits=None, **fields):
    return {"name": name, "image": "busybox:1", "resources": {"requests": requests, "limits": limits}} | fields


def size(cpu, memory):
    return {"cpu": cpu, "memory": memory}


def parked(*containers, **fields):
    """The fields of a pod that nothing runs."""
    return {"schedulerName": "nobody", "containers": containers} | fields


def sample(name, later=timedelta(hours=1), **containers):
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {"name": name},
        "timestamp": (datetime.now(UTC) + later).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "window": "15s",
        "containers": [{"name": name, "usage": usage} for name, usage in containers.items()],
    }


@pytest.fixture
def metrics_api(kube):
    """Custom resources at the paths of metrics-server, whose samples the test writes."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    kinds = {"pods": ("PodMetrics", "Namespaced"), "nodes": ("NodeMetrics", "Cluster")}
    for plural, (kind, scope) in kinds.items():
        metadata = {"name": f"{plural}.metrics.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
        versions = [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}]
        names = {"kind": kind, "plural": plural}
        spec = {"group": "metrics.k8s.io", "scope": scope, "names": names, "versions": versions}
        kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        kube.apply(kind | {"metadata": metadata, "spec": spec})
    eventually(lambda: kube("api-resources", "--api-group=metrics.k8s.io", check=False).count("Metrics") == 2)
    yield
    kube("delete", "crd", *(f"{plural}.metrics.k8s.io" for plural in kinds))
    eventually(lambda: "metrics.k8s.io" not in kube("api-versions"))


@pytest.fixture
def node(kube):
    """A node with no kubelet, and a runtime class with an overhead; both have the namespace's name."""
    metadata = {"name": kube.namespace}
    room = size("10", "10Gi") | {"pods": "110"}
    overhead = {"podFixed": size("50m", "30Mi")}
    kube.apply(
        {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"unschedulable": True}},
        {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": metadata, "handler": "x"}
        | {"overhead": overhead},
    )
    status = str({"status": {"capacity": room, "allocatable": room}}).replace("'", '"')
    kube("patch", "node", kube.namespace, "--subresource=status", "-p", status)
    yield kube.namespace
    kube("delete", f"node/{kube.namespace}", f"runtimeclass/{kube.namespace}")
    kube("delete", "pods", "--all", "--force")


@contextlib.asynccontextmanager
async def opened(view, context="admin"):
    options = Options(view=view, context=context)
    async with open_workspace(options) as workspace:
        await install_features(workspace, options)
        yield workspace


async def until(look):
    with trio.fail_after(60):
        while not (found := look()):
            await trio.sleep(0.05)
    return found


def cells(view, name):
    row = next((row for row in view.index.rows.values() if row.name == name), None)
    return {column.name: column.text(row) for column in view.columns} if row else {}


async def test_requests_and_limits_add_up_as_kubectl_describe_node_does(kube, node):
    main = container("main", size("100m", "100Mi"), size("200m", "200Mi"))
    setup = container("setup", size("700m", "50Mi"), size("1", "50Mi"))
    sidecar = container("proxy", size("30m", "40Mi"), size("60m", "80Mi"), restartPolicy="Always")
    specs = {
        "init-after-sidecar": parked(main, initContainers=[sidecar, setup]),
        "init-before-sidecar": parked(main, initContainers=[setup, sidecar]),
        "overhead": parked(main, runtimeClassName=node),
        "half-limited": parked(main, container("free", size("10m", "10Mi"))),
        "finished": parked(main),
    }
    kube.apply(*(pod(name, nodeName=node, **spec) for name, spec in specs.items()))
    # kubectl 1.34 leaves a pod's own resources out of its sums, though the scheduler counts them.
    kube.apply(pod("whole-pod", **parked(main, resources={"requests": size("1", "1Gi"), "limits": size("2", "2Gi")})))
    kube("patch", "pod", "finished", "--subresource=status", "-p", '{"status": {"phase": "Succeeded"}}')
    described = kube("describe", "node", node)
    async with opened("pods") as workspace:
        await until(lambda: cells(workspace.view, "whole-pod").get("CPU REQ"))
        for name in specs.keys() - {"finished"}:
            cpu, _, memory, _ = re.findall(r"(\S+) \(\d+%\)", re.search(f" {name} .*", described)[0])
            shown = cells(workspace.view, name)
            assert (quantity(shown["CPU REQ"]), quantity(shown["MEM REQ"])) == (quantity(cpu), quantity(memory)), name
        assert cells(workspace.view, "half-limited")["MEM LIM"] == "-"
        assert [cells(workspace.view, "whole-pod")[name] for name in ("CPU REQ", "MEM LIM")] == ["1000m", "2048Mi"]

        workspace.send_line("nodes")
        await until(lambda: cells(workspace.view, node).get("CPU REQ", "-") != "-")
        shown = cells(workspace.view, node)
        for label, word in (("CPU", "cpu"), ("MEM", "memory")):
            sums = re.search(rf"\n  {word} +(\S+) \(\d+%\) +(\S+) \(", described).groups()
            assert [quantity(shown[f"{label} {each}"]) for each in ("REQ", "LIM")] == list(map(quantity, sums))
        kube("delete", "pods", "--all", "--force")
        await until(lambda: cells(workspace.view, node)["CPU REQ"] == "0m")


def test_usage_shows_sorts_and_filters_on_a_vt100(kube, metrics_api, node, tui):
    spec = parked(container("main", size("100m", "100Mi"), size("2", "200Mi")))
    kube.apply(*(pod(name, **spec) for name in ("busy", "fat", "new")))
    kube.apply(sample("busy", main=size("1200000000n", "9216Ki")), sample("fat", main=size("90m", "190Mi")))
    kube.apply(sample(node) | {"kind": "NodeMetrics", "usage": size("4", "8Gi")})
    screen = tui(size=(80, 24), env={"TERM": "vt100", "LANG": "C"})
    _, cpu, memory = re.search(r"(busy) +(\S+) +(\S+)", kube("top", "pods")).groups()
    screen.see(re.compile(rf"busy .* {cpu} .* {memory}"), "95% #####")

    def order():
        return re.findall(r"(busy|fat|new) +0/1", screen.text)

    screen.type("M")
    screen.until(lambda: order() == ["fat", "busy", "new"])
    screen.type("C")
    screen.until(lambda: order() == ["busy", "fat", "new"])
    screen.type("/%mem/l>90%", ENTER)
    screen.until(lambda: order() == ["fat"])
    screen.type(":nodes", ENTER)
    screen.see(re.compile(rf"{node} .* 40% ##\.\.\. +80% ####\."))


async def test_top_flags_workloads_near_a_limit_and_over_provisioned(kube, metrics_api):
    roomy = container("main", size("1", "1Gi"), size("2", "2Gi"))
    tight = container("proxy", size("10m", "64Mi"), size("1", "64Mi"))
    kube.apply(deployment("idle", replicas=2, **parked(roomy)), pod("squeezed", **parked(roomy, tight)))
    kube.apply(pod("fitting", **parked(roomy)), pod("starting", **parked(roomy)))
    eventually(lambda: len(kube.get("pods", "-l", "app=idle")["items"]) == 2)
    kube.apply(
        *(sample(p["metadata"]["name"], main=size("10m", "600Mi")) for p in kube.get("pods", "-l", "app")["items"]),
        sample("squeezed", main=size("500m", "500Mi"), proxy=size("5m", "62Mi")),
        sample("fitting", main=size("700m", "800Mi")),
        sample("starting", later=timedelta(0), main=size("1m", "1Mi")),
    )
    async with opened("top") as workspace:
        view = workspace.view
        await until(lambda: view.settled)
        assert [(row.name, *row.cells) for row in map(view.index.__getitem__, range(len(view.index)))] == [
            ("pod/squeezed", "1", "near limit", "memory at 97% of its 64Mi limit in proxy of squeezed"),
            ("deployment/idle", "2", "over-provisioned", "uses 20m of 2000m cpu requested"),
            ("pod/fitting", "1", "", ""),
            ("pod/starting", "1", "", ""),
        ]
        view.lines(80, 20)
        view.move(1)
        assert view.enter().title == "pods of deployment/idle"
    async with connect(Options()) as cluster:
        assert "4 of 4 workloads; 2 flagged" in await analyze_usage(cluster, kube.namespace)
        text = await top_pods(cluster, kube.namespace, by="memory", most=1)
        assert text.splitlines()[-1].split()[1:] == ["700m/1000m/2000m", "800Mi/1024Mi/2048Mi"]


@pytest.fixture
def requests_made(monkeypatch):
    urls, send = [], Api.open

    async def recording(self, method, url, **options):
        urls.append(url)
        return await send(self, method, url, **options)

    monkeypatch.setattr(Api, "open", recording)
    monkeypatch.setattr("korvid.k8s.metrics.POLL_SECONDS", 0.01)
    monkeypatch.setattr("korvid.k8s.metrics.WATCH_LINGER", 0)
    return urls


async def test_without_metrics_server_only_usage_is_off(kube, requests_made):
    kube.apply(pod("web", **parked(container("main", size("100m", "64Mi")))))
    async with opened("pods") as workspace:
        await until(lambda: "usage off: no metrics-server" in plain(workspace.view.status()))
        await until(lambda: (shown := cells(workspace.view, "web")) and "CPU" not in shown)
        assert cells(workspace.view, "web")["CPU REQ"] == "100m"
        workspace.send_line("busiest memory")
        await until(lambda: workspace.view.sort_name == "MEM REQ")
        workspace.send_line("nodes")
        await until(lambda: workspace.view.title == "nodes" and "usage off" in plain(workspace.view.status()))
        assert requests_made.count("/apis") == 1
        assert not [url for url in requests_made if "metrics" in url]
        assert "usage is unknown: no metrics-server" in await top_pods(workspace.pane.session.cluster, kube.namespace)


async def test_usage_is_polled_only_while_it_shows(kube, metrics_api, requests_made):
    kube.apply(pod("web", **parked(container("main"))), sample("web", main=size("1m", "1Mi")))
    async with opened("pods") as workspace:
        await until(lambda: cells(workspace.view, "web").get("CPU") == "1m")
        kube.apply(sample("web", main=size("7m", "1Mi")))
        await until(lambda: cells(workspace.view, "web")["CPU"] == "7m")
        workspace.send_line("serviceaccounts")
        await until(lambda: cells(workspace.view, "tenant"))
        requests_made.clear()
        kube("create", "serviceaccount", "later")
        await until(lambda: cells(workspace.view, "later"))
        await trio.sleep(0.2)
        assert not [url for url in requests_made if "metrics" in url]


async def test_rights_in_one_namespace_work_without_noise(kube, metrics_api, requests_made):
    kube.apply(pod("web", **parked(container("main", size("100m", "64Mi")))))
    kube("create", "quota", "team", "--hard=pods=4")
    async with opened("pods", "tenant") as workspace:

        async def shows(line, text):
            await workspace.bus.call(workspace.parse(line))
            view = workspace.view
            return await until(lambda: text in ((view.error and str(view.error)) or str(view.lines(200, 30))))

        await until(lambda: "usage off: metrics forbidden" in plain(workspace.view.status()))
        await shows("top", "nothing is flagged: missing permission: list pods.metrics.k8s.io")
        await shows("quotas", "1 of 4")
        await shows("pods", "100m")
        assert len([url for url in requests_made if "metrics" in url]) == 1
        await shows("nodes", "missing permission: list nodes")
        await shows("namespaces", "missing permission: list namespaces")
        await shows("quotas default", "missing permission: list resourcequotas (ns: default)")
        assert "no quotas" not in "".join(workspace.view.export())
        await shows("top default", "missing permission: list pods (ns: default)")
        assert workspace.message == ("", "")


async def test_a_node_whose_pods_are_forbidden_does_not_read_as_empty(kube, node):
    kube("create", "clusterrole", node, "--verb=list,watch", "--resource=nodes")
    kube("create", "clusterrolebinding", f"{node}-nodes", f"--clusterrole={node}", f"--serviceaccount={node}:tenant")
    try:
        async with opened("nodes", "tenant") as workspace:
            await until(lambda: "requests off: pods forbidden" in plain(workspace.view.status()))
            assert cells(workspace.view, node)["%CPU REQ"] == "-"
    finally:
        kube("delete", f"clusterrole/{node}", f"clusterrolebinding/{node}-nodes")


def test_namespaces_show_quota_gauges_and_limit_ranges(kube, tui):
    kube("create", "quota", "team", "--hard=pods=4,requests.memory=1Gi,services.nodeports=0")
    limits = [{"type": "Container", "max": {"memory": "1Gi"}, "defaultRequest": {"memory": "768Mi"}}]
    kube.apply({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "sizes"}, "spec": {"limits": limits}})
    eventually(lambda: kube.get("quota", "team").get("status", {}).get("used"))
    screen = tui("namespaces", size=(80, 24))
    screen.see("live")
    screen.type(f"/{kube.namespace}", ENTER)
    screen.see("0 of 4", "Container memory: max 1Gi, default request 768Mi, default limit 1Gi (sizes)")
    kube.apply(pod("web", **parked(container("main"))))
    screen.see(re.compile(rf"{kube.namespace} .* 75% ████░  requests.memory"), "768Mi of 1Gi", "1 of 4")
    screen.type(":quotas", ENTER)
    screen.see(f"quotas({kube.namespace})", re.compile("services.nodeports +- +0 of 0"))
