"""Services: selectors, target ports, endpoints and load balancers."""

import re
from collections.abc import Iterable, Iterator

import attrs

from korvid.diagnose.facts import PATIENCE, SETTLE, Facts, field, happened, link, pairs, ref_of, some
from korvid.diagnose.report import Finding, Severity
from korvid.diagnose.shapes import KEEPERS, SLICES, Pod
from korvid.k8s.nested import dig
from korvid.k8s.resources import CRON_JOBS, JOBS, PODS, REPLICA_SETS, SERVICES, Ref
from korvid.k8s.rows import Row
from korvid.k8s.units import age

_HOST = r"([a-z0-9][a-z0-9.-]*[a-z0-9])"
_ADDRESS = re.compile(
    rf"(?:://(?:[^/@\s]*@)?|\b(?:nslookup|nc(?: -\w+(?: \d+)?)*|--host|-h)[ =]){_HOST}(?:[: ](\d{{2,5}})\b)?"
    rf"|(?<![\w./-]){_HOST}:(\d{{2,5}})\b"
)
_NAMES_A_HOST = re.compile("HOST|ADDR|SERVER|ENDPOINT|UPSTREAM|BACKEND|URL", re.IGNORECASE)
_NOT_FROM_SELECTORS = "endpointslice.kubernetes.io/managed-by!=endpointslice-controller.k8s.io"


