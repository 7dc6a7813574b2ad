"""Reading objects, logs and events. These run as the agent's identity and need no approval."""

import collections
import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import attrs
import trio
import yaml
from msgspec import Meta

from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.agent.tools.registry import Gate, ToolError, tool
from korvid.errors import KorvidError, explain
from korvid.k8s.cluster import Manifest, events_about
from korvid.k8s.details import detail_of
from korvid.k8s.events import read_events
from korvid.k8s.logs import read_log
from korvid.k8s.ownership import owner_chain
from korvid.k8s.pods import DEFAULT_CONTAINER, containers_of, pod_selector
from korvid.k8s.resources import DAEMON_SETS, DEPLOYMENTS, NAMESPACES, NODES, PODS, STATEFUL_SETS, Ref, Resource
from korvid.k8s.rows import Heading, Row
from korvid.k8s.selectors import Selector
from korvid.k8s.store import Query
from korvid.nursery.threads import in_thread
from korvid.text.lines import printable
from korvid.text.redact import MASK, names_credential, redact, redact_object
from korvid.workspace.address import Address
from korvid.workspace.columns import server_columns
from korvid.workspace.health import health_of

MOST_ROWS = 2000
MOST_LOG_LINES = 5000
_LEAD_IN = 20  # lines read before the first one shown, since they can mark it as a credential
_WORST_FIRST = {"error": 0, "warn": 1}


def scoped(namespace: str) -> tuple[str, ...]:
    return (namespace,) if namespace else ()


def where(namespace: str) -> str:
    return f"in namespace {namespace}" if namespace else "in all namespaces"


@tool(Gate.READ)
async def get_cluster_overview(scope: Scope, namespace: str = "all") -> Result:
    """Counts, unhealthy nodes, workloads and pods, and recent warnings."""
    namespace = scope.namespace(namespace)
    parts: dict[Resource, str] = dict.fromkeys((NODES, NAMESPACES, DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, PODS), "")

    async def read(resource: Resource) -> None:
        try:
            listed = await table(scope, resource, namespace, status="unhealthy", most=10)
            parts[resource] = listed.text
            if resource == NAMESPACES:
                parts[resource] = f"namespaces ({len(listed.names)}): {' '.join(sorted(listed.names)[:40])}"
        except KorvidError as error:
            parts[resource] = f"{resource.plural}: not read: {explain(error)}"

    async with trio.open_nursery() as nursery:
        for resource in parts:
            nursery.start_soon(read, resource)
    try:
        warnings = await _events(scope, namespace, None, warnings=True, minutes=60, most=8)
    except KorvidError as error:
        warnings = f"events: not read: {explain(error)}"
    return Result("\n".join([*parts.values(), warnings]), address=Address("pods", scoped(namespace)))


@tool(Gate.READ)
async def list_resources(
    scope: Scope, kind: str, namespace: str = "", selector: str = "", field_selector: str = "", status: str = ""
) -> Result:
    """List any kind, unhealthy first. namespace may be `all`. status: `unhealthy`, or text that a row must hold."""
    resource = await scope.cluster.discovery.resolve(kind)
    return await table(scope, resource, scope.namespace(namespace), selector, field_selector, status)


async def table(
    scope: Scope,
    resource: Resource,
    namespace: str,
    selector: str = "",
    fields: str = "",
    status: str = "",
    most: int = MOST_ROWS,
) -> Result:
    namespace, labels = namespace if resource.namespaced else "", str(Selector.parse(selector))
    # The same query as a table on screen makes, so that the two share one watch.
    store = await scope.cluster.snapshot(Query(resource, namespace, labels, fields, detail_of(resource)))
    rows, headings = list(store.rows.values()), store.headings

    def write() -> str:
        health = health_of(headings)
        ranked = sorted((_WORST_FIRST.get(health(row), 2), row.key, row) for row in rows)
        sick = [row for rank, _, row in ranked if rank < 2]
        wanted, hidden = status.lower(), [credential_column(each.name) for each in headings]
        kept = sick if wanted == "unhealthy" else [r for *_, r in ranked if wanted in _searched(r, hidden, wanted)]
        title = f"{len(rows)} {resource.plural}{f' {where(namespace)}' * resource.namespaced}, {len(sick)} unhealthy"
        title += f", {len(kept)} with {status!r}" if wanted not in ("", "unhealthy") else ""
        title += f" (STALE: {explain(store.error)})" if store.error else ""
        lines = _rows(scope, headings, kept[:most], resource.namespaced and not namespace) if kept else []
        more = [f"({len(kept) - most} more; narrow the list)"] if len(kept) > most else []
        return "\n".join([title, *lines, *more])

    address = Address(resource.name, scoped(namespace) if resource.namespaced else None, labels, fields)
    # A generated name is hidden through its owner's.
    return Result(await in_thread(write), address=address, names=tuple(row.name for row in rows if not row.owners))


