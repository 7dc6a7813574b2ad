"""Reading kubeconfigs as kubectl does. They are read once and never written."""

import base64
import binascii
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from korvid.errors import did_you_mean
from korvid.k8s.errors import KubeconfigError
from korvid.text.yamls import load_mapping

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

Entry = dict[str, Any]


@attrs.frozen
class Context:
    """All that it takes to reach one cluster as one identity. Paths in the two entries are absolute."""

    name: str
    namespace: str
    cluster_name: str
    user_name: str
    cluster: Entry = attrs.field(repr=False)
    user: Entry = attrs.field(repr=False)

    @property
    def server(self) -> str:
        server = str(self.cluster["server"]).rstrip("/")
        if "://" in server:
            return server
        secured = any(key.startswith(("certificate-", "client-", "insecure-")) for key in self.cluster | self.user)
        return f"{'https' if secured else 'http'}://{server}"

    @property
    def identity(self) -> str:
        return f"{self.user_name} as {self.user['as']}" if self.user.get("as") else self.user_name

    def impersonating(self, user: str, groups: Sequence[str] = ()) -> "Context":
        own = {key: value for key, value in self.user.items() if key != "as" and not key.startswith("as-")}
        return attrs.evolve(self, user=own | {"as": user, "as-groups": list(groups)})


@attrs.frozen
class Kubeconfig:
    files: tuple[Path, ...]
    current: str
    contexts: dict[str, Entry]
    clusters: dict[str, Entry] = attrs.field(repr=False)
    users: dict[str, Entry] = attrs.field(repr=False)

    def context(self, name: str | None = None) -> Context:
        name = name or self.current
        if not name:
            raise KubeconfigError(f"no current context; choose one with --context: {', '.join(self.contexts)}")
        if name not in self.contexts:
            raise KubeconfigError(f"no context {name!r} in the kubeconfig{did_you_mean(name, self.contexts)}")
        cluster, user, namespace = (str(self.contexts[name].get(key, "")) for key in ("cluster", "user", "namespace"))
        if not self.clusters.get(cluster, {}).get("server"):
            raise KubeconfigError(f"context {name!r} names cluster {cluster!r}, for which no kubeconfig has a server")
        if user and user not in self.users:
            raise KubeconfigError(f"context {name!r} names user {user!r}, which no kubeconfig defines")
        return Context(name, namespace or "default", cluster, user, self.clusters[cluster], self.users.get(user, {}))


def load_kubeconfig(*paths: Path | str) -> Kubeconfig:
    """The named files, else those in $KUBECONFIG, else ~/.kube/config, else the pod's service account."""
    if paths:
        files = [Path(path).expanduser() for path in paths]
    else:
        listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
        files = [Path(name) for name in dict.fromkeys(listed.split(os.pathsep)) if name and os.path.exists(name)]
    current = ""
    sections: dict[str, dict[str, Entry]] = {"context": {}, "cluster": {}, "user": {}}
    for file in files:
        data = load_mapping(file)
        current = current or str(data.get("current-context") or "")
        for section, merged in sections.items():
            for name, entry in _entries(data, section, file):
                merged.setdefault(name, entry)
    if sections["context"]:
        return Kubeconfig(tuple(file.absolute() for file in files), current, *sections.values())
    if not paths and os.environ.get("KUBERNETES_SERVICE_HOST") and (SERVICE_ACCOUNT / "token").exists():
        return _in_cluster()
    found = f"{', '.join(map(str, files))} defines no context" if files else "no kubeconfig found"
    raise KubeconfigError(f"{found}. Set KUBECONFIG or pass --kubeconfig; to look around first, run: korvid --demo")


def _entries(data: dict[str, Any], section: str, file: Path) -> list[tuple[str, Entry]]:
    items = data.get(f"{section}s") or []
    if not isinstance(items, list) or not all(
        isinstance(item, dict) and isinstance(item.get(section) or {}, dict) for item in items
    ):
        raise KubeconfigError(f"{file}: {section}s must be a list, each item with `name` and `{section}`")
    folder = file.absolute().parent
    entries = []
    for item in items:
        entry = {key: value for key, value in (item.get(section) or {}).items() if value not in (None, "")}
        entry |= {key: str(folder / str(entry[key])) for key in _PATH_KEYS if key in entry}
        if isinstance(plugin := entry.get("exec"), dict) and os.sep in str(plugin.get("command")):
            entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
        entries.append((str(item.get("name") or ""), entry))
    return entries


def _in_cluster() -> Kubeconfig:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    namespace = SERVICE_ACCOUNT / "namespace"
    name = "in-cluster"
    context = {"cluster": name, "user": name, "namespace": namespace.read_text().strip() if namespace.exists() else ""}
    cluster = {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")}
    return Kubeconfig((), name, {name: context}, {name: cluster}, {name: {"tokenFile": str(SERVICE_ACCOUNT / "token")}})


def is_set(entry: Entry, key: str) -> bool:
    return str(entry.get(key)).lower() in ("true", "yes", "on", "y")


def material(entry: Entry, key: str) -> bytes:
    """A certificate or key, given inline under `KEY-data` or as a file under `KEY`."""
    try:
        if inline := entry.get(f"{key}-data"):
            return base64.b64decode(str(inline))
        return Path(entry[key]).read_bytes() if entry.get(key) else b""
    except (binascii.Error, ValueError):
        raise KubeconfigError(f"{key}-data in the kubeconfig is not base64") from None
    except OSError as error:
        raise KubeconfigError(f"cannot read {key} {entry[key]}: {error.strerror}") from None
