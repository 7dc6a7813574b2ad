"""What is typed after `:` to open a kind: `KIND [NAMESPACES | all] [SELECTOR] [/FILTER] [@CONTEXT]`, in any order."""

import re
import shlex

import attrs

from korvid.errors import KorvidError
from korvid.k8s.selectors import Selector

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class AddressError(KorvidError):
    pass


@attrs.frozen
class Address:
    kind: str
    namespaces: tuple[str, ...] | None = None  # None: the pane's. Empty: all
    labels: str = ""
    fields: str = ""
    filter: str = ""
    context: str = ""

    def __str__(self) -> str:
        words = [self.kind]
        if self.namespaces is not None:
            words += ["-n", "all"] if self.namespaces == ("all",) else [",".join(self.namespaces) or "all"]
        words += ["-l", self.labels] if self.labels else []
        words += ["--field-selector", self.fields] if self.fields else []
        words += [f"/{self.filter}"] if self.filter else []
        return shlex.join(words + ([f"@{self.context}"] if self.context else []))

    @classmethod
    def parse(cls, text: str) -> "Address":
        lexer = shlex.shlex(text, posix=True)
        lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # a filter keeps its backslashes
        try:
            kind, *rest = list(lexer) or ["pods"]
        except ValueError as error:
            raise AddressError(str(error).lower()) from None
        address, words = cls(kind), iter(rest)
        for word in words:
            if word in ("all", "-A"):
                address = attrs.evolve(address, namespaces=())
            elif word == "-n":
                address = attrs.evolve(address, namespaces=parse_namespaces(next(words, "")))
            elif word == "--field-selector":
                address = attrs.evolve(address, fields=next(words, ""))
            elif word.startswith("@"):
                address = attrs.evolve(address, context=word[1:])
            elif word.startswith("/") or word == "-f":
                address = attrs.evolve(address, filter=f"-f {next(words, '')}" if word == "-f" else word[1:])
            elif word == "-l" or word.startswith("!") or "=" in word or "(" in word:
                selector = Selector.parse(next(words, "") if word == "-l" else word)
                address = attrs.evolve(address, labels=",".join(filter(None, [address.labels, str(selector)])))
            else:
                listed = ",".join([*(address.namespaces or ()), word.strip(",")])
                address = attrs.evolve(address, namespaces=parse_namespaces(listed))
        return address


def parse_namespaces(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for name in text.strip(", ").split(",")))
    for name in names:
        if not _NAMESPACE.fullmatch(name):
            raise AddressError(f"{name!r} is not a namespace's name")
    return names
