"""Ways in from outside: Ingresses, Gateways and their routes."""

from collections.abc import Iterator
from typing import Any

import attrs

from korvid.diagnose.facts import SETTLE, Facts, Read, field, ref_of, some, stated
from korvid.diagnose.report import Evidence, Finding, Severity
from korvid.diagnose.rules.custom import failing_condition
from korvid.diagnose.rules.services import backends, is_serving
from korvid.diagnose.shapes import GATEWAY_GROUP, INGRESS_CLASSES, conditions_in
from korvid.errors import did_you_mean
from korvid.k8s.nested import dig
from korvid.k8s.ownership import INGRESSES
from korvid.k8s.resources import SECRETS, SERVICES, Ref, Resource
from korvid.k8s.rows import Row

_KEY_PAIRS = ({"tls.crt", "tls.key"}, {"cert", "key"})  # Istio and Kong take the second too


def backend(facts: Facts, ref: Ref, where: Evidence, namespace: str, name: str, port: object) -> Iterator[Finding]:
    """Whatever keeps traffic from `ref` from being served by that Service. `where` quotes the reference."""
    if facts.lacks(SERVICES, namespace, name):
        near = did_you_mean(name, [row.name for row in facts.rows(SERVICES, namespace) or []])
        cause = f"{where.text} goes to Service {name}, which does not exist in {namespace}{near}"
        yield Finding(Severity.WARNING, ref, cause, "Create the Service, or correct the reference.", (where,))
    elif (service := facts.row(SERVICES, namespace, name)) and service.detail.spec.get("type") != "ExternalName":
        target, ports = ref_of(SERVICES, service), service.detail.spec.get("ports") or []
        offered = [each[key] for each in ports for key in ("port", "name") if key in each]
        if port and port not in offered:
            listed = some([str(each) for each in offered], 8)
            cause = f"{where.text} goes to port {port} of Service {name}, which offers only {listed}"
            evidence = (where, field(target, "spec.ports", listed))
            yield Finding(Severity.WARNING, ref, cause, "Use a port that the Service offers.", evidence)
        elif is_serving(facts, service) is False:
            cause = f"{where.text} goes to Service {name}, which has no ready endpoints"
            # Pods that are there have a finding of their own, unless they are merely starting.
            severity = Severity.INFO if backends(facts, service) else Severity.WARNING
            yield Finding(severity, ref, cause, f"Bring up what is behind {target}.", (where,), blames=target)


def _certificate(facts: Facts, ref: Ref, path: str, namespace: str, name: str) -> Iterator[Finding]:
    if facts.lacks(SECRETS, namespace, name):
        cause, fix = f"its TLS Secret {name} does not exist", "Create it, or check what should issue the certificate."
        issuers = [kind for kind in facts.custom_kinds if kind.name == "certificates.cert-manager.io"]
        blames = Ref(issuers[0], namespace, name) if issuers else None
        yield Finding(Severity.WARNING, ref, cause, fix, (field(ref, path, f"names {name}"),), blames=blames)
    elif (keys := _keys_if_untyped(facts, namespace, name)) and not any(pair <= keys for pair in _KEY_PAIRS):
        lacking = " or ".join(sorted(_KEY_PAIRS[0] - keys))
        cause = f"its TLS Secret {name} has no key {lacking} (it has {some(sorted(keys))})"
        fix = "Create it again with `kubectl create secret tls`."
        yield Finding(Severity.WARNING, ref, cause, fix, (field(ref, path, f"names {name}"),))


def _keys_if_untyped(facts: Facts, namespace: str, name: str) -> set[str]:
    """The server checks the keys of a TLS Secret. Those of any other are named in managedFields, without values."""
    untyped = facts.ask(attrs.evolve(facts.query(SECRETS, namespace), fields="type=Opaque")) or {}
    if not (row := untyped.get((namespace, name))):
        return set()
    managers = facts.ask(Read("managed fields", ref_of(SECRETS, row), row.version)) or []
    parts = (dig(each, "fieldsV1", part) or {} for each in managers for part in ("f:data", "f:stringData"))
    return {key.removeprefix("f:") for part in parts for key in part if key != "."}


def _settled(facts: Facts, kind: Resource) -> Iterator[tuple[Ref, Row]]:
    return (
        (ref_of(kind, row), row) for row in facts.each(kind) if not row.deleting and facts.now - row.created > SETTLE
    )


