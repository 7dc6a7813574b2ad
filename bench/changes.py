"""How long changes take, and how long they keep keys waiting. It writes to a namespace of its own, then deletes it.

python bench/changes.py KUBECONFIG      # a test cluster
"""

import gc
import json
import os
import sys
import tempfile
import time
import uuid
from pathlib import Path

import trio

from korvid.app import Options, install_features, open_workspace
from korvid.changes import manifests, plans
from korvid.changes.change import APPLY, Change, Request
from korvid.changes.gate import Gate
from korvid.k8s.resources import CONFIG_MAPS, NAMESPACES, Ref
from korvid.nursery.commands import Origin
from korvid.workspace.approval_dialog import ApprovalDialog

TEXTS = {
    "10 lines": "".join(f"key{number} = value\n" for number in range(10)),
    "1 MB in 25,000 lines": "".join(f"key{number:05} = value {number * 7919:022}\n" for number in range(25_000)),
    "1 MB in one line": "value " + "0123456789" * 100_000,
}


async def measure(label, work):
    longest, computed = 0.0, 0.0

    async def heartbeat():
        nonlocal longest, computed
        while True:
            before, used = time.perf_counter(), time.process_time()
            await trio.sleep(0.001)
            longest = max(longest, time.perf_counter() - before)
            computed = max(computed, time.process_time() - used)  # which other programs' load does not inflate

    async with trio.open_nursery() as nursery:
        nursery.start_soon(heartbeat)
        started = time.perf_counter()
        result = await work()
        took = time.perf_counter() - started
        await trio.sleep(0.002)
        nursery.cancel_scope.cancel()
    held = f"keys held at most {longest * 1000:4.0f} ms ({computed * 1000:.0f} ms of CPU)"
    print(f"{label:50} {took * 1000:7.0f} ms   {held}")
    return result


async def main(options):
    async def agree(proposal):
        return True

    async with open_workspace(options) as workspace:
        await install_features(workspace, options)
        session = workspace.pane.session
        cluster, namespace = session.cluster, f"bench-{uuid.uuid4().hex[:8]}"
        gate = Gate(cluster, workspace.config, agree)

        async def send(change):
            outcome = await gate.submit(change, Origin.USER)
            assert outcome.ok, outcome.message

        async def make(texts):
            steps = []
            for name, text in texts.items():
                body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": text}}
                ref = Ref(CONFIG_MAPS, namespace, name)
                steps.append(Request("PATCH", ref, "", body, patch_type=APPLY, alongside=True))
            await send(Change(session.name, "set up", tuple(steps)))

        async def dialog_for(change):
            proposal = await gate.preview(await change, Origin.USER)
            assert not proposal.problems, proposal.problems
            ApprovalDialog(session, proposal, lambda: 0).lines(76, 20)
            return proposal.change

        async def edit(label, text):
            await make({"edited": text})
            draft = await measure(
                f"edit {label}: open", lambda: manifests.edit(cluster, Ref(CONFIG_MAPS, namespace, "edited"))
            )
            await measure(
                "  every line changed: to the dialog",
                lambda: dialog_for(draft.plan(draft.content.replace("value", "VALUE"))),
            )
            change = await measure(
                "  one line changed: to the dialog",
                lambda: dialog_for(draft.plan(draft.content.replace("value", "VALUE", 1))),
            )
            await measure("  preview, audit and write", lambda: send(change))

        async def delete(count):
            await make({f"c{number}": "" for number in range(count)})
            found = [each["metadata"] for each in await cluster.objects(CONFIG_MAPS, namespace)]
            refs = [Ref(CONFIG_MAPS, namespace, each["name"], each["uid"]) for each in found if each["name"][0] == "c"]
            change = await measure(f"delete {count}: to the dialog", lambda: dialog_for(plans.delete(cluster, refs)))
            await measure("  preview, audit and write", lambda: send(change))

        manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
        await send(await plans.apply(cluster, json.dumps(manifest)))
        try:
            for label, text in TEXTS.items():
                await edit(label, text)
            for count in (1, 300):
                await delete(count)
        finally:
            await send(await plans.delete(cluster, Ref(NAMESPACES, "", namespace)))


if __name__ == "__main__":
    gc.set_threshold(50_000, 20, 100)  # as the command line sets them
    sys.setswitchinterval(0.001)
    with tempfile.TemporaryDirectory() as state:
        os.environ |= dict.fromkeys(("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), state)
        trio.run(main, Options(kubeconfig=Path(sys.argv[1])))
