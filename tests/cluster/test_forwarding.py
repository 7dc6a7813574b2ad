import contextlib
import hashlib
import os
import re
import socket
import urllib.request

import psutil
import pytest
import trio

from korvid.errors import KorvidError
from korvid.k8s import websocket
from korvid.k8s.forward import Forward
from korvid.k8s.resources import DEPLOYMENTS, PODS, SERVICES, Ref
from tests.cluster.reaching import NO_KUBECTL, SERVER, cluster_of, main_of, output_of, until
from tests.harness.kube import deployment, pod
from tests.harness.relay import Relay
from tests.harness.terminal import ENTER, TAB, ctrl

PORTS = [{"name": "http", "containerPort": 8080}, {"name": "dns", "containerPort": 53, "protocol": "UDP"}]


def serving(manifest):
    container = manifest["spec"].get("template", manifest)["spec"]["containers"][0]
    container |= {"ports": PORTS, "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1}}
    return manifest


@pytest.fixture(scope="module")
def web(module_kube):
    module_kube.apply(serving(pod("web", SERVER)))
    module_kube.wait_ready("pod/web")
    return module_kube


@contextlib.asynccontextmanager
async def forwarding(cluster, target, port):
    forward = Forward(cluster, target, port)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(forward.run)
        yield forward
        nursery.cancel_scope.cancel()


def opened(port):
    return urllib.request.urlopen(f"http://127.0.0.1:{port}/name", timeout=60)


async def name_behind(forward):
    return (await trio.to_thread.run_sync(lambda: opened(forward.local_port).read())).decode().strip()


async def test_100_mb_arrive_intact_both_ways(web):
    data = os.urandom(1_000_003) * 100
    async with cluster_of(web) as cluster, forwarding(cluster, main_of(web, "web"), 9001) as forward:
        async with await trio.open_tcp_stream("127.0.0.1", forward.local_port) as stream:
            await stream.send_all(b"head -c %d >/big; sha256sum </big; cat /big; rm /big\n" % len(data))
            await stream.send_all(data)
            inside, _, back = b"".join([chunk async for chunk in stream]).partition(b"  -\n")
        assert inside.decode() == hashlib.sha256(data).hexdigest() == hashlib.sha256(back).hexdigest()
        assert min(forward.sent, forward.received) > len(data)


async def test_what_a_client_sent_before_closing_still_arrives(web):
    async with cluster_of(web) as cluster, forwarding(cluster, main_of(web, "web"), 9001) as forward:
        async with await trio.open_tcp_stream("127.0.0.1", forward.local_port) as stream:
            await stream.send_all(b"sleep 2; wc -c >/counting; mv /counting /count\n" + bytes(8_000_000))
        script = "until [ -e /count ]; do sleep 0.1; done; cat /count"
        assert await output_of(cluster, main_of(web, "web"), script) == "8000000"


async def test_50_connections_are_open_at_once(web):
    async with cluster_of(web) as cluster, forwarding(cluster, main_of(web, "web"), 9000) as forward:
        streams = []
        for _ in range(50):  # one by one, since nc's queue of new connections is short
            streams.append(await trio.open_tcp_stream("localhost", forward.local_port))
            await streams[-1].send_all(b"?")
            await streams[-1].receive_some()
        for number, stream in enumerate(streams):
            await stream.send_all(b"%d" % number)
        assert [int(await stream.receive_some()) for stream in streams] == list(range(50))
        assert forward.connections == 50
        for stream in streams:
            await stream.aclose()
        await until(lambda: forward.connections == 0)


async def test_a_slow_side_holds_the_other_back_and_is_not_cut_off(web, monkeypatch):
    monkeypatch.setattr(websocket, "PING_SECONDS", 1)
    async with cluster_of(web) as cluster, forwarding(cluster, main_of(web, "web"), 9001) as forward:
        unread, deaf = [await trio.open_tcp_stream("127.0.0.1", forward.local_port) for _ in range(2)]
        async with unread, deaf:
            await deaf.send_all(b"until [ -e /listen ]; do sleep 0.1; done; head -c $(cat /listen) | wc -c\n")
            await unread.send_all(b"head -c 200000000 /dev/zero\n")
            before, sent = psutil.Process().memory_info().rss, 0
            with trio.CancelScope() as stalled:
                while sent < 1 << 30:
                    stalled.relative_deadline = 3
                    sent += await deaf.socket.send(bytes(1 << 16))
            assert stalled.cancelled_caught
            assert psutil.Process().memory_info().rss - before < 30 << 20
            await output_of(cluster, main_of(web, "web"), f"echo {sent} >/size; mv /size /listen")
            assert int(await deaf.receive_some()) == sent
            assert sum([len(chunk) async for chunk in unread]) == 200_000_000


async def test_a_port_that_nothing_listens_on_resets_the_client_and_says_so(web):
    async with cluster_of(web) as cluster, forwarding(cluster, main_of(web, "web"), 9999) as forward:
        async with await trio.open_tcp_stream("127.0.0.1", forward.local_port) as stream:
            with pytest.raises(trio.BrokenResourceError):
                await stream.receive_some()
        assert forward.last_error == "nothing listens on port 9999 in the pod"


async def test_a_busy_port_is_named(web):
    async with cluster_of(web) as cluster:
        with socket.create_server(("127.0.0.1", 0)) as other:
            port = other.getsockname()[1]
            with pytest.raises(KorvidError, match=f"local port {port} is in use"):
                Forward(cluster, main_of(web, "web"), 8080, port)


async def test_forwards_keep_their_port_through_a_rollout(kube):
    spec = {"selector": {"app": "shop"}, "ports": [{"port": 80, "targetPort": "http"}]}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "shop"}, "spec": spec}
    kube.apply(serving(deployment("shop", SERVER)), service)
    kube("rollout", "status", "deployment/shop")
    old = kube.get("pods")["items"][0]["metadata"]["name"]
    async with cluster_of(kube) as cluster, contextlib.AsyncExitStack() as stack:
        forwards = [
            await stack.enter_async_context(forwarding(cluster, Ref(resource, kube.namespace, name), port))
            for resource, name, port in ((PODS, old, 8080), (DEPLOYMENTS, "shop", 8080), (SERVICES, "shop", 80))
        ]
        assert [await name_behind(forward) for forward in forwards] == [old] * 3
        kube("rollout", "restart", "deployment/shop")
        await until(lambda: all(forward.pod and forward.pod.name != old for forward in forwards))
        [new] = {each["metadata"]["name"] for each in kube.get("pods")["items"]} - {old}
        assert [await name_behind(forward) for forward in forwards] == [new] * 3


