"""Each line once, through every kind of cut."""

import contextlib
import time
from collections import defaultdict

import pytest
import trio

from korvid.app import Options, connect
from korvid.k8s.errors import Forbidden
from korvid.k8s.resources import CRON_JOBS, DEPLOYMENTS, PODS, Ref
from korvid.k8s.tail import Pods, follow_logs
from korvid.k8s.units import timestamp
from tests.harness.kube import deployment, eventually, pod, pod_spec
from tests.harness.relay import Relay

# Each run has a name of its own, and its last line says how many came before.
COUNTER = """run=$(cat /proc/sys/kernel/random/uuid); i=0; trap 'stop=1' TERM
while [ -z "$stop" ]; do i=$((i+1)); echo "$run $i"; usleep 50000; done; echo "$run $((i+1)) last" """
ON_CUE = "mkfifo /tmp/cue; while :; do cat /tmp/cue; done"


class Received:
    def __init__(self):
        self.texts, self.notes = [], []

    @property
    def runs(self):
        runs = defaultdict(list)
        for text in self.texts:
            runs[text.split()[0]].append(int(text.split()[1]))
        return runs

    async def until(self, condition):
        with trio.move_on_after(150):
            while not condition():
                await trio.sleep(0.05)
        assert condition(), (self.texts[-10:], self.notes)

    async def more(self, count=10):
        wanted = len(self.texts) + count
        await self.until(lambda: len(self.texts) >= wanted)

    def assert_each_line_once(self):
        for numbers in self.runs.values():
            assert numbers == list(range(1, len(numbers) + 1))
        assert not [note for note in self.notes if "missing" in note]


@contextlib.asynccontextmanager
async def following(target, kubeconfig=None, **options):
    received = Received()

    async def collect():
        async for line in lines:
            (received.notes if line.note else received.texts).append(line.text)

    async with (
        connect(Options(kubeconfig=kubeconfig)) as cluster,
        follow_logs(cluster, target, **options) as lines,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(collect)
        yield received
        nursery.cancel_scope.cancel()


async def run(function, *arguments):
    return await trio.to_thread.run_sync(function, *arguments)


async def test_a_cut_repeats_no_line_of_the_same_second_and_a_restart_during_it_loses_none(kube):
    kube.apply(pod("web", "trap 'echo bye; exit' TERM; echo start; (" + ON_CUE + ") & wait"))
    kube.wait_ready("pod/web")

    async def write(text):
        await run(kube, "exec", "web", "--", "sh", "-c", f"printf '{text}' > /tmp/cue")

    with Relay(kube.settings["clusters"][0]["cluster"]["server"]) as relay:
        async with following(Ref(PODS, kube.namespace, "web"), kube.variant("relayed", {"server": relay.url})) as got:
            await write(r"a\nb\nb\n")
            await got.until(lambda: len(got.texts) == 4)
            relay.cut()
            await write(r"b\n")
            await got.until(lambda: len(got.texts) >= 5)
            # A route that dies without a word.
            with relay.silenced():
                await write(r"c\n")
                await run(lambda: kube("exec", "web", "--", "kill", "1", check=False))  # it may die with its container
                await run(eventually, lambda: kube("logs", "web", check=False) == "start\n")
            await got.until(lambda: got.texts.count("start") == 2 and "restarted (restart 1)" in got.notes)
    assert got.texts == ["start", "a", "b", "b", "b", "c", "bye", "start"]
    assert not [note for note in got.notes if "missing" in note]


async def test_a_freeze_an_expired_token_and_a_wrong_clock_lose_nothing(kube, api_server, tmp_path, monkeypatch):
    kube.apply(pod("web", COUNTER), {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "lease"}})
    token = tmp_path / "token"
    token.write_text(kube("create", "token", "tenant", "--bound-object-kind=Secret", "--bound-object-name=lease"))
    kube.wait_ready("pod/web")
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 7200)
    with Relay(kube.settings["clusters"][0]["cluster"]["server"]) as relay:
        kubeconfig = kube.variant("expiring", {"server": relay.url}, {"tokenFile": str(token)})
        async with following(Ref(PODS, kube.namespace, "web"), kubeconfig) as got:
            await got.more()
            await run(kube, "delete", "secret", "lease")  # which revokes the token
            with api_server.frozen():
                await trio.sleep(14)
            await got.more(100)
            relay.cut()
            await got.until(lambda: any("authentication expired" in note for note in got.notes))
            token.write_text(await run(kube, "create", "token", "tenant"))
            await got.more()
    got.assert_each_line_once()


