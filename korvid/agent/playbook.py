"""Playbooks: the reads that one symptom calls for, with the selected object filled in."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from string import Template
from typing import Any

import attrs
import trio

from korvid.agent.budget import tokens_in
from korvid.agent.events import Step
from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.agent.tools.registry import Gate, Registry, Tool, excerpt, tool
from korvid.config.reading import Mistakes, structure
from korvid.errors import KorvidError, did_you_mean
from korvid.files import config_dir
from korvid.k8s.pods import pod_selector
from korvid.k8s.resources import NODES, PODS, Ref, Resource
from korvid.nursery.threads import in_thread
from korvid.text.yamls import load_mapping

FORMAT_VERSION = "1"
MOST_FILES, MOST_BYTES, MOST_STEPS = 50, 64 << 10, 12
SHIPPED = Path(__file__).with_name("playbooks")
_VARIABLES = ("kind", "name", "namespace", "container", "selector", "node")
_CONNECTORS = {"query_metrics": "Prometheus", "search_logs": "Loki"}
_TYPES = {"boolean": bool, "integer": int}


class PlaybookError(KorvidError):
    pass


def _check_variables(text: str) -> None:
    if not Template(text).is_valid():
        raise ValueError("a $ starts a variable, such as $name; write $$ for the sign itself")
    for name in set(Template(text).get_identifiers()) - set(_VARIABLES):
        raise ValueError(f"no variable ${name}; there are: {', '.join(_VARIABLES)}")


def _check_kinds(kinds: tuple[str, ...]) -> None:
    if not all(re.fullmatch(r"[\w.-]+", kind) for kind in kinds):
        raise ValueError("kinds: write them as a list, such as [pods, deployments]; leave it out for any kind")


def _among(resource: Resource, kinds: tuple[str, ...]) -> bool:
    names = {resource.name, resource.plural, resource.kind.lower(), *resource.short_names}
    return not kinds or not names.isdisjoint(kind.lower() for kind in kinds)


@attrs.frozen
class Read:
    tool: str
    args: dict[str, str] = attrs.Factory(dict)
    kinds: tuple[str, ...] = ()  # none means all of the playbook's

    def __attrs_post_init__(self) -> None:
        _check_kinds(self.kinds)
        for text in self.args.values():
            _check_variables(text)


@attrs.frozen
class Playbook:
    symptom: str
    steps: tuple[Read, ...]
    kinds: tuple[str, ...] = ()  # none means any
    question: str = ""

    def __attrs_post_init__(self) -> None:
        if not 1 <= len(self.steps) <= MOST_STEPS:
            raise ValueError(f"steps: give from 1 to {MOST_STEPS}")
        _check_kinds(self.kinds)
        _check_variables(self.question)

    def fits(self, resource: Resource) -> bool:
        return _among(resource, self.kinds)


def read_playbook(path: Path) -> Playbook:
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise PlaybookError(f"{path}: a playbook is a regular file of at most {MOST_BYTES >> 10} KB")
    data = load_mapping(path)
    if data.pop("version", None) != FORMAT_VERSION:
        raise PlaybookError(f"{path}: this korvid reads playbooks that say `version: {FORMAT_VERSION}`")
    try:
        return structure(data, Playbook)
    except Mistakes as error:
        raise PlaybookError(f"{path}: {'; '.join(map(str, error.mistakes[:3]))}") from None


@attrs.frozen
class Shelf:
    """Each playbook by name, or why it cannot be used. A user's replaces a shipped one, even when it is broken."""

    entries: dict[str, Playbook | KorvidError]

    @classmethod
    def load(cls) -> "Shelf":
        entries: dict[str, Playbook | KorvidError] = {}
        for folder in (SHIPPED, config_dir() / "playbooks"):
            paths = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml"))
            names = [re.sub(r"\W+", "-", path.stem.lower())[:40] for path in paths]
            for place, (name, path) in enumerate(zip(names, paths, strict=True)):
                try:
                    if place == MOST_FILES or names.count(name) > 1:
                        why = f"it holds over {MOST_FILES} playbooks" if place == MOST_FILES else f"two are {name}"
                        raise PlaybookError(f"{folder}: {why}")
                    entries[name] = read_playbook(path)
                except KorvidError as error:
                    entries[name] = error
                if place == MOST_FILES:
                    break
        return cls(entries)

    def __getitem__(self, name: str) -> Playbook:
        if name not in self.entries:
            raise PlaybookError(f"no playbook {name!r}{did_you_mean(name, self.entries)}")
        if isinstance(found := self.entries[name], KorvidError):
            raise found
        return found


