"""Opening logs, and the keys of the log view."""

import contextlib
import re
from datetime import datetime
from functools import partial

import attrs

from korvid.errors import KorvidError, did_you_mean
from korvid.files import state_dir, write_private
from korvid.k8s.resources import CRON_JOBS, PODS, SERVICES, WORKLOADS, Ref
from korvid.k8s.selectors import Selector
from korvid.k8s.tail import Pods, Target
from korvid.nursery.commands import ANYONE, Words, command
from korvid.nursery.threads import in_thread
from korvid.text.lines import paragraph, printable
from korvid.workspace.address import parse_namespaces
from korvid.workspace.commands import moving
from korvid.workspace.dialogs import Choice, Picker, Prompt
from korvid.workspace.logs.filters import LogFilter
from korvid.workspace.logs.records import record_of, role_key, text_of
from korvid.workspace.logs.request import Named, Request
from korvid.workspace.logs.view import LogView
from korvid.workspace.views.resources import ResourceView
from korvid.workspace.views.text import TextView
from korvid.workspace.workspace import Call

_RANGES = {"0": "tail", "1": "all", "2": "1m", "3": "5m", "4": "15m", "5": "30m", "6": "1h", "T": ""}
_MOST_COPIED = 500_000
_SAVED_FORMAT = 1


def _log(call: Call) -> LogView:
    assert isinstance(call.view, LogView)
    return call.view


def _reopen(call: Call, request: Request) -> None:
    view, under = _log(call), call.pane.history[-2:-1]
    if any(isinstance(each, LogView) and each.request == request for each in under):
        call.pane.back()
        return
    # After a restart or a rollout the buffer holds lines that the nodes no longer have, so Esc must lead back to it.
    keep = view.tail is not None and view.tail.window.follows and any(line.note for line in view.ring.lines)
    call.pane.show(view.reopened(request), replace=not keep)


@command(
    "logs",
    keys={"l": "", "p": "--previous"},
    origins=ANYONE,
    aliases=["log"],
    hint="logs",
    hint_on=["containers", "top", *(kind.name for kind in (PODS, SERVICES, CRON_JOBS, *WORKLOADS))],
    targets=True,
    needs="get pods/log",
)
def logs(
    call: Call,
    target: str = "",
    container: str = "",
    namespace: str = "",
    selector: str = "",
    previous: bool = False,
    since: str = "",
    until: str = "",
    search: str = "",
    filter: str = "",
) -> None:
    """Follow the logs of the chosen rows, a POD, KIND/NAME or a selector."""
    for word in (target, container, namespace):
        if word.startswith("-"):
            raise KorvidError(f"logs takes no {word}; write it as in: logs deploy/web container=app namespace=shop")
    if "=" in target or "(" in target or target.startswith("!"):
        target, selector = "", ",".join([target, selector]).strip(",")
    if target and selector:
        raise KorvidError("logs takes a name or a selector, not both")
    namespaces = call.pane.namespaces if not namespace else () if namespace == "all" else parse_namespaces(namespace)
    targets: list[Target | Named]
    if selector or target == "*":
        targets = [Pods(each, str(Selector.parse(selector)), container=container) for each in namespaces or [""]]
    elif target:
        targets = [_named(target, namespaces, container)]
    elif call.targets:
        targets = [attrs.evolve(ref, container=container or ref.container) for ref in call.targets]
    else:
        raise KorvidError("nothing is selected; name a pod, KIND/NAME or a selector, as in: logs deploy/web")
    view = LogView(call.session, targets, previous=previous, since=since, until=until)
    view.narrow(LogFilter(filter) if filter.strip() else None, "")
    view.set_filter(search)
    call.pane.show(view)


def _named(target: str, namespaces: tuple[str, ...], container: str) -> Ref | Named:
    kind, _, name = target.rpartition("/")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
        raise KorvidError(f"{target!r} is not a pod's name, KIND/NAME or a selector")
    if len(namespaces) > 1 and kind not in ("no", "node", "nodes", "ns", "namespace", "namespaces"):
        raise KorvidError(f"say where {target} is: logs {target} namespace=NAME")
    namespace = next(iter(namespaces), "")
    if namespace and kind.lower() in ("", "po", "pod", "pods"):
        return Ref(PODS, namespace, name, container=container)
    return Named(kind or "pod", namespace, name, container)


