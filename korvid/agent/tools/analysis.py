"""Reads that korvid works out: diagnosis, usage and access."""

from typing import Literal

from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.agent.tools.reads import scoped
from korvid.agent.tools.registry import Gate, tool
from korvid.diagnose import capacity, rbac, run
from korvid.workspace.address import Address


@tool(Gate.READ, aliases=["diagnose_pod"])
async def diagnose(scope: Scope, kind: str = "pod", name: str = "", namespace: str = "") -> Result:
    """What is broken and why, with evidence: in a namespace (or `all`), or for one object of any kind."""
    if name:
        ref = await scope.find(kind, name, namespace)
        return Result((await run.diagnose(scope.cluster, (), ref)).to_text(), ref, names=(name,))
    namespaces = scoped(scope.namespace(namespace)) if namespace else scope.namespaces
    report = await run.diagnose(scope.cluster, namespaces)
    worst = next((finding.ref for finding in report.problems), None)
    names = tuple(finding.ref.name for finding in report.findings)
    return Result(report.to_text(), worst, None if worst else Address("pods", namespaces), names=names)


@tool(Gate.READ)
async def top_pods(scope: Scope, namespace: str = "", by: Literal["cpu", "memory"] = "cpu") -> Result:
    """The busiest pods."""
    namespace = scope.namespace(namespace)
    return Result(await capacity.top_pods(scope.cluster, namespace, by=by), address=Address("pods", scoped(namespace)))


@tool(Gate.READ)
async def analyze_resource_usage(scope: Scope, namespace: str = "") -> Result:
    """Workloads' usage against their requests and limits."""
    namespace = scope.namespace(namespace)
    return Result(await capacity.analyze_usage(scope.cluster, namespace), address=Address("pods", scoped(namespace)))


@tool(Gate.READ, aliases=["explain_rbac", "list_my_permissions"])
async def check_access(
    scope: Scope, verb: str = "", kind: str = "", name: str = "", namespace: str = "", subject: str = ""
) -> str:
    """Whether a subject (me by default; `sa:NS/NAME`, `user:NAME`, `group:NAME`; `anyone`) may do this, and by which
    RBAC binding. With no verb, all that it may do."""
    cluster, namespace = scope.cluster, scope.namespace(namespace)
    who = None if subject in ("", "me", "anyone") else rbac.Identity.parse(subject, namespace)
    if not verb and not kind and subject != "anyone":
        listing = (
            rbac.permissions_of(cluster, who, namespace)
            if who
            else rbac.my_permissions(cluster, namespace or "default")
        )
        return (await listing).text()
    action = await rbac.action_of(cluster, verb, kind, name, namespace)
    answer = rbac.who_can(cluster, action) if subject == "anyone" else rbac.check_access(cluster, action, who)
    return (await answer).text()
