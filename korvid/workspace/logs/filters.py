"""The filter of a log. Terms are separated by spaces, and a line must pass them all.

text or regex     "two words"     !text     level=error     level>=warn     status>=500     path~^/api     pod~web
"""

import operator
import re
from collections.abc import Callable

from korvid.errors import KorvidError
from korvid.k8s.logs import LogLine
from korvid.text.patterns import Pattern
from korvid.workspace.logs.records import LEVELS, field, level_named, text_of

Test = Callable[[LogLine, str], bool]
_TERM = re.compile(r'(?:"[^"]*"?|[^\s"])+')
_COMPARISON = re.compile(r"([\w@][\w.@/-]*)(==|!=|>=|<=|=|>|<|~)(.*)", re.DOTALL)
_ORDERINGS = {">": operator.gt, "<": operator.lt, ">=": operator.ge, "<=": operator.le}
_AMOUNT = re.compile(r"([-+]?\d{1,30}(?:\.\d*)?(?:e[-+]?\d{1,2})?)(ns|us|µs|ms|s|m|h|)", re.ASCII)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "": 1}
_OF_SOURCE = {"pod": "name", "container": "container", "namespace": "namespace"}


class LogFilter:
    def __init__(self, text: str) -> None:
        self.text = text
        self._patterns: list[Pattern] = []
        self._tests = [self._term(word) for word in _TERM.findall(text)]

    @property
    def too_slow(self) -> bool:
        return any(pattern.too_slow for pattern in self._patterns)

    def __call__(self, line: LogLine) -> bool:
        """korvid's own notes always pass: a filter must not hide a gap."""
        text = text_of(line)
        return line.note or all(test(line, text) for test in self._tests)

    def _term(self, word: str) -> Test:
        if not (rest := word.lstrip("!")):
            return lambda line, text: True  # half typed
        if rest != word:
            test = self._term(rest)
            return lambda line, text: not test(line, text)
        if comparison := _COMPARISON.fullmatch(word):
            name, sign, wanted = comparison.groups()
            passes = self._comparison(name, sign, wanted.replace('"', "")) if wanted else lambda value: True
            if name in _OF_SOURCE:
                # The line's own field of that name comes first: controllers log the pods that they act on.
                return lambda line, text: passes(field(text, name) or getattr(line.source, _OF_SOURCE[name]))
            return lambda line, text: passes(field(text, name))
        matches = self._pattern(word[1:].removesuffix('"') if word.startswith('"') else word)
        return lambda line, text: matches(text)

    def _comparison(self, name: str, sign: str, wanted: str) -> Callable[[str | None], bool]:
        if sign == "~":
            matches = self._pattern(wanted)
            return lambda value: value is not None and matches(value)
        if sign not in _ORDERINGS:
            same: Callable[[str], str] = level_named if name == "level" else str.lower
            values = {same(each) for each in [wanted, *wanted.split(",")]}
            return lambda value: (value is not None and same(value) in values) != (sign == "!=")
        measure, compare = _rank if name == "level" else _amount, _ORDERINGS[sign]
        if (limit := measure(wanted)) is None:
            expected = f"one of {', '.join(LEVELS)}" if name == "level" else "a number, or a time such as 250ms"
            raise KorvidError(f"{wanted!r} is not {expected}")
        return lambda value: value is not None and (amount := measure(value)) is not None and compare(amount, limit)

    def _pattern(self, source: str) -> Callable[[str], bool]:
        self._patterns.append(Pattern(source))
        return self._patterns[-1].matches


def _rank(level: str) -> float | None:
    return LEVELS.index(level_named(level)) if level_named(level) in LEVELS else None


def _amount(text: str) -> float | None:
    return float(match[1]) * _SECONDS[match[2]] if (match := _AMOUNT.fullmatch(text)) else None