def ingresses(facts: Facts) -> Iterator[Finding]:
    for ref, row in _settled(facts, INGRESSES):
        spec = row.detail.spec
        routes = [(field(ref, "spec.defaultBackend", "the default backend"), spec.get("defaultBackend"))]
        routes += [
            (field(ref, "spec.rules", f"{rule.get('host', '*')}{path.get('path', '')}"), path.get("backend"))
            for rule in spec.get("rules") or []
            for path in dig(rule, "http", "paths") or []
        ]
        targets = {(s["name"], *s.get("port", {}).values()): where for where, to in routes if (s := dig(to, "service"))}
        for (name, *port), where in targets.items():
            if port != ["use-annotation"]:  # AWS's way to name an action in place of a Service
                yield from backend(facts, ref, where, row.namespace, name, port[0] if port else None)
        for name in dict.fromkeys(each.get("secretName") for each in spec.get("tls") or []):
            yield from _certificate(facts, ref, "spec.tls", row.namespace, name) if name else ()
        if not dig(row.detail.status, "loadBalancer", "ingress"):
            yield from _ingress_class(facts, ref, row)


def _ingress_class(facts: Facts, ref: Ref, row: Row) -> Iterator[Finding]:
    if (classes := facts.rows(INGRESS_CLASSES)) is None:
        return
    names = [each.name for each in classes]
    there = f" (there is {some(names)})" if names else ""
    if name := row.detail.spec.get("ingressClassName"):
        if name not in names:
            cause, named = f"its IngressClass {name} does not exist{there}", field(ref, "spec.ingressClassName", name)
            yield Finding(Severity.WARNING, ref, cause, "Name a class that exists.", (named,))
    elif not dig(facts.whole(ref, row.version), "metadata", "annotations", "kubernetes.io/ingress.class"):
        # Some controllers take these too, so it is not sure to be a fault.
        cause, unset = (
            f"it has no address and names no IngressClass{there}",
            field(ref, "spec.ingressClassName", "unset"),
        )
        yield Finding(Severity.INFO, ref, cause, "Set ingressClassName.", (unset,))


def gateways(facts: Facts) -> Iterator[Finding]:
    kinds = {kind.kind: kind for kind in facts.custom_kinds if kind.group == GATEWAY_GROUP}
    for kind in kinds.values():
        for ref, row in _settled(facts, kind) if kind.namespaced or not facts.namespaces else ():
            if kind.kind == "Gateway":
                yield from _gateway(facts, kinds, ref, row.detail.spec)
            elif kind.kind.endswith("Route"):
                yield from _route(facts, kinds, ref, row.detail.spec)
            status = row.detail.status
            for part in [status, *status.get("parents", []), *status.get("listeners", [])]:
                if failing := failing_condition(conditions_in(part.get("conditions")), facts.now, row.created):
                    cause, fix = f"its controller says {failing}", "Correct what the controller names."
                    yield Finding(Severity.WARNING, ref, cause, fix, (stated(ref, failing),), vague=True)
                    break


def _gateway(facts: Facts, kinds: dict[str, Resource], ref: Ref, spec: dict[str, Any]) -> Iterator[Finding]:
    name = spec.get("gatewayClassName")
    if name and "GatewayClass" in kinds and facts.lacks(kinds["GatewayClass"], "", name):
        cause, named = f"its GatewayClass {name} does not exist", field(ref, "spec.gatewayClassName", name)
        yield Finding(Severity.WARNING, ref, cause, "Name a class that exists.", (named,))
    for listener in spec.get("listeners") or []:
        for each in dig(listener, "tls", "certificateRefs") or []:
            if each.get("kind", "Secret") == "Secret":
                path = f"spec.listeners.{listener.get('name')}"
                yield from _certificate(facts, ref, path, each.get("namespace", ref.namespace), each["name"])


def _route(facts: Facts, kinds: dict[str, Resource], ref: Ref, spec: dict[str, Any]) -> Iterator[Finding]:
    for parent in spec.get("parentRefs") or []:
        namespace, name = parent.get("namespace", ref.namespace), parent["name"]
        if (
            parent.get("kind", "Gateway") == "Gateway"
            and "Gateway" in kinds
            and facts.lacks(kinds["Gateway"], namespace, name)
        ):
            cause, named = f"its Gateway {name} does not exist in {namespace}", field(ref, "spec.parentRefs", name)
            yield Finding(Severity.WARNING, ref, cause, "Correct parentRefs.", (named,))
    for number, rule in enumerate(spec.get("rules") or [], 1):
        for each in rule.get("backendRefs") or []:
            if each.get("kind", "Service") != "Service" or each.get("group") or each.get("weight") == 0:
                continue
            namespace, where = each.get("namespace", ref.namespace), field(ref, "spec.rules", f"rule {number}")
            yield from backend(facts, ref, where, namespace, each["name"], each.get("port"))
            grants = (
                facts.rows(kinds["ReferenceGrant"], namespace)
                if namespace != ref.namespace and "ReferenceGrant" in kinds
                else None
            )
            sources = [source for grant in grants or [] for source in grant.detail.spec.get("from") or []]
            if grants is not None and not any(source.get("namespace") == ref.namespace for source in sources):
                cause = f"no ReferenceGrant in {namespace} lets rule {number} use Service {each['name']}"
                yield Finding(Severity.WARNING, ref, cause, f"Add a ReferenceGrant to {namespace}.", (where,))