async def test_a_pod_that_is_replaced_under_its_name_is_followed_and_not_replayed(kube):
    kube.apply(pod("db-0", COUNTER, terminationGracePeriodSeconds=20))
    async with following(Ref(PODS, kube.namespace, "db-0")) as got:
        await got.more()
        await run(kube, "delete", "pod", "db-0")
        await run(kube.apply, pod("db-0", COUNTER))
        await got.until(lambda: len(got.runs) == 2)
        await got.more()
    got.assert_each_line_once()
    assert [note for note in got.notes if note in ("left", "joined")] == ["left", "joined"]


async def test_a_pod_that_goes_during_a_cut_leaves_a_note_of_the_gap(kube):
    kube.apply(pod("web", COUNTER))
    with Relay(kube.settings["clusters"][0]["cluster"]["server"]) as relay:
        async with following(Pods(kube.namespace), kube.variant("relayed", {"server": relay.url})) as got:
            await got.more()
            with relay.silenced():
                relay.cut()
                await run(kube, "delete", "pod", "web")
            await got.until(lambda: any("last lines may be missing" in note for note in got.notes))


async def test_a_cron_jobs_short_run_is_caught_with_its_unfinished_last_line(kube):
    template = {"spec": {"template": {"spec": pod_spec("echo one; printf two", restartPolicy="Never")}}}
    spec = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": template}
    kube.apply({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": spec})
    async with following(Ref(CRON_JOBS, kube.namespace, "report")) as got:
        await run(kube, "create", "job", "report-by-hand", "--from=cronjob/report")
        await got.until(lambda: "exited with code 0 (Completed)" in got.notes)
    assert got.texts == ["one", "two"]


async def test_a_pod_past_the_cap_is_followed_once_there_is_room(kube):
    kube.apply(pod("a", "echo from a; exec sleep 86400"))
    async with following(Pods(kube.namespace), max_pods=1) as got:
        await got.more(1)
        await run(kube.apply, pod("b", "echo from b; exec sleep 86400"))
        await got.until(lambda: "left out: there are too many pods" in got.notes)
        await run(kube, "delete", "pod", "a")
        await got.until(lambda: len(got.texts) == 2)
    assert got.texts == ["from a", "from b"]


async def test_a_range_ends_by_itself_and_agrees_with_kubectl(kube):
    kube.apply(pod("web", COUNTER))
    eventually(lambda: kube("logs", "web", check=False).count("\n") > 60)
    stamped = [line.split(" ", 1) for line in kube("logs", "web", "--timestamps").splitlines()]
    times = [timestamp(stamp) for stamp, _ in stamped]
    since, until = times[25] - 0.001, times[50] + 0.001
    async with (
        connect(Options()) as cluster,
        follow_logs(cluster, Pods(kube.namespace), since=since, until=until) as lines,
    ):
        assert [line.text async for line in lines if not line.note] == [text for _, text in stamped[25:51]]


async def test_without_the_right_to_read_logs_the_permission_is_named(kube):
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "pods"}, "rules": [rule]}
    kube.apply(pod("web"), role)
    kube("create", "rolebinding", "pods", "--role=pods", "--user=lister")
    kube.wait_ready("pod/web")
    async with connect(Options(as_user="lister")) as cluster:
        with pytest.raises(Forbidden, match="missing permission: get pods/log"):
            async with follow_logs(cluster, Pods(kube.namespace)) as lines:
                await anext(lines)


# Last, since the controllers take a while to return.
async def test_numbered_lines_arrive_once_through_a_restart_a_rollout_and_an_outage(kube, api_server):
    kube.apply(deployment("web", COUNTER, replicas=2, terminationGracePeriodSeconds=20))
    async with following(Ref(DEPLOYMENTS, kube.namespace, "web")) as got:
        await got.until(lambda: len(got.runs) == 2)
        await run(kube, "exec", "deploy/web", "--", "kill", "1")
        await got.until(lambda: len(got.runs) == 3 and "restarted (restart 1)" in got.notes)
        await run(kube, "rollout", "restart", "deploy/web")
        await got.until(lambda: len(got.runs) == 5 and got.notes.count("left") == 2)
        with api_server.killed():
            await trio.sleep(20)
        lengths = {name: len(numbers) for name, numbers in got.runs.items()}
        await got.until(lambda: sum(len(got.runs[name]) > length + 100 for name, length in lengths.items()) == 2)
        await got.more()
    got.assert_each_line_once()
    assert sum(text.endswith("last") for text in got.texts) == 3
    assert got.notes.count("joined") >= 2
