"""One context's conversation in the workspace: `session.part(Chat)`. Its turn runs whether or not the panel shows."""

import importlib
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

import trio

from korvid.agent.driver import Driver
from korvid.agent.editor import Editor
from korvid.agent.events import Answer, Event, Notice, Said, Status, Step
from korvid.agent.switches import unavailable
from korvid.agent.transcript import Transcript
from korvid.changes.change import Change, Outcome
from korvid.errors import KorvidError, explain
from korvid.nursery.commands import Origin
from korvid.nursery.threads import in_thread
from korvid.workspace.approvals import Approvals, propose
from korvid.workspace.pane import Pane
from korvid.workspace.session import Session
from korvid.workspace.views.resources import ResourceView
from korvid.workspace.workspace import Workspace

if TYPE_CHECKING:
    from korvid.agent.conversation import Conversation
    from korvid.agent.toolbox import Source


def tool_sources(workspace: Workspace) -> list["Source"]:
    """As `workspace.part(tool_sources)`: where plugins add tools, for the conversations that start afterwards."""
    return []


class Chat:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.unavailable = unavailable(session.workspace.config, session.name)
        self.conversation: Conversation | None = None
        self.transcript = Transcript(self._exists)
        self.editor = Editor()
        self.driver = Driver(session)
        self.answer: Answer | None = None  # the latest
        self.doing = ""  # empty between turns
        self.unseen = ""  # how a turn ended while the panel was out of sight
        self.resumable = False
        self._turn = trio.CancelScope()

    @property
    def proposing(self) -> bool:
        pending = self.session.workspace.part(Approvals).pending
        return any(job.origin is Origin.AGENT and job.session is self.session for job in pending)

    async def load(self) -> "Conversation":
        """The conversation, made on first use. Raises AgentOff."""
        if self.conversation is None:
            for module in ("korvid.agent.conversation", "korvid.text.markdown"):
                await in_thread(importlib.import_module, module)
        if self.conversation is None:
            from korvid.agent.conversation import Conversation
            from korvid.agent.scope import open_scope

            workspace = self.session.workspace
            scope = open_scope(self.session.cluster, workspace.config, workspace.kubeconfig)
            scope.driver, scope.propose = self.driver, self._propose
            self.conversation = Conversation(scope, workspace.part(tool_sources))
        return self.conversation

    def ask(self, pane: Pane, question: str, attach: Sequence[tuple[str, dict[str, Any]]] = ()) -> None:
        screen = _screen(pane)
        self._start(pane, lambda talk: talk.ask(question, self._hear, screen=screen, attach=attach))
        self.transcript.question(question)

    def resume(self, pane: Pane) -> None:
        self._start(pane, lambda talk: talk.resume(self._hear))

    def compact(self, pane: Pane, focus: str) -> None:
        self._start(pane, lambda talk: talk.compact(focus, self._hear))

    def clear(self) -> None:
        self._require_idle()
        if self.conversation:
            self.conversation.clear()
        self.transcript, self.answer, self.resumable = Transcript(self._exists), None, False

    def stop(self) -> None:
        self._turn.cancel()

    def _require_idle(self) -> None:
        if self.unavailable:
            raise KorvidError(self.unavailable)
        if self.doing:
            raise KorvidError("the agent is still working; Ctrl-C in its panel, or :ai stop, stops it")

    def _start(self, pane: Pane, work: Callable[["Conversation"], Awaitable[object]]) -> None:
        self._require_idle()
        self.doing, self.unseen, self.resumable = "starting", "", False
        self._turn = turn = trio.CancelScope()
        namespaces = pane.namespaces
        self.driver.take(pane)

        async def run() -> None:
            ending = "done"
            try:
                with turn:
                    conversation = await self.load()
                    conversation.scope.namespaces = namespaces
                    await work(conversation)
                if turn.cancelled_caught:
                    self.transcript.note("stopped", "warn")
                ending = "paused" if self.resumable else ending
            except Exception as error:
                self.transcript.note(explain(error), "error")
                self.resumable, ending = bool(self.conversation and self.conversation.unanswered), "failed"
            finally:
                self.doing, self.unseen = "", ending
                self.driver.release()
                self.session.workspace.redraw.fire()

        self.session.start(run)

    async def _propose(self, change: Change, asker: str) -> Outcome:
        return await propose(self.session, change, Origin.AGENT, asker=asker)

    def _hear(self, event: Event) -> None:
        match event:
            case Said(text):
                self.doing = "answering"
                self.transcript.say(text)
            case Status(text):
                self.doing = text
            case Notice(text):
                self.transcript.note(text, "warn")
            case Step():
                self.doing = f"running {event.name}"
                self.transcript.step(event)
            case Answer():
                self.answer, self.resumable = event, bool(event.paused)
                for warning in event.warnings:
                    self.transcript.note(warning, "warn")
                self.transcript.note(event.spent.describe(self.session.settings.agent.with_environment().prices))
        self.session.workspace.redraw.fire()

    def _exists(self, evidence: str) -> bool:
        return bool(self.conversation and evidence in self.conversation.ledger.entries)


def _screen(pane: Pane) -> str:
    """A few words on what the user is looking at. The model reads the rest itself, as its own identity."""
    view = pane.view
    facts = [f"view {view.title}", *([f"filter {view.filter_text!r}"] if view.filter_text else [])]
    if ref := view.current():
        where = f" in {ref.namespace}" * bool(ref.namespace) + f", container {ref.container}" * bool(ref.container)
        status = view.cell(view.row, "Status") if isinstance(view, ResourceView) and view.row else ""
        facts.append(f"selected {ref}{where}{f' ({status!r})' * bool(status)}")
    return "".join(f"; {fact[:300]}".replace("<", "‹") for fact in facts)
