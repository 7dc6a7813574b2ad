"""Each write and its undo, through the gate, with kubectl as the witness."""

import json

import attrs
import pytest
from urllib3.connection import HTTPConnection

from korvid.changes import manifests, plans
from korvid.changes.change import ChangeError, Status
from korvid.changes.follow import follow
from korvid.changes.gate import decline
from korvid.changes.undo import CannotUndo, undo
from korvid.errors import KorvidError
from korvid.files import state_dir
from korvid.k8s.nested import dig
from korvid.k8s.resources import (
    CONFIG_MAPS,
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    NAMESPACES,
    PODS,
    SECRETS,
    STATEFUL_SETS,
    Ref,
)
from korvid.k8s.transport import Transport
from korvid.nursery.commands import Origin
from korvid.text.lines import plain
from korvid.text.yamls import dump
from tests.harness.changing import audit_lines, config_map, gated
from tests.harness.kube import deployment, eventually, pod, pod_spec

USER = Origin.USER


def cron_job(name):
    job = {"spec": {"template": {"spec": pod_spec("true", restartPolicy="Never")}}}
    spec = {"schedule": "0 0 29 2 *", "jobTemplate": job}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec}


async def edited(cluster, ref):
    draft = await manifests.edit(cluster, ref)
    return await draft.plan(draft.content.replace("a: old", "a: new"))


def image(found):
    return found["spec"]["template"]["spec"]["containers"][0]["image"]


def value(found):
    return dig(found, "data", "a")


# The kind, the plan, what to look at, what that becomes, and the verb that it takes.
WRITES = {
    "scale": (DEPLOYMENTS, lambda c, r: plans.scale(c, r, 1), lambda o: o["spec"]["replicas"], 1, "patch"),
    "image": (DEPLOYMENTS, lambda c, r: plans.set_image(c, r, "busybox:latest"), image, "busybox:latest", "patch"),
    "rollback": (DEPLOYMENTS, plans.rollback, image, "busybox:1", "patch"),
    "restart": (DEPLOYMENTS, plans.restart, lambda o: "restartedAt" in str(o["spec"]), True, "patch"),
    "suspend": (CRON_JOBS, plans.suspend, lambda o: o["spec"]["suspend"], True, "patch"),
    "edit": (CONFIG_MAPS, edited, value, "new", "patch"),
    "patch": (CONFIG_MAPS, lambda c, r: plans.patch(c, r, {"data": {"a": "new"}}), value, "new", "patch"),
    "json": (
        CONFIG_MAPS,
        lambda c, r: plans.patch(c, r, [{"op": "remove", "path": "/data/a"}], "json"),
        value,
        None,
        "patch",
    ),
    "apply": (CONFIG_MAPS, lambda c, r: plans.apply(c, json.dumps(config_map(r.name, a="new"))), value, "new", "patch"),
    "delete": (CONFIG_MAPS, plans.delete, value, None, "delete"),
}