def credential_column(heading: str) -> bool:
    return names_credential(heading.replace(" ", "_"))


def is_count(cell: str) -> bool:
    """As under a service account's SECRETS. A longer number may be a PIN."""
    return cell.isdigit() and len(cell) <= 2


def _masked(cells: Sequence[str], hidden: list[bool]) -> list[str]:
    return [MASK if hide and cell and not is_count(cell) else cell for cell, hide in zip(cells, hidden, strict=False)]


def _searched(row: Row, hidden: list[bool], wanted: str) -> str:
    # Only what the model may see: a search of the rest would give it away letter by letter.
    cells = " ".join(_masked(row.cells, hidden)) if wanted else ""
    return redact(cells).lower() if wanted in cells.lower() and cells else ""


def _rows(scope: Scope, headings: Sequence[Heading], rows: list[Row], namespaces: bool) -> Iterator[str]:
    """Cells between bars, which cost fewer tokens than padding."""
    columns = server_columns(headings, scope.cluster.api.now)
    columns = [each for each in columns if not each.wide or each.name in ("NODE", "SELECTOR", "IMAGES")]
    hidden = [credential_column(each.name) for each in columns]
    yield " | ".join(["NAMESPACE"] * namespaces + [each.name for each in columns])
    for row in rows:
        cells = _masked([column.text(row) for column in columns], hidden)
        yield " | ".join([row.namespace] * namespaces + [one_line(cell) for cell in cells])


def one_line(text: str) -> str:
    """A value that can never pass for more than one."""
    return text if text.isprintable() and " | " not in text else json.dumps(redact(text), ensure_ascii=False)


