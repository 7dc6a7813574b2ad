"""Kubeconfigs and credentials, against loopback servers."""

import base64
import json
import os
import socket
import ssl
import subprocess
import time
from urllib.parse import parse_qs

import pytest
import trustme

from korvid.app import Options, connect
from korvid.errors import KorvidError
from korvid.k8s import kubeconfig
from korvid.k8s.errors import SignInNeeded, Unreachable
from korvid.k8s.kubeconfig import load_kubeconfig
from tests.harness.server import serve, write_kubeconfig

AUTHORITY = trustme.CA()
TRUST = {"certificate-authority-data": base64.b64encode(AUTHORITY.cert_pem.bytes()).decode()}


@pytest.fixture
def echo():
    """A TLS server that answers with what it was asked."""

    def answer(request):
        asked.append(request)
        return 200, {"path": request.route, "authorization": request.headers["Authorization"]}

    asked = []
    with serve(answer, AUTHORITY.issue_cert("127.0.0.1")) as url:
        yield TRUST | {"server": url}, asked


async def version(path):
    async with connect(Options(kubeconfig=path)) as cluster:
        return await cluster.api.get("/version")


def test_several_files_merge_with_the_first_value_winning(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbfcurrent-context: 007\r\nusers: [{name: no, user: {token: first}}]\r\n")
    (tmp_path / "empty").write_text("# nothing\n")
    (tmp_path / "sub/b").write_text(
        "current-context: other\n"
        "contexts: [{name: 007, context: {cluster: c, user: no, namespace: 123}}]\n"
        "clusters: [{name: c, cluster: {server: 'https://c', certificate-authority: ca.pem}}]\n"
        "users: [{name: no, user: {token: second}}]\n"
    )
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("a", "missing", "empty", "sub/b"))
    )
    context = load_kubeconfig().context()
    assert (context.name, context.namespace, context.user) == ("007", "123", {"token": "first"})
    assert context.cluster["certificate-authority"] == str(tmp_path / "sub/ca.pem")
    assert "first" not in repr(context)


def test_with_no_kubeconfig_it_points_to_the_demo(korvid):
    result = korvid()
    assert result.returncode == 2
    assert "no kubeconfig found" in result.stderr and "--demo" in result.stderr


async def test_in_a_pod_the_service_account_is_used(echo, tmp_path, monkeypatch):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "token").write_text("mounted\n")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", echo[0]["server"].rpartition(":")[2])
    assert (await version(None))["authorization"] == "Bearer mounted"


async def test_a_path_in_the_server_url_stays(echo, tmp_path):
    cluster = echo[0] | {"server": echo[0]["server"] + "/k8s/clusters/c-demo/"}
    assert (await version(write_kubeconfig(tmp_path / "k", cluster)))["path"] == "/k8s/clusters/c-demo/version"


async def test_the_certificate_is_checked_against_tls_server_name(tmp_path):
    with serve(lambda request: (200, {"ok": True}), AUTHORITY.issue_cert("api.internal")) as url:
        cluster = TRUST | {"server": url}
        with pytest.raises(Unreachable, match="certificate is not trusted"):
            await version(write_kubeconfig(tmp_path / "k", cluster))
        assert await version(write_kubeconfig(tmp_path / "k", cluster | {"tls-server-name": "api.internal"}))
        with pytest.raises(Unreachable, match="certificate is not trusted"):
            await version(write_kubeconfig(tmp_path / "k", {"server": url, "tls-server-name": "api.internal"}))
        assert await version(write_kubeconfig(tmp_path / "k", {"server": url, "insecure-skip-tls-verify": True}))


async def test_an_authority_that_strict_checking_refuses_is_accepted(tmp_path):
    def openssl(line):
        subprocess.run(["openssl", *line.split()], cwd=tmp_path, check=True, capture_output=True)

    (tmp_path / "old.cnf").write_text(
        "[req]\ndistinguished_name=dn\n[dn]\n"
        "[ca]\nbasicConstraints=CA:true\nsubjectKeyIdentifier=none\nauthorityKeyIdentifier=none\n"
        "[leaf]\nsubjectAltName=IP:127.0.0.1\nsubjectKeyIdentifier=none\nauthorityKeyIdentifier=none\n"
    )
    new = "req -x509 -config old.cnf -newkey rsa:2048 -nodes"
    openssl(f"{new} -extensions ca -subj /CN=old -keyout ca.key -out ca.pem")
    openssl(f"{new} -extensions leaf -subj /CN=api -CA ca.pem -CAkey ca.key -keyout api.key -out api.pem")
    leaf = trustme.LeafCert((tmp_path / "api.key").read_bytes(), (tmp_path / "api.pem").read_bytes(), [])
    with serve(lambda request: (200, {"ok": True}), leaf) as url:
        strict = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        with pytest.raises(ssl.SSLCertVerificationError):
            strict.wrap_socket(socket.create_connection(("127.0.0.1", url.split(":")[2])), server_hostname="127.0.0.1")
        assert await version(write_kubeconfig(tmp_path / "k", {"server": url, "certificate-authority": "ca.pem"}))


@pytest.mark.parametrize(
    ("user", "complaint"),
    [
        ({"exec": {"command": "sh", "args": ["-c", "echo expired >&2; exit 1"]}}, "sh failed: expired"),
        ({"exec": {"command": "true"}}, "printed no credential"),
        ({"exec": {"command": "no-such-plugin", "installHint": "Ask IT."}}, "Ask IT."),
        ({"tokenFile": "missing"}, "cannot read tokenFile"),
        ({"token": "line one\nline two"}, "characters that no token has"),
        ({"auth-provider": {"name": "gcp"}}, "use its exec plugin"),
        ({"client-certificate-data": "AAAA"}, "matching pair"),
    ],
)
async def test_a_failed_sign_in_sends_nothing(echo, tmp_path, user, complaint):
    with pytest.raises(KorvidError, match=complaint) as raised:
        await version(write_kubeconfig(tmp_path / "k", echo[0], user))
    assert echo[1] == [] and "line one" not in str(raised.value)


async def test_no_credential_crosses_plain_http(tmp_path):
    with serve(lambda request: (200, {"sent": request.headers["Authorization"]})) as url:
        assert await version(write_kubeconfig(tmp_path / "k", {"server": url}, {"token": "t"})) == {"sent": None}


def jwt(seconds):
    return (
        f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': time.time() + seconds}).encode()).decode().strip('=')}.c2ln"
    )


async def test_an_expired_oidc_token_is_renewed_and_the_kubeconfig_left_alone(echo, tmp_path):
    fresh = jwt(600)

    def issuer(request):
        if request.command == "GET":
            return 200, {"token_endpoint": f"{url}/token"}
        known = parse_qs(request.body.decode())["refresh_token"] == ["r1"]
        return (200, {"id_token": fresh}) if known else (400, {})

    with serve(issuer, AUTHORITY.issue_cert("127.0.0.1")) as url:
        settings = {"idp-issuer-url": url, "client-id": "k", "id-token": jwt(-5), "refresh-token": "r1"}
        settings["idp-certificate-authority-data"] = TRUST["certificate-authority-data"]
        path = write_kubeconfig(tmp_path / "k", echo[0], {"auth-provider": {"name": "oidc", "config": settings}})
        before = path.read_bytes()
        assert (await version(path))["authorization"] == f"Bearer {fresh}"
        assert path.read_bytes() == before
        revoked = {"auth-provider": {"name": "oidc", "config": settings | {"refresh-token": "r0"}}}
        with pytest.raises(SignInNeeded, match="authentication expired"):
            await version(write_kubeconfig(tmp_path / "k", echo[0], revoked))
