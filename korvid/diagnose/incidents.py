"""Running every rule, and folding symptoms into the incidents that cause them."""

from korvid.diagnose.facts import Facts, field, ref_of
from korvid.diagnose.report import Finding, Severity
from korvid.k8s.resources import PODS


def find_incidents(facts: Facts) -> tuple[Finding, ...]:
    return tuple(
        Finding(
            Severity.WARNING,
            facts.owners(PODS, row)[-1],
            f"container {status.name} is in {waiting.reason}: {waiting.message}",
            "Read its log and its events.",
            (field(ref_of(PODS, row), f"status.containerStatuses.{status.name}", waiting.reason),),
        )
        for row in facts.each(PODS)
        for status in row.detail.status.container_statuses
        if (waiting := status.state.waiting) and waiting.message
    )
