"""`run_kubectl`. A read runs kubectl with arguments that korvid has rebuilt; a write becomes korvid's own change."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Mapping

import attrs
import trio

from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.agent.tools.reads import MOST_LOG_LINES, credential_column, is_count, manifest_text
from korvid.agent.tools.registry import Gate, ToolError, tool
from korvid.agent.tools.writes import patching, target
from korvid.changes import drain, manifests, plans
from korvid.changes.change import Change
from korvid.errors import KorvidError
from korvid.nursery.threads import in_thread
from korvid.text.redact import MASK, names_credential

SECONDS = 30
_MOST_BYTES = 8 << 20
_WORD = r"[A-Za-z0-9*][\w.:/@,=+*-]*"

# Each flag's values; None for a switch.
_FLAGS: dict[str, str | None] = {
    "namespace": r"[a-z0-9][a-z0-9-]*",
    "selector": r"[\w .,/=!()-]+",
    "field-selector": r"[\w.,:/=!-]+",
    # Templates could take a value out of the context that marks it as a secret.
    "output": "wide|name|yaml|json",
    "sort-by": r"cpu|memory|\.?(metadata\.(name|namespace|creationTimestamp)|lastTimestamp|status\.[\w.\[\]]+)",
    "container": _WORD,
    "tail": r"\d{1,9}",
    "since": r"(\d{1,9}[smh])+",
    "for": _WORD,
    "types": "Normal|Warning",
    "api-group": _WORD,
    "replicas": r"\d{1,9}",
    "to-revision": r"\d{1,9}",
    "grace-period": r"\d{1,9}",
    "patch": r"[\s\S]+",
    "type": "merge|strategic",
} | dict.fromkeys(
    (
        *("all-namespaces", "show-labels", "no-headers", "previous", "all-containers", "containers", "list"),
        *("overwrite", "force", "ignore-daemonsets", "delete-emptydir-data"),
    )
)
_SHORT = {"-n": "namespace", "-l": "selector", "-o": "output", "-c": "container", "-A": "all-namespaces"}
_LISTING = "all-namespaces selector field-selector"
_READS = {
    "get": f"{_LISTING} output sort-by show-labels no-headers",
    "describe": _LISTING,
    "logs": "container previous all-containers tail since selector",
    "events": "all-namespaces for types",
    "top": "all-namespaces selector sort-by containers no-headers",
    "explain": "",
    "api-resources": "api-group no-headers",
    "api-versions": "",
    "version": "",
    "auth can-i": "all-namespaces list",
    "auth whoami": "",
    "rollout status": "",
    "rollout history": "",
}
_WRITES = {
    "delete": "grace-period",
    "scale": "replicas",
    "rollout restart": "",
    "rollout undo": "to-revision",
    "set image": "",
    "label": "overwrite",
    "annotate": "overwrite",
    "patch": "patch type",
    "cordon": "",
    "uncordon": "",
    "drain": "force ignore-daemonsets delete-emptydir-data grace-period",
}


@attrs.frozen
class Invocation:
    verb: str
    words: tuple[str, ...]
    flags: Mapping[str, str]


def parse(line: str) -> Invocation:
    """Whatever is not on the lists is refused."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise ToolError(str(error).lower()) from None
    rest = iter(words[words[:1] == ["kubectl"] :])
    plain: list[str] = []
    flags: dict[str, str] = {}
    for word in rest:
        if not word.startswith("-"):
            plain.append(word)
            continue
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
        else:
            short = _SHORT | {"-p": "patch" if plain[:1] == ["patch"] else "previous"}
            name, value = short.get(word[:2], word), word[2:].removeprefix("=")
        if name not in _FLAGS:
            raise ToolError(f"the flag {word} is not allowed")
        pattern = _FLAGS[name]
        flags[name] = value = value or (next(rest, "") if pattern else "true")
        if not re.fullmatch(pattern or "true", value, re.ASCII):
            advice = "; use wide, name or yaml, or get_resource with a field" * (name == "output")
            raise ToolError(f"--{name} cannot be {value!r}{advice}")
    allowed = _READS | _WRITES
    verb = next((each for each in (" ".join(plain[:2]), *plain[:1]) if each in allowed), None)
    if verb is None or plain[: len(verb.split())] != verb.split():
        raise ToolError(f"that verb is not allowed; these are: {', '.join(allowed)}")
    for name in sorted(flags.keys() - {"namespace", *allowed[verb].split()}):
        raise ToolError(f"--{name} is not allowed with {verb}")
    if any(map(names_credential, re.findall(r"\w+", flags.get("sort-by", "")))):
        raise ToolError("--sort-by cannot name a credential")
    plain = plain[len(verb.split()) :]
    for word in plain:
        if not re.fullmatch(_WORD, word, re.ASCII) and not (verb == "annotate" and "=" in word):
            raise ToolError(f"{word!r} is no name, and there is no shell")
    return Invocation(verb, tuple(plain), flags)


