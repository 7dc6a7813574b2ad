"""An upgrade takes the same route and identity as any other request."""

import base64
import contextlib
import ssl
import sys
from functools import partial
from urllib.parse import urlsplit

import pytest
import trio
import trustme

from korvid.k8s.errors import Forbidden, SignInNeeded, Unreachable
from korvid.k8s.exec import STDERR, STDOUT, NoProgram, open_program
from tests.cluster.reaching import cluster_of, main_of, output_of
from tests.harness.kube import pod
from tests.harness.relay import Relay


@pytest.fixture(scope="module")
def box(module_kube):
    module_kube.apply(pod("box"))
    module_kube.wait_ready("pod/box")
    return module_kube


def server_of(kube):
    return kube.settings["clusters"][0]["cluster"]["server"]


def token_of(kube, name):
    return next(user["user"]["token"] for user in kube.settings["users"] if user["name"] == name)


async def hostname(kube, **options):
    async with cluster_of(kube, **options) as cluster:
        return await output_of(cluster, main_of(kube, "box"), "hostname")


@contextlib.asynccontextmanager
async def in_front_of(kube, introduce):
    """A loopback port. `introduce(client, server)` speaks first, and returns the two streams to join."""

    async def carry(source, sink):
        async for data in source:
            await sink.send_all(data)

    async def serve(client):
        address = urlsplit(server_of(kube))
        with contextlib.suppress(trio.BrokenResourceError, ExceptionGroup):
            async with (
                await trio.open_tcp_stream(address.hostname, address.port) as server,
                trio.open_nursery() as both,
            ):
                client, server = await introduce(client, server)
                both.start_soon(carry, client, server)
                await carry(server, client)
                both.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        [listener] = await nursery.start(partial(trio.serve_tcp, serve, 0, host="127.0.0.1"))
        yield listener.socket.getsockname()[1]
        nursery.cancel_scope.cancel()


async def test_input_both_outputs_and_the_exit_code(box):
    command = ["sh", "-c", 'cat; printf %s "$0" >&2; exit 7', "a b&c=é"]
    async with (
        cluster_of(box) as cluster,
        open_program(cluster.api, main_of(box, "box"), command, stdin=True) as program,
    ):
        await program.write(b"\xff\x00in")
        await program.close_input()
        assert sorted([each async for each in program]) == [(STDOUT, b"\xff\x00in"), (STDERR, "a b&c=é".encode())]
    assert program.exit_code == 7


async def test_a_program_that_the_image_lacks(box):
    with pytest.raises(NoProgram):
        async with cluster_of(box) as cluster, open_program(cluster.api, main_of(box, "box"), ["bash"]) as program:
            await anext(program)


async def test_impersonation_holds(box):
    account = f"system:serviceaccount:{box.namespace}"
    assert await hostname(box, as_user=f"{account}:tenant") == "box"
    with pytest.raises(Forbidden, match="pods/exec"):
        await hostname(box, as_user=f"{account}:viewer")


async def test_a_refused_token_is_renewed_once(box, tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        "import json, pathlib, sys\n"
        "runs = pathlib.Path(sys.argv[0] + '.runs')\n"
        "runs.write_text(before := runs.read_text() + 'x' if runs.exists() else 'x')\n"
        "print(json.dumps({'status': {'token': sys.argv[len(before)]}}))"
    )
    arguments = [str(plugin), "stale", token_of(box, "tenant")]
    user = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": arguments}}
    assert await hostname(box, kubeconfig=box.variant("plugin", user=user)) == "box"
    assert (tmp_path / "plugin.py.runs").read_text() == "xx"
    with pytest.raises(SignInNeeded, match="authentication expired"):
        await hostname(box, kubeconfig=box.variant("stale", user={"token": "stale"}))


async def test_a_plugin_that_wants_a_code_does_not_freeze_an_upgrade(box):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", "read code"]}
    with pytest.raises(SignInNeeded, match=":login"):
        await hostname(box, kubeconfig=box.variant("asking", user={"exec": plugin}))


async def test_an_http_proxy_is_the_only_route(box):
    with Relay(server_of(box), proxy=True) as proxy:
        route = {"server": "https://127.0.0.1:1", "proxy-url": proxy.url.replace("//", "//me:p%40ss@")}
        assert await hostname(box, kubeconfig=box.variant("proxied", route)) == "box"
        assert proxy.requests[-1].startswith("CONNECT 127.0.0.1:1 ")
        assert base64.b64encode(b"me:p@ss").decode() in proxy.requests[-1]
    with pytest.raises(Unreachable, match="cannot reach") as raised:
        await hostname(box, kubeconfig=box.variant("proxied", route))
    assert "p%40ss" not in str(raised.value)


async def test_a_socks_proxy_resolves_the_name(box):
    asked = []

    async def socks(client, server):
        await client.receive_some()
        await client.send_all(b"\5\0")
        asked.append(await client.receive_some())
        await client.send_all(b"\5\0\0\1" + bytes(6))
        return client, server

    async with in_front_of(box, socks) as port:
        route = {
            "server": "https://localhost:1",
            "tls-server-name": "127.0.0.1",
            "proxy-url": f"socks5://127.0.0.1:{port}",
        }
        assert await hostname(box, kubeconfig=box.variant("socks", route)) == "box"
    assert b"\3\x09localhost" in asked[0]


async def test_a_gateway_with_a_path_prefix_and_a_name_of_its_own(box):
    authority, outer, names = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("gateway.test").configure_cert(outer)
    outer.sni_callback = lambda _, name, __: names.append(name)
    inner = ssl.create_default_context()
    inner.check_hostname, inner.verify_mode = False, ssl.CERT_NONE

    async def gateway(client, server):
        client, server = trio.SSLStream(client, outer, server_side=True), trio.SSLStream(server, inner)
        request = await client.receive_some()
        assert request.startswith(b"GET /k8s/clusters/c-demo/api/v1/")
        await server.send_all(request.replace(b"/k8s/clusters/c-demo", b"", 1))
        return client, server

    async with in_front_of(box, gateway) as port:
        route = {
            "server": f"https://127.0.0.1:{port}/k8s/clusters/c-demo",
            "certificate-authority-data": base64.b64encode(authority.cert_pem.bytes()).decode(),
            "insecure-skip-tls-verify": False,
        }
        user = {"token": token_of(box, "tenant")}
        named = box.variant("named", route | {"tls-server-name": "gateway.test"}, user)
        assert await hostname(box, kubeconfig=named) == "box"
        assert names == ["gateway.test"]
        with pytest.raises(Unreachable, match="certificate is not trusted"):
            await hostname(box, kubeconfig=box.variant("unnamed", route, user))
