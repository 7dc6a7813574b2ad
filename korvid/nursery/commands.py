"""The command table: every action has a name, typed arguments, one line of help and the origins that may send it."""

import enum
import inspect
import io
import shlex
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, NewType

import attrs

from korvid.errors import KorvidError, did_you_mean

Words = NewType("Words", str)  # as a command's last parameter: the rest of the line, as typed
_TYPES: dict[Any, type] = {str: str, Words: str, int: int, bool: bool}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class CommandError(KorvidError):
    pass


class Origin(enum.StrEnum):
    USER = "user"
    AGENT = "agent"
    PLUGIN = "plugin"
    HOST = "host"


USER_ONLY = frozenset({Origin.USER})
ANYONE = frozenset(Origin)


@attrs.frozen
class Parameter:
    name: str
    type: Any
    required: bool


@attrs.frozen
class Spec:
    """One row of the table. `command` makes it."""

    name: str
    handler: Callable[..., Any]
    help: str
    parameters: tuple[Parameter, ...]
    keys: Mapping[str, str]  # key: the arguments that it sends
    on: tuple[str, ...]
    origins: frozenset[Origin]
    aliases: tuple[str, ...]
    hint: str
    targets: bool
    needs: str
    hint_on: tuple[str, ...] = ()

    @property
    def usage(self) -> str:
        names = (p.name.upper() if p.required else f"[{p.name.upper()}]" for p in self.parameters)
        return " ".join([self.name, *names])

    def parse(self, text: str) -> dict[str, Any]:
        """Arguments as typed after the name: in order, as `name=value`, or as `--name` for a switch."""
        by_name = {parameter.name: parameter for parameter in self.parameters}
        arguments: dict[str, Any] = {}
        unread = io.StringIO(text)
        lexer = shlex.shlex(unread, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        while True:
            following = next((p for p in self.parameters if p.name not in arguments), None)
            if following and following.type is Words:
                rest = unread.read().strip()
                return arguments | ({following.name: rest} if rest else {})
            try:
                word = lexer.get_token()
            except ValueError as error:
                raise CommandError(f"{self.name}: {str(error).lower()}") from None
            if word is None:
                return arguments
            key, equals, value = word.removeprefix("--").partition("=")
            named = by_name.get(key.replace("-", "_"))
            if named and (equals or (word.startswith("--") and named.type is bool)):
                arguments[named.name] = self._convert(named, value if equals else "true")
            elif following:
                arguments[following.name] = self._convert(following, word)
            else:
                raise CommandError(f"unexpected {word!r}; usage: {self.usage}")

    def _convert(self, parameter: Parameter, text: str) -> object:
        try:
            return _TRUTH[text.lower()] if parameter.type is bool else _TYPES[parameter.type](text)
        except (KeyError, ValueError):
            return text  # `check` words the complaint

    def check(self, arguments: Mapping[str, object]) -> None:
        """Refuse missing, unknown and mistyped arguments; nothing is coerced."""
        names = [parameter.name for parameter in self.parameters]
        for name in arguments.keys() - names:
            raise CommandError(f"{self.name} takes no {name!r}{did_you_mean(name, names)}")
        for parameter in self.parameters:
            if parameter.name not in arguments:
                if parameter.required:
                    raise CommandError(f"usage: {self.usage}")
            elif type(value := arguments[parameter.name]) is not (wanted := _TYPES[parameter.type]):
                kind = {str: "text", int: "a whole number", bool: "true or false"}[wanted]
                raise CommandError(f"{self.name}: {parameter.name} must be {kind}, not {value!r}")


def command(
    name: str,
    *,
    keys: Iterable[str] | Mapping[str, str] = (),
    on: Iterable[str] = (),
    origins: frozenset[Origin] = USER_ONLY,
    aliases: Iterable[str] = (),
    hint: str = "",
    hint_on: Iterable[str] = (),
    targets: bool = False,
    needs: str = "",
) -> Callable[[Callable[..., Any]], Spec]:
    """Make a command of `def handler(call, ...)`. Its annotations drive parsing and its docstring is the help.

    keys     default keys, or a mapping from each key to the arguments that it sends
    on       tags of the views where it applies; none means everywhere
    hint     a word for the key hints at the bottom of the screen
    hint_on  tags of the views that show the hint, if not all where it applies
    targets  it acts on the marked rows or the cursor's, fixed when it is issued
    needs    the right that it takes, as `VERB` on the target or `VERB RESOURCE[/SUBRESOURCE]`

    A plain handler runs to its end before the next command starts. An async one runs beside later commands.
    """

    def describe(handler: Callable[..., Any]) -> Spec:
        parameters = []
        for parameter in list(inspect.signature(handler, eval_str=True).parameters.values())[1:]:
            declared = next(iter(typing.get_args(parameter.annotation)), parameter.annotation)  # X of `X | None`
            if declared not in _TYPES:
                raise TypeError(f"command {name}: {parameter.name} must be str, Words, int or bool")
            parameters.append(Parameter(parameter.name, declared, parameter.default is parameter.empty))
        if not handler.__doc__:
            raise TypeError(f"command {name} needs a docstring, which is its help")
        bound = dict(keys) if isinstance(keys, Mapping) else dict.fromkeys(keys, "")
        summary = handler.__doc__.strip().splitlines()[0]
        return Spec(
            name,
            handler,
            summary,
            tuple(parameters),
            bound,
            tuple(on),
            origins,
            tuple(aliases),
            hint,
            targets,
            needs,
            tuple(hint_on),
        )

    return describe


class CommandTable:
    def __init__(self) -> None:
        self._specs: dict[str, Spec] = {}

    def __iter__(self) -> Iterator[Spec]:
        return (spec for name, spec in self._specs.items() if name == spec.name)

    def __contains__(self, name: str) -> bool:
        return name in self._specs

    def __getitem__(self, name: str) -> Spec:
        if name not in self._specs:
            raise CommandError(f"no command {name!r}{did_you_mean(name, self._specs)}")
        return self._specs[name]

    def add(self, spec: Spec) -> None:
        names = (spec.name, *spec.aliases)
        for name in self._specs.keys() & names:
            raise CommandError(f"there is already a command {name!r}")
        self._specs |= dict.fromkeys(names, spec)

    def add_module(self, module: ModuleType) -> None:
        """Add the commands that a module defines."""
        for value in vars(module).values():
            if isinstance(value, Spec) and value.handler.__module__ == module.__name__:
                self.add(value)
