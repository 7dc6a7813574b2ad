"""The agent's commands. Imported at start-up, so it loads the agent itself on first use."""

import contextlib
from functools import partial
from typing import TYPE_CHECKING, Any

import attrs

from korvid.agent import routines
from korvid.agent.switches import NO_PROVIDER, unavailable
from korvid.files import state_dir, write_private
from korvid.k8s.resources import PODS, SERVICES, WORKLOADS
from korvid.nursery.commands import ANYONE, Origin, Words, command
from korvid.nursery.threads import in_thread
from korvid.text.lines import Line
from korvid.workspace.address import Address
from korvid.workspace.commands.navigating import show
from korvid.workspace.keymap import key_label
from korvid.workspace.keys import KeyPress
from korvid.workspace.session import Session
from korvid.workspace.views.resources import ResourceView
from korvid.workspace.views.table import TableView
from korvid.workspace.workspace import Call, Workspace

if TYPE_CHECKING:
    from korvid.agent.panel import Panel

_ENDINGS = {"done": ("ok", "✓"), "paused": ("warn", "○"), "failed": ("error", "✗")}
# Keys that only show, hide or scroll the panel leave the screen to the agent.
_PANEL_KEYS = ("esc", "page up", "page down")


@attrs.define
class _Opened:
    workspace: Workspace
    panel: "Panel | None" = None


def _panel(workspace: Workspace) -> "Panel":
    from korvid.agent.panel import Panel

    opened = workspace.part(_Opened)
    opened.panel = opened.panel or Panel(workspace)
    return opened.panel


@command("ai", keys=["ctrl a"], aliases=["agent"], hint="agent", origins=frozenset({Origin.USER, Origin.HOST}))
def ai(call: Call, words: Words = Words("")) -> None:
    """Show or hide the agent, or give it a question, E1, evidence, payload, stop, continue, compact or clear."""
    workspace, panel = call.workspace, _panel(call.workspace)
    if not words and workspace.view is panel:
        workspace.panel, workspace.panel_focused = None, False
    elif not (words and panel.obey(words)):
        workspace.panel, workspace.panel_focused = panel, True
        if words and not panel.chat.unavailable:
            panel.chat.ask(workspace.pane, words)


@command("ask-why", keys=["X"], on=["object"], targets=True)
def ask_why(call: Call) -> None:
    """Ask the agent what is wrong with this, attaching its findings, spec, events, log and owners."""
    workspace, panel, ref = call.workspace, _panel(call.workspace), call.target
    workspace.panel, workspace.panel_focused = panel, True
    if not panel.chat.unavailable:
        which: dict[str, Any] = {"kind": ref.resource.name, "name": ref.name, "namespace": ref.namespace}
        attach = [(tool, which) for tool in ("diagnose", "get_resource", "get_events", "get_owner_chain")]
        if ref.resource in (PODS, SERVICES, *WORKLOADS):
            attach.append(("get_logs", which | {"container": ref.container}))
        panel.chat.ask(call.pane, f"What is wrong with {ref}?", attach)


@command("locate", origins=ANYONE)
def locate(call: Call, kind: str, name: str, namespace: str = "") -> None:
    """Put the cursor on an object, opening the table of its kind if need be."""
    view, key = call.pane.view, (namespace, name)
    resource = call.session.cluster.discovery.lookup(kind)
    if not namespace and resource and resource.namespaced and len(call.pane.namespaces) == 1:
        key = (call.pane.namespaces[0], name)
    if not (isinstance(view, ResourceView) and view.resource == resource and view.index.place(key) is not None):
        show(call.pane, Address(kind, (namespace,) if namespace else None))
    if isinstance(table := call.pane.view, TableView):
        table.select(key)


def key_of(workspace: Workspace, name: str) -> str:
    keys = (each.key for each in workspace.keymap.bindings(["object"]) if each.spec.name == name)
    return next(map(key_label, keys), f":{name}")


def _idle_badge(session: Session) -> Line:
    if unavailable(session.workspace.config, session.name):
        return []
    agent = session.settings.agent.with_environment()
    return [("key", key_of(session.workspace, "ai")), ("dim", f" ai {(agent.model or agent.provider)[-24:]}")]


def _badge(workspace: Workspace) -> Line:
    panel = workspace.part(_Opened).panel
    if not panel or not (panel.chat.doing or panel.chat.unseen):
        return workspace.pane.session.part(_idle_badge)
    from korvid.agent.budget import short

    chat = panel.chat
    spent = f" {short(chat.conversation.budget.spent.tokens)}" if chat.conversation else ""
    if chat.doing:
        return [("warn", f"ai ● {'approval pending' if chat.proposing else 'working'}{spent}")]
    style, mark = _ENDINGS[chat.unseen]
    return [(style, f"ai {mark} {chat.unseen}{spent}")]


def _take_the_screen_back(workspace: Workspace, key: KeyPress) -> None:
    if not (panel := workspace.part(_Opened).panel):
        return
    binding = workspace.keymap.lookup(key.name, workspace.view.tags)
    harmless = (binding and binding.spec.name == "ai") or (workspace.view is panel and key.name in _PANEL_KEYS)
    if workspace.dialog or not harmless:
        for session in workspace.sessions.values():
            session.part(type(panel.chat)).driver.release()


def _hint_once(workspace: Workspace) -> None:
    async def hint() -> None:
        seen = state_dir() / "agent-hint.json"
        if not seen.exists() and not workspace.message[1]:
            workspace.flash("korvid has an agent, which needs a model: :ai shows how to set one up", "dim")
            with contextlib.suppress(OSError):  # it will only be said again
                await in_thread(write_private, seen, b'{"version": 1}\n')

    if unavailable(workspace.config, workspace.pane.session.name) == NO_PROVIDER:
        workspace.tasks.start(hint, workspace.report)


def install(workspace: Workspace) -> None:
    routines.install(workspace)
    hooks, session = workspace.hooks, workspace.pane.session
    hooks.badges.append(partial(_badge, workspace))
    hooks.keys.append(partial(_take_the_screen_back, workspace))
    hooks.on_start.append(partial(_hint_once, workspace))
    if reason := unavailable(workspace.config, session.name):
        hooks.notes.append(("agent", reason))
    else:
        agent = session.settings.agent.with_environment()
        hooks.notes.append(("agent", f"{agent.provider} {agent.model}"))
