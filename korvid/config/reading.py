"""From YAML to attrs classes, with messages that name the key."""

import typing
from collections.abc import Iterator
from typing import Any, TypeVar

import attrs
import cattrs

from korvid.errors import KorvidError, did_you_mean

T = TypeVar("T")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class ConfigError(KorvidError):
    pass


@attrs.frozen
class Mistake:
    path: tuple[str | int, ...]
    problem: str

    def __str__(self) -> str:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return f"{key.lstrip('.')}: {self.problem}" if key else self.problem


class Mistakes(ConfigError):
    def __init__(self, mistakes: list[Mistake]) -> None:
        super().__init__("\n".join(map(str, mistakes)))
        self.mistakes = mistakes


def structure(data: Any, into: type[T]) -> T:
    """Convert YAML whose scalars are text. A validator's ValueError becomes a mistake at its class's key."""
    try:
        return _converter().structure(data, into)
    except (cattrs.BaseValidationError, ValueError) as error:
        raise Mistakes(list(_mistakes(error, ()))) from None


def _converter() -> cattrs.Converter:
    converter = cattrs.Converter(forbid_extra_keys=True)
    for scalar in (str, bool, int, float):
        converter.register_structure_hook(scalar, _scalar)
    converter.register_structure_hook_func(lambda kind: _origin(kind) is typing.Literal, _choice)

    def section(kind: Any) -> Any:
        if attrs.has(kind):
            convert = converter.gen_structure_attrs_fromdict(kind)
        else:
            convert = converter.gen_structure_mapping(kind)

        switches = [field.name for field in attrs.fields(kind) if field.type is bool] if attrs.has(kind) else []

        def hook(data: Any, _: Any) -> Any:
            if not isinstance(data, dict):
                raise ValueError("expected `key: value` lines under it")
            # An empty section is harmless, but `readonly:` with nothing after it was meant to say something.
            return convert({k: v for k, v in data.items() if v is not None or k in switches}, kind)

        return hook

    def sequence(kind: Any) -> Any:
        convert = converter.get_structure_hook(list[typing.get_args(kind)[0]])  # type: ignore[misc]
        # One item may stand for a list of one.
        return lambda data, _: tuple(convert(data if isinstance(data, list) else [data], None))

    converter.register_structure_hook_factory(lambda kind: attrs.has(kind) or _origin(kind) is dict, section)
    converter.register_structure_hook_factory(lambda kind: _origin(kind) is tuple, sequence)
    return converter


def _origin(kind: Any) -> Any:
    return typing.get_origin(kind)


def _scalar(value: Any, kind: type) -> Any:
    if value is None:
        raise ValueError("has no value")
    try:
        if not isinstance(value, str | int | float):
            raise ValueError
        return _TRUTH[str(value).lower()] if kind is bool else kind(str(value))
    except (KeyError, ValueError):
        wanted = {str: "text", bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise ValueError(f"expected {wanted}" + (f", not {value!r}" if isinstance(value, str) else "")) from None


def _choice(value: Any, kind: Any) -> Any:
    choices = typing.get_args(kind)
    if value not in choices:
        raise ValueError(f"expected one of {', '.join(filter(None, choices))}{did_you_mean(str(value), choices)}")
    return value


def _mistakes(error: BaseException, path: tuple[str | int, ...]) -> Iterator[Mistake]:
    if isinstance(error, cattrs.ForbiddenExtraKeysError):
        known = [field.name for field in attrs.fields(error.cl)]
        for key in sorted(error.extra_fields):
            yield Mistake((*path, key), f"unknown setting{did_you_mean(key, known)}")
    elif isinstance(error, cattrs.ClassValidationError | cattrs.IterableValidationError):
        noted, others = error.group_exceptions()
        for inner, note in noted:
            step = note.name if isinstance(note, cattrs.AttributeValidationNote) else note.index
            yield from _mistakes(inner, (*path, step))
        for inner in others:
            yield from _mistakes(inner, path)
    else:
        yield Mistake(path, "is required" if isinstance(error, KeyError) else str(error.args[0]))
