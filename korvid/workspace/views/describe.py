"""An object described, with its events."""

from korvid.errors import explain
from korvid.k8s.cluster import Manifest, events_about
from korvid.k8s.resources import Ref
from korvid.k8s.store import Store
from korvid.nursery.threads import in_thread
from korvid.text.lines import Line
from korvid.workspace.session import Session
from korvid.workspace.views.live import LiveObject
from korvid.workspace.views.text import TextView


class DescribeView(TextView):
    def __init__(self, session: Session, ref: Ref) -> None:
        super().__init__(session, f"describe {ref}", ref=ref)
        self._ref = ref
        self._live = LiveObject(session.cluster, ref, self.changed)

    async def run(self) -> None:
        with self.session.cluster.watch(events_about(self._ref), lambda _: self._live.again.fire()) as events:
            await self._live.run(lambda manifest: self._show(manifest, events))

    def status(self) -> Line:
        return super().status() + self._live.status

    async def _show(self, manifest: Manifest, events: Store) -> None:
        from korvid.diagnose.describe import kinds, outline, related  # not needed at start-up

        cluster = self.session.cluster
        facts = kinds.outline_of(manifest) | await related.related(cluster, self._ref, manifest)
        if events.complete:
            facts["Events"] = related.events(events.rows.values(), cluster.api.now())
        else:
            facts["Events"] = f"not read: {explain(events.error)}" if events.error else "loading…"
        self.publish(await in_thread(lambda: list(outline.lay_out(facts))))
        self.settled = facts["Events"] != "loading…"