def addresses_in(settings: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """The hosts, each with its port if it has one, in variables and (with no name) in words of a command."""
    found = []
    for name, value in settings:
        found += [(each[1] or each[3], each[2] or each[4] or "") for each in _ADDRESS.finditer(value[:4000])]
        found += [(value, "")] if _NAMES_A_HOST.search(name) and re.fullmatch(_HOST, value) else []
    return found


def backends(facts: Facts, service: Row) -> list[Row] | None:
    """The running pods that it selects."""
    selector = service.detail.spec.get("selector")
    pods = facts.labelled(PODS, service.namespace, selector) if selector else []
    return None if pods is None else [pod for pod in pods if not pod.deleting and not pod.detail.finished]


def is_serving(facts: Facts, service: Row) -> bool | None:
    """Whether it has a ready endpoint; None if that cannot be known."""
    spec = service.detail.spec
    if spec.get("type") == "ExternalName":
        return True
    if spec.get("selector"):
        pods, anyway = backends(facts, service), bool(spec.get("publishNotReadyAddresses"))
        return None if pods is None else any(anyway or pod.detail.ready for pod in pods)
    slices = facts.ask(attrs.evolve(facts.query(SLICES, service.namespace), labels=_NOT_FROM_SELECTORS))
    if slices is None:
        return None
    return any(
        dig(endpoint, "conditions", "ready") is not False
        for row in slices.values()
        if (row.namespace, row.labels.get("kubernetes.io/service-name")) == service.key
        for endpoint in row.detail.get("endpoints") or []
    )


def services(facts: Facts) -> Iterator[Finding]:
    for service in facts.each(SERVICES):
        spec, ref = service.detail.spec, ref_of(SERVICES, service)
        if service.deleting or spec.get("type") == "ExternalName":
            continue
        pods = backends(facts, service) or []
        if pods and not any(pod.detail.ready for pod in pods):
            yield link(ref, facts.owners(PODS, pods[0])[-1])
        if facts.now - service.created < SETTLE:
            continue
        if not pods and is_serving(facts, service) is False:
            yield from _empty(facts, service)
        if wrong := misrouted(facts, service):
            yield wrong
        if spec.get("type") == "LoadBalancer" and not dig(service.detail.status, "loadBalancer", "ingress"):
            yield _no_balancer(facts, service)


def _empty(facts: Facts, service: Row) -> Iterator[Finding]:
    ref, selector = ref_of(SERVICES, service), service.detail.spec.get("selector")
    # An operator's Service may wait for a role that nobody has now, such as a database's replica.
    severity = Severity.INFO if service.owners else Severity.WARNING
    if not selector:
        cause = f"Service {service.name} has no selector and no ready endpoints of its own"
        yield Finding(severity, ref, cause, "Add a selector or an EndpointSlice.", (field(ref, "spec", "no selector"),))
        return
    selects = field(ref, "spec.selector", pairs(selector))
    templates = [
        (ref_of(kind, row), row, row.detail.spec.template.metadata.labels or {})
        for kind in KEEPERS
        if kind != REPLICA_SETS
        for row in facts.rows(kind, service.namespace) or []
    ]
    meant = [(owner, row) for owner, row, labels in templates if selector.items() <= labels.items()]
    for owner, row in sorted(meant, key=lambda pair: -pair[1].detail.wanted)[:1]:
        yield link(ref, owner)
        if not row.detail.wanted:
            callers = tuple(caller for caller, each, _ in templates if each.detail.wanted and _calls(each, service))
            cause = f"{owner} is scaled to zero replicas, so Service {service.name} has no endpoints"
            yield Finding(
                Severity.WARNING if callers else Severity.INFO,
                owner,
                cause + (f"; {some([str(each) for each in callers])} is set to call it" if callers else ""),
                f"Scale {owner} up, unless it is meant to be idle.",
                (field(owner, "spec.replicas", 0), selects),
                callers,
            )
    if meant or any(facts.labelled(kind, service.namespace, selector) for kind in (JOBS, CRON_JOBS)):
        return

    def likeness(pod: Row) -> int:
        same = sum(2 * (pod.labels.get(key) == value) + (key in pod.labels) for key, value in selector.items())
        return same + 2 * pod.name.startswith(service.name) + 2 * bool({*selector.values()} & {*pod.labels.values()})

    cause, evidence = f"Service {service.name} selects {pairs(selector)}, which no running pod has", [selects]
    running = (pod for pod in facts.rows(PODS, service.namespace) or [] if not pod.detail.finished)
    if (nearest := max(running, key=likeness, default=None)) and likeness(nearest):
        labels = {key: nearest.labels[key] for key in selector if key in nearest.labels}
        labels = labels if len(labels) == len(selector) else nearest.labels
        cause += f"; the nearest, {facts.owners(PODS, nearest)[-1]}, is labelled {pairs(labels)}"
        evidence.append(field(ref_of(PODS, nearest), "metadata.labels", pairs(nearest.labels)))
    yield Finding(severity, ref, cause, "Make the selector and the pods' labels agree.", tuple(evidence))


def _calls(workload: Row, service: Row) -> bool:
    programs = workload.detail.spec.template.spec.containers
    settings = [(each.name, each.value) for program in programs for each in program.env]
    settings += [("", word) for program in programs for word in (*program.command, *program.args)]
    return any(
        f"{host}.".startswith(f"{service.name}.{service.namespace}.") or host == service.name
        for host, _ in addresses_in(each for each in settings if service.name in each[1])
    )


def _ports(pod: Pod) -> set[int | str]:
    containers = (*pod.spec.containers, *pod.spec.init_containers)
    ports = {value for each in containers for port in each.ports for value in (port.container_port, port.name)}
    probes = [each.readiness_probe for each in containers if each.readiness_probe]
    probed = {target.port for each in probes if (target := each.http_get or each.tcp_socket or each.grpc)}
    return (ports | probed) - {""}


def misrouted(facts: Facts, service: Row) -> Finding | None:
    """A target port that none of its pods has."""
    spec, ref = service.detail.spec, ref_of(SERVICES, service)
    if not (pods := backends(facts, service)):
        return None
    targets = [each.get("targetPort", each.get("port")) for each in spec.get("ports") or []]
    if mismatch := _other_protocol(facts, service, pods[0]):
        return mismatch
    offered: set[int | str] = set()
    for pod in pods:
        if (offered := offered | _ports(pod.detail)).issuperset(targets):
            return None
    pod_ref = ref_of(PODS, pods[0])
    # A program may listen on a number that it never declared, and clients of a headless Service pick their own.
    wrong = [
        target
        for target in targets
        if target not in offered
        and (
            isinstance(target, str)
            or (offered and spec.get("clusterIP") != "None" and not _mentions(facts, pod_ref, target))
        )
    ]
    if not wrong:
        return None
    listed = some(sorted(map(str, offered)), 8) or "none"
    return Finding(
        Severity.WARNING if len(wrong) == len(targets) or isinstance(wrong[0], str) else Severity.INFO,
        ref,
        f"Service {service.name} sends to targetPort {wrong[0]}, which its pods do not have (their ports: {listed})",
        "Set targetPort to the port that the container listens on.",
        (field(ref, "spec.ports", f"targetPort {wrong[0]}"), field(pod_ref, "spec.containers", f"ports {listed}")),
        (facts.owners(PODS, pods[0])[-1],),
    )


def _other_protocol(facts: Facts, service: Row, pod: Row) -> Finding | None:
    ref, ports = ref_of(SERVICES, service), service.detail.spec.get("ports") or []
    declared = [port for container in pod.detail.spec.containers for port in container.ports]
    for target in dict.fromkeys(each.get("targetPort") for each in ports):
        sent = sorted({each.get("protocol", "TCP") for each in ports if each.get("targetPort") == target})
        taken = sorted({each.protocol for each in declared if target in (each.container_port, each.name)})
        if taken and not {*sent} & {*taken}:
            cause = (
                f"Service {service.name} sends {some(sent)} to port {target}, which its pods declare as {some(taken)}"
            )
            evidence = (field(ref, "spec.ports", some(sent)), field(ref_of(PODS, pod), "spec.containers", some(taken)))
            owner = facts.owners(PODS, pod)[-1]
            return Finding(Severity.WARNING, ref, cause, "Make the protocols agree.", evidence, (owner,))
    return None


def _mentions(facts: Facts, pod: Ref, port: int) -> bool:
    containers = dig(facts.whole(pod), "spec", "containers") or []
    parts = ("command", "args", "env", "livenessProbe", "startupProbe")
    texts = [str(each.get(part, "")) for each in containers for part in parts]
    logs = [facts.log(attrs.evolve(pod, container=each["name"]), previous=False) or "" for each in containers]
    texts += [line for log in logs for line in log.splitlines() if re.search("listen|serving", line, re.IGNORECASE)]
    return any(re.search(rf"(?<![\d.]){port}\b", text) for text in texts)


def _no_balancer(facts: Facts, service: Row) -> Finding:
    ref, waited = ref_of(SERVICES, service), facts.now - service.created
    event = facts.warning(ref, service.version)
    return Finding(
        Severity.WARNING if event or waited > 5 * PATIENCE else Severity.INFO,
        ref,
        f"its load balancer has no address after {age(waited)}" + (f": {event.message}" if event else ""),
        "Check the cloud's or the cluster's load balancer controller.",
        (happened(ref, event) if event else field(ref, "status.loadBalancer", "empty"),),
    )
