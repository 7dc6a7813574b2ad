"""Prometheus's signals for a pod or a workload, as sparklines: a section of the `w` view."""

import math
from collections.abc import Callable, Sequence

import trio

from korvid.k8s.resources import Ref
from korvid.observe.backend import ConnectorError, Subject
from korvid.observe.connectors import connectors
from korvid.observe.prometheus import POD_SUFFIXES, SIGNALS
from korvid.text.lines import Line
from korvid.workspace.session import Session

_BARS = "▁▂▃▄▅▆▇█"
_POINTS = 30
_EVERY = 60


def sparkline(values: Sequence[float]) -> str:
    """From zero to the peak, so that a steady signal looks steady. A gap stays blank."""
    peak = max(filter(math.isfinite, values), default=0) or 1
    return "".join(
        _BARS[round(max(each / peak, 0) * (len(_BARS) - 1))] if math.isfinite(each) else " " for each in values
    )


class Trends:
    """`lines` is empty without Prometheus, and for kinds that have no pods of their own."""

    def __init__(self, session: Session, ref: Ref) -> None:
        self._ref = ref
        has_pods = ref.resource.name == "pods" or ref.resource.kind in POD_SUFFIXES
        self._prometheus = connectors(session.cluster, session.settings).prometheus if has_pods else None
        self.lines: list[Line] = [[("heading", "Metrics"), ("dim", "  loading…")]] if self._prometheus else []

    async def run(self, changed: Callable[[], object]) -> None:
        while prometheus := self._prometheus:
            ref, suffix = self._ref, POD_SUFFIXES.get(self._ref.resource.kind, "")
            subject = Subject(ref.namespace, workload=ref.name) if suffix else Subject(ref.namespace, pod=ref.name)
            lines: list[Line] = [[("heading", "Metrics"), ("dim", f"  last {prometheus.window(None)} min, Prometheus")]]
            try:
                # One at a time, which leaves a slot for the agent, and a dead backend is asked once.
                for name in SIGNALS:
                    lines.append(_row(name, await prometheus.trend(name, subject, _POINTS, suffix)))
            except ConnectorError as error:
                lines.append([("error", f"  {error}")])
            self.lines = lines
            changed()
            await trio.sleep(_EVERY)


def _row(name: str, values: list[float]) -> Line:
    label, known = ("", f"  {name:<14}"), [*filter(math.isfinite, values)]
    if not known:
        return [label, ("dim", "no series")]
    if name == "restarts":
        return [
            label,
            ("name", sparkline(values)),
            ("", f"  about {sum(known):.0f} in all" if any(known) else "  none"),
        ]
    now, peak = (SIGNALS[name].show(value) for value in (values[-1], max(known)))
    return [label, ("name", sparkline(values)), ("", f"  {now}"), ("dim", f", peak {peak}")]
