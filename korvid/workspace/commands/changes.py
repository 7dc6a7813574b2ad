"""The everyday writes, and reviewing, cancelling and undoing them."""

from collections.abc import Awaitable, Callable
from functools import partial

from korvid.changes import drain as draining
from korvid.changes import plans
from korvid.changes.change import Change, ChangeError, Draft, counted
from korvid.changes.history import ROLLING
from korvid.changes.undo import CannotUndo, undo
from korvid.k8s.nested import dig
from korvid.k8s.resources import Ref
from korvid.nursery.commands import ANYONE, CommandError, Origin, command
from korvid.text.lines import Line
from korvid.workspace.approvals import Approvals, Job, begin
from korvid.workspace.views.changes import HistoryView, ProgressView
from korvid.workspace.views.table import TableView
from korvid.workspace.workspace import Call, Workspace

PROPOSERS = ANYONE - {Origin.AGENT}  # the agent has tools of its own, which wait for the outcome
_ROLLING = [resource.name for resource in ROLLING]
_WITH_IMAGES = [*_ROLLING, "cronjobs.batch", "pods", "containers"]


def install(workspace: Workspace) -> None:
    def banner() -> Line:
        if workspace.pane.session.protected:
            return [("warn", " --skip-approvals is ignored in this protected context")]
        return [("danger", " --skip-approvals: changes are sent without asking ")]

    workspace.hooks.badges.append(workspace.part(Approvals).badge)
    if workspace.config.skip_approvals:
        workspace.hooks.banners.append(banner)


def _targets(call: Call) -> tuple[Ref, ...]:
    if not call.targets:
        raise CommandError("nothing is selected")
    return call.targets


def _title(verb: str, refs: tuple[Ref, ...]) -> str:
    return f"{verb} {refs[0] if len(refs) == 1 else counted(len(refs), 'object')}"


async def _for_all(verb: str, refs: tuple[Ref, ...], plan: Callable[[Ref], Awaitable[Change]]) -> Change:
    return plans.combined(_title(verb, refs), [await plan(ref) for ref in refs])


def _each(call: Call, verb: str, plan: Callable[[Ref], Awaitable[Change]]) -> Job:
    refs = _targets(call)
    return begin(call.session, _title(verb, refs), partial(_for_all, verb, refs, plan), call.origin)


def _user_only(call: Call, usage: str) -> None:
    if call.origin is not Origin.USER:
        raise CommandError(f"usage: {usage}")


@command("delete", keys=["ctrl d"], on=["object"], origins=PROPOSERS, hint="delete", targets=True, needs="delete")
def delete(call: Call, grace: int | None = None, cascade: str = "background") -> Job:
    """Delete the object or the marked ones; `grace=SECONDS`, `cascade=foreground` or `orphan`."""
    refs = _targets(call)
    if any(ref.container for ref in refs):
        raise CommandError("a container cannot be deleted; go back to its pod")
    plan = partial(plans.delete, call.session.cluster, refs, grace, cascade)
    return begin(call.session, _title("delete", refs), plan, call.origin)


@command(
    "scale",
    keys=["s"],
    on=["scalable", *_ROLLING[:2]],
    origins=PROPOSERS,
    hint="scale",
    targets=True,
    needs="patch /scale",
)
def scale(call: Call, replicas: int | None = None) -> Job:
    """Set the number of replicas."""
    cluster, refs = call.session.cluster, _targets(call)

    async def plan(replicas: int) -> Change:
        return await _for_all("scale", refs, lambda ref: plans.scale(cluster, ref, replicas))

    if replicas is not None:
        return begin(call.session, _title("scale", refs), partial(plan, replicas), call.origin)
    _user_only(call, "scale REPLICAS")
    # From the row, so that the form is there for the very next key.
    built_in = refs[0].resource.group in ("", "apps")  # READY or DESIRED follows the name
    shown = call.view.chosen()[0].cells[1:2] if built_in and isinstance(call.view, TableView) else ()
    now = "".join(shown).rpartition("/")[2]
    draft = Draft({"replicas": int(now) if now.isdecimal() else None}, lambda values: plan(**values))
    return begin(call.session, _title("scale", refs), draft, call.origin)


@command("restart", keys=["r"], on=_ROLLING, origins=PROPOSERS, hint="restart", targets=True, needs="patch")
def restart(call: Call) -> Job:
    """Replace the pods, as a rollout."""
    return _each(call, "restart", partial(plans.restart, call.session.cluster))


@command("set-image", keys=["i"], on=_WITH_IMAGES, origins=PROPOSERS, targets=True, needs="patch")
def set_image(call: Call, image: str = "", container: str = "") -> Job:
    """Set a container's image."""
    cluster = call.session.cluster
    if image:
        return _each(call, "set the image of", lambda ref: plans.set_image(cluster, ref, image, container))
    _user_only(call, "set-image IMAGE [CONTAINER]")
    ref = call.target

    async def ask() -> Draft:
        containers = plans.containers_in(await cluster.get(ref))
        images = {name: each.get("image", "") for name, each in containers.items() if ref.container in ("", name)}

        return Draft(images, lambda values: plans.set_images(cluster, ref, values))

    return begin(call.session, f"set the image of {ref}", ask, call.origin)


