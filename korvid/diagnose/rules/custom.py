"""Custom resources, judged by the conventions that most controllers keep."""

import re
from collections.abc import Iterator

from korvid.diagnose.facts import PATIENCE, SETTLE, Facts, field, ref_of, stated
from korvid.diagnose.report import Finding, Severity
from korvid.diagnose.shapes import GATEWAY_GROUP, Condition, CustomStatus, conditions_in
from korvid.k8s.nested import dig
from korvid.k8s.units import DAY, MINUTE, timestamp

BAD_WHEN_TRUE = re.compile(
    r"^(?!No[A-Z]).*(?:Pressure|Unavailable|Degraded|Stalled|Fail(?:ed|ing|ure)|Errors?|Problem|Deadlock|Unhealthy"
    r"|Conflicted|NotReady)$|^(?:Frequent|Corrupt|Read[oO]nly|Invalid)"
)
_BAD_WHEN_FALSE = re.compile(
    r"(?<!Not)(?:Ready|Available|Healthy|Synced|Succeeded|Accepted|Programmed|ResolvedRefs|Reconciled|Established|Valid)$"
)
_IDLE = re.compile(r"suspend|paus|disabled|idle|hibernat|stopped|scaled.?(?:to|down)|cancel|completed", re.IGNORECASE)
_UNDER_WAY = re.compile(r"progress|pending|creating|provisioning|reconciling|initiali|starting|issuing|waiting", re.I)
_FAILURE = re.compile(r"fail|error|invalid|denied|degraded", re.IGNORECASE)


def failing_condition(conditions: tuple[Condition, ...], now: float, created: float) -> Condition | None:
    """The one that says most. What calls itself ready is believed, unless it also says outright that it fails."""
    ready = any(each.type == "Ready" and each.status == "True" for each in conditions)
    failing = []
    for each in conditions:
        reason, lasted = each.reason or "", now - (timestamp(each.last_transition_time) or created)
        if each.status == "True" and BAD_WHEN_TRUE.search(each.type):
            failing.append(each)
        elif each.status == "False" and _BAD_WHEN_FALSE.search(each.type) and (not ready or _FAILURE.search(reason)):
            allowed = 15 * MINUTE if _UNDER_WAY.search(reason) else SETTLE if reason else PATIENCE
            if _FAILURE.search(reason) or (lasted > allowed and not _IDLE.search(reason)):
                failing.append(each)
    return max(failing, key=lambda each: (bool(each.message), bool(_FAILURE.search(str(each)))), default=None)


def custom_resources(facts: Facts) -> Iterator[Finding]:
    for kind in facts.custom_kinds:
        if kind.group == GATEWAY_GROUP or (facts.namespaces and not kind.namespaced):
            continue
        for row in facts.each(kind):
            if row.deleting or not isinstance(status := row.detail.status, CustomStatus):
                continue
            ref, old = ref_of(kind, row), False
            if failing := failing_condition(conditions_in(status.conditions), facts.now, row.created):
                evidence = stated(ref, failing)
                # A run that has ended stays failed for ever.
                old = failing.type == "Succeeded" and facts.now - row.created > DAY
            elif _FAILURE.match(str(status.phase)):
                evidence = field(ref, "status.phase", f"{status.phase}: {status.message or 'no reason is given'}")
                old = facts.now - row.created > DAY
            elif dig(status.health, "status") == "Degraded":
                evidence = field(
                    ref, "status.health", f"Degraded: {status.health.get('message', 'no reason is given')}"
                )
            else:
                continue
            spec = dig(facts.whole(ref, row.version), "spec")
            if dig(spec, "suspend") is not True and dig(spec, "paused") is not True:
                cause, fix = f"{kind.kind} {row.name} reports {evidence.text}", "Correct what its controller names."
                yield Finding(Severity.INFO if old else Severity.WARNING, ref, cause, fix, (evidence,))
