"""Following what a failing container says it cannot reach to the Service behind that name."""

import re
from collections.abc import Iterable, Iterator

import attrs

from korvid.diagnose.facts import Facts, field, ref_of, some
from korvid.diagnose.report import Finding, Severity
from korvid.diagnose.rules.logs import NETWORK
from korvid.diagnose.rules.patient import Patient
from korvid.diagnose.rules.policies import Denial, denied_call, denied_lookups
from korvid.diagnose.rules.services import addresses_in, backends, is_serving, misrouted
from korvid.errors import did_you_mean
from korvid.k8s.resources import SERVICES
from korvid.k8s.rows import Row

_WORD = re.compile(r"(?:(?<=//)|(?<![\w./-]))([a-z0-9][a-z0-9.-]*[a-z0-9])(?::(\d{1,5}))?(?![\w-])")
_UNRESOLVED = re.compile(
    r"(?:bad address|lookup|resolve(?: host)?|can't find|ENOTFOUND|UnknownHostException|translate host name)"
    r":? ['\"]?([a-z0-9][a-z0-9.-]*[a-z0-9])"
)
_LAST_LINES = 15


def with_dependency(patient: Patient, finding: Finding, lines: list[str], command: str = "") -> Finding:
    """The finding, traced further if `lines` or `command` name a Service that is down, absent or out of reach."""
    facts, labels = patient.facts, patient.manifest["metadata"].get("labels") or {}
    complaints = [line for line in reversed(lines[-_LAST_LINES:]) if NETWORK.search(line)]
    hosts = [found.groups("") for line in complaints for found in _WORD.finditer(line)]
    hosts += addresses_in([("", command)])
    services = list(_services(facts, patient.ref.namespace, hosts))
    if complaints and not services and not any(port for _, port in hosts):
        # The log does not say whom it tried, so ask the settings.
        settings = [(each["name"], each.get("value", "")) for each in patient.container.get("env") or []]
        settings += [("", word) for key in ("command", "args") for word in patient.container.get(key) or []]
        services = list(_services(facts, patient.ref.namespace, addresses_in(settings)))
    for service, port in services:
        ref, spec = ref_of(SERVICES, service), service.detail.spec
        if service.namespace == patient.ref.namespace and (spec.get("selector") or {"": ""}).items() <= labels.items():
            continue  # its own
        if is_serving(facts, service) is False:
            cause = f"{finding.cause}; Service {service.name}, which it calls, has no ready endpoints"
            # With no pod behind it, there is nothing to wait for.
            severity = finding.severity if backends(facts, service) else Severity.WARNING
            fix = f"Bring up what is behind {ref}."
            return attrs.evolve(finding, severity=severity, cause=cause, fix=fix, blames=ref)
        ports = [str(each.get("port")) for each in spec.get("ports") or []]
        if port and ports and port not in ports and spec.get("clusterIP") != "None":
            return attrs.evolve(
                finding,
                severity=Severity.WARNING,
                cause=f"{finding.cause}; it calls port {port}, but Service {service.name} offers {some(ports)}",
                fix="Call the port that the Service offers.",
                evidence=(*finding.evidence, field(ref, "spec.ports", some(ports))),
            )
        if complaints and misrouted(facts, service):
            return attrs.evolve(finding, blames=ref)
        if denial := denied_call(patient, service, port):
            return _denied(finding, denial)
    unresolved = [found[1] for line in complaints for found in _UNRESOLVED.finditer(line)]
    aliases = [name for each in patient.manifest["spec"].get("hostAliases") or [] for name in each.get("hostnames", [])]
    for host in [*unresolved, *(host for host, _ in addresses_in([("", command)]) if host[0].isalpha())]:
        if host in ("localhost", patient.ref.name, *aliases):
            continue
        # A StatefulSet's pod is found under its governing Service.
        if host.partition(".")[2] == patient.manifest["spec"].get("subdomain"):
            host = host.partition(".")[2]
        name, namespace = _place(host, patient.ref.namespace)
        if ("." not in host or ".svc" in host) and facts.lacks(SERVICES, namespace, name):
            near = did_you_mean(name, [row.name for row in facts.rows(SERVICES, namespace) or []])
            cause = f"{finding.cause}; namespace {namespace} has no Service {name}{near}"
            fix = "Create that Service, or correct the host name."
            return attrs.evolve(finding, severity=Severity.WARNING, cause=cause, fix=fix)
    if unresolved and (denial := denied_lookups(patient)):
        return _denied(finding, denial)
    return finding


def _denied(finding: Finding, denial: Denial) -> Finding:
    """The severity stays, since not every network plugin enforces policies."""
    cause, evidence = denial
    fix = "Add a rule that allows it, or give the pod the labels that a rule expects."
    return attrs.evolve(finding, cause=f"{finding.cause}; {cause}", fix=fix, evidence=(*finding.evidence, *evidence))


def _place(host: str, namespace: str) -> tuple[str, str]:
    """The Service and the namespace that cluster DNS would take a host for; no name for an outside host."""
    parts = host.split(".")
    if "svc" in parts[2:]:
        parts = parts[: parts.index("svc", 2)][-2:]
    return (parts[0], parts[-1] if len(parts) == 2 else namespace) if len(parts) <= 2 else ("", namespace)


def _services(facts: Facts, home: str, hosts: Iterable[tuple[str, ...]]) -> Iterator[tuple[Row, str]]:
    """Those that were named with a port come first."""
    by_address = {row.detail.spec.get("clusterIP"): row for row in facts.rows(SERVICES, home) or []}
    for host, port in sorted(dict.fromkeys(hosts), key=lambda pair: not pair[1]):
        name, namespace = _place(host, home)
        # `main.go` and `example.com` are no reason to list another namespace.
        if namespace and (facts.covers(namespace) or ".svc" in host or (port and len(namespace) > 3)):
            row = by_address.get(host) or (facts.table(SERVICES, namespace, needed=False) or {}).get((namespace, name))
            if row:
                yield row, port
