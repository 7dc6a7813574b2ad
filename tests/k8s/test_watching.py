"""Faults of a watch and of discovery that a real server will not produce on demand."""

import threading

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from korvid.app import Options, connect, open_workspace
from korvid.k8s.resources import PODS
from korvid.k8s.store import Query
from tests.harness.driver import driven, press, until
from tests.harness.server import serve, write_kubeconfig


def table(version, pods):
    rows = [
        {
            "cells": [name],
            "object": {"metadata": {"name": name, "namespace": "default", "resourceVersion": str(changed)}},
        }
        for name, changed in sorted(pods.items())
    ]
    return {
        "kind": "Table",
        "metadata": {"resourceVersion": str(version)},
        "columnDefinitions": [{"name": "Name"}],
        "rows": rows,
    }


GONE = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}}


async def test_an_expired_watch_relists_with_no_blank_frame(tmp_path):
    pods, expire = {"a": 1, "b": 1, "c": 1}, threading.Event()

    def answer(request):
        def watch():
            expire.wait(60)
            if pods.pop("a", None):
                yield GONE

        return (200, watch() if "watch" in request.query else table(1, pods)) if "pods" in request.route else (404, {})

    with serve(answer) as url:
        async with driven(kubeconfig=write_kubeconfig(tmp_path / "k", {"server": url})) as workspace:
            await press(workspace, "j")
            counts, view = [], workspace.view
            with view.stores[0].subscribed(lambda _: counts.append(len(view.index))):
                expire.set()
                await until(lambda: len(view.index) == 2)
            assert min(counts) == 2 and view.current().name == "b"


@settings(max_examples=12)
@given(
    st.lists(st.tuples(st.sampled_from(["put", "put", "drop", "cut", "forget"]), st.sampled_from("abcd")), max_size=10)
)
def test_the_store_equals_the_server_after_any_events_cuts_and_relists(tmp_path_factory, steps):
    pods, history, changed = {}, [], threading.Condition()
    state = {"cuts": 0, "oldest": 0}

    def answer(request):
        def watch(version, cuts):
            if version < state["oldest"]:
                yield GONE
                return
            while True:
                with changed:
                    changed.wait_for(lambda: len(history) > version or state["cuts"] != cuts)  # noqa: B023
                if state["cuts"] != cuts:
                    return
                yield history[version]
                version += 1

        with changed:
            if "watch" in request.query:
                return 200, watch(int(request.query["resourceVersion"]), state["cuts"])
            return 200, table(len(history), pods)

    async def run(path):
        async with connect(Options(kubeconfig=path)) as cluster:
            with cluster.watch(Query(PODS), lambda _: None) as store:
                for action, name in [*steps, ("put", "last")]:
                    with changed:
                        version = len(history) + 1
                        if action == "put" or (action == "drop" and pods.pop(name, None)):
                            pods.update({name: version} if action == "put" else {})
                            kind = "MODIFIED" if action == "put" else "DELETED"
                            history.append({"type": kind, "object": table(version, {name: version})})
                        state["cuts"] += action in ("cut", "forget")
                        state["oldest"] = len(history) if action == "forget" else state["oldest"]
                        changed.notify_all()
                    await trio.sleep(0.01)
                await until(lambda: ("default", "last") in store.rows)
                assert {row.name: int(row.version) for row in store.rows.values()} == pods

    with serve(answer) as url:
        trio.run(run, write_kubeconfig(tmp_path_factory.mktemp("watch") / "k", {"server": url}))
        with changed:
            state["cuts"] += 1
            changed.notify_all()


@pytest.mark.parametrize("hangs", [False, True])
async def test_one_broken_api_group_holds_up_no_other(tmp_path, hangs):
    release = threading.Event()
    groups = [{"versions": [{"groupVersion": name}]} for name in ("broken.example/v1", "apps/v1")]
    deployments = {"name": "deployments", "kind": "Deployment", "namespaced": True, "shortNames": ["deploy"]}
    known = {"/api": {"versions": []}, "/apis": {"groups": groups}, "/apis/apps/v1": {"resources": [deployments]}}

    def answer(request):
        if request.route in known:
            return 200, known[request.route]
        release.wait(60 * hangs)
        return 503, {}

    with serve(answer) as url:
        async with connect(Options(kubeconfig=write_kubeconfig(tmp_path / "k", {"server": url}))) as cluster:
            assert (await cluster.discovery.resolve("deploy")).name == "deployments.apps"
            assert not hangs or cluster.discovery.unavailable == []  # its answer is still awaited
            release.set()
            await until(lambda: cluster.discovery.unavailable == ["broken.example/v1"])


async def test_many_pods_can_be_found_before_their_details_have_come(tmp_path):
    pods, details = {f"pod-{number:04}": 1 for number in range(4000)}, threading.Event()

    def answer(request):
        if "pods" not in request.route or "metrics" in request.route:
            return 404, {}
        if "watch" in request.query:
            return 403, {}
        listed = table(1, dict(list(pods.items())[:100]) if "limit" in request.query else pods)
        if "limit" in request.query:
            listed["metadata"] |= {"continue": "more", "remainingItemCount": 3900}
        elif "Object" in request.query["includeObject"]:
            details.wait(60)
            listed["rows"].pop()  # deleted meanwhile
        for row in listed["rows"] if "Object" in request.query["includeObject"] else ():
            row["object"]["status"] = {"phase": "Running"}
        return 200, listed

    with serve(answer) as url:
        options = Options(kubeconfig=write_kubeconfig(tmp_path / "k", {"server": url}))
        async with open_workspace(options) as workspace:
            workspace.on_screen, view = True, workspace.view
            await until(lambda: len(view.index) == 4000)
            assert not view.settled and view.index[0].detail.status.phase == "Running"
            details.set()
            await until(lambda: view.settled)
            assert [row.detail.status.phase for row in view.index.rows.values()] == ["Running"] * 3999


async def test_a_server_that_cannot_watch_is_polled(tmp_path):
    def answer(request):
        return (405, {"message": "watch is not supported"}) if "watch" in request.query else (200, table(1, {"a": 1}))

    with serve(answer) as url:
        async with connect(Options(kubeconfig=write_kubeconfig(tmp_path / "k", {"server": url}))) as cluster:
            store = await cluster.snapshot(Query(PODS))
            await until(lambda: store.freshness == "polling")
            assert list(store.rows) == [("default", "a")] and "not supported" in str(store.error)
