"""A real one-node Kubernetes, with no Docker and no registry. Its images are busybox:latest, busybox:1 and busybox:2.

To keep one running between test runs: `python -m tests.harness.cluster`, then export what it prints.
"""

import base64
import contextlib
import hashlib
import io
import json
import os
import platform
import shutil
import signal
import socket
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

import psutil
import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = Path(os.environ.get("KORVID_TEST_TOOLS") or _CACHE / "korvid-test-tools")
SEARCH_PATH = os.pathsep.join([str(TOOLS / "bin"), os.environ["PATH"], "/usr/sbin"])
_PROGRAMS = ("kube-apiserver", "kubelet", "kubectl", "etcd", "containerd", "runc", "busybox", "socat", "ip")
# What the kubelet wants to find, and would otherwise set on the host.
_SYSCTLS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


def tool(name):
    return shutil.which(name, path=SEARCH_PATH)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def why_not():
    """What keeps a cluster from starting here, if anything."""
    if platform.system() != "Linux" or os.geteuid():
        return "starting a cluster takes root on Linux; or name one in KORVID_TEST_KUBECONFIG"
    missing = [name for name in _PROGRAMS if not tool(name)]
    return f"{', '.join(missing)} not installed: run tests/harness/install.sh" if missing else ""


class ApiServer:
    """Faults for the API server of a cluster that `start` made."""

    def __init__(self, folder):
        self._folder = Path(folder)

    def _signal(self, number):
        for process in psutil.Process(int((self._folder / "pid").read_text())).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.name() == "kube-apiserver":
                    process.send_signal(number)

    @contextlib.contextmanager
    def frozen(self):
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    @contextlib.contextmanager
    def killed(self):
        """It starts again when the block ends; `wait_ready` tells when it serves."""
        (self._folder / "down").touch()
        self._signal(signal.SIGKILL)
        try:
            yield
        finally:
            (self._folder / "down").unlink()

    def wait_ready(self):
        _until(self._folder, "get", "--raw", "/readyz")


@contextlib.contextmanager
def start():
    """Yields the admin's kubeconfig."""
    folder = Path(tempfile.mkdtemp(prefix="korvid-cluster-"))
    port = free_port()
    _write_credentials(folder, port)
    _write_images(folder)
    _write_settings(folder)
    isolated = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net", "--uts"]
    listen = f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=256"
    processes = []
    try:
        with (folder / "logs/start").open("w") as log:
            for argv in (
                [*isolated, "bash", Path(__file__).with_name("node.sh"), str(port)],
                ["socat", "-b", "262144", listen, "UNIX:api.sock"],
            ):
                # setpriv has it die with the tests, however they end.
                processes.append(
                    subprocess.Popen(
                        ["setpriv", "--pdeathsig", "KILL", *argv],
                        cwd=folder,
                        env={"PATH": SEARCH_PATH, "HOME": str(folder)},
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        start_new_session=True,
                    )
                )
        (folder / "pid").write_text(str(processes[0].pid))
        _until(folder, "wait", "--for=condition=Ready", "node/node-1", "--timeout=2s")
        _until(folder, "get", "serviceaccount", "default")
        _until(folder, "patch", "node", "node-1", "--patch", '{"spec": {"taints": null}}')
        yield folder / "kubeconfig"
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        time.sleep(0.5)
        shutil.rmtree(folder, ignore_errors=True)


def _until(folder, *arguments):
    deadline = time.monotonic() + 180
    argv = [tool("kubectl"), "--kubeconfig", folder / "kubeconfig", "--request-timeout=5s", *arguments]
    while (result := subprocess.run(argv, capture_output=True, text=True, env={"HOME": str(folder)})).returncode:
        if time.monotonic() > deadline:
            logs = "\n".join(f"{log.name}: {log.read_text()[-600:]}" for log in (folder / "logs").iterdir())
            raise TimeoutError(f"the cluster is not ready: {result.stderr}\n{logs}")
        time.sleep(0.4)


def _write_credentials(folder, port):
    authority = trustme.CA()
    admin = authority.issue_cert("admin", common_name="admin", organization_name="system:masters")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    admin.private_key_and_cert_chain_pem.write_to_path(folder / "admin.pem")
    server = authority.issue_cert("127.0.0.1", "localhost", "kubernetes")
    server.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    encoding = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    (folder / "accounts.pem").write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*encoding))

    def inline(blob):
        return base64.b64encode(blob.bytes()).decode()

    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": inline(authority.cert_pem)}
    user = {
        "client-certificate-data": inline(admin.cert_chain_pems[0]),
        "client-key-data": inline(admin.private_key_pem),
    }
    kubeconfig = {
        "current-context": "admin",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "admin", "context": {"cluster": "test", "user": "admin"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))


def _archive(files):
    """A tar of names to bytes (a file), text (a link) or None (a folder)."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.mode = 0o1777 if name == "tmp" else 0o755
            if isinstance(content, bytes):
                entry.size = len(content)
            else:
                entry.type, entry.linkname = (tarfile.SYMTYPE, content) if content else (tarfile.DIRTYPE, "")
            archive.addfile(entry, io.BytesIO(content) if entry.size else None)
    return buffer.getvalue()


def _write_images(folder):
    applets = subprocess.check_output([tool("busybox"), "--list"], text=True).split()
    links = {f"bin/{applet}": "busybox" for applet in applets}
    layer = _archive(dict.fromkeys(["bin", "etc", "tmp"]) | links | {"bin/busybox": Path(tool("busybox")).read_bytes()})
    files, manifest = {"layer.tar": layer}, []
    for name, tags, command in (("busybox", ["latest", "1", "2"], ["sh"]), ("pause", ["test"], ["sleep", "inf"])):
        image = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": {"Cmd": command, "Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        files[f"{name}.json"] = json.dumps(image).encode()
        manifest.append({"Config": f"{name}.json", "RepoTags": [f"{name}:{t}" for t in tags], "Layers": ["layer.tar"]})
    (folder / "images.tar").write_bytes(_archive(files | {"manifest.json": json.dumps(manifest).encode()}))


def _write_settings(folder):
    addresses = {"type": "host-local", "ranges": [[{"subnet": "10.244.0.0/23"}]]}
    bridge = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": addresses}
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": str(folder / "ca.pem")}},
        "featureGates": {"KubeletInUserNamespace": True},
        "maxPods": 250,
        "containerLogMaxSize": "1Gi",
        # There is no DNS, and the host's cgroups, firewall, swap and disk are left alone.
        "resolvConf": "",
        "clusterDNS": ["127.0.0.1"],
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        "failSwapOn": False,
        "localStorageCapacityIsolation": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
    }
    audited = [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]
    files = {f"sysctl/{name}": f"{value}\n" for name, value in _SYSCTLS.items()} | {
        "logs/start": "",
        "cni/pods.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}),
        "kubelet.yaml": json.dumps(kubelet),
        "audit.yaml": json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": audited}),
        "runc": '#!/bin/sh\nexec runc --rootless=true "$@"\n',
        "containerd.toml": f"""
            version = 2
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            disable_apparmor = true
            disable_cgroup = true
            restrict_oom_score_adj = true
            sandbox_image = "docker.io/library/pause:test"
            cni.bin_dir = "{TOOLS}/lib/cni"
            cni.conf_dir = "{folder}/cni"
            containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
            containerd.runtimes.runc.options.BinaryName = "{folder}/runc"
        """,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "runc").chmod(0o755)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), start() as path:
        print(f"export KORVID_TEST_KUBECONFIG={path}  # Ctrl-C takes it down", flush=True)
        signal.pause()