async def test_a_statefulsets_pod_is_never_stood_in_for_by_its_sibling(kube):
    manifest = serving(deployment("db", SERVER, replicas=2)) | {"kind": "StatefulSet"}
    manifest["spec"]["podManagementPolicy"] = "Parallel"
    kube.apply(manifest)
    kube("wait", "statefulset/db", "--for=jsonpath={.status.readyReplicas}=2", "--timeout=120s")
    async with cluster_of(kube) as cluster, forwarding(cluster, main_of(kube, "db-1"), 8080) as forward:
        assert await name_behind(forward) == "db-1"
        old = forward.pod
        kube("delete", "pod/db-1", "--wait=false")
        await until(lambda: forward.pod and forward.pod != old)
        kube.wait_ready("pod/db-1")
        assert await name_behind(forward) == "db-1"


async def test_a_forward_outlives_a_cut_and_a_silent_route(web, monkeypatch):
    monkeypatch.setattr(websocket, "PING_SECONDS", 2)
    monkeypatch.setattr(websocket, "OPEN_SECONDS", 3)
    with Relay(web.settings["clusters"][0]["cluster"]["server"]) as relay:
        async with (
            cluster_of(web, kubeconfig=web.variant("relayed", {"server": relay.url})) as cluster,
            forwarding(cluster, main_of(web, "web"), 9000) as forward,
        ):

            async def echoing():
                stream = await trio.open_tcp_stream("127.0.0.1", forward.local_port)
                await stream.send_all(b"x")
                assert await stream.receive_some() == b"x"
                return stream

            async with await echoing() as stream:
                relay.cut()
                with pytest.raises(trio.BrokenResourceError):
                    await stream.receive_some()
            async with await echoing() as stream:
                with relay.silenced():
                    with pytest.raises(trio.BrokenResourceError):
                        await stream.receive_some()
                    assert forward.last_error == "the connection went silent"
                    waiting = await trio.open_tcp_stream("127.0.0.1", forward.local_port)
                    await until(lambda: forward.connections == 1)
            async with waiting:
                await waiting.send_all(b"held")
                assert await waiting.receive_some() == b"held"


def test_starting_listing_and_stopping_on_the_screen(web, tui):
    screen = tui("--kubeconfig", web.kubeconfig, size=(80, 24), env=NO_KUBECTL)
    screen.see("web", "Running")
    with socket.create_server(("127.0.0.1", 0)) as other:
        screen.type("F")
        screen.see("Forward to pod/web", "< 8080 >", "http")
        screen.type(TAB, str(other.getsockname()[1]), ENTER)
        screen.see("is in use")
    screen.type(ctrl("u"), "0", ENTER)
    screen.see("1 forward", "leads to pod/web:8080")
    port = int(re.search(r"localhost:(\d+)", screen.text)[1])
    assert opened(port).read() == b"web\n"
    screen.type("f")
    screen.see(re.compile(rf"localhost:{port} +pod/web:8080 +active +\d +[1-9]"))
    screen.type(ctrl("d"))
    screen.see("no forwards")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_missing_right_is_named_before_a_port_opens(web, tui):
    screen = tui("--kubeconfig", web.kubeconfig, "--context", "viewer")
    screen.see("web", "Running")
    screen.type("F")
    screen.see("missing permission: create pods/portforward")
