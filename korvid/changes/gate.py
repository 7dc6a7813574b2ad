"""The one way to a write: read-only check, access review, dry run, approval, audit line, request, audit result."""

import contextlib
import getpass
import itertools
import os
import uuid
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import attrs
import trio

from korvid.changes import requests
from korvid.changes.audit import SENDING, VERSION, AuditError, AuditLog, Entry, Target
from korvid.changes.change import (
    Action,
    Change,
    ChangeError,
    Declined,
    Effect,
    Outcome,
    Proposal,
    Request,
    Right,
    Status,
    Step,
)
from korvid.changes.owners import autoscaler_warnings, owner_warnings
from korvid.config.settings import Config
from korvid.errors import KorvidError, explain
from korvid.k8s.access import denial
from korvid.k8s.cluster import Cluster
from korvid.k8s.errors import ApiError, Unreachable
from korvid.k8s.resources import Ref
from korvid.nursery.commands import Origin
from korvid.nursery.supervise import Backoff, plain_errors
from korvid.nursery.threads import in_thread
from korvid.text.redact import redact

Approver = Callable[[Proposal], Awaitable[bool]]
MOST_STEPS = 2000
_AT_ONCE = 8
_STEP_SECONDS = 40
_MOST_NAMES = 3


async def decline(proposal: Proposal) -> bool:
    raise Declined("nobody is here to approve it")


class Progress:
    """A change as it goes through the gate. Cancelling `scope` stops it; a request that has left is seen through."""

    def __init__(self, changed: Callable[[], object] = lambda: None) -> None:
        self.changed = changed
        self.scope = trio.CancelScope()
        self.approved = False
        self.checked = 0  # steps previewed
        self.states: dict[Step, tuple[str, str]] = {}  # a Status, `sending` or `waiting`, and a detail
        self.results: dict[Step, Any] = {}

    def set(self, step: Step, state: str, detail: str = "") -> None:
        self.states[step] = state, detail
        self.changed()