@command("logs-of-table", keys=["L"], on=["pods"], origins=ANYONE, needs="get pods/log")
def logs_of_table(call: Call) -> None:
    """Follow the logs of every pod in this table."""
    table = call.view
    if not isinstance(table, ResourceView):
        raise KorvidError("that takes a table of pods")
    targets: list[Target]
    if table.filter_text:
        table.index.work(float("inf"))
        targets = [
            Ref(PODS, row.namespace, row.name, row.uid) for row in map(table.index.__getitem__, range(len(table.index)))
        ]
    else:
        targets = [Pods(query.namespace, query.labels, query.fields) for query in table.queries(PODS)]
    if not targets:
        raise KorvidError("no pod passes the filter")
    call.pane.show(LogView(call.session, targets))


@command("log-previous", keys=["p"], on=["logs"], origins=ANYONE, hint="previous")
def log_previous(call: Call) -> None:
    """Switch between the previous run and the current one."""
    view = _log(call)
    if not view.request.previous and view.tail and not any(each.state.has_previous for each in view.tail.followers):
        raise KorvidError("there is no previous run: nothing here has restarted")
    _reopen(call, attrs.evolve(view.request, previous=not view.request.previous))


@command("log-range", keys=_RANGES, on=["logs"], origins=ANYONE)
def log_range(call: Call, since: str = "", until: str = "") -> None:
    """Read from SINCE (`15m`, `14:30`, `all` or `tail`), and up to UNTIL if that is given."""
    view, workspace = _log(call), call.workspace
    if since or until:
        _reopen(call, attrs.evolve(view.request, since="" if since == "tail" else since, until=until))
    elif call.origin == "user":
        workspace.open(
            Prompt("since [until]: ", lambda text: workspace.send_line(f"log-range {text.strip() or 'tail'}"), [])
        )


@command("log-search", keys=["/"], on=["logs"], hint="search")
def log_search(call: Call) -> None:
    """Type a search; the lines around each match stay in view."""
    moving.search.handler(call)


@command("log-filter", origins=ANYONE, on=["logs"])
def log_filter(call: Call, terms: Words = Words("")) -> None:
    """Hide the lines that do not pass: text, !text, level=error, status>=500, pod~web."""
    view = _log(call)
    view.narrow(LogFilter(terms) if terms.strip() else None, view.only)


@command("log-filter-prompt", keys=["&"], on=["logs"], hint="filter")
def log_filter_prompt(call: Call) -> None:
    """Type a filter, and see it applied as you type."""
    view, workspace = _log(call), call.workspace

    def preview(text: str) -> None:
        with contextlib.suppress(KorvidError):  # half typed
            view.narrow(LogFilter(text) if text.strip() else None, view.only)

    def apply(text: str) -> None:
        workspace.send("log-filter", terms=text)

    restore = view.filter.text if view.filter else ""
    workspace.open(Prompt("&", apply, workspace.typed["&"], restore=restore, typed=preview))


@command("log-container", keys=["a"], on=["logs"], origins=ANYONE)
def log_container(call: Call, name: str = "") -> None:
    """Show all containers, or choose one."""
    view = _log(call)
    names = list(dict.fromkeys(each.source.container for each in view.tail.followers)) if view.tail else []
    if name and name not in names:
        raise KorvidError(f"there is no container {name!r} here{did_you_mean(name, names)}")
    if name or view.only:
        view.narrow(view.filter, name)
    elif any(target.container for target in view.request.targets):
        targets = tuple(dict.fromkeys(attrs.evolve(target, container="") for target in view.request.targets))
        _reopen(call, attrs.evolve(view.request, targets=targets))
    elif call.origin == "user":
        choose = partial(call.workspace.send, "log-container")
        call.workspace.open(Picker("Show only", [Choice(each, partial(choose, name=each)) for each in names]))


@command("log-format", keys=["f"], on=["logs"], origins=ANYONE, hint="raw")
def log_format(call: Call) -> None:
    """Show JSON and logfmt as written, or as time, level, message and fields."""
    view = _log(call)
    view.restyle(attrs.evolve(view.look, raw=not view.look.raw))


