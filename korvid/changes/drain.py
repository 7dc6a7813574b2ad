"""Draining a node: what would happen to each pod, decided as `kubectl drain` and the eviction API decide it."""

import collections
import enum

import attrs

from korvid.changes import plans
from korvid.changes.change import Change, Draft, Request, counted, kubectl
from korvid.changes.owners import controller_of
from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster, Manifest, escape_field
from korvid.k8s.errors import NotFound
from korvid.k8s.nested import dig
from korvid.k8s.resources import DAEMON_SETS, NODES, PODS, Ref, Resource
from korvid.k8s.selectors import Selector

_BUDGETS = Resource("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget")


class Fate(enum.StrEnum):
    """The worst first."""

    REFUSED = "refused"  # the drain does not start without an option
    BLOCKED = "blocked"  # by a budget; it is asked again until the budget allows it
    EVICTED = "evicted"
    SKIPPED = "skipped"


@attrs.frozen
class PodFate:
    pod: Ref
    fate: Fate
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.fate} {self.pod.namespace}/{self.pod.name}" + (f": {self.reason}" if self.reason else "")


@attrs.frozen
class DrainPlan:
    node: Ref
    pods: tuple[PodFate, ...]
    unread: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        counts = collections.Counter(each.fate for each in self.pods)
        return ", ".join(f"{count} {fate}" for fate, count in counts.items()) or "no pods"

    def text(self) -> str:
        return "\n".join([f"drain {self.node}: {self.summary}", *map(str, self.pods), *self.unread])


async def plan_drain(cluster: Cluster, node: Ref, force: bool = False, delete_emptydir_data: bool = False) -> DrainPlan:
    """It only reads. `force` allows pods that nothing would bring back."""
    plans.expect("force", force, bool)
    plans.expect("delete_emptydir_data", delete_emptydir_data, bool)
    node, _ = await plans.pinned(cluster, node, NODES)
    pods = await cluster.objects(PODS, fields=f"spec.nodeName={escape_field(node.name)}")
    unread = []
    try:
        budgets = _Budgets(await cluster.objects(_BUDGETS))
    except KorvidError as error:
        budgets = _Budgets([])
        unread.append(f"budgets could not be read, and may still block evictions: {error}")
    fates = []
    for pod in pods:
        metadata = pod["metadata"]
        fate, reason = await _filter(cluster, pod, force, delete_emptydir_data)
        if fate is Fate.EVICTED and (budget := budgets.blocking(pod)):
            fate, reason = Fate.BLOCKED, "; ".join(filter(None, [budget, reason]))
        fates.append(PodFate(Ref(PODS, metadata["namespace"], metadata["name"], metadata["uid"]), fate, reason))
    return DrainPlan(node, tuple(sorted(fates, key=lambda each: list(Fate).index(each.fate))), tuple(unread))


async def _filter(cluster: Cluster, pod: Manifest, force: bool, delete_emptydir_data: bool) -> tuple[Fate, str]:
    finished = dig(pod, "status", "phase") in ("Succeeded", "Failed")
    owner = controller_of(pod)
    bare = owner is None
    if owner and (owner["apiVersion"], owner["kind"]) == ("apps/v1", "DaemonSet") and not finished:
        try:
            await cluster.get(Ref(DAEMON_SETS, pod["metadata"]["namespace"], owner["name"]))
            return Fate.SKIPPED, f"DaemonSet {owner['name']}"
        except NotFound:
            bare = True
    if "kubernetes.io/config.mirror" in (pod["metadata"].get("annotations") or {}):
        return Fate.SKIPPED, "a mirror pod"
    if finished:
        return Fate.EVICTED, "finished"
    losses = {"nothing brings it back": ("force", force)} if bare else {}
    if any("emptyDir" in volume for volume in pod["spec"].get("volumes") or []):
        losses["its emptyDir data is lost"] = ("delete-emptydir-data", delete_emptydir_data)
    if needed := [f"{loss} (needs {option})" for loss, (option, given) in losses.items() if not given]:
        return Fate.REFUSED, "; ".join(needed)
    return Fate.EVICTED, "; ".join(losses)


