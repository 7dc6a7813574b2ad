"""Running every rule, and folding symptoms into the incidents that cause them."""

from collections.abc import Iterable

import attrs

from korvid.diagnose.facts import Facts, identity, some
from korvid.diagnose.report import Finding, Severity
from korvid.diagnose.rules import cluster, custom, deletions, pods, routes, services, storage, workloads
from korvid.errors import explain
from korvid.k8s.resources import Ref

RULES = (
    pods.pods,
    workloads.keepers,
    workloads.jobs,
    workloads.cron_jobs,
    workloads.autoscalers,
    workloads.budgets,
    services.services,
    routes.ingresses,
    routes.gateways,
    storage.storage,
    cluster.nodes,
    cluster.api_services,
    cluster.webhooks,
    custom.custom_resources,
    deletions.deletions,
)
_MOST_CAUSES = 3
_MOST_EVIDENCE = 12


def find_incidents(facts: Facts) -> tuple[Finding, ...]:
    """Worst first; with a focus, only those that concern it."""
    findings: list[Finding] = []
    facts.faults.clear()
    for rule in RULES:
        try:
            findings.extend(rule(facts))
        except Exception as error:  # one odd object must not cost the whole diagnosis
            facts.faults.append(f"some {rule.__name__.replace('_', ' ')}: {explain(error)}")
    incidents = [each for each in _fold(findings) if facts.focus is None or _concerns(each, facts.focus)]
    return tuple(sorted(incidents, key=lambda each: (each.severity.rank, each.ref.namespace, str(each.ref))))


def _concerns(finding: Finding, ref: Ref) -> bool:
    return identity(ref) in map(identity, (finding.ref, *finding.affected, *(each.ref for each in finding.evidence)))


def _telling(finding: Finding) -> tuple[bool, bool, bool, int]:
    return not finding.cause, finding.severity is Severity.INFO, finding.vague, finding.severity.rank


def _fold(findings: list[Finding]) -> Iterable[Finding]:
    findings.sort(key=_telling)
    best: dict[tuple[str, ...], Finding] = {}
    for finding in findings:
        best.setdefault(identity(finding.ref), finding)

    def source(finding: Finding) -> Finding:
        """The end of the chain of blame. Two things that blame each other both stand."""
        last, step, seen = finding, finding, {identity(finding.ref)}
        while step.blames and (following := best.get(identity(step.blames))):
            if identity(following.ref) in seen:
                return finding
            seen.add(identity(following.ref))
            step, last = following, following if following.cause else last
        return last

    own: dict[tuple[str, ...], list[Finding]] = {}
    victims: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        origin = source(finding)
        # A deadline that has passed goes wherever the reason for it goes.
        origin = source(best[identity(finding.ref)]) if finding.vague else origin
        if origin.cause:
            (own if identity(origin.ref) == identity(finding.ref) else victims).setdefault(
                identity(origin.ref), []
            ).append(finding)
    return (_merge(together, victims.get(key, [])) for key, together in own.items())


def _merge(own: list[Finding], victims: list[Finding]) -> Finding:
    first, everything = own[0], [*own, *victims]
    if len(everything) == 1:
        return first
    severity = min((each.severity for each in everything), key=lambda each: each.rank)
    told = [each for each in own if each is first or (each.cause and each.severity is not Severity.INFO)]
    cause = "; ".join(list(dict.fromkeys(each.cause for each in told))[:_MOST_CAUSES])
    if broken := list(dict.fromkeys(first.name(v.ref) for v in victims if v.cause and str(v.ref) not in cause)):
        cause += f"; this affects {some(broken, 3)}"
    evidence = [fact for each in own for fact in each.evidence] + [
        fact for each in victims for fact in each.evidence[:3]
    ]
    affected = {identity(ref): ref for each in everything for ref in (each.ref, *each.affected)}
    del affected[identity(first.ref)]
    return attrs.evolve(
        first,
        severity=severity,
        cause=cause,
        evidence=tuple(dict.fromkeys(evidence))[:_MOST_EVIDENCE],
        affected=tuple(affected.values()),
        remedy=next((each.remedy for each in everything if each.remedy and each.remedy.ref == first.ref), None),
    )
