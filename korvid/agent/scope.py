"""What tools run against: one context, as the agent may see it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import attrs

from korvid.agent.evidence import Ledger
from korvid.agent.switches import AgentOff, why_off
from korvid.changes.change import Change, Outcome
from korvid.config.settings import Config, Settings
from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster, escape_field
from korvid.k8s.kubeconfig import Kubeconfig
from korvid.k8s.resources import Ref
from korvid.workspace.address import parse_namespaces

if TYPE_CHECKING:
    from korvid.agent.driver import Driver


@attrs.define
class Scope:
    """`open_scope` makes it. The tools on offer follow from which of the optional parts are set."""

    cluster: Cluster  # for reads, as the agent's identity
    own: Cluster  # as the user; only approved changes use it
    settings: Settings
    kubeconfig: Kubeconfig
    namespaces: tuple[str, ...]  # where a call that names none looks; empty means all
    ledger: Ledger | None = None
    driver: "Driver | None" = None
    propose: Callable[[Change, str], Awaitable[Outcome]] | None = None  # takes it to a gate, naming the tool
    declined: set[str] = attrs.Factory(set)  # in this turn

    def namespace(self, given: str) -> str:
        """The one to list in, or empty for all."""
        if given in ("all", "*"):
            return ""
        if not given:
            return self.namespaces[0] if len(self.namespaces) == 1 else ""
        name, *others = parse_namespaces(given)
        if others:
            raise KorvidError("give one namespace, or all")
        return name

    async def find(self, kind: str, name: str, namespace: str) -> Ref:
        """With no namespace to go by, the only object of that name."""
        resource = await self.cluster.discovery.resolve(kind)
        ref = Ref(resource, self.namespace(namespace) if resource.namespaced else "", name)
        attrs.evolve(ref, namespace="any").path()  # refuses what is no name
        if ref.namespace or not resource.namespaced:
            return ref
        found = await self.cluster.objects(resource, fields=f"metadata.name={escape_field(name)}")
        places = [each["metadata"]["namespace"] for each in found]
        if len(places) != 1:
            raise KorvidError(f"{ref} is in {', '.join(places)}: give a namespace" if places else f"there is no {ref}")
        return attrs.evolve(ref, namespace=places[0])


def open_scope(
    cluster: Cluster, config: Config, kubeconfig: Kubeconfig, namespaces: tuple[str, ...] | None = None
) -> Scope:
    """Raises AgentOff where the context's settings say so. It lasts as long as the cluster runs."""
    context = cluster.context
    if reason := why_off(config, context.name):
        raise AgentOff(reason)
    settings = config.for_context(context.name)
    agent = settings.agent.with_environment()
    reading = context
    if agent.context:
        reading = kubeconfig.context(agent.context)
        if reading.server != context.server:
            # It would read one cluster under the settings of another, and change the other.
            raise AgentOff(
                f"agent.context {agent.context!r} is another cluster than {context.name}; "
                "set it under contexts.NAME.agent"
            )
    if agent.impersonate:
        reading = reading.impersonating(agent.impersonate)
    reader = cluster
    if reading is not context:
        reader = Cluster(reading)
        cluster.tasks.start(reader.run, lambda error: None)  # its children report their own errors
    scope = (context.namespace,) if namespaces is None else namespaces
    return Scope(reader, cluster, attrs.evolve(settings, agent=agent), kubeconfig, scope)
