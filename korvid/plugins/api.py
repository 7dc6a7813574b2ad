"""All that a Python plugin imports from korvid. docs/plugins.md describes it."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar, get_args

from korvid.changes import plans
from korvid.changes.change import Action, Change, Outcome, Right
from korvid.changes.diff import diff_lines
from korvid.changes.fields import differences
from korvid.errors import KorvidError, did_you_mean, explain
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.resources import SECRETS, Ref
from korvid.k8s.rows import Row
from korvid.k8s.store import Query, Store
from korvid.k8s.units import timestamp
from korvid.nursery.commands import ANYONE, Origin, Spec, command
from korvid.nursery.supervise import Signal
from korvid.nursery.threads import in_thread
from korvid.text.lines import Line
from korvid.text.redact import redact, redact_object
from korvid.text.yamls import dump, load_all
from korvid.workspace.address import parse_namespaces
from korvid.workspace.approvals import Job
from korvid.workspace.columns import age_column, cell_column
from korvid.workspace.health import health_of
from korvid.workspace.session import Session
from korvid.workspace.views.manifest import YamlLines
from korvid.workspace.views.resources import freshness_status
from korvid.workspace.views.table import TableView
from korvid.workspace.views.text import TextView
from korvid.workspace.workspace import Call

__all__ = [
    "ANYONE",
    "API_VERSION",
    "SECRETS",
    "Action",
    "Call",
    "Change",
    "Cluster",
    "KorvidError",
    "Line",
    "Manifest",
    "Outcome",
    "Plugin",
    "Query",
    "Ref",
    "Right",
    "Row",
    "Session",
    "Signal",
    "Store",
    "TableView",
    "TextView",
    "age_column",
    "cell_column",
    "explain",
    "freshness_status",
    "health_of",
    "in_thread",
    "load_all",
    "masked_diff",
    "masked_yaml",
    "parse_namespaces",
    "plans",
    "redact",
    "run_program",
    "timestamp",
]

API_VERSION = 1
NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
Capability = Literal["commands", "columns", "panes", "tools"]
F = TypeVar("F", bound=Callable[..., Any])


class Plugin:
    """A plugin's manifest, and what it adds. Its module keeps it in a variable named `plugin`."""

    def __init__(self, name: str, *, api: int, provides: Iterable[Capability], description: str = "") -> None:
        if not isinstance(name, str) or not NAME.fullmatch(name):
            raise KorvidError(f"{name!r} cannot be a plugin's name: use lower-case letters, digits, - and _")
        if api != API_VERSION:
            raise KorvidError(f"{name} is written for plugin API {api!r}, and this korvid has {API_VERSION}")
        self.name, self.description = name, description
        self.provides = (provides,) if isinstance(provides, str) else tuple(provides)
        for word in self.provides:
            if word not in get_args(Capability):
                raise KorvidError(f"{name} cannot provide {word!r}{did_you_mean(str(word), get_args(Capability))}")
        self.commands: list[tuple[Spec, str]] = []  # with the program that each requires
        self.columns: list[tuple[str, str, Callable[[Row], object]]] = []  # kind, heading, text
        self.tools: list[tuple[Callable[..., Awaitable[Any]], bool]] = []  # with whether it writes

    def command(self, name: str, *, requires: str = "", **options: Any) -> Callable[[F], F]:
        """Add `def handler(call, ...)` as a command. With `requires`, only if that program is installed."""
        return self._adding("commands", lambda each: self.commands.append((command(name, **options)(each), requires)))

    def column(self, heading: str, *, on: str) -> Callable[[F], F]:
        """Add `def text(row)` as a column of a kind's table. It must be quick, and do no I/O."""
        return self._adding("columns", lambda text: self.columns.append((on, heading.upper(), text)))

    def pane(self, name: str, *, columns: Sequence[str] = (), keys: Iterable[str] = ()) -> Callable[[F], F]:
        """Add `:NAME`, which runs `async def fill(view)` while it is in front. It publishes rows, or else lines."""

        def add(fill: Callable[[Any], Awaitable[object]]) -> None:
            if not inspect.iscoroutinefunction(fill):
                raise KorvidError(f"pane {name} must be an async function")

            def show(call: Call) -> None:
                view = _Table(call.session, name, columns) if columns else _Text(call.session, name)
                view.address, view.fill = name, lambda: fill(view)
                call.pane.show(view)

            show.__doc__, show.__module__ = fill.__doc__ or f"Show {name}.", fill.__module__
            self.commands.append((command(name, keys=keys, origins=ANYONE)(show), ""))

        return self._adding("panes", add)

    def tool(self, *, writes: bool = False) -> Callable[[F], F]:
        """Offer `async def name(cluster, ...)` to the agent. It returns text or data; with `writes`, a Change."""
        return self._adding("tools", lambda function: self.tools.append((function, writes)))

    def settings(self, session: Session) -> Any:
        """What config.yaml has under `plugins.settings.NAME`, with every scalar as text."""
        return session.settings.plugins.settings.get(self.name, {})

    async def propose(
        self, source: Call | Session, change: Change | Callable[[], Awaitable[Change]], title: str = ""
    ) -> Outcome:
        """Take a change through the gate. Only the call of a user's command opens the dialog; else it waits."""
        session, origin = (source.session, source.origin) if isinstance(source, Call) else (source, Origin.PLUGIN)
        job = Job(session, change.title if isinstance(change, Change) else title, origin, f"plugin {self.name}")
        job.start(change, at_once=False)
        return await job.wait()

    def _adding(self, capability: Capability, add: Callable[[Any], object]) -> Callable[[F], F]:
        if capability not in self.provides:
            raise KorvidError(f"{self.name} adds {capability}, which its manifest's `provides` does not list")

        def decorate(function: F) -> F:
            add(function)
            return function

        return decorate


class _Table(TableView):
    fill: Callable[[], Awaitable[object]]
    settled = False

    def __init__(self, session: Session, name: str, headings: Sequence[str]) -> None:
        super().__init__(session, [cell_column(heading.upper(), place) for place, heading in enumerate(headings)])
        self.title, self.tags = name, (name, "table")

    async def run(self) -> None:
        await self.fill()
        self.settled = True
        self.changed()

    def publish(self, rows: Iterable[Row]) -> None:
        super().publish(rows)
        self.settled = True
        self.changed()


class _Text(TextView):
    fill: Callable[[], Awaitable[object]]

    async def run(self) -> None:
        await self.fill()
        self.settled = True
        self.changed()


async def run_program(session: Session, argv: Sequence[str], environment: Mapping[str, str] | None = None) -> str:
    """Run a program on the session's context and identity, and return the end of its output. For an `Action`."""
    from korvid.plugins.children import child_environment, run_apart

    return await run_apart([argv], await child_environment(session) | dict(environment or {}))


def masked_yaml(data: Any) -> Sequence[Line]:
    """As coloured YAML, with what is like a credential masked."""
    return YamlLines(dump(redact_object(data)))


def masked_diff(before: Manifest, after: Manifest) -> list[Line]:
    """What differs. Of what is like a credential, only that it does."""
    old, new = redact_object(before), redact_object(after)
    shown = {path for path, _, _ in differences(old, new)}
    hidden = [path for path, _, _ in differences(before, after) if path not in shown]
    return diff_lines(old, new) + [[("name", path), ("warn", "  changed (masked)")] for path in hidden]