class _Budgets:
    def __init__(self, budgets: list[Manifest]) -> None:
        self._by_namespace = collections.defaultdict(list)
        self._spent: collections.Counter[str] = collections.Counter()
        for budget in budgets:
            # No selector matches no pod; an empty one matches them all.
            if (selector := dig(budget, "spec", "selector")) is not None:
                self._by_namespace[budget["metadata"]["namespace"]].append((Selector.of(selector), budget))

    def blocking(self, pod: Manifest) -> str:
        """Why the pod cannot go at once, given those that were asked about before it."""
        metadata = pod["metadata"]
        candidates = self._by_namespace[metadata["namespace"]]
        matching = [budget for selector, budget in candidates if selector.matches(metadata.get("labels") or {})]
        idle = dig(pod, "status", "phase") in ("Succeeded", "Failed", "Pending") or metadata.get("deletionTimestamp")
        if idle or not matching:
            return ""
        names = " and ".join(budget["metadata"]["name"] for budget in matching)
        if len(matching) > 1:
            return f"PodDisruptionBudgets {names} both cover it, which the server refuses"
        budget, status = matching[0], matching[0].get("status") or {}
        conditions = dig(pod, "status", "conditions") or []
        if not any((each["type"], each["status"]) == ("Ready", "True") for each in conditions) and (
            budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
            or status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
        ):
            return ""
        allowed = status.get("disruptionsAllowed", 0)
        self._spent[budget["metadata"]["uid"]] += 1
        if self._spent[budget["metadata"]["uid"]] <= allowed:
            return ""
        return f"PodDisruptionBudget {names} allows {f'{allowed} at a time' if allowed else 'no disruption now'}"


async def drain(
    cluster: Cluster,
    node: Ref,
    force: bool = False,
    delete_emptydir_data: bool = False,
    grace: int | None = None,
    timeout: int = 1800,
) -> Change:
    """Cordon, then evict. An eviction that a budget or throttling holds back is asked again for `timeout` seconds."""
    plans.expect("timeout", timeout, int)
    if grace is not None:
        plans.expect("grace", grace, int)
    plan = await plan_drain(cluster, node, force, delete_emptydir_data)
    flags = ["--force"] * force + ["--delete-emptydir-data"] * delete_emptydir_data
    flags += [f"--grace-period={grace}"] * (grace is not None) + [f"--timeout={timeout}s"]
    command = kubectl(cluster, "", "drain", node.name, "--ignore-daemonsets", *flags)
    evictions = [
        Request(
            "POST",
            each.pod,
            command,
            {
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"name": each.pod.name, "namespace": each.pod.namespace},
                "deleteOptions": {} if grace is None else {"gracePeriodSeconds": grace},
            },
            "eviction",
            dry_run=each.fate is Fate.EVICTED,
            alongside=True,
            wait_out=429,
            patience=timeout,
        )
        for each in plan.pods
        if each.fate in (Fate.EVICTED, Fate.BLOCKED)
    ]
    refused = sum(each.fate is Fate.REFUSED for each in plan.pods)

    async def arrivals() -> str:
        left = [each for each in (await plan_drain(cluster, plan.node)).pods if each.fate is not Fate.SKIPPED]
        return f"{counted(len(left), 'pod')} came after the plan was made; drain again" if left else ""

    options = {"force": force, "delete_emptydir_data": delete_emptydir_data, "grace": grace, "timeout": timeout}
    return Change(
        cluster.context.name,
        f"drain {plan.node}",
        (*(await plans.cordon(cluster, plan.node)).steps, *evictions),
        notes=(f"pods: {plan.summary}", *map(str, plan.pods)),
        warnings=plan.unread,
        problem=f"{counted(refused, 'pod')} cannot be evicted without an option" if refused else "",
        command=command,
        confirm=node.name,
        draft=Draft(options, lambda edited: drain(cluster, plan.node, **edited)),
        verify=arrivals,
    )
