"""The monitor and playbooks on the screen. Imported at start-up, so it loads them on first use."""

import collections
import importlib
import sys
from functools import partial
from typing import TYPE_CHECKING

import trio

from korvid.agent.switches import unavailable, why_off
from korvid.errors import KorvidError
from korvid.k8s.resources import Ref
from korvid.nursery.commands import command
from korvid.nursery.supervise import Signal
from korvid.nursery.threads import in_thread
from korvid.text.lines import Line
from korvid.workspace.dialogs import Choice, Picker
from korvid.workspace.session import Session
from korvid.workspace.views.text import TextView
from korvid.workspace.workspace import Call, Workspace

if TYPE_CHECKING:
    from korvid.agent.monitor import Review
    from korvid.agent.playbook import Plan
    from korvid.agent.tools.registry import Registry

KEPT = 20
_STYLES = {"healthy": "ok", "warning": "warn", "critical": "error", "error": "warn"}


async def _load() -> None:
    for module in ("chat", "conversation", "monitor"):
        await in_thread(importlib.import_module, f"korvid.agent.{module}")


class Insights:
    """One context's reviews, the newest first: `session.part(Insights)`."""

    def __init__(self, session: Session) -> None:
        self.session, self.settings = session, session.settings.agent.monitor
        self.off = why_off(session.workspace.config, session.name)
        self.reviews: collections.deque[Review] = collections.deque(maxlen=KEPT)
        self.reviewing = self._started = False
        self._asked = Signal()
        self.watchers: set[Signal] = set()
        if self.settings.enabled and not self.off:
            self.review_now()

    def review_now(self) -> None:
        if self.off:
            raise KorvidError(self.off)
        self._asked.fire()
        if not self._started:
            self._started = True
            self.session.start(self._run)

    async def _run(self) -> None:
        try:
            await _load()
            from korvid.agent.chat import Chat
            from korvid.agent.monitor import Monitor
            from korvid.agent.scope import open_scope

            session, workspace = self.session, self.session.workspace
            if session.settings.agent.with_environment().provider:
                conversation = await session.part(Chat).load()  # the panel's, so that they share one budget
                monitor = Monitor(conversation.scope, conversation.consult)
            else:
                monitor = Monitor(open_scope(session.cluster, workspace.config, workspace.kubeconfig), None)
        except KorvidError as error:
            self.off = str(error)
            self._tell(reviewing=False)
            raise
        while True:
            with trio.move_on_after(self.settings.interval if self.settings.enabled else float("inf")):
                await self._asked.wait()
            self._tell(reviewing=True)
            review = await monitor.review()
            if review.unchanged and self.reviews[0].unchanged:
                self.reviews.popleft()  # or a quiet night would push out all that happened
            self.reviews.appendleft(review)
            self._tell(reviewing=False)

    def _tell(self, *, reviewing: bool) -> None:
        self.reviewing = reviewing
        self.session.workspace.redraw.fire()
        for watcher in self.watchers:
            watcher.fire()


class InsightsView(TextView):
    address = "insights"

    def __init__(self, session: Session) -> None:
        super().__init__(session, "insights")
        self._insights, self._changed = session.part(Insights), Signal()

    async def run(self) -> None:
        self._insights.watchers.add(self._changed)
        try:
            while True:
                self.publish(self._lines())
                await self._changed.wait()
        finally:
            self._insights.watchers.discard(self._changed)

    def _lines(self) -> list[Line]:
        insights = self._insights
        state = f"A review every {insights.settings.interval:g} s."
        state = state if insights.settings.enabled else "The monitor is off (agent.monitor.enabled)."
        state += " Reviewing…" if insights.reviewing else " `:insights --now` reviews at once."
        lines: list[Line] = [[("dim", insights.off or state)]]
        for review in insights.reviews:
            when = f"{review.time.astimezone():%a %H:%M:%S}{'  unchanged' * review.unchanged}"
            lines += [[], [(_STYLES[review.status], f"{review.status.upper():<9}"), ("dim", when)]]
            if not review.unchanged or review is insights.reviews[0]:
                lines += [[("bold", review.summary)], *([("", f"- {each}")] for each in review.findings)]
        return lines


