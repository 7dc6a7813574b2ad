"""Finding Python plugins, and attaching them so that a fault in one stays in it."""

import functools
import importlib
import importlib.util
import inspect
import shutil
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from korvid.errors import KorvidError
from korvid.files import config_dir
from korvid.k8s.rows import Row
from korvid.nursery.commands import Spec
from korvid.nursery.supervise import first_error
from korvid.plugins.api import NAME, Plugin
from korvid.plugins.setup import names_view
from korvid.text.lines import Line, paragraph
from korvid.text.redact import redact
from korvid.workspace.columns import Column
from korvid.workspace.dialogs import Dialog
from korvid.workspace.keymap import key_name
from korvid.workspace.keys import KeyPress
from korvid.workspace.views.resources import Extension, ResourceView
from korvid.workspace.workspace import Workspace

if TYPE_CHECKING:
    from korvid.agent.scope import Scope
    from korvid.agent.tools.registry import Tool

GROUP = "korvid.plugins"
SHIPPED = {"helm": "korvid.plugins.helm"}


class Card(Dialog):
    """Any key closes it, and one that is not Esc or Enter goes on to do its work: typing ahead is not upset."""

    style = "error"
    hints = (("Esc", "close"),)

    def __init__(self, title: str, text: str) -> None:
        self.title, self._text = title, text

    def lines(self, width: int, height: int) -> list[Line]:
        return [*paragraph(self._text, width), [], [("dim", "The rest of korvid goes on. :plugins lists them all.")]]

    def keypress(self, key: KeyPress) -> None:
        self.close()


class Loaded:
    """One plugin in one workspace."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.name, self.source, self.fault = name, "", ""
        self.plugin: Plugin | None = None  # once it is attached
        self._workspace = workspace

    def fail(self, error: BaseException, doing: str) -> None:
        if isinstance(error, Exception):
            error = first_error(error)
        text = str(error)
        if not isinstance(error, KorvidError):
            frames = traceback.extract_tb(error.__traceback__)
            theirs = [each for each in frames if each.filename == self.source] or frames
            where = "" if isinstance(error, SyntaxError) else f" ({theirs[-1].filename}, line {theirs[-1].lineno})"
            text = f"{type(error).__name__}: {text}{where}"
        self.fault = redact(f"{doing}: {text}")[:2000]
        if (warning := f"plugin {self.name}: {self.fault}") not in self._workspace.warnings:
            self._workspace.warnings.append(warning)
        self._workspace.open(Card(f"plugin {self.name}", self.fault))

    def attach(self, plugin: object) -> None:
        """All of it, or nothing."""
        if not isinstance(plugin, Plugin):
            raise KorvidError("it has no manifest: `plugin = Plugin(NAME, api=1, provides=[...])`")
        if plugin.name != self.name:
            raise KorvidError(f"its manifest names it {plugin.name!r}")
        workspace = self._workspace
        specs = [self._guarded(spec) for spec, program in plugin.commands if not program or shutil.which(program)]
        names = [name for spec in specs for name in (spec.name, *spec.aliases)]
        for name in names:
            if name in workspace.commands or names.count(name) > 1:
                raise KorvidError(f"there is already a command {name!r}")
        tools = [_as_tool(function, writes) for function, writes in plugin.tools]

        async def offer(scope: "Scope") -> list["Tool"]:
            return tools

        for spec in specs:
            workspace.commands.add(spec)
        if tools:
            from korvid.agent.chat import tool_sources  # the agent is not loaded otherwise

            workspace.part(tool_sources).append(offer)
        workspace.hooks.extensions += [functools.partial(self._column, *column) for column in plugin.columns]
        self.plugin = plugin

    def _guarded(self, spec: Spec) -> Spec:
        def blame(error: BaseException) -> KorvidError:
            self.fail(error, f"command {spec.name}")
            return KorvidError(f"plugin {self.name}: {self.fault}")

        @functools.wraps(spec.handler)
        def now(*arguments: Any, **named: Any) -> Any:
            try:
                return spec.handler(*arguments, **named)
            except KorvidError:
                raise
            except (Exception, SystemExit) as error:
                raise blame(error) from error

        @functools.wraps(spec.handler)
        async def later(*arguments: Any, **named: Any) -> Any:
            try:
                return await spec.handler(*arguments, **named)
            except KorvidError:
                raise
            except (Exception, SystemExit) as error:
                raise blame(error) from error

        keys = {key_name(key): arguments for key, arguments in spec.keys.items()}
        return attrs.evolve(spec, keys=keys, handler=later if inspect.iscoroutinefunction(spec.handler) else now)

    def _column(self, kind: str, heading: str, text: Callable[[Row], object], view: ResourceView) -> Extension | None:
        told = False

        def cell(row: Row) -> str:
            nonlocal told
            try:
                return "" if (value := text(row)) is None else str(value)
            except (Exception, SystemExit) as error:
                if not told:
                    told = True
                    self.fail(error, f"column {heading}")
                return "<error>"

        return _Added(Column(heading, cell)) if names_view(view.session, kind, view.tags) else None


class _Added(Extension):
    def __init__(self, column: Column) -> None:
        self._column = column

    def columns(self, columns: list[Column]) -> list[Column]:
        return [*columns, self._column]


def _as_tool(function: Callable[..., Any], writes: bool) -> "Tool":
    from korvid.agent.tools.registry import Gate, tool

    if not inspect.iscoroutinefunction(function) or not function.__doc__:
        raise KorvidError(f"tool {function.__name__} must be an async function with a docstring")

    @functools.wraps(function)
    async def on_cluster(scope: "Scope", **arguments: Any) -> Any:
        return await function(scope.own if writes else scope.cluster, **arguments)

    return tool(Gate.WRITE if writes else Gate.READ)(on_cluster)


def in_folder() -> dict[str, Path]:
    folder = config_dir() / "plugins"
    packages = {path.parent.name: path for path in folder.glob("*/__init__.py")}
    found = packages | {path.stem: path for path in folder.glob("*.py")}
    return {name: path for name, path in sorted(found.items()) if NAME.fullmatch(name)}


def entry_points() -> dict[str, Any]:
    """Slow: it reads every installed package's metadata."""
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=GROUP)}


