"""The user's hotkeys and plugin programs: their keys, and running them."""

import contextlib
import shlex
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import attrs
import trio

from korvid.changes.change import Action, Change
from korvid.errors import KorvidError, did_you_mean
from korvid.k8s.resources import PODS, Ref
from korvid.k8s.units import quantity
from korvid.nursery.commands import Words, command
from korvid.plugins.setup import Input, Program, Section, Setup, Shortcut, names_view
from korvid.plugins.variables import Value, command_line, environment, fill
from korvid.text.lines import Line
from korvid.workspace.approvals import Job, permit
from korvid.workspace.dialogs import Choice, Field, Form, Picker
from korvid.workspace.keymap import Binding, Keymap
from korvid.workspace.session import Session
from korvid.workspace.views.table import TableView
from korvid.workspace.workspace import Call, Workspace

# korvid's default keys that are free in k9s, so that a k9s user's own take them with no `override`.
_YIELDING = {*"CDELMTUWX&|<>!", "ctrl t", "ctrl x", "ctrl p"}
_ABOUT_THE_ROW = ("NAME", "POD", "CONTAINER")


class UserKeymap(Keymap):
    """korvid's own key map, under the hotkeys and plugins of the focused pane's context."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._built_in = Keymap(workspace.commands, workspace.pane.session.settings.keybindings)
        self.all, self.problems = self._built_in.all, self._built_in.problems
        self._known: dict[object, dict[str, Binding]] = {}

    def lookup(self, key: str, tags: Iterable[str]) -> Binding | None:
        tags = tuple(tags)
        return self._added(tags, wait=True).get(key) or self._built_in.lookup(key, tags)

    def bindings(self, tags: Iterable[str]) -> list[Binding]:
        added = self._added(tags := tuple(tags), wait=False)
        return [*(each for each in self._built_in.bindings(tags) if each.key not in added), *added.values()]

    def rival(self, shortcut: Shortcut, tags: tuple[str, ...]) -> Binding | None:
        """The binding that keeps a shortcut from having its key in a view."""
        other = self._built_in.lookup(shortcut.key, tags)
        return other if other and (other.custom or not (shortcut.override or other.key in _YIELDING)) else None

    def _added(self, tags: tuple[str, ...], *, wait: bool) -> dict[str, Binding]:
        """A key waits for the plugins' files to be read; drawing does not."""
        session = self._workspace.pane.session
        whole = wait or "programs" in vars(session.part(Setup))
        if (key := (session.name, tags, whole)) not in self._known:
            self._known[key] = self._work_out(session, tags, whole)
        return self._known[key]

    def _work_out(self, session: Session, tags: tuple[str, ...], whole: bool) -> dict[str, Binding]:
        """By key: config.yaml's over k9s's, then a later one over an earlier."""
        setup, added = session.part(Setup), {}
        sections: list[Section[Any]] = [setup.hotkeys, setup.programs] if whole else [setup.hotkeys]
        found = [
            (section.sources[name], name, entry) for section in sections for name, entry in section.entries.items()
        ]
        for _, name, entry in sorted(found, key=lambda each: each[0] == Setup.NATIVE):
            if not entry.key:
                continue
            words = entry.description or name
            if not isinstance(entry, Program):
                spec = attrs.evolve(hotkey, help=words)
            elif _offered(session, entry, tags):
                spec = attrs.evolve(run, help=words, hint=words[:20], on=tags[:1])
            else:
                continue
            if not self.rival(entry, tags):
                added[entry.key] = Binding(entry.key, spec, name, custom=True)
        return added


def _in_scope(session: Session, program: Program, tags: tuple[str, ...]) -> bool:
    listed = "table" in tags or "object" in tags
    return listed and any(names_view(session, scope, tags) for scope in program.scopes)


def _offered(session: Session, program: Program, tags: tuple[str, ...]) -> bool:
    return _in_scope(session, program, tags) and not (program.dangerous and session.settings.readonly)


def _variables(call: Call) -> dict[str, Value | None]:
    view, context = call.view, call.session.cluster.context
    own = {
        "CONTEXT": context.name,
        "CLUSTER": context.cluster_name,
        "USER": context.user.get("as") or context.user_name,
        "GROUPS": ",".join(context.user.get("as-groups") or []),
    }
    texts = {"NAMESPACE": call.pane.namespaces[0] if len(call.pane.namespaces) == 1 else ""}
    columns, row = [], None
    if isinstance(view, TableView):
        view.chosen()  # finishes a filter that was typed ahead
        columns, row = view.columns, view.row
    if row:
        texts |= {"NAME": row.name, "NAMESPACE": row.namespace}
        texts |= {f"COL-{column.name.upper()}": column.text(row) for column in columns}
    if ref := view.current():
        texts |= {"NAME": ref.container or ref.name, "NAMESPACE": ref.namespace}
        texts |= {"POD": ref.name, "CONTAINER": ref.container} if ref.resource == PODS else {}
    if resource := ref.resource if ref else getattr(view, "resource", None):
        texts |= {"RESOURCE_GROUP": resource.group, "RESOURCE_VERSION": resource.version}
        texts |= {"RESOURCE_NAME": resource.plural}
    texts["FILTER"] = view.filter_text or texts.get("NAME", "")
    missing = () if row or ref else (*_ABOUT_THE_ROW, *(f"COL-{column.name.upper()}" for column in columns))
    return {
        **dict.fromkeys(missing),
        **{name: Value(text) for name, text in texts.items()},
        **{name: Value(text, own=True) for name, text in own.items()},
    }


