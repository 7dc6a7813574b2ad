"""Everything on the screen as state, and the bus that changes it."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import trio

from korvid.config.settings import Config
from korvid.errors import KorvidError, explain
from korvid.k8s.kubeconfig import Context, Kubeconfig
from korvid.k8s.resources import Ref
from korvid.nursery.bus import Bus, Command, Delivery
from korvid.nursery.commands import CommandError, CommandTable, Origin, Spec
from korvid.nursery.supervise import Shared, Signal, Supervisor
from korvid.text.lines import Line
from korvid.workspace.dialogs import Dialog
from korvid.workspace.keymap import Keymap
from korvid.workspace.keys import KeyPress
from korvid.workspace.layout import Layout
from korvid.workspace.pane import Pane
from korvid.workspace.session import Session
from korvid.workspace.terminal import Terminal
from korvid.workspace.view import View

if TYPE_CHECKING:
    from korvid.workspace.address import Address
    from korvid.workspace.views.resources import Extension, ResourceView

T = TypeVar("T")
_FLASH_SECONDS = {"error": 12, "warn": 12}


@attrs.frozen
class Call:
    """What a handler acts on, as it was when the command was issued."""

    workspace: "Workspace"
    pane: Pane
    session: Session
    view: View
    targets: tuple[Ref, ...]
    origin: Origin

    @property
    def target(self) -> Ref:
        """For a command that takes one object: the only one marked, else the cursor's."""
        if len(self.targets) != 1:
            raise CommandError("that takes one object; Esc clears the marks" if self.targets else "nothing is selected")
        return self.targets[0]


@attrs.define
class Hooks:
    """Where features and plugins attach, in their `install(workspace)`."""

    badges: list[Callable[[], Line]] = attrs.Factory(list)  # at the right of the status line
    banners: list[Callable[[], Line]] = attrs.Factory(list)  # under the header; an empty one takes no room
    keys: list[Callable[[KeyPress], object]] = attrs.Factory(list)  # told of each key, before it acts
    views: dict[str, Callable[[Session, "Address"], View]] = attrs.Factory(dict)  # by resource name
    extensions: list[Callable[["ResourceView"], "Extension | None"]] = attrs.Factory(list)
    aliases: dict[str, str] = attrs.Factory(dict)  # a first word after `:`, and what it stands for
    denial: Callable[[Spec, View], str] = lambda spec, view: ""  # why the user may not run it, if that is known
    notes: list[tuple[str, str]] = attrs.Factory(list)  # a label and a fact, for `korvid doctor`
    on_start: list[Callable[[], object]] = attrs.Factory(list)  # when the command line named no view or namespace
    on_quit: list[Callable[[], object]] = attrs.Factory(list)