@pytest.mark.parametrize("write", WRITES)
async def test_a_write_and_its_undo_as_each_user(module_kube, write):
    kube, (resource, plan, look, wanted, verb) = module_kube, WRITES[write]
    made = {DEPLOYMENTS: deployment(write, replicas=0), CRON_JOBS: cron_job(write)}
    kube.apply(made.get(resource, config_map(write, a="old")))
    ref = Ref(resource, kube.namespace, write)

    def now():
        return json.loads(kube("get", resource.name, write, "-o", "json", "--ignore-not-found") or "{}")

    if resource == DEPLOYMENTS:
        eventually(lambda: dig(now(), "status", "observedGeneration"))
        kube("set", "image", f"deploy/{write}", "main=busybox:2")
        eventually(lambda: now()["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2")
    before = now()
    async with gated(kubeconfig=kube.kubeconfig, context="viewer") as gate:
        outcome = await gate.submit(await plan(gate.cluster, ref), USER)
        assert outcome.status is Status.REFUSED
        assert f"missing permission: {verb} {resource.plural}" in outcome.message
    async with gated(decline, kubeconfig=kube.kubeconfig) as gate:
        assert (await gate.submit(await plan(gate.cluster, ref), USER)).status is Status.DECLINED
    untouched = "generation" if resource == DEPLOYMENTS else "resourceVersion"
    assert now()["metadata"][untouched] == before["metadata"][untouched]
    for context in ("tenant", "admin"):
        async with gated(kubeconfig=kube.kubeconfig, context=context) as gate:
            outcome = await gate.submit(await plan(gate.cluster, ref), USER)
            assert outcome.status is Status.DONE, outcome.message
            assert look(now()) == wanted
            if write == "restart":
                with pytest.raises(CannotUndo, match="old pods are gone"):
                    await undo(gate.cluster, outcome)
                continue
            undone = await gate.submit(await undo(gate.cluster, outcome), USER)
            assert undone.status is Status.DONE, undone.message
            assert look(now()) == look(before)
            await follow(gate.cluster, undone)
    first = next(line for line in audit_lines() if line["outcome"] == "sending")
    assert first["target"]["uid"] == before["metadata"]["uid"]
    assert (first["version"], first["context"], first["origin"]) == (1, "tenant", "user")
    assert first["command"].startswith(f"kubectl --context=tenant -n {kube.namespace} ")


async def test_trigger_runs_a_job_to_its_end(kube):
    kube.apply(cron_job("c" * 52))
    for context, status in (("viewer", Status.REFUSED), ("tenant", Status.DONE), ("admin", Status.DONE)):
        async with gated(context=context) as gate:
            outcome = await gate.submit(
                await plans.trigger(gate.cluster, Ref(CRON_JOBS, kube.namespace, "c" * 52)), USER
            )
            assert outcome.status is status, outcome.message
            if context == "admin":
                assert (await follow(gate.cluster, outcome)).text.endswith(" complete")
                with pytest.raises(CannotUndo, match="delete job/"):
                    await undo(gate.cluster, outcome)
    assert [job["metadata"]["ownerReferences"][0]["kind"] for job in kube.get("jobs")["items"]] == ["CronJob"] * 2


async def test_following_ends_ready_or_stalled_and_a_rollback_recovers(kube):
    kube.apply(deployment("web"))
    ref = Ref(DEPLOYMENTS, kube.namespace, "web")
    async with gated() as gate:

        async def ending(plan):
            return (await follow(gate.cluster, await gate.submit(await plan, USER))).text

        assert await ending(plans.scale(gate.cluster, ref, 2)) == "2/2 ready"
        stalled = await ending(plans.set_image(gate.cluster, ref, "127.0.0.1:1/none"))
        assert stalled.startswith("stalled: pod web-") and "ImagePull" in stalled
        assert await ending(plans.rollback(gate.cluster, ref)) == "2/2 ready"
        owned = Ref(PODS, kube.namespace, kube.get("pods")["items"][0]["metadata"]["name"])
        outcome = await gate.submit(await plans.delete(gate.cluster, owned, grace=0), USER)
        assert "ReplicaSet web-" in next(iter(outcome.proposal.effects.values())).warnings[0]
        with pytest.raises(CannotUndo, match="belonged to ReplicaSet"):
            await undo(gate.cluster, outcome)
        orphaning = await plans.delete(gate.cluster, ref, cascade="orphan")
        assert "left running" in orphaning.notes[0]
        assert (await follow(gate.cluster, await gate.submit(orphaning, USER))).text == "gone"
        assert len(kube.get("replicasets")["items"]) == 2


async def test_a_daemon_set_rolls_back_as_kubectl_would(kube):
    manifest = deployment("agent", nodeSelector={"no": "where"}) | {"kind": "DaemonSet"}
    del manifest["spec"]["replicas"]
    kube.apply(manifest)
    eventually(lambda: kube.get("controllerrevisions")["items"])
    kube("set", "env", "ds/agent", "A=1")
    eventually(lambda: len(kube.get("controllerrevisions")["items"]) == 2)
    expected = json.loads(kube("rollout", "undo", "ds/agent", "--dry-run=server", "-o", "json"))
    async with gated() as gate:
        outcome = await gate.submit(await plans.rollback(gate.cluster, Ref(DAEMON_SETS, kube.namespace, "agent")), USER)
        assert (await follow(gate.cluster, outcome)).text == "0/0 ready"
    after = kube.get("ds/agent")["spec"]["template"]
    assert "env" not in after["spec"]["containers"][0]
    assert after["metadata"] == expected["spec"]["template"]["metadata"]


@pytest.mark.parametrize("resource", [STATEFUL_SETS, DAEMON_SETS], ids=lambda resource: resource.kind)
async def test_a_rollback_replaces_running_pods_and_reuses_the_old_revision(kube, resource):
    manifest = deployment("db") | {"kind": resource.kind}
    del manifest["spec"]["replicas"]
    # Not on the nodes without a kubelet that other tests make.
    kube.apply(pod("scout"))
    node = eventually(lambda: kube.get("pod/scout")["spec"].get("nodeName"))
    manifest["spec"]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": node}
    kube.apply(manifest)
    ref = Ref(resource, kube.namespace, "db")
    kube("rollout", "status", f"{resource.name}/db")
    async with gated(context="tenant") as gate:
        for plan in (
            lambda: plans.set_image(gate.cluster, ref, "busybox:2"),
            lambda: plans.rollback(gate.cluster, ref),
        ):
            assert (await follow(gate.cluster, await gate.submit(await plan(), USER))).text == "1/1 ready"
    assert [each["spec"]["containers"][0]["image"] for each in kube.get("pods", "-l", "app=db")["items"]] == [
        "busybox:1"
    ]
    assert sorted(each["revision"] for each in kube.get("controllerrevisions")["items"]) == [2, 3]


async def test_a_stateful_set_that_is_stuck_on_a_bad_pod_says_what_frees_it(kube, monkeypatch):
    monkeypatch.setattr("korvid.changes.follow._PATIENCE", 0.5)
    kube.apply(deployment("db") | {"kind": "StatefulSet"})
    kube("rollout", "status", "sts/db")
    kube("set", "image", "sts/db", "main=127.0.0.1:1/none")
    eventually(lambda: "ImagePull" in kube("get", "pods"))
    async with gated() as gate:
        outcome = await gate.submit(await plans.rollback(gate.cluster, Ref(STATEFUL_SETS, kube.namespace, "db")), USER)
        ending = await follow(gate.cluster, outcome)
    assert ending.text.startswith("stalled: delete pod db-0"), ending.text
    kube("delete", "pod/db-0")
    kube("rollout", "status", "sts/db")


@pytest.mark.parametrize(
    ("section", "marks", "warning"),
    [
        ("annotations", {"meta.helm.sh/release-name": "shop"}, "Helm release shop owns it"),
        ("labels", {"app.kubernetes.io/managed-by": "Helm"}, "Helm owns it"),
        ("annotations", {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:a/b"}, "Argo CD application shop "),
        ("labels", {"argocd.argoproj.io/instance": "shop"}, "Argo CD application shop "),
        ("labels", {"kustomize.toolkit.fluxcd.io/name": "shop"}, "Flux (shop)"),
        ("labels", {"helm.toolkit.fluxcd.io/name": "shop"}, "Flux (shop)"),
    ],
)
async def test_a_preview_names_the_tool_that_may_revert_it(module_kube, section, marks, warning):
    module_kube.apply(deployment("managed", replicas=0) | {"metadata": {"name": "managed", section: marks}})
    async with gated(kubeconfig=module_kube.kubeconfig) as gate:
        change = await plans.scale(gate.cluster, Ref(DEPLOYMENTS, module_kube.namespace, "managed"), 1)
        (effect,) = (await gate.preview(change, USER)).effects.values()
    assert [text[: len(warning)] for text in effect.warnings] == [warning]


async def test_any_change_of_replicas_warns_of_the_autoscaler(kube):
    kube.apply(deployment("web", replicas=0), deployment("other", replicas=0))
    kube("autoscale", "deploy/web", "--min=2", "--max=5")
    web, other = (Ref(DEPLOYMENTS, kube.namespace, name) for name in ("web", "other"))
    warning = ["HorizontalPodAutoscaler web sets its replicas (2 to 5)"]
    async with gated(context="tenant") as gate:
        for change, expected in (
            (await plans.scale(gate.cluster, web, 1), warning),
            (await plans.patch(gate.cluster, web, {"spec": {"replicas": 1}}), warning),
            (await plans.restart(gate.cluster, web), []),
            (await plans.scale(gate.cluster, other, 1), []),
        ):
            (effect,) = (await gate.preview(change, USER)).effects.values()
            assert effect.warnings == expected


async def test_undo_keeps_other_fields_and_refuses_if_its_own_have_changed(kube):
    kube.apply(config_map("c", a="old", b="old"))
    async with gated() as gate:
        outcome = await gate.submit(await edited(gate.cluster, Ref(CONFIG_MAPS, kube.namespace, "c")), USER)
        kube("patch", "cm/c", "-p", '{"data": {"a": "theirs", "b": "theirs"}}')
        with pytest.raises(CannotUndo, match=r"data\.a of configmap/c changed since"):
            await undo(gate.cluster, outcome)
        kube("patch", "cm/c", "-p", '{"data": {"a": "new"}}')
        await gate.submit(await undo(gate.cluster, outcome), USER)
    assert kube.get("cm/c")["data"] == {"a": "old", "b": "theirs"}


async def test_a_deleted_pod_job_and_service_can_be_made_again(kube):
    kube.apply(
        pod("p"),
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "p"}} | cron_job("")["spec"]["jobTemplate"],
    )
    kube("create", "service", "clusterip", "p", "--tcp=80")
    async with gated() as gate:
        kinds = [await gate.cluster.discovery.resolve(kind) for kind in ("pods", "jobs", "services")]
        change = await plans.delete(gate.cluster, [Ref(kind, kube.namespace, "p") for kind in kinds])
        outcome = await gate.submit(change, USER)
        assert (await follow(gate.cluster, outcome)).text == "all 3 gone"
        assert (await gate.submit(await undo(gate.cluster, outcome), USER)).message.endswith(": done")
    assert len(kube.get("pod/p", "job/p", "service/p")["items"]) == 3


@pytest.mark.parametrize("write", ["delete", "patch", "json", "apply", "edit"])
async def test_an_object_that_is_recreated_under_the_dialog_survives(module_kube, write):
    kube, name = module_kube, f"again-{write}"
    kube.apply(config_map(name, a="old"))

    async def recreate(proposal):
        kube("delete", "cm", name)
        kube.apply(config_map(name, a="old"))
        return True

    async with gated(recreate, kubeconfig=kube.kubeconfig) as gate:
        outcome = await gate.submit(await WRITES[write][1](gate.cluster, Ref(CONFIG_MAPS, kube.namespace, name)), USER)
    assert outcome.status is Status.REFUSED
    assert "another of the same name" in outcome.message
    assert kube.get("cm", name)["data"] == {"a": "old"}


@pytest.mark.parametrize(("key", "data"), [("a", {"a": "theirs"}), ("b", {"a": "new", "b": "theirs"})])
async def test_a_change_under_the_dialog_is_never_overwritten(module_kube, key, data):
    kube, name = module_kube, f"meanwhile-{key}"
    kube.apply(config_map(name, a="old"))

    async def meddle(proposal):
        kube("patch", "cm", name, "-p", json.dumps({"data": {key: "theirs"}}))
        return True

    async with gated(meddle, kubeconfig=kube.kubeconfig) as gate:
        outcome = await gate.submit(await edited(gate.cluster, Ref(CONFIG_MAPS, kube.namespace, name)), USER)
    assert (outcome.ok, kube.get("cm", name)["data"]) == (key == "b", data)


async def test_apply_does_not_take_over_what_was_created_under_the_dialog(kube):
    async def create(proposal):
        kube.apply(config_map("c", a="theirs"))
        return True

    async with gated(create) as gate:
        outcome = await gate.submit(await plans.apply(gate.cluster, json.dumps(config_map("c", a="mine"))), USER)
    assert (outcome.status, kube.get("cm/c")["data"]) == (Status.REFUSED, {"a": "theirs"})


async def test_apply_makes_a_namespace_a_kind_and_what_needs_them(kube):
    name, group = f"{kube.namespace}-new", f"{kube.namespace}.example.com"
    data = {"face": "\U0001f600 é \x7f \x85 \u2028 \\ud83d\\ude00", "zip": "007"}
    listed = dump({"apiVersion": "v1", "kind": "List", "items": [config_map("c", **data)]})
    text = f"""
apiVersion: {group}/v1
kind: Widget
metadata: {{name: w, namespace: {name}}}
spec: {{size: 3}}
---
{listed}
---
{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: widgets.{group}}}
spec:
  group: {group}
  scope: Namespaced
  names: {{kind: Widget, plural: widgets}}
  versions:
  - {{name: v1, served: true, storage: true,
     schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}
"""
    try:
        async with gated() as gate:
            outcome = await gate.submit(await plans.apply(gate.cluster, text), USER)
            assert outcome.status is Status.DONE, outcome.message
            assert kube.get(f"widgets.{group}", "w", "-n", name)["spec"] == {"size": 3}
            assert kube.get("cm/c")["data"] == data
            assert (await gate.submit(await plans.apply(gate.cluster, text), USER)).status is Status.UNCHANGED
            outcome = await gate.submit(await plans.delete(gate.cluster, Ref(NAMESPACES, "", name)), USER)
            assert outcome.proposal.names == (name,)
            with pytest.raises(CannotUndo, match="what was in it is gone"):
                await undo(gate.cluster, outcome)
    finally:
        kube("delete", f"crd/widgets.{group}", f"ns/{name}", "--wait=false", check=False)


async def test_bad_arguments_are_refused_and_never_coerced(module_kube):
    ref = Ref(DEPLOYMENTS, module_kube.namespace, "web")
    async with gated(kubeconfig=module_kube.kubeconfig) as gate:
        cluster = gate.cluster
        for replicas in (1.9, 2.0, True, "3", None, -1, 2**31):
            with pytest.raises(ChangeError, match="replicas must be a whole number"):
                await plans.scale(cluster, ref, replicas)
        for name in ("", ".", "..", "a/b", "%2F", None, 7):
            with pytest.raises(KorvidError, match="name"):
                await plans.delete(cluster, attrs.evolve(ref, name=name, uid="x"))
        for plan in (
            lambda: plans.delete(cluster, attrs.evolve(ref, namespace="")),
            lambda: plans.delete(cluster, ref, grace=False),
            lambda: plans.delete(cluster, ref, cascade="all"),
            lambda: plans.suspend(cluster, ref, "false"),
            lambda: plans.cordon(cluster, ref),
            lambda: plans.set_image(cluster, ref, "two words"),
            lambda: plans.patch(cluster, ref, '{"spec": {}}'),
            lambda: plans.patch(cluster, ref, {"data": {"a": "[redacted]"}}),
            lambda: plans.apply(cluster, "apiVersion: v1\nkind: Pod\nmetadata: {name: 007}"),
        ):
            with pytest.raises(KorvidError, match=r"must be|needs a|is for|is not an|is a mapping|mask"):
                await plan()


async def test_a_secrets_values_reach_no_diff_message_or_audit_line(kube):
    kube("create", "secret", "generic", "s", "--from-literal=a=old-hunter")
    ref, seen = Ref(SECRETS, kube.namespace, "s"), []
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "new-hunter"}}
    kube("annotate", "secret/s", f"kubectl.kubernetes.io/last-applied-configuration={json.dumps(secret)}")
    async with gated() as gate:
        cluster = gate.cluster
        for plan in (
            lambda: plans.patch(cluster, ref, {"stringData": {"a": "new-hunter"}, "typo": 1}),
            lambda: plans.patch(cluster, ref, {"stringData": {"a": "new-hunter"}, "immutable": "x"}, "strategic"),
            lambda: plans.patch(cluster, ref, [{"op": "add", "path": "/data/b", "value": "hunter!"}], "json"),
            lambda: plans.patch(cluster, ref, {"stringData": {"a": ["hunter"]}}),
            lambda: plans.patch(cluster, ref, {"stringData": "hunter"}),
            lambda: plans.patch(cluster, ref, {"stringdata": {"a": "hunter"}}),
            lambda: plans.apply(cluster, json.dumps(secret | {"data": {"b": "hunter!"}})),
            lambda: plans.apply(cluster, json.dumps(secret | {"type": ["x"]})),
            lambda: plans.apply(cluster, json.dumps(secret | {"metadata": {"name": "other"}})),
            lambda: plans.apply(cluster, json.dumps(secret)),
        ):
            try:
                outcome = await gate.submit(await plan(), USER)
                seen += [repr(outcome), repr(outcome.proposal)]
                seen += [plain(line) for effect in outcome.proposal.effects.values() for line in effect.diff]
            except ChangeError as error:
                seen.append(str(error))
        assert (await gate.submit(await undo(cluster, outcome), USER)).status is Status.DONE
    everything = "\n".join(seen) + json.dumps(audit_lines())
    assert "data.a" in seen and 'unknown field "typo"' in everything
    for form in ("hunter", "b2xkLWh1bnRlc", "bmV3LWh1bnRlc"):
        assert form not in everything