class _Quoting(yaml.CSafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')


_Quoting.add_representer(str, _Quoting.represent_text)


def as_yaml(value: Any) -> str:
    """Redacted, with every value on one line."""
    text = yaml.dump(redact_object(value), Dumper=_Quoting, sort_keys=False, allow_unicode=True, width=1 << 30)
    return text.removesuffix("...\n").rstrip("\n")


@tool(Gate.READ)
async def get_resource(scope: Scope, kind: str, name: str, namespace: str = "", field: str = "") -> Result:
    """An object as YAML, or one field of it, such as `status`."""
    ref = await scope.find(kind, name, namespace)
    manifest = await scope.cluster.get(ref)
    ref = attrs.evolve(ref, uid=manifest["metadata"].get("uid", ""))
    return Result(await in_thread(manifest_text, manifest, field), ref, names=(name,))


def manifest_text(manifest: Manifest, field: str = "") -> str:
    for noise in ("managedFields", "uid", "resourceVersion"):
        manifest["metadata"].pop(noise, None)
    if isinstance(spec := manifest.get("spec"), dict) and "containers" in spec:
        manifest["spec"] = {"containers": None} | spec  # first, since the end may be cut
    value = redact_object(manifest)  # before a field is taken out of what marks it as secret
    for step in filter(None, field.replace("[", ".").replace("]", "").split(".")):
        choices = {str(place): item for place, item in enumerate(value)} if isinstance(value, list) else value
        if not isinstance(choices, dict) or step not in choices:
            known = f"; there are: {', '.join(choices)}" if isinstance(choices, dict) else ""
            raise ToolError(printable(f"no field {step!r} in {field}{known}"))
        value = choices[step]
    return as_yaml(value)


@tool(Gate.READ, aliases=["get_pod_logs"])
async def get_logs(
    scope: Scope,
    name: str,
    namespace: str = "",
    kind: str = "pod",
    container: str = "",
    previous: bool = False,
    tail: Annotated[int, Meta(ge=0, le=MOST_LOG_LINES)] = 0,
    contains: str = "",
) -> Result:
    """The last log lines of a pod, or of a workload's sickest pod. previous: the run that crashed."""
    pod = await _pod_of(scope, await scope.find(kind, name, namespace))
    containers, metadata = containers_of(pod), pod["metadata"]
    failing = [each for each in containers if each.restarts and not each.status.get("ready")]
    usual = (metadata.get("annotations") or {}).get(DEFAULT_CONTAINER) or pod["spec"]["containers"][0]["name"]
    container = container or (failing[0].name if failing else usual)
    ref = Ref(PODS, metadata["namespace"], metadata["name"], metadata["uid"], container)
    tail = tail or scope.settings.agent.log_lines
    reach = MOST_LOG_LINES if contains else tail
    text = await read_log(scope.cluster.api, ref, previous=previous, tail=reach + _LEAD_IN)
    lines = (await in_thread(redact, text)).replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
    kept = [line for line in lines if contains.lower() in line.lower()]
    others = [each.name for each in containers if each.name != container]
    title = f"{'previous ' * previous}log of {ref}, container {container}"
    title += f" (others: {', '.join(others)})" if others else ""
    title += f", searched in the last {len(lines)} lines" if contains else ""
    title += f": the last {tail} lines" if len(kept) > tail else f": {len(kept)} lines"
    numbered = [f"{number}| {line}" for number, line in enumerate(kept[-tail:], 1)]
    return Result("\n".join([title, *numbered]), ref, log="previous" if previous else "current")


async def _pod_of(scope: Scope, ref: Ref) -> Manifest:
    manifest = await scope.cluster.get(ref)
    if ref.resource == PODS:
        return manifest
    selector = pod_selector(manifest)
    pods = await scope.cluster.objects(PODS, ref.namespace, labels=str(selector)) if selector else []
    if not pods:
        raise ToolError(f"{ref} has no pods")
    return max(pods, key=lambda pod: [sum(each.restarts for each in containers_of(pod)), "nodeName" in pod["spec"]])


@tool(Gate.READ, aliases=["get_object_events", "summarize_events"])
async def get_events(
    scope: Scope,
    namespace: str = "",
    kind: str = "pod",
    name: str = "",
    warnings_only: bool = False,
    minutes: Annotated[int, Meta(ge=0, le=1_000_000)] = 0,
) -> Result:
    """Events of a namespace or of one object: counts by reason, then the newest."""
    about = await scope.find(kind, name, namespace) if name else None
    namespace = about.namespace if about else scope.namespace(namespace)
    text = await _events(scope, namespace, about, warnings_only, minutes, scope.settings.agent.events)
    fields = ",".join(filter(None, [events_about(about).fields if about else "", "type=Warning" * warnings_only]))
    return Result(text, address=Address("events", scoped(namespace), fields=fields))


async def _events(scope: Scope, namespace: str, about: Ref | None, warnings: bool, minutes: int, most: int) -> str:
    events = await read_events(scope.cluster, namespace, about=about, warnings_only=warnings)
    now = scope.cluster.api.now()
    events = [each for each in events if not minutes or now - each.last_seen <= minutes * 60]
    reasons: collections.Counter[str] = collections.Counter()
    for event in events:
        reasons[event.reason] += event.count
    title = f"{len(events)} {'warnings' if warnings else 'events'} {f'of {about}' if about else where(namespace)}"
    title += f" in the last {minutes} minutes" if minutes else ""
    title += ": " * bool(events) + ", ".join(f"{reason} x{count}" for reason, count in reasons.most_common(12))
    lines = [
        ("" if namespace else f"{each.namespace}: ") + attrs.evolve(each, message=one_line(each.message)).text(now)
        for each in events[:most]
    ]
    more = [f"({len(events) - most} older ones left out; narrow the question)"] if len(events) > most else []
    return "\n".join(map(printable, [title, *lines, *more]))


@tool(Gate.READ)
async def get_owner_chain(scope: Scope, kind: str, name: str, namespace: str = "") -> Result:
    """What owns an object, upwards."""
    chain = await owner_chain(scope.cluster, await scope.find(kind, name, namespace))
    text = " <- owned by ".join(map(str, chain)) + " (no owner)" * (len(chain) == 1)
    return Result(text, chain[0].ref, names=(chain[-1].ref.name,))