@command("insights")
def insights(call: Call, now: bool = False) -> None:
    """Show the cluster monitor's reviews; --now makes one."""
    if now:
        call.session.part(Insights).review_now()
    call.pane.show(InsightsView(call.session), replace=isinstance(call.pane.view, InsightsView))


def _badge(workspace: Workspace) -> Line:
    # Being drawn starts a context's monitor, so no command without a screen ever sends a review unasked.
    for pane in workspace.layout.panes:
        pane.session.part(Insights)
    reviews = workspace.pane.session.part(Insights).reviews
    return [(_STYLES[reviews[0].status], f":insights {reviews[0].status}")] if reviews else []


class PlaybookView(TextView):
    """It reads as the user, and sends nothing anywhere unless `ask` is set."""

    def __init__(self, call: Call, name: str, ref: Ref, *, ask: bool) -> None:
        super().__init__(call.session, f"playbook {name} {ref}", ref=ref)
        self._call, self._name, self._ref, self._ask = call, name, ref, ask

    async def run(self) -> None:
        await _load()
        from korvid.agent import playbook, scope, toolbox

        session = self.session
        own = scope.Scope(session.cluster, session.cluster, session.settings, session.workspace.kubeconfig, ())
        chosen = (await in_thread(playbook.Shelf.load))[self._name]
        tools: Registry = await toolbox.open_toolbox(own)
        plan = await playbook.plan(tools, self._name, chosen, self._ref)
        ask, self._ask = self._ask, False
        if ask and plan.question:
            self._hand_over(plan)
        self._show(chosen.symptom, plan)
        await plan.gather(tools, partial(self._show, chosen.symptom, plan))

    def _hand_over(self, plan: "Plan") -> None:
        """The agent reads again for itself, as its own identity."""
        from korvid.agent.chat import Chat

        workspace, chat = self.session.workspace, self.session.part(Chat)
        try:
            chat.ask(self._call.pane, plan.question, [(step.name, step.arguments) for step in plan.steps])
        except KorvidError as error:
            workspace.report(error)
            return
        if not workspace.panel:
            workspace.send("ai")

    def _show(self, symptom: str, plan: "Plan") -> None:
        lines: list[Line] = [[("bold", symptom)], *([("warn", f"skipped {why}")] for why in plan.skipped)]
        for step in plan.steps:
            style = "dim" if not step.result else "warn" if step.result.failed else ""
            text = step.result.text if step.result else "reading…"
            lines += [[], [("heading", str(step))], *([(style, line)] for line in text.split("\n"))]
        self.publish(lines)
        self.settled = all(step.result for step in plan.steps)


@command("playbook", on=["object"], targets=True)
async def playbook(call: Call, name: str = "", evidence: bool = False) -> None:
    """Gather the evidence on a symptom: crash loop, pending, 5xx, DNS, node pressure, or one of your own."""
    ref, workspace = call.target, call.workspace

    def run(name: str) -> None:
        ask = not evidence and not unavailable(workspace.config, call.session.name)
        call.pane.show(PlaybookView(call, name, ref, ask=ask))

    if name:
        return run(name)
    shelf = await in_thread(lambda: importlib.import_module("korvid.agent.playbook").Shelf.load())
    choices = [
        Choice(each, partial(run, each), *(("cannot be read", "error") if broken else (entry.symptom, "")))
        for each, entry in shelf.entries.items()
        if (broken := isinstance(entry, KorvidError)) or entry.fits(ref.resource)
    ]
    if not choices:
        raise KorvidError(f"no playbook fits {ref.resource.plural}")
    if call.pane.view is call.view and call.pane.session is call.session and not workspace.dialog:
        workspace.open(Picker(f"Playbooks for {ref}", choices))
    return None


def install(workspace: Workspace) -> None:
    workspace.commands.add_module(sys.modules[__name__])
    workspace.hooks.badges.append(partial(_badge, workspace))