@command("log-fields", keys=["F"], on=["logs"], origins=ANYONE)
def log_fields(call: Call, names: Words = Words("")) -> None:
    """Choose the fields shown after the message: `a,b`, `-a` or `all`."""
    view, workspace = _log(call), call.workspace
    if names:
        chosen = () if names == "all" else tuple(names.replace(",", " ").split())
        view.restyle(attrs.evolve(view.look, fields=chosen, raw=False))
    elif call.origin == "user":
        seen = {"all": None}
        for line in view.up_to_screen()[-200:]:
            if len(line.data) < 10_000 and (record := record_of(text_of(line))):
                placed = {role_key(record, role) for role in ("time", "level", "msg")}
                seen |= dict.fromkeys(key for key in record if key not in placed)

        def complete(text: str) -> list[str]:
            word = re.split(r"[\s,]", text)[-1].removeprefix("-")
            return [text + name.removeprefix(word) for name in seen if name.startswith(word)]

        workspace.open(
            Prompt(
                "fields: ",
                lambda text: workspace.send("log-fields", names=text.strip() or "all"),
                [],
                complete=complete,
            )
        )


@command("log-wrap", keys=["w", "ctrl w"], on=["logs"], origins=ANYONE, hint="wrap")
def log_wrap(call: Call) -> None:
    """Wrap long lines, or cut them."""
    view = _log(call)
    view.restyle(attrs.evolve(view.look, wrap=not view.look.wrap))


@command("log-timestamps", keys=["t"], on=["logs"], origins=ANYONE)
def log_timestamps(call: Call) -> None:
    """Show or hide when the node received each line."""
    view = _log(call)
    view.restyle(attrs.evolve(view.look, timestamps=not view.look.timestamps))


@command("log-pause", keys=["s", "space"], on=["logs"], origins=ANYONE)
def log_pause(call: Call) -> None:
    """Hold the screen still, or follow again. Lines keep arriving."""
    _log(call).toggle_pause()


@command("log-gaps", on=["logs"], origins=ANYONE)
def log_gaps(call: Call) -> None:
    """List all that is missing from this log, with every pod that is left out."""
    texts = _log(call).missing() or ["nothing is missing"]
    lines = [line for text in texts for line in paragraph(text.replace(", ", ",\n"), 1 << 20)]
    call.pane.show(TextView(call.session, "missing from the log", lines))


@command("log-copy", keys=["c"], on=["logs"])
async def log_copy(call: Call) -> None:
    """Copy the lines that are shown, up to the bottom of the screen."""
    view = _log(call)
    lines = view.up_to_screen()

    def newest_that_fit() -> list[str]:
        texts: list[str] = []
        size = 0
        for text in view.plain(reversed(lines), stamps=view.look.timestamps):
            size += len(text.encode()) + 1
            if texts and size > _MOST_COPIED:
                break
            texts.append(text)
        return texts[::-1]

    texts = await in_thread(newest_that_fit)
    call.workspace.terminal.copy("".join(f"{text}\n" for text in texts))
    part = f"the last {len(texts):,} of " if len(texts) < len(lines) else ""
    call.workspace.flash(f"copied {part}{len(lines):,} lines")


@command("log-save", keys=["ctrl s"], on=["logs"], hint="save")
async def log_save(call: Call) -> None:
    """Save the whole buffer as plain text, whatever the filter."""
    view = _log(call)
    lines = list(view.ring.lines)
    name = re.sub(r"[^\w.]+", "-", view.title.replace("logs ", ""), flags=re.ASCII)[:80].strip("-.")
    path = state_dir() / "logs" / f"{name}-{datetime.now():%Y%m%d-%H%M%S-%f}.log"
    heading = [f"korvid log, format {_SAVED_FORMAT}: {view.title}, context {call.session.name}"]
    heading += view.missing()

    def write() -> None:
        texts = [*(f"# {printable(text)}" for text in heading), *view.plain(lines, stamps=True), ""]
        write_private(path, b"\n".join([text.encode() for text in texts]))

    call.workspace.flash(f"saving {len(lines):,} lines…")
    try:
        await in_thread(write)
    except OSError as error:
        raise KorvidError(f"cannot save to {path.parent}: {error.strerror}") from None
    call.workspace.flash(f"saved {len(lines):,} lines to {path}", "ok")
