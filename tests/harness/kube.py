"""kubectl, as the tests' hands and their oracle."""

import json
import subprocess
import time
import uuid

import yaml

from tests.harness.cluster import tool


def eventually(look, seconds=60):
    """Poll until the result is true, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := look()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.2)
    return result


def pod_spec(script="exec sleep 86400", **fields):
    container = {
        "name": "main",
        "image": "busybox:1",
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", script],
    }
    return {"terminationGracePeriodSeconds": 1, "containers": [container]} | fields


def pod(name, script="exec sleep 86400", labels=None, **fields):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(script, **fields)}


def deployment(name, script="exec sleep 86400", replicas=1, **fields):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(script, **fields)}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


class Kube:
    """A namespace of its own, and a kubeconfig whose contexts all start in it.

    `admin` is the current context. `viewer` may read everywhere and `tenant` may edit here alone; both use tokens.
    """

    def __init__(self, admin_kubeconfig, folder):
        self.namespace = f"test-{uuid.uuid4().hex[:8]}"
        self.kubeconfig, self._folder = admin_kubeconfig, folder
        self.settings = json.loads(self("config", "view", "--raw", "--minify", "--flatten", "-o", "json"))
        accounts = ("default", "viewer", "tenant")
        self.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}},
            *({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}} for name in accounts[1:]),
            self._binding("ClusterRoleBinding", "view", "viewer"),
            self._binding("RoleBinding", "edit", "tenant"),
        )
        cluster = self.settings["clusters"][0]["name"]
        self.settings["users"][0]["name"] = "admin"
        for name in accounts[1:]:
            self.settings["users"].append({"name": name, "user": {"token": self("create", "token", name).strip()}})
        self.settings["current-context"] = "admin"
        self.settings["contexts"] = [
            {"name": name, "context": {"cluster": cluster, "user": name, "namespace": self.namespace}}
            for name in ("admin", "viewer", "tenant")
        ]
        self.kubeconfig = self.variant("kubeconfig")
        eventually(lambda: self("get", "serviceaccount", "default", check=False))

    def __call__(self, *arguments, stdin=None, check=True):
        argv = [tool("kubectl"), "--kubeconfig", self.kubeconfig, "--namespace", self.namespace, *arguments]
        result = subprocess.run(argv, input=stdin, capture_output=True, text=True, env={"HOME": str(self._folder)})
        assert not check or result.returncode == 0, result.stderr
        return result.stdout

    def apply(self, *manifests):
        """Each is a dict or YAML text."""
        documents = [each if isinstance(each, str) else json.dumps(each) for each in manifests]
        self("apply", "--server-side", "--validate=false", "-f", "-", stdin="---\n" + "\n---\n".join(documents))

    def get(self, *arguments):
        return json.loads(self("get", *arguments, "-o", "json"))

    def wait_ready(self, *targets):
        self("wait", "--for=condition=Ready", "--timeout=120s", *targets)

    def variant(self, name, cluster=None, user=None):
        """Another kubeconfig: its cluster's entry updated, and the admin's entry replaced."""
        settings = json.loads(json.dumps(self.settings))
        settings["clusters"][0]["cluster"] |= cluster or {}
        settings["users"][0]["user"] = settings["users"][0]["user"] if user is None else user
        (self._folder / name).write_text(yaml.safe_dump(settings))
        return self._folder / name

    def close(self):
        self(
            "delete", f"namespace/{self.namespace}", f"clusterrolebinding/{self.namespace}", "--wait=false", check=False
        )

    def _binding(self, kind, role, account):
        return {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": self.namespace},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.namespace}],
        }