class Workspace:
    layout: Layout

    def __init__(
        self, config: Config, kubeconfig: Kubeconfig, impersonate: Callable[[Context], Context] = lambda same: same
    ) -> None:
        self.config, self.kubeconfig, self.impersonate = config, kubeconfig, impersonate
        self.terminal = Terminal()
        self.on_screen = False  # set before there is a terminal, so that the first list knows
        self.hooks = Hooks()
        self.redraw = Signal()
        self.quitting = trio.Event()
        self.tasks = Supervisor()  # for work that belongs to no one context
        self.sessions: Shared[str, Session] = Shared(
            self.tasks,
            lambda name: Session(self, impersonate(self.kubeconfig.context(name))),
            lambda session: session.cluster.run(),
            lambda _, error: self.report(error),
        )
        self.commands = CommandTable()
        self.keymap = Keymap(self.commands, {})
        self.bus = Bus(self.commands, self._bind, self.redraw.fire)
        self.panel: View | None = None  # at the right of all panes; whoever opens it runs its I/O
        self.panel_focused = False
        self.message: tuple[str, str] = ("", "")  # style, text
        self.message_until = 0.0
        self.warnings = list(config.warnings)
        self.typed: defaultdict[str, list[str]] = defaultdict(list)  # each prompt's history
        self._dialogs: list[Dialog] = []
        self._pane_numbers = itertools.count(1)
        self._parts: dict[Any, Any] = {}
        self._issued: Delivery | None = None

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.bus.run)
            nursery.start_soon(self.tasks.run)

    def part(self, make: Callable[["Workspace"], T]) -> T:
        """A feature's state across contexts, made on first use."""
        if make not in self._parts:
            self._parts[make] = make(self)
        part: T = self._parts[make]
        return part

    def new_pane(self, context: str, namespaces: Sequence[str] | None = None) -> Pane:
        """The caller shows a view in it and adds it to the layout."""
        lease = self.sessions.lease(context)
        scope = (lease.value.cluster.context.namespace,) if namespaces is None else tuple(namespaces)
        return Pane(next(self._pane_numbers), lease, scope)

    @property
    def pane(self) -> Pane:
        return self.layout.focus

    @property
    def view(self) -> View:
        """The view that gets the keys."""
        return self.panel if self.panel and self.panel_focused else self.pane.view

    @property
    def dialog(self) -> Dialog | None:
        self._dialogs = [dialog for dialog in self._dialogs if not dialog.closed]
        return self._dialogs[-1] if self._dialogs else None

    def open(self, dialog: Dialog) -> None:
        if covered := self.dialog:
            covered.painted_at = None
        self._dialogs.append(dialog)
        self.redraw.fire()

    def flash(self, text: str, style: str = "") -> None:
        """Say something in the status line for a few seconds."""
        self.message, self.message_until = (style, text), trio.current_time() + _FLASH_SECONDS.get(style, 5)
        self.redraw.fire()

    @property
    def shown_message(self) -> tuple[str, str]:
        return self.message if trio.current_time() < self.message_until else ("", "")

    def report(self, error: Exception) -> None:
        self.flash(explain(error), "error")

    def parse(self, line: str, origin: Origin = Origin.USER, pane: int | None = None) -> Command:
        """The command for a line as typed after `:`."""
        word, _, rest = line.strip().partition(" ")
        if word in self.hooks.aliases:
            word, _, rest = f"{self.hooks.aliases[word]} {rest}".strip().partition(" ")
        if word not in self.commands:
            word, rest = "view", f"{word} {rest}"
        return Command(word, self.commands[word].parse(rest), origin, pane)

    def send(self, name: str, /, **arguments: object) -> None:
        """Issue a command of the user's. Its error goes to the status line."""
        self._issued = self.bus.issue(Command(name, arguments, Origin.USER), self.report)

    def send_line(self, line: str) -> None:
        try:
            if line.strip():
                self._issued = self.bus.issue(self.parse(line), self.report)
        except KorvidError as error:
            self.report(error)

    async def press(self, key: KeyPress) -> None:
        """Act on a key, and return once the state that the next key depends on has changed."""
        if self.message[0] in ("error", "dim"):
            self.message_until = min(self.message_until, trio.current_time() + 1)
        try:
            for listener in self.hooks.keys:
                listener(key)
            if dialog := self.dialog:
                dialog.keypress(key)
            elif self.view.keypress(key):
                pass
            elif binding := self.keymap.lookup(key.name, self.view.tags):
                self.send(binding.spec.name, **binding.spec.parse(binding.arguments))
            elif key.pasted:
                self.flash("pasted text was ignored; open : or / first")
        except Exception as error:
            self.report(error)
        while self._issued:
            issued, self._issued = self._issued, None
            await issued.started.wait()
        self.redraw.fire()

    def _bind(self, spec: Spec, command: Command) -> Call:
        pane = (
            self.pane
            if command.pane is None
            else next((p for p in self.layout.panes if p.number == command.pane), None)
        )
        if pane is None:
            raise CommandError(f"there is no pane {command.pane}")
        view = self.view if command.origin is Origin.USER and command.pane is None else pane.view
        if not applies(spec, view):
            view = pane.view
        if not applies(spec, view):
            raise CommandError(f"{spec.name} does not apply to {view.title}")
        return Call(self, pane, pane.session, view, view.targets() if spec.targets else (), command.origin)


def applies(spec: Spec, view: View) -> bool:
    return not spec.on or not set(spec.on).isdisjoint(view.tags)