@tool(Gate.MIXED)
async def run_kubectl(scope: Scope, args: str | list[str]) -> Result | Change:
    """kubectl, for what other tools lack, such as `rollout history`, `rollout undo`, `explain`. No shell."""
    call = parse(args if isinstance(args, str) else shlex.join(args))
    return await (_read(scope, call) if call.verb in _READS else _plan(scope, call))


async def _read(scope: Scope, call: Invocation) -> Result:
    verb, flags = call.verb, dict(call.flags)
    if namespace := scope.namespace(""):
        flags.setdefault("namespace", namespace)
    # Whole objects are always fetched as JSON, which can be masked field by field. `describe` prints what cannot.
    whole = verb == "describe" or flags.get("output") in ("yaml", "json")
    if whole:
        verb, flags["output"] = "get", "json"
    elif verb == "get":
        flags.pop("no-headers", None)  # they tell which columns to mask
    elif verb == "logs":
        flags["tail"] = str(min(int(flags.get("tail", scope.settings.agent.log_lines)), MOST_LOG_LINES))
    elif verb == "rollout status":
        flags["watch"] = "false"
    code, output, errors = await _execute(scope, [*verb.split(), *call.words], flags)
    if code and not output:
        raise ToolError(errors or f"kubectl ended with code {code}")
    text = await in_thread(_objects if whole else _tables, output) if verb == "get" else output
    note = "(describe is given as YAML; get_events has the events)" * (call.verb == "describe")
    return Result("\n".join(filter(None, [note, text.rstrip("\n"), errors])), note=f"ran kubectl {call.verb}")


def _objects(output: str) -> str:
    found = json.loads(output)
    return "\n---\n".join(map(manifest_text, found["items"] if found["kind"] == "List" else [found])) or "none"


def _tables(output: str) -> str:
    """Each row ends at its first credential: a tab in a cell moves the rest right, so no later column is safe."""
    tables = []
    for table in output.split("\n\n"):
        heading, *rows = table.split("\n")
        starts = [found.start() for found in re.finditer(r"\S+(?: \S+)*", heading) if credential_column(found[0])]
        starts = [start for start in starts if start]  # `-o name` has no heading
        kept = [_up_to_a_credential(row, starts) for row in rows]
        note = ["(list_resources has the columns after a masked one)"] * (kept != rows)
        tables.append("\n".join(filter(None, [heading, *kept, *note])))
    return "\n\n".join(tables)


def _up_to_a_credential(row: str, starts: list[int]) -> str:
    for start in starts:
        if row[start:] and not is_count(row[start:].partition("   ")[0]):
            return row[:start] + MASK
    return row