class Gate:
    """`approver` is awaited for each change and must return True. The audit log calls it `approver_name`."""

    def __init__(
        self, cluster: Cluster, config: Config, approver: Approver = decline, approver_name: str = "host"
    ) -> None:
        name = cluster.context.name
        self.cluster = cluster
        self.readonly = config.for_context(name).readonly
        self.protected = config.is_protected(name)
        self.skips_approvals = config.skip_approvals and not self.protected
        self.audit = AuditLog(config.settings.audit)
        self._skip_flag = config.skip_approvals
        self._approver, self._approver_name = approver, approver_name
        self._auditing = trio.Lock()

    def check_writable(self) -> None:
        if self.readonly:
            raise ChangeError(f"context {self.cluster.context.name} is read-only")

    async def submit(
        self, change: Change, origin: Origin, *, asker: str = "", reason: str = "", progress: Progress | None = None
    ) -> Outcome:
        """Take a change all the way. Whatever stops it is in the outcome, not raised."""
        progress = progress or Progress()
        proposal, status, message = Proposal(change, origin, asker, reason), Status.CANCELLED, "cancelled"
        with progress.scope:
            try:
                proposal = await self.preview(change, origin, asker=asker, reason=reason, progress=progress)
                if proposal.problems:
                    raise ChangeError("; ".join(proposal.problems[:3]))
                if all(_changes_nothing(step, effect) for step, effect in proposal.effects.items()):
                    return Outcome(Status.UNCHANGED, f"{change.title}: nothing to change", proposal)
                approver = await self._approval(proposal)
                progress.approved = True
                await self._execute(proposal, approver, progress)
            except ChangeError as error:
                status, message = Status.DECLINED if isinstance(error, Declined) else Status.REFUSED, str(error)
                await self._record_stopped(proposal, status, message)
        if progress.approved:
            status, message = _summary(change, progress)
        text = f"{change.title}: {message}"
        return Outcome(status, text, proposal, dict(progress.results), progress.approved)

    async def permit(
        self, title: str, ref: Ref | None, command: str, origin: Origin, *, asker: str = "", reads_only: bool = False
    ) -> None:
        """For an act that is no API write, such as a shell: returns once it is audited, or raises ChangeError.

        The user's own act needs approval only in a protected context. With `reads_only`, read-only mode allows it.
        """
        step = Action(command, trio.lowlevel.checkpoint, ref)
        change = Change(self.cluster.context.name, title, (step,))
        proposal = Proposal(change, origin, asker, names=self._names(change), protected=self.protected)
        try:
            if not reads_only:
                self.check_writable()
            approver = await self._approval(proposal) if self.protected or origin is not Origin.USER else "user"
        except ChangeError as error:
            status = Status.DECLINED if isinstance(error, Declined) else Status.REFUSED
            await self._record_stopped(proposal, status, str(error))
            raise
        await self._record(proposal, step, uuid.uuid4().hex, approver, "allowed")

    async def preview(
        self, change: Change, origin: Origin, *, asker: str = "", reason: str = "", progress: Progress | None = None
    ) -> Proposal:
        """What it would do, and what stands in its way. It changes nothing."""
        proposal = Proposal(change, origin, asker, reason, names=self._names(change), protected=self.protected)
        try:
            self.check_writable()
            if change.context != self.cluster.context.name:
                raise ChangeError(f"it was planned for context {change.context}")
            if len(change.steps) > MOST_STEPS:
                raise ChangeError(f"one change takes at most {MOST_STEPS} steps")
        except ChangeError as error:
            return attrs.evolve(proposal, problems=(str(error),))
        effects = {step: Effect() for step in change.steps}
        rights = dict.fromkeys(attrs.evolve(right, name="") for step in change.steps for right in step.needs)
        denials: dict[Right, str] = {}
        at_once = trio.Semaphore(_AT_ONCE)

        async def review(right: Right) -> None:
            async with at_once:
                denials[right] = await self._denial(right)

        async def look(step: Step) -> None:
            async with at_once:
                try:
                    for right in step.needs:  # a role may name single objects
                        if denials[attrs.evolve(right, name="")] and (denied := await self._denial(right)):
                            raise ChangeError(denied)
                    if isinstance(step, Request):
                        effect = effects[step] = await requests.preview(self.cluster, step)
                        effect.warnings += owner_warnings(effect.live or {}, deleting=step.removes)
                        effect.warnings += await autoscaler_warnings(self.cluster, step.ref, effect)
                except KorvidError as error:
                    effects[step].problem = str(error)
            if progress:
                progress.checked += 1
                progress.changed()

        with plain_errors():
            async with trio.open_nursery() as nursery:
                for right in rights:
                    nursery.start_soon(review, right)
            async with trio.open_nursery() as nursery:
                for step in change.steps:
                    nursery.start_soon(look, step)
        problems = filter(None, [*(effect.problem for effect in effects.values()), change.problem])
        return attrs.evolve(proposal, effects=effects, problems=tuple(dict.fromkeys(problems)))

    async def _denial(self, right: Right) -> str:
        try:
            return await denial(self.cluster.api, *attrs.astuple(right, recurse=False))
        except KorvidError:
            return ""  # a server that cannot say still judges the request itself

    def _names(self, change: Change) -> tuple[str, ...]:
        deleted = [s.ref for s in change.steps if isinstance(s, Request) and s.method == "DELETE"]
        names = [ref.name for ref in deleted if not ref.resource.namespaced]
        if len(names) > _MOST_NAMES:
            names = [f"delete {len(names)} objects"]
        return tuple(filter(None, [change.confirm, *names, self.cluster.context.name if self.protected else ""]))

    async def _approval(self, proposal: Proposal) -> str:
        if self.skips_approvals:
            return "--skip-approvals"
        if await self._approver(proposal) is not True:
            raise Declined("declined")
        return self._approver_name

    async def _execute(self, proposal: Proposal, approver: str, progress: Progress) -> None:
        run = partial(self._step, proposal, approver, progress, trio.Semaphore(_AT_ONCE))
        for alongside, steps in itertools.groupby(proposal.change.steps, lambda step: step.alongside):
            for group in [list(steps)] if alongside else [[step] for step in steps]:
                with plain_errors():
                    async with trio.open_nursery() as nursery:
                        for step in group:
                            nursery.start_soon(run, step)
                if not all(step in progress.results for step in group):
                    return

    async def _step(
        self, proposal: Proposal, approver: str, progress: Progress, at_once: trio.Semaphore, step: Step
    ) -> None:
        record = partial(self._record, proposal, step, uuid.uuid4().hex, approver)
        announced = False
        backoff, deadline = Backoff(1, 5), trio.current_time() + (step.patience if isinstance(step, Request) else 0)
        try:
            while True:
                async with at_once:
                    if not announced:
                        await record(SENDING)
                        announced = True
                    progress.set(step, SENDING)
                    await self._attempt(step, proposal.effects[step], progress)
                if progress.states[step][0] != "waiting":
                    break
                if trio.current_time() >= deadline:
                    progress.set(step, Status.REFUSED, f"gave up waiting: {progress.states[step][1]}")
                    break
                await backoff.wait()
        except AuditError as error:
            progress.set(step, Status.REFUSED, f"{error}; it was not sent")
        finally:
            if announced:
                state, detail = progress.states[step]
                if state in (SENDING, "waiting"):
                    state = Status.UNKNOWN if state == SENDING else Status.CANCELLED
                    progress.set(step, state, detail := detail or "it was interrupted")
                try:
                    await record(state, detail)
                except AuditError as error:
                    progress.set(step, state, f"{detail} (its result was not recorded: {error})".strip())

    async def _attempt(self, step: Step, effect: Effect, progress: Progress) -> None:
        sent = trio.Event()
        try:
            if isinstance(step, Action):
                progress.results[step] = await step.run()
            else:
                with trio.move_on_after(_STEP_SECONDS, shield=True) as patience:
                    progress.results[step] = await requests.perform(self.cluster, step, effect, sent.set)
                if patience.cancelled_caught:
                    raise Unreachable("no answer in time")
            progress.set(step, Status.DONE)
        except KorvidError as error:
            code = error.code if isinstance(error, ApiError) else None
            if isinstance(step, Action):
                progress.set(step, Status.FAILED, explain(error))
            elif isinstance(error, ApiError) and code == step.wait_out:
                causes = [cause.get("message", "") for cause in error.status.get("causes", [])]
                progress.set(step, "waiting", "; ".join(causes) or str(error))
            elif sent.is_set() and (isinstance(error, Unreachable) or _may_have_landed(code, str(error))):
                progress.set(step, Status.UNKNOWN, f"{error}; it may or may not have happened, and was not sent again")
            else:
                progress.set(step, Status.REFUSED, str(error))

    async def _record_stopped(self, proposal: Proposal, status: Status, why: str) -> None:
        with contextlib.suppress(AuditError):  # nothing was done, so nothing hangs on this line
            await self._record(proposal, None, uuid.uuid4().hex, "", status, why)

    async def _record(
        self, proposal: Proposal, step: Step | None, key: str, approver: str, outcome: str, detail: str = ""
    ) -> None:
        change, context = proposal.change, self.cluster.context
        first = step or next(iter(change.steps), None)
        target = None
        if first and (ref := first.ref):
            effect = proposal.effects.get(first)
            uid = ref.uid or (effect.live["metadata"].get("uid", "") if effect and effect.live else "")
            kind = ref.resource
            target = Target(kind.group, kind.version, kind.plural, ref.namespace, ref.name, uid, ref.container)
        entry = Entry(
            version=VERSION,
            id=key,
            time=datetime.now(UTC).isoformat(timespec="milliseconds"),
            user=_login_name(),
            identity=context.identity,
            origin=proposal.origin,
            asker=_loggable(proposal.asker),
            approver=approver,
            skip_approvals=self._skip_flag,
            context=context.name,
            server=redact(context.server),
            change=_loggable(change.title),
            target=target,
            command=_loggable(step.command if step else change.command or (first.command if first else "")),
            outcome=outcome,
            detail=_loggable(detail),
        )
        with trio.CancelScope(shield=True):
            async with self._auditing:
                await in_thread(self.audit.append, entry)


