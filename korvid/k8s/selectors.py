"""Label selectors: parsed from text or from an object's spec, matched locally, and written for the server."""

import re
from collections.abc import Mapping
from typing import Any

import attrs

from korvid.errors import KorvidError

_KEY = r"[A-Za-z0-9][\w./-]*"
_TERM = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})"
    r"(?:\s*(?P<sign>==|=|!=)\s*(?P<value>[\w.-]*)|\s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?)\s*(?:,|\Z)",
    re.ASCII,
)


class SelectorError(KorvidError):
    pass


@attrs.frozen
class Requirement:
    key: str
    values: tuple[str, ...] | None  # None: any value
    wanted: bool = True

    def __str__(self) -> str:
        if self.values is None:
            return self.key if self.wanted else f"!{self.key}"
        if len(self.values) == 1:
            return f"{self.key}{'=' if self.wanted else '!='}{self.values[0]}"
        return f"{self.key} {'in' if self.wanted else 'notin'} ({','.join(self.values)})"


@attrs.frozen
class Selector:
    """With no requirements, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))

    def __bool__(self) -> bool:
        return bool(self.requirements)

    def matches(self, labels: Mapping[str, str]) -> bool:
        for each in self.requirements:
            if (each.key in labels if each.values is None else labels.get(each.key) in each.values) != each.wanted:
                return False
        return True

    @classmethod
    def parse(cls, text: str) -> "Selector":
        requirements, position, text = [], 0, text.strip()
        while position < len(text):
            if not (term := _TERM.match(text, position)):
                raise SelectorError(f"{text[position:]!r} is not a label selector such as app=web,tier!=db")
            position = term.end()
            listed = term["value"] if term["sign"] else term["values"]
            values = None if listed is None else tuple(value.strip() for value in listed.split(","))
            negated = term["absent"] or term["sign"] == "!=" or term["word"] == "notin"
            requirements.append(Requirement(term["absent"] or term["key"], values, not negated))
        return cls(tuple(requirements))

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> "Selector":
        """From a LabelSelector, or from a Service's plain map of labels."""
        structured = any(isinstance(value, dict | list) for value in spec.values())
        labels = spec.get("matchLabels") or {} if structured else spec
        requirements = [Requirement(key, (value,)) for key, value in labels.items()]
        for each in spec.get("matchExpressions") or [] if structured else []:
            values = tuple(each.get("values") or ()) if each["operator"] in ("In", "NotIn") else None
            requirements.append(Requirement(each["key"], values, each["operator"] in ("In", "Exists")))
        return cls(tuple(requirements))
