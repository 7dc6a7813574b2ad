import json
import threading
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from korvid.app import Options, connect
from korvid.diagnose.rbac import Action
from korvid.k8s.api import Api
from korvid.k8s.events import read_events
from korvid.k8s.ownership import owner_chain
from korvid.k8s.resources import PODS, Ref
from korvid.nursery.commands import command
from korvid.workspace.rights import Rights
from tests.harness.kube import deployment, eventually, pod
from tests.harness.panes import desk
from tests.harness.terminal import ENTER, TAB, ctrl

UNPLACED = {"nodeSelector": {"no": "node"}}


def thing(kind, name, owner=None, api_version="v1", **fields):
    metadata = {"name": name}
    if owner:
        named = {key: owner[key] for key in ("apiVersion", "kind")}
        metadata["ownerReferences"] = [named | {key: owner["metadata"][key] for key in ("name", "uid")}]
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields


def event(kube, name, about, message, minutes_ago, count=1, type="Warning"):
    when = (datetime.now(UTC) - timedelta(minutes=minutes_ago)).strftime("%FT%TZ")
    involved = {"apiVersion": "v1", "kind": "ConfigMap", "name": about, "namespace": kube.namespace}
    involved["uid"] = kube.get("configmap", about)["metadata"]["uid"]
    said = {"type": type, "reason": "Checked", "message": message, "count": count}
    return thing("Event", name, involvedObject=involved, firstTimestamp=when, lastTimestamp=when, **said)


@pytest.fixture
def events(kube):
    kube.apply(thing("ConfigMap", "one"), thing("ConfigMap", "two"))
    kube.apply(
        event(kube, "a", "one", "the disk is nearly full", 30, count=4),
        event(kube, "b", "one", "the disk is nearly full", 20, count=3),
        event(kube, "c", "two", "all is well again", 10, type="Normal"),
        event(kube, "d", "two", "long ago \x1b[2J", 90),
    )


async def test_events_show_with_the_view_role_folded_and_newest_first(kube, events):
    async with desk(context="viewer", view="events", size=(80, 24)) as ui:
        await ui.see("×7 the disk is nearly full", "7 Warnings")
        rows = [line.split()[0] for line in ui.text.splitlines() if "Checked" in line and "─" not in line]
        assert rows == ["10m", "20m", "90m"]
        assert "\x1b" not in ui.text
        assert len(ui.line("1h").split()[1].replace("·", "")) == 2
        await ui.press("W")
        assert "all is well" not in ui.text
        await ui.run("filter long")
        await ui.see("1 of 3")
        await ui.press("esc", "W", "g")
        kube("delete", "event", "b")
        await ui.see("×4 the disk", "4 Warnings", "all is well")
        await ui.press("enter")
        await ui.see("configmaps", "metadata.name=two", "live")
        assert ui.workspace.view.current().name == "two"
        kube("delete", "event", "a")
        await ui.press("E")
        await ui.see("events of configmap/two", "all is well", "long ago")
        await ui.press("esc", "esc")
        await ui.until(lambda: "no Warnings in the last hour" in ui.text and "the disk" not in ui.text)


async def test_events_are_read_once(kube, events):
    async with connect(Options(context="viewer")) as cluster:
        found = await read_events(cluster, kube.namespace, warnings_only=True)
    assert [(each.object, each.count, each.name) for each in found] == [
        ("configmap/one", 7, "b"),
        ("configmap/two", 1, "d"),
    ]
    assert 590 < found[0].last_seen - found[0].first_seen < 700


async def test_the_tree_is_live_and_marks_what_is_missing(kube):
    volumes = [{"name": "conf", "configMap": {"name": "settings"}}]
    kube.apply(deployment("web", volumes=volumes, **UNPLACED))
    async with desk() as ui:
        await ui.see("web-")
        subject = ui.workspace.view.current()
        chain = await owner_chain(ui.workspace.pane.session.cluster, Ref(PODS, kube.namespace, subject.name))
        assert [link.ref.resource.kind for link in chain] == ["Pod", "ReplicaSet", "Deployment"]
        await ui.press("o")
        await ui.see("!deployment/web", "└─replicaset/web-", "0/1 Pending")
        await ui.until(lambda: "missing" in ui.line("configmap/settings"))
        assert ui.workspace.view.current() == subject
        kube.apply(thing("ConfigMap", "settings"))
        await ui.until(lambda: "✓" in ui.line("configmap/settings"))
        kube("scale", "deploy/web", "--replicas=23")
        await ui.see("… 2 more pods, 2 unhealthy")
        await ui.press("G", "enter")
        await ui.until(lambda: ui.text.count("─pod/web-") == 23)
        kube("delete", "pod", subject.name)
        await ui.until(lambda: "missing" in ui.line(f"─{subject}"))
        assert "!deployment/web" in ui.text


