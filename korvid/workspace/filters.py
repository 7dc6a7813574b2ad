"""The `/` filter of a table. Terms are separated by spaces, and a row must pass them all.

text or regex     !text     status!=Running     restarts>3     age<5m     -f fuzzy     -l app=web
"""

import operator
import re
from collections.abc import Callable, Sequence

from korvid.errors import KorvidError, did_you_mean
from korvid.k8s.rows import Row
from korvid.k8s.selectors import Selector
from korvid.k8s.units import duration
from korvid.text.patterns import Pattern, fuzzy_matches
from korvid.workspace.columns import Column, value_of

Test = Callable[[Row], bool]
_COMPARISON = re.compile(r"([\w%./-]+)(==|!=|>=|<=|=|>|<|~)(.*)")
_ORDERINGS = {">": operator.gt, "<": operator.lt, ">=": operator.ge, "<=": operator.le}


class FilterError(KorvidError):
    pass


class RowFilter:
    def __init__(self, text: str, columns: Sequence[Column], searched: Sequence[Column]) -> None:
        """Comparisons may name any of `columns`; plain text is looked for in `searched`."""
        self.timed = False  # a row can pass or fail by time alone
        self._columns = {_word(column.name): column for column in columns}
        self._texts = [column.text for column in searched if column.searched and not column.ticks]
        self._patterns: list[Pattern] = []
        self._tests: list[Test] = []
        before, *selector = re.split(r"(?:^|\s)-l(?:\s|$)", text, maxsplit=1)
        if selector:
            self._tests.append(_labelled(selector[0]))
        words = iter(before.split())
        for word in words:
            self._tests.append(_fuzzy(next(words, "")) if word == "-f" else self._term(word))

    @property
    def too_slow(self) -> bool:
        return any(pattern.too_slow for pattern in self._patterns)

    def __call__(self, row: Row) -> bool:
        return all(test(row) for test in self._tests)

    def _term(self, word: str) -> Test:
        if word.startswith("!") and (rest := word.lstrip("!")):
            test = self._term(rest)
            return lambda row: not test(row)
        if word in ("!", "-"):
            return lambda row: True  # half typed
        if comparison := _COMPARISON.fullmatch(word):
            return self._comparison(*comparison.groups())
        matches, texts = self._pattern(word), self._texts
        if word.startswith("^") or word.endswith("$"):
            return lambda row: any(matches(text(row)) for text in texts)
        return lambda row: matches(" ".join([text(row) for text in texts]))

    def _comparison(self, name: str, sign: str, wanted: str) -> Test:
        column = self._columns.get(_word(name))
        if column is None:
            if sign not in ("=", "==", "!="):
                raise FilterError(f"no column {name!r}{did_you_mean(name, self._columns)}")
            return _labelled(name + sign + wanted if wanted else name)
        if not wanted:
            return lambda row: True
        if sign == "~":
            matches = self._pattern(wanted)
            return lambda row: matches(column.text(row))
        if sign not in _ORDERINGS:
            values = {value_of(each) for each in wanted.split(",")}
            return lambda row: (value_of(column.text(row)) in values) != (sign == "!=")
        compare = _ORDERINGS[sign]
        if since := column.since:
            if (seconds := duration(wanted)) is None:
                raise FilterError(f"{wanted!r} is not a time such as 5m or 2d")
            self.timed = True
            return lambda row: column.sort_value(row)[0] == 0 and compare(since(row), seconds)
        kind, amount, _ = value_of(wanted)
        if kind != 0:
            raise FilterError(f"{wanted!r} is not a number or a quantity")
        return lambda row: (value := column.sort_value(row))[0] == 0 and compare(value[1], amount)

    def _pattern(self, source: str) -> Callable[[str], bool]:
        self._patterns.append(Pattern(source))
        return self._patterns[-1].matches


def _word(name: str) -> str:
    return re.sub(r"[\s_()-]", "", name.lower())


def column_named(columns: Sequence[Column], name: str) -> Column | None:
    """Case, spaces and hyphens do not count."""
    return next((column for column in columns if _word(column.name) == _word(name)), None)


def _labelled(selector: str) -> Test:
    matches = Selector.parse(selector).matches
    return lambda row: matches(row.labels)


def _fuzzy(letters: str) -> Test:
    return lambda row: fuzzy_matches(letters, f"{row.namespace}/{row.name}")
