"""Changes in the workspace: who may open the dialog, what waits as a badge, and what is under way.

outcome = await propose(session, change, Origin.AGENT)    # from async code
begin(session, "scale", plan, call.origin)                # from a command's handler
await permit(session, "open a shell in pod/web", ref, "kubectl exec ...", call.origin)
"""

import contextlib
import math
import uuid
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

import attrs
import trio

from korvid.changes.change import Change, Declined, Draft, Outcome, Proposal, Status, counted
from korvid.changes.follow import Ending, follow
from korvid.changes.gate import Gate, Progress
from korvid.errors import KorvidError, explain
from korvid.files import state_dir, write_private
from korvid.k8s.resources import Ref
from korvid.nursery.commands import Origin
from korvid.nursery.threads import in_thread
from korvid.text.lines import Line, fit, width_of
from korvid.workspace.approval_dialog import ApprovalDialog, Waiting
from korvid.workspace.editor import ValuesForm, edit_text
from korvid.workspace.keys import KeyPress
from korvid.workspace.session import Session
from korvid.workspace.workspace import Workspace

Plan = Change | Draft | Callable[[], Awaitable[Change | Draft]]  # a Draft goes to the user to be edited first
EXPIRES = 300
MOST_PENDING = 20
_MOST_UNDONE = 50


class Approvals:
    """One for the workspace: `workspace.part(Approvals)`."""

    def __init__(self, workspace: Workspace) -> None:
        self.jobs: list[Job] = []
        self.pending: list[Job] = []  # waiting for the user to ask to see them
        self.made: list[Outcome] = []  # for undo, oldest first
        self.previous_key = self._latest_key = -math.inf
        workspace.hooks.keys.append(self._note)

    def _note(self, key: KeyPress) -> None:
        self.previous_key, self._latest_key = self._latest_key, key.at

    def badge(self) -> Line:
        line: Line = []
        if running := [job for job in self.jobs if job.progress.approved]:
            text = f"{running[-1].title}: {running[-1].state}"
            if width_of(text) > 38:
                text = fit(running[-1].state, min(width_of(running[-1].state), 38))
            line.append(("name", text + (f" (+{len(running) - 1})" if len(running) > 1 else "")))
        if self.pending:
            line.append(("warn reverse", f" {counted(len(self.pending), 'change')} to review: Ctrl-G "))
        return line


def unapplied(session: Session) -> list[tuple[str, Draft]]:
    """With `session.part`: the titles and texts of edits that were not applied."""
    return []