@command("history", keys=["h"], on=_ROLLING, origins=ANYONE, hint="history", targets=True)
def history(call: Call) -> None:
    """List the revisions; Enter rolls back to one."""
    call.pane.show(HistoryView(call.session, call.target))


@command("rollback", on=[*_ROLLING, "history"], origins=PROPOSERS, targets=True, needs="patch")
def rollback(call: Call, revision: int = 0) -> Job:
    """Return to a revision; by default the one before."""
    return _each(call, "roll back", lambda ref: plans.rollback(call.session.cluster, ref, revision))


@command(
    "trigger",
    keys=["t"],
    on=["cronjobs.batch"],
    origins=PROPOSERS,
    hint="trigger",
    targets=True,
    needs="create jobs.batch",
)
def trigger(call: Call) -> Job:
    """Run the CronJob now."""
    return _each(call, "trigger", partial(plans.trigger, call.session.cluster))


@command(
    "suspend",
    keys=["x"],
    on=["cronjobs.batch", "jobs.batch"],
    origins=PROPOSERS,
    hint="suspend",
    targets=True,
    needs="patch",
)
def suspend(call: Call, suspended: bool | None = None) -> Job:
    """Suspend it, or resume it if it is suspended."""
    cluster = call.session.cluster

    async def plan(ref: Ref) -> Change:
        wanted = not dig(await cluster.get(ref), "spec", "suspend") if suspended is None else suspended
        return await plans.suspend(cluster, ref, wanted)

    return _each(call, "suspend or resume", plan)


@command("cordon", keys=["c"], on=["nodes"], origins=PROPOSERS, hint="cordon", targets=True, needs="patch")
def cordon(call: Call) -> Job:
    """Keep new pods off the node."""
    return _each(call, "cordon", partial(plans.cordon, call.session.cluster))


@command("uncordon", keys=["u"], on=["nodes"], origins=PROPOSERS, hint="uncordon", targets=True, needs="patch")
def uncordon(call: Call) -> Job:
    """Let pods onto the node again."""
    return _each(call, "uncordon", lambda ref: plans.cordon(call.session.cluster, ref, False))


@command("drain", keys=["r"], on=["nodes"], origins=PROPOSERS, hint="drain", targets=True, needs="patch")
def drain(
    call: Call, force: bool = False, delete_emptydir_data: bool = False, grace: int | None = None, timeout: int = 1800
) -> Job:
    """Cordon the node and evict its pods, after showing the plan."""
    plan = partial(draining.drain, call.session.cluster, call.target, force, delete_emptydir_data, grace, timeout)
    job = begin(call.session, f"drain {call.target}", plan, call.origin)

    def show_progress() -> None:
        if call.pane.session is call.session and call.pane in call.workspace.layout.panes:
            call.pane.show(ProgressView(job))

    job.on_approval = show_progress
    return job


@command("review", keys=["ctrl g"])
def review(call: Call) -> None:
    """Open the oldest change that waits for approval."""
    if not (pending := call.workspace.part(Approvals).pending):
        raise CommandError("no change is waiting for approval")
    pending[0].invite()


def _under_way(call: Call) -> Job:
    jobs = [job for job in call.workspace.part(Approvals).jobs if job.progress.approved]
    if isinstance(call.view, ProgressView):
        jobs = [job for job in jobs if job is call.view.job]
    if not jobs:
        raise CommandError("no change is under way")
    return next((job for job in reversed(jobs) if not job.outcome), jobs[-1])


@command("progress")
def progress(call: Call) -> None:
    """Show each step of the change that is under way."""
    call.pane.show(ProgressView(_under_way(call)))


@command("cancel")
def cancel(call: Call) -> None:
    """Stop the change that is under way. What was sent stays done."""
    job = _under_way(call)
    job.cancel()
    if job.outcome:
        call.workspace.flash(f"{job.title} was already sent; it is no longer followed")


@command("undo")
def undo_last(call: Call) -> Job:
    """Propose the inverse of the last change that was made in this context."""
    made = call.workspace.part(Approvals).made
    if not (mine := [outcome for outcome in made if outcome.change.context == call.session.name]):
        raise CommandError(f"no change to undo in {call.session.name}")

    def forget() -> None:
        made[:] = [outcome for outcome in made if outcome is not mine[-1]]

    async def plan() -> Change:
        try:
            return await undo(call.session.cluster, mine[-1])
        except CannotUndo as error:
            forget()
            earlier = f". :undo again goes on to {mine[-2].change.title!r}" if len(mine) > 1 else ""
            raise ChangeError(f"{error}{earlier}") from None

    job = begin(call.session, "undo", plan, call.origin)
    job.undoable = False
    job.on_outcome = lambda outcome: forget() if outcome.ok else None
    return job