@pytest.mark.parametrize("config", ["flag", "readonly: true", "contexts: {admin: {readonly: true}}", "no audit log"])
async def test_read_only_and_an_unwritable_audit_log_stop_a_write(module_kube, write_config, config):
    module_kube.apply(config_map("kept"))
    if config == "no audit log":
        (state_dir() / "audit.jsonl").mkdir(parents=True)
    elif config != "flag":
        write_config(config)
    async with gated(kubeconfig=module_kube.kubeconfig, readonly=config == "flag", skip_approvals=True) as gate:
        change = await plans.delete(gate.cluster, Ref(CONFIG_MAPS, module_kube.namespace, "kept"))
        outcome = await gate.submit(change, USER)
    assert outcome.status is Status.REFUSED
    assert ("cannot write the audit log" if config == "no audit log" else "is read-only") in outcome.message
    assert module_kube.get("cm/kept")


@pytest.mark.parametrize("write", ["delete", "patch"])
async def test_the_server_sees_a_write_once_when_its_answer_is_lost(
    kube, api_server, admin_kubeconfig, monkeypatch, write
):
    kube.apply(config_map("c", a="old"))
    send, receive = Transport.send, HTTPConnection.getresponse

    def writes():
        lines = (admin_kubeconfig.parent / "audit.log").read_text().split("\n")[:-1]
        events = [json.loads(line) for line in lines if f"{kube.namespace}/configmaps/c" in line]
        return {event["auditID"]: "dryRun" in event["requestURI"] for event in events if event["verb"] == write}

    def lose_the_answer(connection):
        monkeypatch.setattr(HTTPConnection, "getresponse", receive)
        eventually(lambda: len(writes()) == 2)
        connection.sock.shutdown(2)
        raise ConnectionResetError

    def watch(transport, method, target, *rest):
        if method == write.upper() and "dryRun" not in target:
            monkeypatch.setattr(HTTPConnection, "getresponse", lose_the_answer)
        return send(transport, method, target, *rest)

    monkeypatch.setattr(Transport, "send", watch)
    async with gated(context="tenant") as gate:
        outcome = await gate.submit(await WRITES[write][1](gate.cluster, Ref(CONFIG_MAPS, kube.namespace, "c")), USER)
    assert outcome.status is Status.UNKNOWN
    assert list(writes().values()) == [True, False]
    assert [line["outcome"] for line in audit_lines()] == ["sending", "unknown"]