@command("hotkey")
def hotkey(call: Call, name: Words) -> None:
    """Do what one of your hotkeys does."""

    def refuse(variable: str, value: Value, before: str) -> str:
        raise KorvidError(f"hotkey {name}: ${variable} is {value.text[:40]!r}, which could be read as syntax")

    setup = call.session.part(Setup)
    if not (found := setup.hotkeys.entries.get(name)):
        raise KorvidError(f"no hotkey {name!r}{did_you_mean(name, setup.hotkeys.entries)}")
    line = setup.expand(fill(found.command, _variables(call), refuse).lstrip(": "))
    if line.split()[:1] == ["hotkey"]:
        raise KorvidError(f"hotkey {name} cannot run a hotkey")
    call.workspace.send_line(line)


@command("run")
def run(call: Call, name: Words = Words("")) -> None:
    """Run one of your plugin programs on the cursor's row, or choose one."""
    session, workspace, programs = call.session, call.workspace, call.session.part(Setup).programs.entries
    if not name:
        choices = [
            Choice(each, partial(workspace.send, "run", name=each), program.description)
            for each, program in programs.items()
            if _offered(session, program, call.view.tags)
        ]
        workspace.open(Picker("Run a plugin", choices))
        return
    if not (program := programs.get(name)):
        raise KorvidError(f"no plugin {name!r}{did_you_mean(name, programs)}")
    if not _in_scope(session, program, call.view.tags):
        raise KorvidError(f"{name} is for {', '.join(program.scopes)}")
    variables, ref = _variables(call), call.view.current()

    def submit(typed: dict[str, str]) -> None:
        given = {f"INPUT_{each.name.upper()}": _checked(each, typed[each.name]) for each in program.inputs}
        session.start(partial(_run, call, name, program, ref, variables | given))

    # The gate's own dialog confirms, except where it would refuse.
    if program.inputs or (program.confirm and session.settings.readonly and not program.dangerous):
        text = program.description if program.inputs else f"Run {program.command} on {ref or 'this view'}?"
        workspace.open(Form(name, list(map(_field, program.inputs)), submit, text))
    else:
        submit({})


def _field(wanted: Input) -> Field:
    choices = {"bool": ("false", "true"), "dropdown": wanted.options}.get(wanted.type, ())
    return Field(wanted.name, wanted.default, choices, note=lambda _: wanted.label or wanted.description)


def _checked(wanted: Input, text: str) -> Value:
    if wanted.required and not text:
        raise KorvidError(f"{wanted.name} is required")
    if wanted.type == "number" and text and (quantity(text) is None or not text[-1].isdigit()):
        raise KorvidError(f"{wanted.name} must be a number, not {text!r}")
    return Value(text, own=True)


async def _run(call: Call, name: str, program: Program, ref: Ref | None, variables: dict[str, Value | None]) -> None:
    from korvid.plugins import children

    session, workspace, asker = call.session, call.workspace, f"plugin {name}"
    inherited = await children.child_environment(session)
    variables = variables | {"KUBECONFIG": Value(inherited["KUBECONFIG"], own=True)}
    first = command_line(program.command, program.args, variables, piped=bool(program.pipes))
    pipeline, exported = [first, *map(shlex.split, program.pipes)], inherited | environment(variables)
    line = " | ".join(map(shlex.join, pipeline))
    passed = [f"{key}={shlex.quote(text)}" for key, text in environment(variables).items() if key in line]
    line, title = " ".join([*passed, line]), f"run {name}" + (f" on {ref}" if ref else "")

    async def execute() -> str:
        if not program.background:
            await children.run_on_terminal(workspace, pipeline, exported)
            return ""
        with workspace.part(Running).listed(name):
            return await children.run_apart(pipeline, exported, keep_output=program.show_output)
        raise KorvidError(f"{name} was stopped")

    if program.confirm and not session.settings.readonly:
        job = Job(session, title, call.origin, asker)
        job.undoable = False
        job.start(Change(session.name, title, (Action(line, execute, ref),)), at_once=False)
        if not (outcome := await job.wait()).ok:
            return
        output = outcome.response
    else:
        with session.hold():
            await permit(session, title, ref, line, call.origin, asker=asker, reads_only=not program.dangerous)
            output = await execute()
    workspace.flash(output or f"{name}: done")


class Running:
    """The plugins that are running in the background."""

    def __init__(self, workspace: Workspace) -> None:
        self.scopes: dict[trio.CancelScope, str] = {}
        self._changed = workspace.redraw.fire
        workspace.hooks.badges.append(self._badge)

    def _badge(self) -> Line:
        return [("name", f"running {', '.join(self.scopes.values())[:24]} (:stop-plugins)")] if self.scopes else []

    @contextlib.contextmanager
    def listed(self, name: str) -> Iterator[None]:
        with trio.CancelScope() as scope:
            self.scopes[scope] = name
            self._changed()
            try:
                yield
            finally:
                del self.scopes[scope]


@command("stop-plugins")
def stop_plugins(call: Call) -> None:
    """End the plugin programs that are running in the background."""
    for scope in call.workspace.part(Running).scopes:
        scope.cancel()
