"""Changes. Each tool only plans one; the registry takes it to the gate."""

from typing import Any

import attrs

from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.agent.tools.registry import Gate, tool
from korvid.changes import drain as draining
from korvid.changes import manifests, plans
from korvid.changes.change import Change
from korvid.k8s.resources import Ref

_BUILT_IN_GROUPS = ("", "apps", "batch", "autoscaling", "policy", "networking.k8s.io", "rbac.authorization.k8s.io")


async def target(scope: Scope, kind: str, name: str, namespace: str) -> Ref:
    """Planning reads as the user, so the agent's own identity must be able to see the object first."""
    ref = await scope.find(kind, name, namespace)
    return attrs.evolve(ref, uid=(await scope.cluster.get(ref))["metadata"]["uid"])


async def patching(scope: Scope, ref: Ref, body: Any) -> Change:
    # Never a JSON patch: its `copy` and `test` would read hidden values out through the server's errors.
    return await plans.patch(scope.own, ref, body, "strategic" if ref.resource.group in _BUILT_IN_GROUPS else "merge")


@tool(Gate.WRITE)
async def apply(scope: Scope, manifest: str, namespace: str = "") -> Change:
    """Create or update objects from YAML."""
    return await plans.apply(scope.own, manifest, scope.namespace(namespace))


@tool(Gate.WRITE)
async def patch(scope: Scope, kind: str, name: str, patch: str | dict[str, Any], namespace: str = "") -> Change:
    """Change some fields, such as an image. patch: a strategic merge patch, as JSON text."""
    body = await manifests.read_one(patch) if isinstance(patch, str) else patch
    return await patching(scope, await target(scope, kind, name, namespace), body)


@tool(Gate.WRITE)
async def delete(scope: Scope, kind: str, name: str, namespace: str = "") -> Change:
    """Delete one object."""
    return await plans.delete(scope.own, await target(scope, kind, name, namespace))


@tool(Gate.WRITE)
async def scale(scope: Scope, kind: str, name: str, replicas: int, namespace: str = "") -> Change:
    """Set a workload's replicas."""
    return await plans.scale(scope.own, await target(scope, kind, name, namespace), replicas)


@tool(Gate.WRITE)
async def rollout_restart(scope: Scope, name: str, kind: str = "deployment", namespace: str = "") -> Change:
    """Restart a workload."""
    return await plans.restart(scope.own, await target(scope, kind, name, namespace))


@tool(Gate.WRITE)
async def cordon(scope: Scope, name: str, uncordon: bool = False) -> Change:
    """Cordon a node."""
    return await plans.cordon(scope.own, await target(scope, "nodes", name, ""), not uncordon)


@tool(Gate.WRITE)
async def drain(scope: Scope, name: str, force: bool = False, delete_emptydir_data: bool = False) -> Change:
    """Drain a node."""
    return await draining.drain(scope.own, await target(scope, "nodes", name, ""), force, delete_emptydir_data)


@tool(Gate.READ)
async def simulate_drain(scope: Scope, name: str) -> Result:
    """What draining a node would evict, and which disruption budgets block it."""
    plan = await draining.plan_drain(scope.cluster, await scope.find("nodes", name, ""))
    return Result(plan.text(), plan.node)