class Job:
    """One change, from its plan to its end. It keeps its context open, and outlives whoever proposed it."""

    def __init__(self, session: Session, title: str, origin: Origin, asker: str = "", reason: str = "") -> None:
        self.session, self.title, self.origin, self._asker, self._reason = session, title, origin, asker, reason
        self._workspace = workspace = session.workspace
        self._approvals = workspace.part(Approvals)
        self.gate = Gate(session.cluster, workspace.config, self._approve, "user")
        self.progress = Progress(workspace.redraw.fire)
        self.change: Change | None = None
        self.outcome: Outcome | None = None
        self.ending: Ending | None = None
        self.undoable = True
        self.resumed = False  # its draft is already the user's own text
        self.on_approval: Callable[[], object] = lambda: None
        self.on_outcome: Callable[[Outcome], object] = lambda _: None
        self._decided = trio.Event()
        self._invited = trio.Event()
        self._scope = trio.CancelScope()
        self._waiting: Waiting | None = None
        self._form: ValuesForm | None = None
        self._answer = self._following = ""
        self._editing = False
        self._saved: list[str] = []  # each text that the editor wrote

    @property
    def state(self) -> str:
        if self.ending or self._following:
            return self.ending.text if self.ending else self._following
        total = len(self.change.steps) if self.change else 0
        if not self.progress.approved:
            return f"checking {self.progress.checked} of {total}…" if total > 1 else "checking…"
        waiting = sum(state == "waiting" for state, _ in self.progress.states.values())
        held = f", {waiting} held back" if waiting else ""
        return f"{len(self.progress.results)} of {total} done{held}" if total > 1 else "sending…"

    def start(self, plan: Plan, *, at_once: bool) -> None:
        """`at_once`: no key has been read since the user's command."""
        lease = self.session.hold()
        self._approvals.jobs.append(self)
        if self.origin is Origin.USER and (at_once or self._keys_are_free):
            self._hold_keys()
            if isinstance(plan, Draft) and not isinstance(plan.content, str) and not self.gate.readonly:
                self._open_form(plan, "")

        async def run() -> None:
            try:
                with lease, self._scope:
                    await self._run(plan)
            except Exception as error:
                status = Status.UNKNOWN if self.progress.approved else Status.REFUSED
                self.outcome = self.outcome or self._stopped(status, explain(error))
                raise
            finally:
                self._release_keys()
                self._approvals.jobs.remove(self)
                self._decided.set()

        self.session.start(run)

    async def wait(self) -> Outcome:
        """Its outcome. If the caller is cancelled first, a change that is not yet approved is withdrawn."""
        try:
            await self._decided.wait()
        finally:
            if not self._decided.is_set() and not self.progress.approved:
                self.cancel()
        return self.outcome or self._stopped(Status.CANCELLED, "cancelled")

    def cancel(self) -> None:
        """Send no further step, or stop following."""
        (self.progress.scope if self.progress.approved and not self.outcome else self._scope).cancel()

    def invite(self) -> None:
        """The user asked to see it."""
        self._approvals.pending.remove(self)
        self._hold_keys()
        self._invited.set()

    async def permit(self, ref: Ref | None, command: str, *, reads_only: bool = False) -> None:
        """On its own, or as part of a plan."""
        planning = self._has_keys
        if self.origin is Origin.USER and self.gate.protected and self._keys_are_free:
            self._hold_keys()
        try:
            await self.gate.permit(self.title, ref, command, self.origin, asker=self._asker, reads_only=reads_only)
        finally:
            if not planning:
                self._release_keys()
            elif not self._has_keys and self._answer == "y":
                self._hold_keys()
        if self._scope.cancel_called:
            raise Declined("declined")

    async def _run(self, plan: Plan) -> None:
        self.outcome = outcome = await self._decide(plan)
        self._release_keys()
        if outcome.approved and self.undoable and outcome.status is not Status.REFUSED:
            self._approvals.made[:] = [*self._approvals.made[1 - _MOST_UNDONE :], outcome]
        self.on_outcome(outcome)
        self._decided.set()
        quiet = outcome.ok or outcome.status in (Status.DECLINED, Status.CANCELLED)
        self._workspace.flash(outcome.message, "" if quiet else "error")
        if outcome.status is Status.DONE:
            for job in self._approvals.jobs:  # what they were waiting for has been overtaken
                if job is not self and job.outcome and job.outcome.change.targets == outcome.change.targets:
                    job.cancel()
            self._report("done")
            self.ending = ending = await follow(self.session.cluster, outcome, self._report)
            if ending.text != "done":
                self._workspace.flash(f"{self.title}: {ending.text}", "ok" if ending.ok else "error")

    def _report(self, text: str) -> None:
        self._following = text
        self._workspace.redraw.fire()

    async def _decide(self, plan: Plan) -> Outcome:
        try:
            if self.origin is Origin.USER:  # others' attempts go on to the gate, which records them
                self.gate.check_writable()
            planned = await plan() if callable(plan) else plan
        except KorvidError as error:
            return self._stopped(Status.REFUSED, str(error))
        if isinstance(planned, Draft):
            return await self._revise(planned)
        outcome = await self._submit(planned)
        return await self._revise(planned.draft) if planned.draft and self._answer == "e" else outcome

    async def _submit(self, change: Change) -> Outcome:
        self.change, self.title, self._answer = change, change.title, ""
        self.progress = Progress(self._workspace.redraw.fire)
        if self.gate.skips_approvals and not self._editing:
            self._release_keys()
        outcome = await self.gate.submit(
            change, self.origin, asker=self._asker, reason=self._reason, progress=self.progress
        )
        if outcome.proposal.problems and self._has_keys and not self._editing:
            await self._show(outcome.proposal)
        return outcome

    async def _revise(self, draft: Draft) -> Outcome:
        """Edit and preview in turn, until it is applied or the user gives up. Typed text is never dropped."""
        original, content, problem = draft.content, draft.content, ""
        self._editing = isinstance(content, str)
        outcome = self._stopped(Status.DECLINED, "cancelled")
        try:
            while self._has_keys or self._form:
                edited = await self._edit(attrs.evolve(draft, content=content), problem)
                if edited is None and self._answer == "e" and not problem:
                    self._hold_keys()
                    edited = content  # back to the proposal as it was
                if edited is None:
                    break
                repeated, content = (content, problem), edited
                try:
                    outcome = await self._submit(await draft.plan(content))
                except KorvidError as error:
                    outcome, self._answer = self._stopped(Status.REFUSED, str(error)), ""
                refused = outcome.status is Status.REFUSED and self._answer != "n"
                problem = outcome.message.removeprefix(f"{self.title}: ") if refused else ""
                if self._answer != "e" and (not refused or repeated == (content, problem)):
                    break
        except KorvidError as error:
            outcome = self._stopped(Status.REFUSED, str(error))
        finally:
            content = self._saved[-1] if self._saved else content
            self._saved.clear()
            if isinstance(content, str) and not outcome.ok and (content != original or self.resumed):
                where = await self._keep(attrs.evolve(draft, content=content))
                outcome = attrs.evolve(outcome, message=f"{outcome.message}; {where}")
                self._workspace.flash(where, "warn")
        return outcome

    async def _edit(self, draft: Draft, problem: str) -> Any:
        if isinstance(draft.content, str):
            return await edit_text(self._workspace, self.title, draft.content, problem, self._saved.append)
        values = await (self._form or self._open_form(draft, problem)).result()
        self._form = None
        return values

    def _open_form(self, draft: Draft, problem: str) -> ValuesForm:
        self._release_keys()
        self._form = ValuesForm(self.title, draft, problem, self._hold_keys)
        self._workspace.open(self._form)
        return self._form

    async def _keep(self, draft: Draft) -> str:
        self.session.part(unapplied).append((self.title, draft))
        if not draft.secret:
            path = state_dir() / "edits" / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}.yaml"
            text = f"#: korvid edit, format 1\n{draft.content}".encode(errors="surrogateescape")
            with contextlib.suppress(OSError), trio.CancelScope(shield=True):
                await in_thread(write_private, path, text)
                return f":reopen has your text, and so has {path}"
        return ":reopen has your text"

    def _stopped(self, status: Status, message: str) -> Outcome:
        change = self.change or Change(self.session.name, self.title, ())
        return Outcome(status, f"{self.title}: {message}", Proposal(change, self.origin))

    async def _approve(self, proposal: Proposal) -> bool:
        if not self._has_keys and not self._scope.cancel_called:
            await self._await_invitation()
        if self._scope.cancel_called:
            return False
        if await self._show(proposal) == "e":
            raise Declined("sent back to be edited")
        if self._answer == "y":
            self.on_approval()
        return self._answer == "y"

    async def _await_invitation(self) -> None:
        pending = self._approvals.pending
        if len(pending) >= MOST_PENDING:
            raise Declined(f"{MOST_PENDING} changes are already waiting for review")
        self._release_keys()
        self._invited = trio.Event()
        pending.append(self)
        self._workspace.redraw.fire()
        try:
            with trio.move_on_after(EXPIRES):
                await self._invited.wait()
            if not self._invited.is_set():
                raise Declined(f"expired: nobody reviewed it within {EXPIRES // 60} minutes")
        finally:
            if self in pending:
                pending.remove(self)
            self._workspace.redraw.fire()

    async def _show(self, proposal: Proposal) -> str:
        # A new dialog, never new content in an old one: its time of painting is that of what is approved.
        self._release_keys()
        dialog = ApprovalDialog(self.session, proposal, lambda: self._approvals.previous_key)
        self._workspace.open(dialog)
        self._answer = await dialog.answer()
        if self._answer == "e" or (self._answer == "y" and self._editing):  # a refusal reopens the editor
            self._hold_keys()
        self._workspace.redraw.fire()
        return self._answer

    @property
    def _keys_are_free(self) -> bool:
        """The user is not typing into something else."""
        return self._workspace.dialog is None and self._workspace.view.caret is None

    @property
    def _has_keys(self) -> bool:
        return self._waiting is not None and self._workspace.dialog is self._waiting

    def _hold_keys(self) -> None:
        self._release_keys()
        self._waiting = Waiting(self.title, lambda: self.state, self.cancel)
        self._workspace.open(self._waiting)

    def _release_keys(self) -> None:
        if self._waiting:
            self._waiting.close()
            self._workspace.redraw.fire()
        self._waiting = None


def begin(session: Session, title: str, plan: Plan, origin: Origin, *, asker: str = "") -> Job:
    """For a command's handler: the user's dialog opens before the next key is read, and fills once it is planned."""
    job = Job(session, title, origin, asker)
    job.start(plan, at_once=True)
    return job


async def propose(session: Session, change: Change, origin: Origin, *, asker: str = "", reason: str = "") -> Outcome:
    """Take a change through the gate. Only the user's own opens the dialog; any other waits as a badge, and expires."""
    job = Job(session, change.title, origin, asker, reason)
    job.start(change, at_once=False)
    return await job.wait()


async def permit(
    session: Session,
    title: str,
    ref: Ref | None,
    command: str,
    origin: Origin,
    *,
    asker: str = "",
    reads_only: bool = False,
) -> None:
    """Before an act that is no API write: check read-only, confirm in a protected context, audit. Else it raises."""
    await Job(session, title, origin, asker).permit(ref, command, reads_only=reads_only)