async def _execute(scope: Scope, words: list[str], flags: dict[str, str]) -> tuple[int, str, str]:
    context = scope.cluster.context
    # The files may have been edited since korvid read them, so the name of the context alone does not pin it.
    pins = {
        "context": context.name,
        "cluster": context.cluster_name,
        "user": context.user_name,
        "server": context.server,
    }
    pins |= {"tls-server-name": context.cluster.get("tls-server-name", ""), "as": context.user.get("as", "")}
    argv = ["kubectl", *words, *(f"--{name}={value}" for name, value in (flags | pins).items() if value)]
    argv += [f"--as-group={group}" for group in context.user.get("as-groups") or []]
    environment = os.environ | {"KUBECONFIG": os.pathsep.join(map(str, scope.kubeconfig.files)), "KUBERC": "off"}
    output, errors = bytearray(), bytearray()

    async def collect(stream: trio.abc.ReceiveStream, into: bytearray) -> None:
        async for chunk in stream:
            into += chunk
            if len(into) > _MOST_BYTES:
                nursery.cancel_scope.cancel()

    async def run(task_status: trio.TaskStatus[trio.Process]) -> None:
        # In a session of its own, so that no credential plugin can take the terminal.
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        await trio.run_process(
            argv, env=environment, check=False, start_new_session=True, task_status=task_status, **pipes
        )  # type: ignore[call-overload]

    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.relative_deadline = SECONDS
        process = await nursery.start(run)
        nursery.start_soon(collect, process.stdout, output)
        nursery.start_soon(collect, process.stderr, errors)
    if nursery.cancel_scope.cancelled_caught:
        raise ToolError(f"kubectl took over {SECONDS} s or printed over {_MOST_BYTES >> 20} MB; ask for less")
    return process.returncode, output.decode(errors="replace"), errors.decode(errors="replace").strip()


async def _plan(scope: Scope, call: Invocation) -> Change:
    verb, flags, words = call.verb, call.flags, list(call.words)
    if verb in ("cordon", "uncordon", "drain") and words and "/" not in words[0]:
        words.insert(0, "nodes")
    if words and "/" in words[0]:
        words[:1] = words[0].split("/", 1)
    if len(words) < 2 or bool(words[2:]) != (verb in ("set image", "label", "annotate")):
        raise ToolError(f"{verb} takes one object, as KIND/NAME{', and then KEY=VALUE' * (len(words) == 2)}")
    cluster, ref = scope.own, await target(scope, words[0], words[1], flags.get("namespace", ""))
    grace = int(flags["grace-period"]) if "grace-period" in flags else None
    try:
        match verb:
            case "delete":
                return await plans.delete(cluster, ref, grace)
            case "scale":
                return await plans.scale(cluster, ref, int(flags["replicas"]))
            case "rollout restart":
                return await plans.restart(cluster, ref)
            case "rollout undo":
                return await plans.rollback(cluster, ref, int(flags.get("to-revision", 0)))
            case "set image":
                return await plans.set_images(
                    cluster, ref, {key: value or "" for key, value in _pairs(words[2:]).items()}
                )
            case "label" | "annotate":
                field = "labels" if verb == "label" else "annotations"
                return await patching(scope, ref, {"metadata": {field: _pairs(words[2:])}})
            case "patch" if flags.get("type") == "merge":
                return await plans.patch(cluster, ref, await manifests.read_one(flags["patch"]), "merge")
            case "patch":
                return await patching(scope, ref, await manifests.read_one(flags["patch"]))
            case "drain":
                return await drain.drain(cluster, ref, "force" in flags, "delete-emptydir-data" in flags, grace)
        return await plans.cordon(cluster, ref, verb == "cordon")
    except KeyError as missing:
        raise ToolError(f"{verb} needs --{missing.args[0]}") from None


def _pairs(words: list[str]) -> dict[str, str | None]:
    """`KEY=VALUE` sets and `KEY-` removes."""
    pairs: dict[str, str | None] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals and not key.endswith("-"):
            raise KorvidError(f"{word!r} is not KEY=VALUE")
        pairs[key if equals else key[:-1]] = value if equals else None
    return pairs
