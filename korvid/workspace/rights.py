"""What the user may not do, known beforehand, from one rules review for each namespace."""

import math
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

import attrs
import msgspec
import trio

from korvid.diagnose.rbac import Action, Rule
from korvid.errors import KorvidError
from korvid.k8s.errors import missing_permission
from korvid.nursery.commands import Spec
from korvid.workspace.session import Session
from korvid.workspace.view import View

_KEPT_SECONDS = 300
_RETRY_SECONDS = 30
_WRITES = ("create", "update", "patch", "delete")
_ONLY_READ = ("forward", "download")  # though the right that they take is to create


@attrs.frozen
class _Rules:
    resource_rules: tuple[Rule, ...] = ()
    incomplete: bool = True  # an authoriser that cannot list its rules has a say, as on managed clusters


class Rights:
    """One for each session. What cannot be found out counts as allowed: the server has the last word."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._answers: dict[Hashable, tuple[float, Any]] = {}  # when it expires, and the answer
        self._asking = trio.Lock()
        self._busy = False

    def known_denial(self, action: Action) -> str:
        """Never waits. It asks for what it does not know, one question at a time, and then for a frame."""
        denial, question = self._look(action)
        if question and not self._busy:
            self._busy = True
            self._session.start(lambda: self._learn(action))
        return denial

    async def denial(self, action: Action) -> str:
        async with self._asking:
            while question := self._look(action)[1]:
                await question()
        return self._look(action)[0]

    async def _learn(self, action: Action) -> None:
        await self.denial(action)
        self._busy = False
        self._session.workspace.redraw.fire()

    def _look(self, action: Action) -> tuple[str, Callable[[], Awaitable[None]] | None]:
        """The answer so far, and the question that would improve it."""
        assert action.resource
        # A namespace's review includes the cluster-wide rules.
        namespace = action.namespace or self._session.cluster.context.namespace
        expires, rules = self._answers.get(namespace, (-math.inf, None))
        question = (lambda: self._ask_rules(namespace)) if expires < trio.current_time() else None
        if rules is None or any(rule.allows(action) for rule in rules.resource_rules):
            return "", question
        if rules.incomplete:
            on_any = attrs.evolve(action, name="")
            expires, allowed = self._answers.get(on_any, (-math.inf, True))
            if expires < trio.current_time():
                question = lambda: self._ask_access(on_any)  # noqa: E731
            if allowed:
                return "", question
        what = f"{action.resource.plural}/{action.part}".rstrip("/")
        return missing_permission(action.verb, what, action.namespace), question

    async def _ask_rules(self, namespace: str) -> None:
        status = await self._review("SelfSubjectRulesReview", {"namespace": namespace})
        rules = status and _Rules(
            msgspec.convert(status.get("resourceRules") or (), tuple[Rule, ...]), bool(status.get("incomplete"))
        )
        self._keep(namespace, rules or None, answered=bool(status))

    async def _ask_access(self, action: Action) -> None:
        status = await self._review("SelfSubjectAccessReview", action.attributes)
        self._keep(action, status.get("allowed", True), answered=bool(status))

    def _keep(self, question: Hashable, answer: object, *, answered: bool) -> None:
        self._answers[question] = trio.current_time() + (_KEPT_SECONDS if answered else _RETRY_SECONDS), answer

    async def _review(self, kind: str, spec: dict[str, Any]) -> dict[str, Any]:
        try:
            return await self._session.cluster.api.review(kind, spec)
        except KorvidError:
            return {}


def denial_of(spec: Spec, view: View) -> str:
    """Why a command would be refused on the object under the cursor, if that is known."""
    if not spec.needs or not (ref := view.current()):
        return ""
    verb, _, what = spec.needs.partition(" ")
    if verb in _WRITES and spec.name not in _ONLY_READ and view.session.settings.readonly:
        return "read-only mode"
    kind, _, part = what.partition("/")
    resource = view.session.cluster.discovery.lookup(kind) if kind else ref.resource
    if resource is None or not resource.plural or (resource.namespaced and not ref.namespace):
        return ""
    name, namespace = ref.name if resource == ref.resource else "", ref.namespace if resource.namespaced else ""
    return view.session.part(Rights).known_denial(Action(verb, resource, part, name, namespace))
