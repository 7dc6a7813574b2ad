"""The kinds that a diagnosis lists, and the few fields that it keeps of each."""

from typing import Any

import msgspec

from korvid.k8s import resources as core
from korvid.k8s.resources import Resource
from korvid.k8s.rows import Narrow

CONTROLLERS = Resource("", "v1", "replicationcontrollers", "ReplicationController")
STORAGE_CLASSES = Resource("storage.k8s.io", "v1", "storageclasses", "StorageClass", namespaced=False)
SLICES = Resource("discovery.k8s.io", "v1", "endpointslices", "EndpointSlice")
INGRESS_CLASSES = Resource("networking.k8s.io", "v1", "ingressclasses", "IngressClass", namespaced=False)
NETWORK_POLICIES = Resource("networking.k8s.io", "v1", "networkpolicies", "NetworkPolicy")
AUTOSCALERS = Resource("autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
BUDGETS = Resource("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget")
API_SERVICES = Resource("apiregistration.k8s.io", "v1", "apiservices", "APIService", namespaced=False)
WEBHOOKS = tuple(
    Resource("admissionregistration.k8s.io", "v1", f"{kind.lower()}s", kind, namespaced=False)
    for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
)
GATEWAY_GROUP = "gateway.networking.k8s.io"
# Those that keep a number of pods running.
KEEPERS = (core.DEPLOYMENTS, core.STATEFUL_SETS, core.DAEMON_SETS, core.REPLICA_SETS, CONTROLLERS)
OWNERS = {(each.group, each.kind): each for each in (*KEEPERS, core.JOBS, core.CRON_JOBS)}

# The groups under k8s.io that come with the server, or hold nothing but measurements.
_BUILT_IN = """admissionregistration apiextensions apiregistration authentication authorization certificates
coordination discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization resource
scheduling storage storagemigration metrics custom.metrics external.metrics"""


def is_custom(resource: Resource) -> bool:
    return "." in resource.group and resource.group.removesuffix(".k8s.io") not in _BUILT_IN.split()


class Condition(Narrow):
    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None

    def __str__(self) -> str:
        return f"{self.type}={self.status}" + "".join(f": {part}" for part in (self.reason, self.message) if part)


class State(Narrow):
    reason: str = ""
    message: str = ""
    exit_code: int = 0
    started_at: str | None = None
    finished_at: str | None = None


class States(Narrow):
    waiting: State | None = None
    running: State | None = None
    terminated: State | None = None


class ContainerStatus(Narrow):
    name: str = ""
    ready: bool = False
    started: bool | None = None
    restart_count: int = 0
    state: States = States()
    last_state: States = States()


class Port(Narrow):
    name: str = ""
    container_port: int = 0
    protocol: str = "TCP"


class Target(Narrow):
    port: int | str = 0


class Probe(Narrow):
    http_get: Target | None = None
    tcp_socket: Target | None = None
    grpc: Target | None = None


class Container(Narrow):
    name: str = ""
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()
    readiness_probe: Probe | None = None


class Claim(Narrow):
    claim_name: str = ""


class Volume(Narrow):
    persistent_volume_claim: Claim | None = None


class PodSpec(Narrow):
    node_name: str = ""
    host_network: bool = False
    restart_policy: str = "Always"
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    volumes: tuple[Volume, ...] = ()


class PodStatus(Narrow):
    phase: str = ""
    reason: str = ""
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Narrow):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def ready(self) -> bool:
        return any(each.type == "Ready" and each.status == "True" for each in self.status.conditions)

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")


class Variable(Narrow):
    name: str = ""
    value: str = ""


class Program(Narrow):
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()


class Programs(Narrow):
    containers: tuple[Program, ...] = ()


class Labelled(Narrow):
    labels: dict[str, str] | None = None


class Template(Narrow):
    metadata: Labelled = msgspec.field(default_factory=Labelled)
    spec: Programs = Programs()


class Scale(Narrow):
    replicas: int = 1
    paused: bool = False
    suspend: bool = False


class TemplatedScale(Scale):
    service_name: str = ""
    template: Template = msgspec.field(default_factory=Template)


class Progress(Narrow):
    replicas: int = 0
    ready_replicas: int = 0
    updated_replicas: int = 0
    desired_number_scheduled: int | None = None
    current_number_scheduled: int = 0
    number_ready: int = 0
    active: int = 0
    failed: int = 0
    succeeded: int = 0
    start_time: str | None = None
    completion_time: str | None = None
    conditions: tuple[Condition, ...] = ()


class Batch(Narrow):
    """A ReplicaSet or a Job. There are many, so their templates are left out."""

    spec: Scale = Scale()
    status: Progress = Progress()

    @property
    def wanted(self) -> int:
        scheduled = self.status.desired_number_scheduled
        return self.spec.replicas if scheduled is None else scheduled

    @property
    def ready(self) -> int:
        return self.status.ready_replicas or self.status.number_ready


class Workload(Batch):
    spec: TemplatedScale = msgspec.field(default_factory=TemplatedScale)


class NodeStatus(Narrow):
    allocatable: dict[str, str] = msgspec.field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()


class Node(Narrow):
    spec: dict[str, Any] = msgspec.field(default_factory=dict)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)


class Parts(Narrow):
    """For kinds whose objects are small."""

    spec: dict[str, Any] = msgspec.field(default_factory=dict)
    status: dict[str, Any] = msgspec.field(default_factory=dict)


class CustomStatus(Narrow):
    conditions: Any = None
    phase: Any = None
    health: Any = None
    message: Any = None


class Custom(Narrow):
    """Nothing about a custom resource's types can be assumed."""

    status: CustomStatus | list[Any] | str | float | bool | None = None


def shape_of(resource: Resource) -> type | None:
    """None is metadata alone."""
    if is_custom(resource):
        return Parts if resource.group == GATEWAY_GROUP else Custom
    shapes: dict[Resource, type | None] = {core.PODS: Pod, core.NODES: Node, core.SECRETS: None, core.CONFIG_MAPS: None}
    shapes |= dict.fromkeys(KEEPERS, Workload) | dict.fromkeys((core.REPLICA_SETS, core.JOBS), Batch)
    shapes |= dict.fromkeys((STORAGE_CLASSES, INGRESS_CLASSES, SLICES, *WEBHOOKS), dict)
    return shapes.get(resource, Parts)


def conditions_in(listed: Any) -> tuple[Condition, ...]:
    """From a list of any content."""
    keys = ("type", "status", "reason", "message", "lastTransitionTime")
    items = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return tuple(Condition(*("" if each.get(key) is None else str(each[key]) for key in keys)) for each in items)


def condition(conditions: tuple[Condition, ...], name: str, status: str) -> Condition | None:
    return next((each for each in conditions if each.type == name and each.status == status), None)
