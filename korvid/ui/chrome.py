"""The lines around the views: header, titles, error cards, status and key hints."""

from collections.abc import Iterable

from korvid.errors import explain
from korvid.k8s.errors import Forbidden
from korvid.nursery.commands import Spec
from korvid.text.lines import Line, fit_line, line_width, paragraph, restyle, spread
from korvid.workspace.keymap import key_label
from korvid.workspace.pane import Pane
from korvid.workspace.view import View
from korvid.workspace.workspace import Workspace

_MESSAGE_LINES = 3
# Hinted first wherever they apply: on a narrow screen, looking comes before changing.
_FIRST = ("next-pane", "logs", "why", "describe", "back", "problems", "shell", "search")
_ALWAYS = ("help", "prompt")  # the way to everything else is never dropped


def header(workspace: Workspace, width: int) -> list[Line]:
    pane = workspace.pane
    session = pane.session
    flags: Line = [("bold", " PROTECTED")] if session.protected else []
    flags += [("warn", " READ-ONLY")] if session.settings.readonly else []
    left: Line = [("title", " korvid"), *flags, ("dim", "  ctx "), ("bold", session.name)]
    left += [("dim", "  ns "), ("bold", ",".join(pane.namespaces) or "all")]
    left += [("dim", "  user "), ("", session.cluster.context.identity)]
    right: Line = []
    for number, name in enumerate(["all", *session.favorites[:9]]):
        entry = [("key", f" {number}"), ("dim", f" {name} ")]
        if line_width(left + right + entry) < width and "table" in pane.view.tags:
            right += entry
    line = spread(left, right, width)
    line = [("danger", text) for _, text in line] if session.protected else [(f"header {s}", t) for s, t in line]
    return [line, *filter(None, (banner() for banner in workspace.hooks.banners))]


def title(workspace: Workspace, pane: Pane | None, view: View, width: int) -> Line:
    several = len(workspace.layout.panes) > 1
    focused = view is workspace.view
    rule = "border" if focused else "dim"
    name: Line = [("title" + (" reverse" if several or workspace.panel else "") if focused else "", f" {view.title} ")]
    if pane and several:
        if len({each.session.name for each in workspace.layout.panes}) > 1:
            name.insert(0, ("danger" if pane.session.protected else "bold", f" @{pane.session.name}"))
        name.insert(0, ("key" if focused else "dim", f" {pane.number}"))
        if pane.following:
            name.append(("dim", f"[follows {pane.following.leader.number}] "))
        if workspace.layout.zoomed:
            name.append(("warn", "[zoom] "))
    if pane and pane.mark:
        name.insert(0, ("mark", f" [{pane.mark}]"))
        rule = "mark"
    if view.filter_text:
        name.append(("warn", f"/{view.filter_text} "))
    status = [] if view.error else view.status()
    if status := [span for span in status if span[1]]:
        status = [(status[0][0], status[0][1].lstrip()), *status[1:], ("", " ")]
    # What is stale or partial matters more than the end of a long title.
    room = max(width - 1 - line_width(status), min(width // 2, 32))
    if line_width(name) > room:
        name = [*fit_line(name, max(room - 1, 0)), ("", " ")]
    line = [(rule, "─"), *name, *status]
    return [*line, (rule, "─" * (width - line_width(line)))]


def error_card(error: Exception, width: int, pane: Pane | None) -> list[Line]:
    ways = ["Ctrl-R retries", *(["Esc goes back"] if pane and len(pane.history) > 1 else [])]
    if isinstance(error, Forbidden) and pane and not pane.namespaces:
        ways.append(f":ns {pane.session.cluster.context.namespace} keeps to one namespace")
    elif isinstance(error, Forbidden) and pane and "namespaces" in pane.view.tags:
        ways.append(":ns NAME goes to one that you know")
    inner = max(min(width - 6, 100), 4)
    body = [*paragraph(explain(error), inner, "bold"), [], *paragraph("; ".join(ways) + ".", inner, "dim")]
    inner = max(map(line_width, body))
    boxed = [[("error", " │ "), *fit_line(line, inner), ("error", " │")] for line in body]
    return [[], [("error", f" ┌{'─' * (inner + 2)}┐")], *boxed, [("error", f" └{'─' * (inner + 2)}┘")]]


def status(workspace: Workspace, width: int) -> list[Line]:
    badges = [span for badge in workspace.hooks.badges if (line := badge()) for span in (("", " "), *line, ("", " "))]
    style, text = workspace.shown_message
    room = max(width - line_width(badges) - 1, width // 2)
    lines = [[("", " "), *line] for line in paragraph(text, room, style)[:_MESSAGE_LINES]]
    return [*lines[:-1], spread(lines[-1], badges, width)]


def hints(workspace: Workspace, width: int) -> Line:
    if dialog := workspace.dialog:
        return _hint_line((key, meaning, "") for key, meaning in dialog.hints)
    view = workspace.view
    if view.hints:
        return _hint_line((key, meaning, "") for key, meaning in view.hints)
    order = [*view.tags, ""]
    empty = bool(view.error) or (view.settled and view.current() is None)

    def place(spec: Spec) -> tuple[int, int]:
        ranks = [order.index(tag) for tag in spec.hint_on or spec.on or [""] if tag in order]
        return (*_FIRST, spec.name).index(spec.name), min(ranks, default=len(order))

    entries: dict[tuple[str, str], tuple[str, str, str]] = {}
    worded = [(each, word) for each in workspace.keymap.bindings(order[:-1]) if (word := _word(each.spec, workspace))]
    for binding, word in sorted(worded, key=lambda pair: place(pair[0].spec)):
        spec = binding.spec
        idle = (spec.targets and empty) or place(spec)[1] == len(order)
        if not idle and (spec.name, word) not in entries:
            style = "dim" if workspace.hooks.denial(spec, view) else ""
            entries[spec.name, word] = key_label(binding.key), word, style
    always = [entries.pop(each) for each in list(entries) if each[0] in _ALWAYS]
    shown: list[tuple[str, str, str]] = []
    room = width - line_width(_hint_line(always))
    for entry in entries.values():
        if (needed := line_width(_hint_line([entry]))) <= room:
            shown.append(entry)
            room -= needed
    return _hint_line(shown + always)


def _word(spec: Spec, workspace: Workspace) -> str:
    """A command's hint, or none where its key would do nothing new."""
    view = workspace.view
    match spec.name:
        case "search":
            return "" if view.error else "search" if "searchable" in view.tags else "filter" * ("table" in view.tags)
        case "back":  # a table needs the room
            return "back" * (len(workspace.pane.history) > 1 and "table" not in view.tags)
        case "next-pane":
            return "pane" * (len(workspace.layout.panes) > 1)
        case "close-pane":
            return "close" * (len(workspace.layout.panes) > 1)
        case "why" | "describe" | "yaml" if view.title.startswith(f"{spec.name} "):
            return ""
    return spec.hint


def _hint_line(entries: Iterable[tuple[str, str, str]]) -> Line:
    return [
        span
        for key, meaning, style in entries
        for span in restyle([(style or "key", f" {key}"), ("", f" {meaning} ")], style)
    ]