@attrs.frozen
class Plan:
    steps: list[Step]
    skipped: list[str]
    question: str

    async def gather(self, tools: Registry, done: Callable[[], object] = lambda: None) -> None:
        """Run the steps side by side. Each is given its result, a failure included."""

        async def run(step: Step) -> None:
            step.result = await tools.call(step.name, step.arguments)
            done()

        async with trio.open_nursery() as nursery:
            for step in self.steps:
                nursery.start_soon(run, step)


async def plan(tools: Registry, name: str, playbook: Playbook, ref: Ref) -> Plan:
    """Values go into arguments that are already parsed, once, so no name can add a step or an argument."""
    if not playbook.fits(ref.resource):
        raise PlaybookError(f"playbook {name} fits {', '.join(playbook.kinds)}, not {ref.resource.plural}")
    manifest = await tools.scope.cluster.get(ref)
    node = ref.name if ref.resource == NODES else manifest["spec"].get("nodeName", "") if ref.resource == PODS else ""
    found = (ref.resource.name, ref.name, ref.namespace, ref.container, str(pod_selector(manifest)), node)
    values = dict(zip(_VARIABLES, found, strict=True))
    reads = {each.name: each for each in tools if each.gate is Gate.READ and each.name != "run_playbook"}
    made = Plan([], [], Template(playbook.question).substitute(values))
    for number, read in enumerate(playbook.steps):
        try:
            if read.tool not in reads and read.tool not in _CONNECTORS:
                raise PlaybookError(f"no read tool {read.tool!r}{did_you_mean(read.tool, reads)}")
            if not _among(ref.resource, read.kinds):
                continue
            if read.tool not in reads:
                made.skipped.append(f"{read.tool}: {_CONNECTORS[read.tool]} is not set up")
            elif why := _unusable(read, values):
                made.skipped.append(f"{read.tool}: {ref} {why}")
            else:
                made.steps.append(Step(read.tool, _arguments(reads[read.tool], read, values)))
        except KorvidError as error:
            raise PlaybookError(f"playbook {name}: steps[{number}]: {error}") from None
    made.skipped[:] = dict.fromkeys(made.skipped)
    return made


def _unusable(read: Read, values: Mapping[str, str]) -> str:
    """Either would widen the read: an argument left empty, or a name that is syntax in a selector."""
    for key, text in read.args.items():
        for name in Template(text).get_identifiers():
            if name in ("selector", "node") and not values[name]:
                return f"has no {name}"
            if key.endswith("selector") and name != "selector" and not re.fullmatch(r"[\w.-]+", values[name]):
                return f"has no {name} that a selector can hold"
    return ""


def _arguments(called: Tool, read: Read, values: Mapping[str, str]) -> dict[str, Any]:
    known = called.parameters["properties"]
    arguments: dict[str, Any] = {}
    for key, text in read.args.items():
        if key not in known:
            raise PlaybookError(f"{called.name} has no argument {key!r}; there are: {', '.join(known)}")
        try:
            arguments[key] = structure(Template(text).substitute(values), _TYPES.get(known[key]["type"], str))
        except Mistakes as error:
            raise PlaybookError(f"{key}: {error}") from None
    return arguments


async def offer(tools: Registry) -> None:
    """Add the tool that runs one."""
    shelf = await in_thread(Shelf.load)
    tools.problems += [str(each) for each in shelf.entries.values() if isinstance(each, KorvidError)]

    @tool(Gate.READ)
    async def run_playbook(scope: Scope, playbook: str, kind: str, name: str, namespace: str = "") -> Result:
        """All the reads for a symptom of one object."""
        chosen, ref = shelf[playbook], await scope.find(kind, name, namespace)
        made = await plan(tools, playbook, chosen, ref)
        await made.gather(tools)
        results = {step: step.result for step in made.steps if step.result}
        # Short results leave their share to the long ones, so that the cap does not fall on the last steps alone.
        tokens, told = scope.settings.agent.max_result_tokens - 60 * (len(results) + 1), {}
        for place, step in enumerate(sorted(results, key=lambda step: len(results[step].text))):
            told[step] = excerpt(results[step], max(tokens // (len(results) - place), 50))
            tokens -= tokens_in(told[step])
        lines = [f"playbook {playbook} on {ref}", *(f"skipped {why}" for why in made.skipped)]
        lines += [f"\n## {step}\n{told[step]}" for step in results]
        names = tuple(each for result in results.values() for each in result.names)
        return Result("\n".join(lines), ref, names=(name, *names))

    usable = [name for name, each in shelf.entries.items() if isinstance(each, Playbook)]
    run_playbook.parameters["properties"]["playbook"]["enum"] = usable
    if usable and not tools.gate_of(run_playbook.name):
        tools.add(run_playbook)
