"""The lines around the views: header, titles, error cards, status and key hints."""

from collections.abc import Iterable

import trio

from korvid.errors import explain
from korvid.nursery.commands import Spec
from korvid.text.lines import Line, fit_line, line_width, paragraph, restyle, spread
from korvid.workspace.keymap import key_label
from korvid.workspace.pane import Pane
from korvid.workspace.view import View
from korvid.workspace.workspace import Workspace

_MESSAGE_LINES = 3
# Hinted first wherever they apply: on a narrow screen, looking comes before changing.
_READING = ("logs", "why", "describe")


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
    status = [*status, ("", " ")] if status else []
    # What is stale or partial matters more than the end of a long title.
    room = max(width - 1 - line_width(status), min(width // 3, 24))
    name = fit_line(name, min(line_width(name), room))
    line = [(rule, "─"), *name, *status]
    return [*line, (rule, "─" * (width - line_width(line)))]


def error_card(error: Exception, width: int) -> list[Line]:
    inner = max(min(width - 6, 100), 4)
    body = [*paragraph(explain(error), inner, "bold"), [], *paragraph("Ctrl-R retries; Esc goes back.", inner, "dim")]
    inner = max(map(line_width, body))
    boxed = [[("error", " │ "), *fit_line(line, inner), ("error", " │")] for line in body]
    return [[], [("error", f" ┌{'─' * (inner + 2)}┐")], *boxed, [("error", f" └{'─' * (inner + 2)}┘")]]


def status(workspace: Workspace, width: int) -> list[Line]:
    badges = [span for badge in workspace.hooks.badges if (line := badge()) for span in (("", " "), *line, ("", " "))]
    style, text = workspace.message if trio.current_time() < workspace.message_until else ("", "")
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

    def ranks(spec: Spec) -> list[int]:
        return [order.index(tag) for tag in spec.hint_on or spec.on or [""] if tag in order]

    first_keys = {(b.spec.name, b.spec.hint): b for b in reversed(workspace.keymap.bindings(view.tags))}
    bindings = sorted(
        (binding for binding in reversed(first_keys.values()) if binding.spec.hint and ranks(binding.spec)),
        key=lambda binding: (
            _READING.index(binding.spec.name) if binding.spec.name in _READING else len(_READING),
            min(ranks(binding.spec)),
        ),
    )
    entries = [
        (key_label(binding.key), binding.spec.hint, "dim" if workspace.hooks.denial(binding.spec, view) else "")
        for binding in bindings
    ]
    # The way to everything else is never dropped.
    always = [entry for entry, b in zip(entries, bindings, strict=True) if b.spec.name in ("prompt", "help")]
    shown: list[tuple[str, str, str]] = []
    for entry in entries:
        if entry not in always and line_width(_hint_line([*shown, entry, *always])) <= width:
            shown.append(entry)
    return _hint_line(shown + always)


def _hint_line(entries: Iterable[tuple[str, str, str]]) -> Line:
    return [
        span
        for key, meaning, style in entries
        for span in restyle([(style or "key", f" {key}"), ("", f" {meaning} ")], style)
    ]
