"""Naming kinds and objects, and the paths that lead to them."""

from urllib.parse import quote

import attrs

from korvid.errors import KorvidError


class BadName(KorvidError):
    pass


@attrs.frozen
class Resource:
    group: str
    version: str
    plural: str
    kind: str = attrs.field(eq=False)
    namespaced: bool = attrs.field(default=True, eq=False)
    verbs: tuple[str, ...] = attrs.field(default=("get", "list", "watch"), eq=False)
    short_names: tuple[str, ...] = attrs.field(default=(), eq=False)
    subresources: tuple[str, ...] = attrs.field(default=(), eq=False)

    @property
    def name(self) -> str:
        """`pods`, `deployments.apps`: unambiguous, and what kubectl takes."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def list_path(self, namespace: str = "") -> str:
        """The collection in one namespace, or in all."""
        root = f"/apis/{_segment(self.group)}" if self.group else "/api"
        scope = f"/namespaces/{_segment(namespace)}" if namespace and self.namespaced else ""
        return f"{root}/{_segment(self.version)}{scope}/{_segment(self.plural)}"


@attrs.frozen
class Ref:
    """One object. With a UID it means that very object, not a later one of the same name."""

    resource: Resource
    namespace: str
    name: str
    uid: str = ""
    container: str = ""

    def __str__(self) -> str:
        return f"{self.resource.kind.lower()}/{self.name}"

    def path(self, subresource: str = "") -> str:
        if self.resource.namespaced and not self.namespace:
            raise BadName(f"{self} needs a namespace")
        path = f"{self.resource.list_path(self.namespace)}/{_segment(self.name)}"
        return f"{path}/{_segment(subresource)}" if subresource else path


def _segment(name: str) -> str:
    """A name can never turn a path into a collection's or another object's."""
    if name in ("", ".", "..") or "/" in name or "%" in name or not name.isprintable():
        raise BadName(f"{name!r} is not a valid name")
    return quote(name, safe=":")


# Kinds that every cluster has, usable without discovery.
PODS = Resource("", "v1", "pods", "Pod", short_names=("po",))
NODES = Resource("", "v1", "nodes", "Node", namespaced=False, short_names=("no",))
NAMESPACES = Resource("", "v1", "namespaces", "Namespace", namespaced=False, short_names=("ns",))
EVENTS = Resource("", "v1", "events", "Event", short_names=("ev",))
SERVICES = Resource("", "v1", "services", "Service", short_names=("svc",))
SECRETS = Resource("", "v1", "secrets", "Secret")
CONFIG_MAPS = Resource("", "v1", "configmaps", "ConfigMap", short_names=("cm",))
DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment", short_names=("deploy",))
REPLICA_SETS = Resource("apps", "v1", "replicasets", "ReplicaSet", short_names=("rs",))
STATEFUL_SETS = Resource("apps", "v1", "statefulsets", "StatefulSet", short_names=("sts",))
DAEMON_SETS = Resource("apps", "v1", "daemonsets", "DaemonSet", short_names=("ds",))
JOBS = Resource("batch", "v1", "jobs", "Job")
CRON_JOBS = Resource("batch", "v1", "cronjobs", "CronJob", short_names=("cj",))

# Those whose `spec.selector` picks the pods that they run.
WORKLOADS = (DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, DAEMON_SETS, JOBS)
