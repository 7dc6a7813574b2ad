"""Diagnosing once. `live` keeps a diagnosis current."""

from collections.abc import Sequence

import trio

from korvid.diagnose import shapes
from korvid.diagnose.facts import Facts
from korvid.diagnose.gather import Gatherer
from korvid.diagnose.incidents import find_incidents
from korvid.diagnose.report import Report
from korvid.diagnose.rules.pods import explain_pod
from korvid.k8s.cluster import Cluster
from korvid.k8s.errors import Forbidden, NotFound
from korvid.k8s.resources import CRON_JOBS, JOBS, NAMESPACES, PODS, SERVICES, Ref
from korvid.k8s.store import Query
from korvid.nursery.supervise import plain_errors

# Without these, finding nothing proves nothing.
_ESSENTIAL = (PODS, *shapes.KEEPERS[:4], JOBS, CRON_JOBS, SERVICES)


async def diagnose(cluster: Cluster, namespaces: Sequence[str], ref: Ref | None = None) -> Report:
    """What is broken in these namespaces (none means all), or only what concerns one object.

    Raises a KorvidError if the cluster does not answer, or if the object does not exist.
    """
    if ref:
        await cluster.get(ref)
    return await examine(Gatherer(cluster), scope_of(ref) if ref else namespaces, ref)


def scope_of(ref: Ref) -> tuple[str, ...]:
    return (ref.name,) if ref.resource == NAMESPACES else (ref.namespace,) if ref.namespace else ()


async def diagnose_pod(cluster: Cluster, pod: Ref) -> Report:
    """One pod's own trouble, in a few requests, with no regard to the incident that it may be part of."""
    gatherer, facts = Gatherer(cluster), Facts((pod.namespace,), cluster.api.now())
    finding = await gatherer.settle(facts, lambda facts: explain_pod(facts, pod))
    return Report((finding,) if finding else (), gatherer.unread(facts))


async def examine(gatherer: Gatherer, namespaces: Sequence[str], ref: Ref | None) -> Report:
    facts = Facts(tuple(namespaces), gatherer.cluster.api.now(), None if ref and ref.resource == NAMESPACES else ref)
    essential = [facts.query(kind, name) for kind in _ESSENTIAL for name in namespaces or [""]]
    with plain_errors():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(gatherer.learn, facts, dict.fromkeys(essential))
            facts.custom_kinds = await gatherer.custom_kinds()
    errors = [error for query in essential if isinstance(error := facts.known[query], Exception)]
    if len(errors) == len(essential):
        raise errors[0]
    facts.now = gatherer.cluster.api.now()
    findings = await gatherer.settle(facts, find_incidents)
    absent = [
        f"namespace {name} does not exist"
        for name in namespaces
        if isinstance(facts.known.get(facts.namespace_read(name)), NotFound)
    ]
    failed = any(
        isinstance(want, Query) and isinstance(answer, Exception) and not isinstance(answer, Forbidden)
        for want, answer in facts.known.items()
    )
    return Report(findings, (*absent, *gatherer.unread(facts)), blind=bool(errors or absent or failed or facts.faults))
