"""Whether NetworkPolicies deny a call. What cannot be decided, such as an address block, counts as allowed."""

from collections.abc import Callable, Iterator
from typing import Any

from korvid.diagnose.facts import Facts, field, ref_of, some
from korvid.diagnose.report import Evidence
from korvid.diagnose.rules.patient import Patient
from korvid.diagnose.rules.services import backends
from korvid.diagnose.shapes import NETWORK_POLICIES
from korvid.k8s.nested import dig
from korvid.k8s.rows import Row
from korvid.k8s.selectors import Selector

Rule = dict[str, Any]
Denial = tuple[str, list[Evidence]]
_DNS_PORTS = (53, 5353)  # OpenShift's DNS pods listen on the second
_PEERS = {"ingress": "from", "egress": "to"}


def denied_call(patient: Patient, service: Row, port: str) -> Denial | None:
    """Why the pod may reach none of a Service's pods on that port (on any, if it is empty)."""
    facts, caller = patient.facts, _caller(patient)
    pods = [pod for pod in backends(facts, service) or [] if pod.detail.ready]
    ports = service.detail.spec.get("ports") or []
    called = [each for each in ports if port in ("", str(each.get("port")))]
    if not caller or not pods or not called:
        return None
    targets = [each.get("targetPort", each.get("port")) for each in called]
    if port and service.detail.spec.get("clusterIP") == "None":
        targets = [int(port)]  # nothing translates it
    denials = [_between(facts, caller, pod, targets) for pod in pods]
    if not all(denials) or not (first := denials[0]):
        return None
    direction, policies = first
    way = f"in to the pods of Service {service.name}" if direction == "ingress" else f"out to Service {service.name}"
    return _told(policies, direction, f"this call {way} (port {some([str(each) for each in targets])})")


def denied_lookups(patient: Patient) -> Denial | None:
    """Why the pod may reach no DNS server, wherever that runs."""
    if not (caller := _caller(patient)):
        return None
    policies = _denying(patient.facts, caller, "egress", lambda rule: _opens(rule, list(_DNS_PORTS), "UDP"))
    return _told(policies, "egress", "DNS lookups out (UDP port 53)") if policies else None


def _caller(patient: Patient) -> Row | None:
    """Policies do not hold for a pod on the host's network."""
    labels = patient.manifest["metadata"].get("labels") or {}
    on_host = patient.manifest["spec"].get("hostNetwork")
    return None if on_host else Row(patient.ref.namespace, patient.ref.name, labels=labels)


def _told(policies: list[Row], direction: str, what: str) -> Denial:
    evidence = [
        field(ref_of(NETWORK_POLICIES, each), f"spec.{direction}", each.detail.spec.get(direction) or "no rules")
        for each in policies[:3]
    ]
    return f"NetworkPolicy {some([each.name for each in policies])} does not let {what}", evidence


def _between(facts: Facts, caller: Row, pod: Row, targets: list[int | str]) -> tuple[str, list[Row]] | None:
    if pod.detail.spec.host_network:
        return None
    declared = [port for container in pod.detail.spec.containers for port in container.ports]
    aliases = [(each.container_port, each.name) for each in declared]
    names = [*targets, *(name for pair in aliases if {*pair} & {*targets} for name in pair)]
    for direction, own, other in (("egress", caller, pod), ("ingress", pod, caller)):

        def allows(rule: Rule, direction: str = direction, own: Row = own, other: Row = other) -> bool:
            peers = rule.get(_PEERS[direction])
            return _opens(rule, names) and (not peers or any(_is_peer(facts, each, own, other) for each in peers))

        if policies := _denying(facts, own, direction, allows):
            return direction, policies
    return None


def _denying(facts: Facts, pod: Row, direction: str, allows: Callable[[Rule], bool]) -> list[Row]:
    """The policies that isolate a pod, unless a rule of any of them allows the traffic."""
    policies = list(_isolating(facts, pod, direction))
    return [] if any(allows(rule) for each in policies for rule in each.detail.spec.get(direction) or []) else policies


def _isolating(facts: Facts, pod: Row, direction: str) -> Iterator[Row]:
    for policy in facts.rows(NETWORK_POLICIES, pod.namespace) or []:
        spec = policy.detail.spec
        if direction.title() in spec.get("policyTypes", []) and _selects(spec.get("podSelector"), pod.labels):
            yield policy


def _selects(selector: dict[str, Any] | None, labels: dict[str, str]) -> bool:
    return Selector.of(selector or {}).matches(labels)


def _opens(rule: Rule, names: list[int | str], protocol: str = "") -> bool:
    """`names` are the numbers and names of the ports, of which one is enough."""

    def covers(entry: dict[str, Any]) -> bool:
        first = entry.get("port")
        if isinstance(first, int):
            return any(isinstance(name, int) and first <= name <= entry.get("endPort", first) for name in names)
        # With a protocol, the pods at the far end are unknown, and so are their ports' names.
        return first is None or first in names or bool(protocol)

    entries = rule.get("ports")
    return not entries or any(covers(each) for each in entries if protocol in ("", each.get("protocol", "TCP")))


def _is_peer(facts: Facts, peer: dict[str, Any], own: Row, other: Row) -> bool:
    if "ipBlock" in peer:
        return True
    if not _selects(peer.get("podSelector"), other.labels):
        return False
    if "namespaceSelector" not in peer:
        return own.namespace == other.namespace
    namespace = facts.ask(facts.namespace_read(other.namespace), needed=False)
    return namespace is None or _selects(peer["namespaceSelector"], dig(namespace, "metadata", "labels") or {})
