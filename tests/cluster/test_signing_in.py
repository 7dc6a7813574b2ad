import base64
import json
import re
import sys

import pytest
import trio

from korvid.app import Options, connect
from korvid.k8s.resources import CONFIG_MAPS
from korvid.k8s.store import Query
from tests.harness.driver import until
from tests.harness.relay import Relay
from tests.harness.terminal import ENTER

PLUGIN = """
import json, os, pathlib, sys
folder = pathlib.Path(sys.argv[1])
info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
with (folder / "runs").open("a") as runs:
    print(json.dumps(info), file=runs)
if (folder / "asks").exists():
    print("Code: ", end="", file=sys.stderr, flush=True)
    if not info["spec"]["interactive"] or input() != "1234":
        sys.exit("a code is needed")
status = json.loads((folder / "status").read_text())
print(json.dumps({"apiVersion": info["apiVersion"], "kind": "ExecCredential", "status": status}))
"""


@pytest.fixture
def plugin(kube, tmp_path):
    """A kubeconfig whose plugin prints whatever is in the file `status`."""
    settings = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "interactiveMode": "IfAvailable",
        "provideClusterInfo": True,
    }
    settings |= {"command": sys.executable, "args": ["-c", PLUGIN, str(tmp_path)]}
    return kube.variant("plugin", user={"exec": settings})


def revocable_token(kube, name):
    """It stops working, within the server's 10 s of caching, once the Secret of this name is deleted."""
    kube("create", "secret", "generic", name)
    return kube("create", "token", "tenant", "--bound-object-kind=Secret", f"--bound-object-name={name}").strip()


def identity(korvid, *arguments):
    result = korvid("doctor", *arguments)
    assert result.returncode == 0, result.stdout
    return re.search(r"identity +(\S+) \(groups: (.*)\)", result.stdout).groups()


def test_the_identity_is_the_one_that_kubectl_has(kube, korvid, plugin, tmp_path):
    admin, tenant = (kube.settings["users"][place]["user"] for place in (0, 2))
    (tmp_path / "token").write_text(tenant["token"] + "\n")
    pair = {name: base64.b64decode(admin[key]).decode() for name, key in CERTIFICATE_FIELDS.items()}
    (tmp_path / "status").write_text(json.dumps(pair))
    impersonating = kube.variant("as", user=admin | {"as": "zoë", "as-groups": ["ops", "dev"]})
    for path in (kube.kubeconfig, plugin, impersonating, kube.variant("file", user={"tokenFile": "token"})):
        expected = json.loads(kube("auth", "whoami", "-o", "json", "--kubeconfig", path))["status"]["userInfo"]
        assert identity(korvid, "--kubeconfig", path) == (expected["username"], ", ".join(expected["groups"]))
    assert identity(korvid, "--kubeconfig", impersonating, "--as", "sam") == ("sam", "system:authenticated")
    kubectl_said, korvid_said = (json.loads(line)["spec"] for line in (tmp_path / "runs").read_text().splitlines())
    assert korvid_said["cluster"] == {key: value for key, value in kubectl_said["cluster"].items() if value}


CERTIFICATE_FIELDS = {"clientCertificateData": "client-certificate-data", "clientKeyData": "client-key-data"}


def test_no_private_key_is_written_anywhere(kube, tui, tmp_path, home):
    (tmp_path / "scratch").mkdir()
    tui("cm", env={"TMPDIR": tmp_path / "scratch"}).see("kube-root-ca.crt")
    assert not list((tmp_path / "scratch").iterdir())
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_proxy_url_carries_all_traffic(kube, korvid):
    with Relay(kube.settings["clusters"][0]["cluster"]["server"], proxy=True) as proxy:
        route = {"server": "https://api.invalid:443", "tls-server-name": "kubernetes"}
        through = proxy.url.replace("://", "://me:p%40ss@")
        for cluster, env in ((route | {"proxy-url": through}, {"NO_PROXY": "*"}), (route, {"HTTPS_PROXY": through})):
            assert "kube-root-ca.crt" in korvid("--kubeconfig", kube.variant("proxied", cluster), "cm", env=env).stdout
    assert all("api.invalid:443" in each and base64.b64encode(b"me:p@ss").decode() in each for each in proxy.requests)


async def test_a_watch_outlives_its_token(kube, plugin, tmp_path):
    (tmp_path / "status").write_text(json.dumps({"token": revocable_token(kube, "first")}))
    async with connect(Options(kubeconfig=plugin)) as cluster:
        with cluster.watch(Query(CONFIG_MAPS, kube.namespace), lambda _: None) as store:
            await until(lambda: store.complete)
            (tmp_path / "status").write_text(json.dumps({"token": revocable_token(kube, "second")}))
            kube("delete", "secret", "first")
            await until(lambda: len((tmp_path / "runs").read_text().splitlines()) == 2)
            await trio.to_thread.run_sync(kube, "create", "configmap", "later")
            await until(lambda: (kube.namespace, "later") in store.rows)
            assert store.error is None


def test_a_plugin_that_asks_for_a_code_gets_the_terminal_only_through_login(kube, plugin, tui, tmp_path):
    (tmp_path / "status").write_text(json.dumps({"token": revocable_token(kube, "first")}))
    screen = tui("--kubeconfig", plugin, "cm")
    screen.see("kube-root-ca.crt", "live")
    (tmp_path / "asks").touch()
    (tmp_path / "status").write_text(json.dumps({"token": revocable_token(kube, "second")}))
    kube("delete", "secret", "first")
    screen.see("sign-in needed: `:login`", "stale", "kube-root-ca.crt")
    screen.type(":login", ENTER)
    screen.until(lambda: screen.text.strip() == "Code:")
    screen.type("1234", ENTER)
    screen.see("signed in", "live")


def test_contexts_switch_in_korvid_alone_and_a_failed_switch_returns(kube, tui):
    odd = "arn:aws:eks:xx-1:0:cluster/my ctx"
    kube.settings["contexts"][2]["name"] = odd
    kube.settings["users"][1]["user"] = {"token": "expired"}
    path = kube.variant("contexts")
    screen = tui("--kubeconfig", path, "cm", size=(140, 24))
    screen.see("kube-root-ca.crt")
    kube("config", "use-context", odd, "--kubeconfig", path)
    screen.type(":ctx viewer", ENTER)
    screen.see("cannot switch to viewer: authentication expired", "ctx admin", "kube-root-ca.crt")
    screen.type(":ctx", ENTER, "/arn", ENTER, ENTER)
    screen.see(f"ctx {odd}", "user tenant", "kube-root-ca.crt", "live")