def _loggable(text: str) -> str:
    text = redact(text).encode(errors="replace").decode()
    return text if len(text) <= 8000 else f"{text[:8000]}… ({len(text)} characters)"


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())


def _may_have_landed(code: int | None, message: str) -> bool:
    """A gateway's error or a timeout says nothing of what the server went on to do."""
    return code in (502, 503, 504) or (code == 500 and "time" in message.lower())


def _changes_nothing(step: Step, effect: Effect) -> bool:
    # A first apply, or an object that cannot be read, has no `before` and so always a diff.
    return isinstance(step, Request) and step.method in ("PATCH", "PUT") and bool(effect.after) and not effect.diff


def _summary(change: Change, progress: Progress) -> tuple[Status, str]:
    done, total = len(progress.results), len(change.steps)
    states = [(step, *progress.states[step]) for step in change.steps if step in progress.states]
    if done == total:
        return Status.DONE, f"done {next((detail for _, _, detail in states if detail), '')}".strip()
    count = f"{done} of {total} steps done; " if total > 1 else ""
    for status in (Status.UNKNOWN, Status.FAILED, Status.REFUSED):
        for step, state, detail in states:
            if state == status:
                which = f"{step.ref}: " if total > 1 and step.ref else ""
                return Status.FAILED if done and status is Status.REFUSED else status, f"{count}{which}{detail}"
    return Status.CANCELLED, f"{count}cancelled"
