"""What a tool is, and the one way to run one: arguments checked, the gate applied, the result redacted."""

import enum
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

import attrs
import msgspec

from korvid.agent.budget import characters_for
from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.agent.tools.proposing import submit
from korvid.changes.change import Change
from korvid.errors import KorvidError, did_you_mean, explain
from korvid.nursery.threads import in_thread
from korvid.text.lines import printable
from korvid.text.redact import redact, redact_object

_MOST_CHARACTERS = 2_000_000  # of a whole result


class ToolError(KorvidError):
    pass


class Gate(enum.StrEnum):
    READ = "read"  # runs at once, and its result is evidence
    SCREEN = "screen"  # changes only what is shown
    WRITE = "write"  # does nothing itself: it returns a Change, which runs if the user approves
    MIXED = "mixed"  # a read or a write, by its arguments


@attrs.frozen
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema of an object
    gate: Gate
    run: Callable[[Scope, Mapping[str, Any]], Awaitable[Any]]  # gives text, JSON data, a Result, or a Change
    aliases: tuple[str, ...] = ()  # other names that models use for it


def tool(gate: Gate, *, name: str = "", aliases: Iterable[str] = ()) -> Callable[[Callable[..., Awaitable[Any]]], Tool]:
    """Make a tool of `async def name(scope, ...)`. Its docstring is sent with every request, so keep it short."""

    def describe(function: Callable[..., Awaitable[Any]]) -> Tool:
        parameters = list(inspect.signature(function, eval_str=True).parameters.values())[1:]
        required = [each.name for each in parameters if each.default is each.empty]
        types = {each.name: each.annotation for each in parameters}
        schema = {"type": "object", "properties": {key: _schema(kind) for key, kind in types.items()}}

        async def run(scope: Scope, arguments: Mapping[str, Any]) -> Any:
            checked = {}
            for key, value in arguments.items():
                if key not in types:
                    raise ToolError(f"no argument {key!r}; there are: {', '.join(types) or 'none'}")
                try:
                    if value is not None and value != "":  # how models leave an argument out
                        checked[key] = msgspec.convert(value, types[key])
                except msgspec.ValidationError as error:
                    raise ToolError(f"{key}: {error}") from None
            if missing := [key for key in required if key not in checked]:
                raise ToolError(f"{' and '.join(missing)} must be given, and not empty")
            return await function(scope, **checked)

        described = " ".join((function.__doc__ or "").split())
        schema |= {"required": required} if required else {}
        return Tool(name or function.__name__, described, schema, gate, run, tuple(aliases))

    return describe


def _schema(kind: Any) -> dict[str, Any]:
    schema = msgspec.json.schema(kind)
    # Of a union, only text is advertised; the rest is there for what models send regardless.
    return {"type": "string"} | {key: schema[key] for key in ("type", "enum", "items") if key in schema}


class Registry:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.problems: list[str] = []  # tools that could not be set up
        self._tools: dict[str, Tool] = {}

    def __iter__(self) -> Iterator[Tool]:
        """Those on offer."""
        return (each for name, each in self._tools.items() if name == each.name and not self._withheld(each))

    def add(self, new: Tool) -> None:
        if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", new.name, re.ASCII):
            raise ToolError(f"{new.name!r} cannot be a tool's name")
        for name in self._tools.keys() & {new.name, *new.aliases}:
            raise ToolError(f"there is already a tool {name!r}")
        self._tools |= dict.fromkeys((new.name, *new.aliases), new)

    def add_module(self, module: ModuleType) -> None:
        for value in vars(module).values():
            if isinstance(value, Tool):
                self.add(value)

    def gate_of(self, name: str) -> Gate | None:
        return self._tools[name].gate if name in self._tools else None

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Result:
        """The whole result, redacted; `excerpt` bounds it. Whatever goes wrong is a failed result."""
        try:
            if name not in self._tools:
                raise ToolError(f"no tool {name!r}{did_you_mean(name, (each.name for each in self))}")
            if reason := self._withheld(self._tools[name]):
                raise ToolError(reason)
            result = await self._tools[name].run(self.scope, arguments)
            if isinstance(result, Change):
                result = await submit(self.scope, result, name)
            elif not isinstance(result, Result):
                result = Result(result if isinstance(result, str) else await in_thread(_as_json, result))
        except Exception as error:
            result = Result(f"ERROR: {explain(error)}", failed=True)
        return attrs.evolve(result, text=await in_thread(_clean, result))

    def _withheld(self, offered: Tool) -> str:
        if offered.gate is Gate.SCREEN and not self.scope.driver:
            return "there is no screen"
        if offered.gate in (Gate.WRITE, Gate.MIXED) and not self.scope.propose:
            return "nothing can be changed from here"
        if offered.gate is Gate.WRITE and self.scope.settings.readonly:
            return "this context is read-only"
        return ""


def _as_json(value: Any) -> str:
    return json.dumps(redact_object(value), ensure_ascii=False, default=str)


def _clean(result: Result) -> str:
    text = redact(result.text)
    if len(text) > _MOST_CHARACTERS:
        note = f"(only {_MOST_CHARACTERS:,} of {len(text):,} characters were kept)"
        text = f"{note}\n{text[-_MOST_CHARACTERS:]}" if result.log else f"{text[:_MOST_CHARACTERS]}\n{note}"
    # Only korvid's own heading may start a line with an id.
    return re.sub(r"(?m)^(?=\s{0,8}\[E\d)", "> ", "\n".join(map(printable, text.split("\n"))))


def excerpt(result: Result, tokens: int, evidence: str = "") -> str:
    """A result within about so many tokens. It says what is left out, and with an id, how to read that."""
    text = result.text
    most = characters_for(tokens, text[-3 * tokens :] if result.log else text[: 3 * tokens])
    if len(text) <= most:
        return text
    if result.log:
        heading, _, text = text.partition("\n")
        kept = text[-most:]
        kept = kept[kept.find("\n", 0, most // 4) + 1 :]
        more = f"read_result {evidence} has the rest" if evidence else "ask for less"
        return f"{heading[:300]}\n(truncated: the last {len(kept):,} of {len(text):,} characters; {more})\n{kept}"
    kept = text[: cut if (cut := text.rfind("\n", most * 3 // 4, most)) > 0 else most]
    more = f"read_result {evidence} with start={len(kept)} goes on" if evidence else "ask for less"
    return f"{kept}\n(truncated: the first {len(kept):,} of {len(text):,} characters; {more})"