async def test_from_an_ingress_to_its_pods(kube):
    def path(name):
        return {
            "path": f"/{name}",
            "pathType": "Prefix",
            "backend": {"service": {"name": name, "port": {"number": 80}}},
        }

    rules = [{"http": {"paths": [path("web"), path("idle"), path("gone")]}}]
    kube.apply(
        pod("web-1", labels={"app": "web"}, **UNPLACED),
        *(
            thing("Service", name, spec={"selector": {"app": name}, "ports": [{"port": 80}]})
            for name in ("web", "idle")
        ),
        thing("Ingress", "front", api_version="networking.k8s.io/v1", spec={"rules": rules}),
    )
    async with desk(view="tree ing/front") as ui:
        await ui.see("│ └─pod/web-1", "no pod matches app=idle")
        await ui.until(lambda: "missing" in ui.line("service/gone"))
        await ui.press("j", "left")
        await ui.until(lambda: "pod/web-1" not in ui.text)


async def test_custom_kinds_own_and_are_owned_even_in_a_circle(kube):
    group = f"{kube.namespace}.example.com"
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {"group": group, "scope": "Namespaced", "names": {"plural": "flocks", "kind": "Flock"}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    kube.apply(thing("CustomResourceDefinition", f"flocks.{group}", api_version="apiextensions.k8s.io/v1", spec=spec))
    try:
        kube("wait", "--for=condition=Established", f"crd/flocks.{group}")
        kube.apply(thing("Flock", "top", api_version=f"{group}/v1"))
        kube.apply(thing("ConfigMap", "middle", kube.get(f"flocks.{group}", "top")))
        kube.apply(thing("Flock", "leaf", kube.get("configmap", "middle"), f"{group}/v1"))
        async with desk(view="tree cm/middle") as ui:
            await ui.see(" flock/top", "└─configmap/middle", "─flock/leaf")
            kube.apply(thing("Flock", "top", kube.get(f"flocks.{group}", "leaf"), f"{group}/v1"))
            await ui.see("as above")
    finally:
        kube("delete", f"crd/flocks.{group}", "--wait=false")


async def test_used_by(kube):
    secret = [{"name": "v", "secret": {"secretName": "db"}}]
    kube.apply(
        thing("Secret", "db"),
        thing("Secret", "spare"),
        deployment("web", volumes=secret, **UNPLACED),
        pod("puller", imagePullSecrets=[{"name": "db"}], **UNPLACED),
        pod("db", volumes=[{"name": "v", "configMap": {"name": "db"}}], **UNPLACED),
    )
    async with desk(view="secrets") as ui:
        await ui.settled()
        await ui.press("U")
        await ui.see("users of secret/db", "deployment/web", "image pull")
        await ui.settled()
        assert "pod/db" not in ui.text
        await ui.press("esc", "j", "U")
        await ui.see("users of secret/spare", "no pod or built-in workload uses it")


async def test_a_tree_says_what_it_could_not_read(kube):
    kube.apply(pod("web", imagePullSecrets=[{"name": "registry"}], **UNPLACED))
    async with desk(context="viewer", view="tree pod/web") as ui:
        await ui.see("Not read (missing permission): secrets")
        await ui.until(lambda: "? not read" in ui.line("secret/registry"))


@command("wipe", on=["object"], needs="delete")
def wipe(call):
    """Wipe it."""


@pytest.mark.parametrize(("context", "denied"), [("viewer", True), ("tenant", False)])
async def test_commands_without_the_right_are_dimmed(kube, context, denied):
    async with desk(context=context, view="configmaps", size=(120, 250)) as ui:
        await ui.see("kube-root-ca.crt")
        ui.workspace.commands.add(wipe)
        await ui.run("split tree cm/kube-root-ca.crt")  # it has the rights once it has settled
        await ui.settled()
        for keys in (["?"], ["esc", "ctrl p"]):
            await ui.press(*keys)
            assert "wipe" in ui.text
            assert (f"missing permission: delete configmaps (ns: {kube.namespace})" in ui.text) == denied
            assert "missing permission: get" not in ui.text


async def test_a_tenant_refused_all_namespaces_is_shown_the_way_back(kube):
    async with desk(context="tenant", view="configmaps") as ui:
        await ui.see("kube-root-ca.crt")
        await ui.press("0")
        await ui.see("missing permission", f":ns {kube.namespace} keeps")
        assert "Esc goes back" not in ui.text and "d describe" not in ui.text
        await ui.run(f"ns {kube.namespace}")
        await ui.see("kube-root-ca.crt")


async def test_history_names_the_fields_that_each_revision_changed(kube):
    kube.apply(deployment("web", replicas=0))
    for number, change in enumerate(
        (["set", "env", "deploy/web", "TOKEN=hunter2"], ["rollout", "restart", "deploy/web"])
    ):
        eventually(lambda: len(kube("get", "rs", "-o", "name").split()) == number + 1)  # noqa: B023
        kube(*change)
    eventually(lambda: len(kube("get", "rs", "-o", "name").split()) == 3)
    async with desk(context="tenant", view="deploy") as ui:
        await ui.settled()
        await ui.press("h")
        await ui.see("restarted")
        assert "current" in ui.line("restarted") and ui.line(" env ").split()[0] == "2"
        assert "hunter2" not in ui.text


async def test_where_rules_are_incomplete_each_right_is_asked_about(kube, monkeypatch):
    async def as_with_a_webhook(api, kind, spec, review=Api.review):
        return {"resourceRules": [], "incomplete": True} if "Rules" in kind else await review(api, kind, spec)

    monkeypatch.setattr(Api, "review", as_with_a_webhook)
    async with desk(context="viewer", view="configmaps") as ui:
        rights = ui.workspace.pane.session.part(Rights)
        denials = [await rights.denial(Action(verb, PODS, namespace=kube.namespace)) for verb in ("get", "delete")]
    assert denials == ["", f"missing permission: delete pods (ns: {kube.namespace})"]


async def test_a_tenant_asks_once_and_is_refused_nothing(kube, api_server, admin_kubeconfig):
    def requests():
        lines = (admin_kubeconfig.parent / "audit.log").read_text().splitlines()
        return [json.loads(line) for line in lines if f"{kube.namespace}:tenant" in line and line.endswith("}")]

    kube.apply(pod("web", **UNPLACED))
    async with desk(context="tenant", view="configmaps") as ui:
        await ui.see("kube-root-ca.crt")
        await ui.press("?")
        await ui.see("Describe the object")
        await ui.press("esc")
        await ui.run("tree pod/web")
        await ui.settled()
        await ui.until(lambda: any("/leases" in each["requestURI"] for each in requests()))
    assert [each["requestURI"] for each in requests() if each.get("responseStatus", {}).get("code") == 403] == []
    reviews = {each["auditID"] for each in requests() if "authorization.k8s.io/v1/self" in each["requestURI"]}
    assert len(reviews) == 1


async def test_closing_panes_and_leaving_a_context_ends_their_io(kube, monkeypatch):
    def held():
        streams = sum(thread.name == "korvid stream" for thread in threading.enumerate())
        return streams, len(psutil.Process().net_connections()), threading.active_count()

    monkeypatch.setattr("korvid.k8s.cluster.WATCH_LINGER", 0)
    kube.apply(pod("web", "echo hello; exec sleep 86400"))
    kube.wait_ready("pod/web")
    before = held()
    async with desk(view="configmaps") as ui:
        await ui.settled()
        await ui.until(lambda: "live" in ui.text and held()[0] == 1)
        lines = ["events", "logs web", "pods -l turn={}", "yaml", "svc @viewer"]
        for turn in range(200):
            await ui.run("split " + ("tree pod/web" if turn % 50 == 0 else lines[turn % 5].format(turn)))
            await ui.settled()
            await ui.press("ctrl x")
        await ui.until(lambda: held()[0] == 1)
        await ui.run("configmaps @tenant")
        await ui.settled()
        await ui.until(lambda: [session.name for session in ui.workspace.sessions.values()] == ["tenant"])
        # What remains: one watch, and the connections that the new context keeps for its next requests.
        await ui.until(lambda: held()[0] == 1 and held()[1] <= before[1] + 4)
        await ui.until(lambda: held()[2] <= before[2] + 4)


def test_two_contexts_side_by_side_come_back_unless_a_view_is_named(kube, tui):
    kube.apply(pod("web", **UNPLACED))
    screen = tui(size=(100, 24))
    screen.see("web")
    screen.type(":split cm @viewer", ENTER)
    screen.see("1 @admin pods", "2 @viewer configmaps", "ctx viewer")
    screen.type(TAB)
    screen.see("ctx admin")
    screen.type(ctrl("c"))
    assert screen.wait_exit() == 0
    named = tui("svc")
    named.see("services(", "live")
    assert "@viewer" not in named.text
    tui(size=(100, 24)).see("1 @admin pods", "2 @viewer configmaps", "kube-root-ca.crt")
