"""The debug form, and the badge of a pod that is being debugged."""

import contextlib
from functools import partial

import trio

from korvid.changes import debug as plans
from korvid.changes.debug import NODE_PROFILES, PROFILES, Debug
from korvid.changes.gate import Gate
from korvid.k8s.cluster import Manifest
from korvid.k8s.pods import containers_of
from korvid.k8s.resources import NODES, PODS, Ref
from korvid.k8s.rows import Key, Row
from korvid.k8s.store import Store
from korvid.nursery.commands import command
from korvid.workspace.approvals import begin
from korvid.workspace.columns import Column
from korvid.workspace.dialogs import Field, Form
from korvid.workspace.inside import default_container, enter_debug
from korvid.workspace.progress import read_then
from korvid.workspace.views.resources import Extension, ResourceView
from korvid.workspace.workspace import Call, Workspace

PRESETS = {
    "busybox": "small: sh, ps, wget, nc, nslookup",
    "nicolaka/netshoot": "network tools: tcpdump, dig, curl, ss",
    "ubuntu": "bash, and apt for the rest",
}
_MODES = {
    "ephemeral": "a container added to the running pod, until the pod goes",
    "copy": "a new pod like this one, which takes no traffic",
}
_NONE, _FULL_SCREEN, _PANE = "(none)", "full screen", "a pane"


class DebugBadge(Extension):
    """A column that is there only while some pod has a running debug container."""

    def __init__(self, view: ResourceView) -> None:
        self._view = view
        self._debugged: set[Key] = set()

    def columns(self, columns: list[Column]) -> list[Column]:
        if not self._debugged:
            return columns
        place = next((place + 1 for place, column in enumerate(columns) if column.name == "NAME"), 0)
        badge = Column("DEBUG", lambda row: "debug" * _is_debugged(row), style=lambda _: "mark", priority=1)
        return [*columns[:place], badge, *columns[place:]]

    async def run(self) -> None:
        with contextlib.ExitStack() as subscriptions:
            self._debugged.clear()
            for store in self._view.stores:
                subscriptions.enter_context(store.subscribed(partial(self._note, store)))
                self._debugged |= {key for key, row in store.rows.items() if _is_debugged(row)}
            self._view.rebuild_columns()
            await trio.sleep_forever()

    def _note(self, store: Store, keys: list[Key]) -> None:
        shown = bool(self._debugged)
        self._debugged.difference_update(keys)
        self._debugged.update(key for key in keys if _is_debugged(store.rows.get(key)))
        if shown != bool(self._debugged):
            self._view.rebuild_columns()


def _is_debugged(row: Row | None) -> bool:
    debuggers = row.detail.status.ephemeral_container_statuses if row and row.detail else ()
    return bool(debuggers) and any(each.state.running is not None for each in debuggers)


def install(workspace: Workspace) -> None:
    workspace.hooks.extensions.append(lambda view: DebugBadge(view) if view.resource == PODS else None)


@command(
    "debug", keys=["D"], on=["pods", "containers", "nodes"], hint="debug", targets=True, needs="create pods/attach"
)
def debug(call: Call, pane: bool | None = None) -> None:
    """Debug with an ephemeral container, a copy of the pod, or a pod on the node."""
    open_form(call, call.target, call.session.settings.debug.pane if pane is None else pane)


def open_form(call: Call, target: Ref, in_pane: bool, text: str = "") -> None:
    session, on_node = call.session, target.resource == NODES
    Gate(session.cluster, call.workspace.config).check_writable()
    images = list(dict.fromkeys([*session.settings.debug.images, *PRESETS]))

    def submit(values: dict[str, str]) -> None:
        mode = values.get("Mode", "node")
        container = values.get("Container" if mode == "copy" else "Target", "").replace(_NONE, "")
        image = values["Image"] if mode != "copy" else values["New image"]
        words = values["Command"] if mode != "copy" else values["New command"]
        choice = Debug(mode, image, container, values["Profile"], words, values.get("Namespace", ""))

        plans.checked(choice)
        job = begin(session, f"debug {target}", partial(plans.debug, session.cluster, target, choice), call.origin)

        async def enter() -> None:
            await enter_debug(session, await job.wait(), in_pane=values["Open in"] == _PANE)

        session.start(enter)

    def show(manifest: Manifest) -> None:
        def copying(values: dict[str, str]) -> bool:
            return values.get("Mode") == "copy"

        def adding(values: dict[str, str]) -> bool:
            return not copying(values)

        def about_image(name: str) -> str:
            return PRESETS.get(name, "type any image's name" if name else "empty: the container's own")

        fields = [
            Field("Image", choices=images, free=True, note=about_image, shown=adding),
            Field("Command", note=lambda text: "" if text else "empty: the image's own shell", shown=adding),
            Field("Profile", choices=list(PROFILES), note=(NODE_PROFILES if on_node else PROFILES).__getitem__),
            Field("Open in", _PANE if in_pane else _FULL_SCREEN, [_FULL_SCREEN, _PANE]),
        ]
        if on_node:
            fields.insert(3, Field("Namespace", next(iter(call.pane.namespaces), session.cluster.context.namespace)))
        else:
            containers = containers_of(manifest)
            wanted = target.container or default_container(manifest)
            containers.sort(key=lambda each: (each.name != wanted, each.role != "main"))
            running = [each.name for each in containers if each.phase == "running" and each.role != "ephemeral"]
            mains = [each.name for each in containers if each.role == "main"]
            sharing = {_NONE: "it shares only the pod's network"}
            changing = {_NONE: "all stay as they are, and a debugger is added"}
            fields[:0] = [
                Field("Mode", "ephemeral" if running else "copy", list(_MODES), note=_MODES.__getitem__),
                Field(
                    "Target",
                    choices=[*running, _NONE],
                    note=lambda name: sharing.get(name, "its processes show, and its files in /proc/PID/root"),
                    shown=adding,
                ),
                Field("Container", choices=[*mains, _NONE], note=lambda name: changing.get(name, ""), shown=copying),
                Field("New image", choices=["", *images], free=True, note=about_image, shown=copying),
                Field("New command", "sh", shown=copying),
            ]
        call.workspace.open(Form(f"Debug {target}", fields, submit, text))

    read_then(session, f"Debug {target}", partial(session.cluster.get, target), show)
