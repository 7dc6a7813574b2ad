"""The fields that tables keep of pods, nodes and events, beside the server's cells."""

from korvid.k8s.resources import EVENTS, NODES, PODS, Resource
from korvid.k8s.rows import Narrow
from korvid.k8s.units import timestamp


class Amounts(Narrow):
    cpu: str = ""
    memory: str = ""


class Resources(Narrow):
    requests: Amounts = Amounts()
    limits: Amounts = Amounts()


class Container(Narrow):
    name: str = ""
    restart_policy: str = ""  # "Always" makes an init container a sidecar
    resources: Resources = Resources()


class PodSpec(Narrow):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: Amounts = Amounts()
    resources: Resources = Resources()


class Present(Narrow):
    """Says only that a field is there."""


class ContainerState(Narrow):
    running: Present | None = None


class ContainerStatus(Narrow):
    name: str = ""
    state: ContainerState = ContainerState()


class PodStatus(Narrow):
    phase: str = ""
    ephemeral_container_statuses: tuple[ContainerStatus, ...] = ()


class PodDetail(Narrow):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class NodeStatus(Narrow):
    allocatable: Amounts = Amounts()


class NodeDetail(Narrow):
    status: NodeStatus = NodeStatus()


class Involved(Narrow):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    field_path: str = ""


class Series(Narrow):
    count: int = 0
    last_observed_time: str | None = None


class EventDetail(Narrow):
    involved_object: Involved = Involved()
    type: str = ""
    reason: str = ""
    message: str = ""
    count: int = 0
    series: Series | None = None
    first_timestamp: str | None = None
    last_timestamp: str | None = None
    event_time: str | None = None

    @property
    def first_seen(self) -> float:
        return timestamp(self.first_timestamp or self.event_time)

    @property
    def last_seen(self) -> float:
        return timestamp(self.series.last_observed_time if self.series else self.last_timestamp) or self.first_seen

    @property
    def times(self) -> int:
        return (self.series.count if self.series else self.count) or 1


def detail_of(resource: Resource) -> type | None:
    return {PODS: PodDetail, NODES: NodeDetail, EVENTS: EventDetail}.get(resource)
