"""What a diagnosis says. Text is masked as it goes in, so no form of a report can show a credential."""

import enum
from typing import Any

import attrs

from korvid.k8s.resources import Ref
from korvid.text.lines import Line, plain, printable
from korvid.text.redact import redact

FORMAT_VERSION = 1
_LONGEST = 600
_NAMED = 6


class Severity(enum.StrEnum):
    """Worst first."""

    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)

    @property
    def style(self) -> str:
        return ("error", "warn", "dim")[self.rank]


def quote(text: str, longest: int = _LONGEST) -> str:
    """One printable line. It is masked before it is cut, since half a credential is no longer recognised."""
    text = printable(" ".join(redact(text).split()))
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _line(text: str) -> str:
    return quote(text)


@attrs.frozen
class Evidence:
    """A quoted fact, and where to find it. For a log, `ref.container` is set."""

    source: str  # log, event or field
    ref: Ref
    text: str = attrs.field(converter=_line)
    field: str = ""  # a dotted path; a list's item goes by its name or type
    previous: bool = False  # the log of the run before this one

    @property
    def origin(self) -> str:
        if self.source == "log":
            return f"{self.ref} {'previous ' * self.previous}log of {self.ref.container}"
        return printable(f"{self.ref} {self.field or self.source}")

    def __str__(self) -> str:
        return f"{self.origin}: {self.text}"


@attrs.frozen
class Remedy:
    """A fix that is certain: a workspace command, as typed after `:`, and the object to run it on."""

    command: str
    ref: Ref
    label: str


@attrs.frozen
class Finding:
    """One incident. `ref` is its root, and `fix` the next step."""

    severity: Severity
    ref: Ref
    cause: str = attrs.field(converter=_line)
    fix: str = attrs.field(converter=_line)
    evidence: tuple[Evidence, ...] = ()
    affected: tuple[Ref, ...] = ()
    remedy: Remedy | None = None
    blames: Ref | None = None  # if that object has a finding too, this one is only a symptom of it
    vague: bool = False  # any other finding about the same object says more

    def name(self, ref: Ref) -> str:
        """An object's name, with its namespace where that is not the finding's."""
        return f"{ref} (ns: {ref.namespace})" if ref.namespace not in ("", self.ref.namespace) else str(ref)

    def affected_names(self, most: int = _NAMED) -> list[str]:
        """The first few of each kind, and how many more there are."""
        kinds: dict[str, list[Ref]] = {}
        for ref in self.affected:
            kinds.setdefault(ref.resource.plural, []).append(ref)
        names: list[str] = []
        for plural, refs in kinds.items():
            names += map(self.name, refs[:most])
            names += [f"{len(refs) - most} more {plural}"] if len(refs) > most else []
        return names

    def heading(self) -> Line:
        where = f"  (ns: {self.ref.namespace})" if self.ref.namespace else ""
        return [(self.severity.style, self.severity.upper()), ("bold", f"  {self.ref}"), ("dim", where)]

    def to_text(self) -> str:
        lines = [plain(self.heading()), f"  cause     {self.cause}"]
        lines += [f"  {'' if number else 'evidence':<10}{each}" for number, each in enumerate(self.evidence)]
        lines += [f"  affected  {', '.join(self.affected_names())}"] if self.affected else []
        return "\n".join(map(printable, [*lines, f"  next      {self.fix}"]))

    def to_json(self) -> dict[str, Any]:
        return {
            "severity": self.severity.value,
            "namespace": self.ref.namespace,
            "object": str(self.ref),
            "cause": self.cause,
            "evidence": [str(each) for each in self.evidence],
            "affected": self.affected_names(20),
            "fix": self.fix,
        }


def _lines(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(quote, texts)))


@attrs.frozen
class Report:
    findings: tuple[Finding, ...] = ()  # worst first
    unread: tuple[str, ...] = attrs.field(default=(), converter=_lines)
    blind: bool = False  # so much is unread that finding nothing proves nothing

    @property
    def problems(self) -> tuple[Finding, ...]:
        """The findings that are more than information."""
        return tuple(each for each in self.findings if each.severity is not Severity.INFO)

    @property
    def summary(self) -> str:
        counts = {severity: sum(each.severity is severity for each in self.findings) for severity in Severity}
        parts = [f"{count} {severity}" for severity, count in counts.items() if count]
        if not self.problems:
            qualified = "no problems in what could be read" if self.unread else "no problems found"
            parts.insert(0, "too little could be read to tell" if self.blind else qualified)
        return ", ".join(parts)

    def to_text(self) -> str:
        blocks = [each.to_text() for each in self.findings]
        blocks += ["\n  ".join(["Could not read:", *self.unread])] if self.unread else []
        return "\n\n".join([*blocks, self.summary])

    def to_json(self) -> dict[str, Any]:
        findings = [each.to_json() for each in self.findings]
        return {"version": FORMAT_VERSION, "findings": findings, "unread": list(self.unread)}
