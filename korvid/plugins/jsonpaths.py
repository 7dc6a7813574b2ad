"""kubectl's JSONPath, read from objects without decoding or keeping the rest of them."""

import functools
import itertools
import re
from typing import Any, TypedDict

import attrs
import jsonpath
import msgspec
from jsonpath.segments import JSONPathChildSegment
from jsonpath.selectors import NameSelector

from korvid.errors import KorvidError
from korvid.text.redact import hide_secret_values

_LONGEST_CELL = 500
_TOKEN = re.compile(r"""("[^"]*"|'[^']*')|(\.\.?)((?:\\.|[\w/:-])+)""")


class Path:
    def __init__(self, expression: str) -> None:
        text = expression.strip().removeprefix("{").removesuffix("}").strip().removeprefix("$")
        try:
            compiled = jsonpath.compile("$" + _TOKEN.sub(_bracketed, text if text[:1] in ".[" else f".{text}"))
        except (jsonpath.JSONPathError, ValueError, OverflowError, RecursionError):
            compiled = None
        if not isinstance(compiled, jsonpath.JSONPath) or not compiled.segments:
            raise KorvidError(f"{expression!r} is not JSONPath" + " (jq is not supported)" * ("|" in expression))
        self._compiled = compiled
        self.keys = tuple(itertools.takewhile(bool, map(_key_of, compiled.segments)))  # those that it starts with

    def text(self, manifest: dict[str, Any]) -> str:
        """As `kubectl get -o custom-columns` prints it."""
        found = [each for each in self._compiled.findall(manifest) if each is not None]
        texts = [each if isinstance(each, str) else msgspec.json.encode(each).decode() for each in found]
        return ",".join(texts)[:_LONGEST_CELL] if texts else "<none>"


def _bracketed(token: re.Match[str]) -> str:
    """kubectl's `.example\\.com/team` in the standard's form."""
    if token[1]:
        return token[1].replace("\\.", ".")
    if token[3].isdigit() and token.string[token.start() - 1 : token.start()].isdigit():
        return token[0]  # a number's fraction
    key = re.sub(r"\\(.)", r"\1", token[3])
    return f"{token[2] * (token[2] == '..')}[{msgspec.json.encode(key).decode()}]"


def _key_of(segment: Any) -> str:
    selector, *others = segment.selectors
    named = isinstance(segment, JSONPathChildSegment) and isinstance(selector, NameSelector) and not others
    return selector.name if named else ""


@attrs.frozen(slots=False)
class Cells:
    """A query's `detail`: from an object's JSON to the text of each expression, which is all that is kept."""

    expressions: tuple[str, ...]
    secret: bool = False

    @functools.cached_property
    def _paths(self) -> list[Path]:
        return list(map(Path, self.expressions))

    @functools.cached_property
    def _decoder(self) -> msgspec.json.Decoder[Any]:
        return msgspec.json.Decoder(_narrowed([path.keys for path in self._paths]))

    def __call__(self, raw: msgspec.Raw) -> tuple[str, ...]:
        manifest = self._decoder.decode(raw)
        if self.secret:
            manifest = hide_secret_values({"metadata": {}} | manifest | {"kind": "Secret"})
        return tuple(path.text(manifest) for path in self._paths)


def _narrowed(paths: list[tuple[str, ...]]) -> Any:
    """A type that decodes only what is under these keys, whatever is found there."""
    if not all(paths):
        return Any
    fields = {key: _narrowed([path[1:] for path in paths if path[0] == key]) for key, *_ in paths}
    mapping: Any = TypedDict("mapping", fields, total=False)  # type: ignore[misc]
    return mapping | list[Any] | str | int | float | bool | None
