"""The one question that korvid asks Loki."""

import time
from collections.abc import Iterator
from typing import Any

import attrs

from korvid.observe.backend import Answer, Backend, ConnectorError, Subject, quoted, timestamp
from korvid.observe.settings import LabelMappings, LokiSettings
from korvid.text.redact import MASK, redact

_LOKIS_LIMIT = 5000  # by default it refuses to be asked for more


def _labels(subject: Subject, mappings: LabelMappings) -> dict[str, str]:
    return {getattr(mappings, field): value for field, value in attrs.asdict(subject).items() if value}


def logql(subject: Subject, mappings: LabelMappings, contains: str = "") -> str:
    selector = ",".join(f"{label}={quoted(value)}" for label, value in _labels(subject, mappings).items())
    return f"{{{selector}}}" + (f" |= {quoted(contains)}" if contains else "")


def _redacted(lines: list[str]) -> Iterator[str]:
    """A private key is logged as many entries, and only together do they look like one."""
    together = set(redact("\n".join(lines)).split("\n"))
    return (line if together.issuperset(redact(line).split("\n")) else MASK for line in lines)


class Loki(Backend):
    name = "loki"
    _settings: LokiSettings

    async def search(
        self, subject: Subject, contains: str = "", window_minutes: int | None = None, limit: int | None = None
    ) -> Answer:
        """The newest matching lines of all streams, newest first, so that a reader who cuts the answer keeps those."""
        if limit is not None and limit < 1:
            raise ConnectorError("limit", "the limit must be at least 1")
        settings, minutes, end = self._settings, self.window(window_minutes), time.time_ns()
        most = min(limit or settings.max_lines, settings.max_lines)
        asked = most if most == _LOKIS_LIMIT else most + 1  # one more than is shown tells whether there are more
        query = logql(subject, settings.label_mappings, contains)
        mask = self._mask(_labels(subject, settings.label_mappings))

        def read(reply: Any) -> Answer:
            entries = []
            for stream in reply["data"]["result"]:
                mask.learn(stream["stream"])
                pod = stream["stream"].get(settings.label_mappings.pod, "-")
                values = stream["values"][::-1]  # oldest first
                for (at, _, *metadata), line in zip(values, _redacted([value[1] for value in values]), strict=True):
                    for labels in metadata:
                        mask.learn(labels)
                    entries.append((int(at), pod, line))
            entries.sort(key=lambda entry: entry[0])
            truncated = len(entries) >= asked
            lines = [f"warning: {mask(warning)}" for warning in reply.get("warnings") or ()]
            if entries:
                lines.append(f"lines: {min(len(entries), most)}, newest first:")
            else:
                lines.append("no lines matched: nothing was logged, or the labels have other names")
            shown = [(timestamp(at / 1e9), mask(pod), mask(line)) for at, pod, line in reversed(entries[-most:])]
            lines += [f"  {at} {pod} {line}" for at, pod, line in shown]
            return Answer(self._provenance(mask, minutes, end / 1e9, query, truncated), lines, {e[1] for e in shown})

        window = {"start": end - minutes * 60 * 10**9, "end": end}
        parameters = {"query": query, **window, "limit": asked, "direction": "backward"}
        return await self._fetch("/loki/api/v1/query_range", parameters, mask, read)