def _import(loaded: Loaded) -> object:
    name = loaded.name
    if name in SHIPPED:
        loaded.source, found = "shipped", importlib.import_module(SHIPPED[name])
    elif path := in_folder().get(name):
        loaded.source = str(path)
        spec = importlib.util.spec_from_file_location(f"korvid_plugin_{name}", path)
        assert spec and spec.loader
        found = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(found)
    elif entry := entry_points().get(name):
        loaded.source = entry.value
        found = entry.load()
    else:
        raise KorvidError(f"it is neither in {config_dir() / 'plugins'} nor an entry point of group {GROUP}")
    return getattr(found, "plugin", None) if inspect.ismodule(found) else found


def python_plugins(workspace: Workspace) -> list[Loaded]:
    """As `workspace.part(python_plugins)`: those that were enabled, whether or not they loaded."""
    return []


def load(workspace: Workspace, hosted: Sequence[Plugin]) -> None:
    """Nothing is imported, or even looked for, unless it is enabled."""

    def close_cards(key: KeyPress) -> None:
        while key.name not in ("esc", "enter") and isinstance(card := workspace.dialog, Card):
            card.close()

    workspace.hooks.keys.append(close_cards)
    settings = workspace.pane.session.settings.plugins
    enabled = [name for name in (*SHIPPED, *settings.enabled) if name not in settings.disabled]
    for name, given in (dict.fromkeys(enabled) | {plugin.name: plugin for plugin in hosted}).items():
        workspace.part(python_plugins).append(loaded := Loaded(workspace, name))
        loaded.source = "the host program" * bool(given)
        try:
            loaded.attach(given or _import(loaded))
        except (Exception, SystemExit) as error:
            loaded.fail(error, "not loaded")
