"""What a change is, and what became of it."""

import copy
import enum
import shlex
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import attrs

from korvid.errors import KorvidError
from korvid.k8s.api import JSON
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.resources import Ref, Resource
from korvid.nursery.commands import Origin
from korvid.text.lines import Line

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY = "application/apply-patch+yaml"


class ChangeError(KorvidError):
    """It cannot be planned or is not allowed. Nothing was changed."""


class Declined(ChangeError):
    """An approver may raise it, to say why."""


def _own_copy(body: Any) -> Any:
    """So that what is sent is what was previewed, whatever its author does next."""
    return copy.deepcopy(body)


@attrs.frozen(eq=False)
class Request:
    """One API write. The gate adds the UID, the field manager and the dry run.

    A POST with no subresource creates `ref`, whose name is then only shown.
    """

    method: str = attrs.field(validator=attrs.validators.in_(("POST", "PUT", "PATCH", "DELETE")))
    ref: Ref
    command: str  # the equivalent kubectl command; never with a Secret's value
    body: Any = attrs.field(default=None, converter=_own_copy, repr=False)  # of a DELETE: its DeleteOptions
    subresource: str = ""
    patch_type: str = MERGE
    dry_run: bool = True  # False for what depends on an earlier step
    alongside: bool = False  # runs beside neighbours that also say so, and its failure does not stop them
    wait_out: int = 0  # a refusal's code that means "not yet": it is asked again for `patience` seconds
    patience: float = 30
    base: Manifest | None = attrs.field(default=None, repr=False)  # what a merge patch was worked out from

    @property
    def content_type(self) -> str:
        return self.patch_type if self.method == "PATCH" else JSON

    @property
    def creates(self) -> bool:
        return self.method == "POST" and not self.subresource

    @property
    def removes(self) -> bool:
        return self.method == "DELETE" or self.subresource == "eviction"

    @property
    def needs(self) -> tuple["Right", ...]:
        verb = {"POST": "create", "PUT": "update"}.get(self.method, self.method.lower())
        name = "" if self.creates else self.ref.name
        return (Right(verb, self.ref.resource, self.ref.namespace, name, self.subresource),)


@attrs.frozen
class Right:
    verb: str
    resource: Resource
    namespace: str = ""
    name: str = ""
    subresource: str = ""


@attrs.frozen(eq=False)
class Action:
    """A step with no dry run, such as an upload or a program. `run` raises a KorvidError if it fails."""

    command: str  # exactly what will be done, as the dialog and the audit log show it
    run: Callable[[], Awaitable[Any]]
    ref: Ref | None = None
    needs: tuple[Right, ...] = ()
    alongside: bool = False


Step = Request | Action


@attrs.frozen
class Draft:
    """What `e` in the dialog edits: text goes to the editor, and named values to a form."""

    content: str | Mapping[str, str | int | bool | None] = attrs.field(repr=False)  # None: a number left out
    plan: Callable[[Any], Awaitable["Change"]]  # takes the edited content
    choices: Mapping[str, tuple[str, ...]] = attrs.Factory(dict)
    secret: bool = False  # never left in a file


@attrs.frozen(eq=False)
class Change:
    context: str
    title: str  # `scale deployment/web to 3`
    steps: tuple[Step, ...]
    notes: tuple[str, ...] = ()  # what else goes with it
    warnings: tuple[str, ...] = ()
    problem: str = ""  # why it cannot be approved as it stands
    command: str = ""  # one command for all of the steps, if there is one
    confirm: str = ""  # a name to type; the gate adds cluster-scoped deletes' and a protected context's
    irreversible: str = ""  # why undo cannot take it back, where the steps do not tell
    draft: Draft | None = None
    verify: Callable[[], Awaitable[str]] | None = None  # once it has settled: what is still wrong, if anything

    @property
    def targets(self) -> list[Ref]:
        return list(dict.fromkeys(step.ref for step in self.steps if step.ref))


@attrs.define(repr=False)
class Effect:
    """What the dry run says that one step would do. The manifests hold Secret values; the rest never does."""

    live: Manifest | None = None  # the object
    before: Manifest | None = None  # the object, or the subresource that is written
    after: Manifest | None = None
    diff: list[Line] = attrs.Factory(list)
    warnings: list[str] = attrs.Factory(list)
    problem: str = ""


@attrs.frozen
class Proposal:
    """What an approver is shown."""

    change: Change
    origin: Origin
    asker: str = ""  # which plugin, tool or host
    reason: str = ""
    effects: Mapping[Step, Effect] = attrs.field(factory=dict, repr=False)
    names: tuple[str, ...] = ()  # to be typed
    protected: bool = False
    problems: tuple[str, ...] = ()


class Status(enum.StrEnum):
    DONE = "done"
    UNCHANGED = "unchanged"  # it was so already, and nothing was sent
    DECLINED = "declined"  # or expired
    REFUSED = "refused"  # by the gate or the server; nothing was changed
    FAILED = "failed"  # an action, or some of the steps
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"  # sent, with no answer


@attrs.frozen
class Outcome:
    status: Status
    message: str
    proposal: Proposal = attrs.field(repr=False)  # as it was last shown: the user may have edited it
    results: Mapping[Step, Any] = attrs.field(factory=dict, repr=False)  # of the steps that were done
    approved: bool = False

    @property
    def ok(self) -> bool:
        return self.status in (Status.DONE, Status.UNCHANGED)

    @property
    def change(self) -> Change:
        return self.proposal.change

    @property
    def response(self) -> Any:
        """The server's answer to the last step that was done, or what its action returned."""
        return next((self.results[step] for step in reversed(self.change.steps) if step in self.results), None)


def kubectl(cluster: Cluster, namespace: str, *words: str) -> str:
    """A command line that would reach the same context as the same user."""
    user = cluster.context.user
    flags = [f"--context={cluster.context.name}", *([f"--as={user['as']}"] if user.get("as") else [])]
    flags += [f"--as-group={group}" for group in user.get("as-groups") or []]
    return shlex.join(["kubectl", *flags, *(("-n", namespace) if namespace else ()), *words])


def named(ref: Ref) -> str:
    """As kubectl takes it: `deployment.apps/web`."""
    return f"{ref.resource.kind.lower()}.{ref.resource.group}".rstrip(".") + f"/{ref.name}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
