"""The fixed questions that korvid asks Prometheus."""

import math
import time
from string import Template
from typing import Any

import attrs

from korvid.errors import did_you_mean
from korvid.observe.backend import Answer, Backend, ConnectorError, Mask, Subject, literal, quoted
from korvid.observe.settings import PrometheusSettings

_MEAN = "mean over the whole window, so too low for a pod that is younger"
# cAdvisor also reports each pod as a whole, with no container, and its sandbox as POD.
_CONTAINERS = 'container!="",container!="POD"'
# Client libraries disagree on the status label's name. `or` counts a series once, whichever it has.
_ERRORS = " or ".join(
    f'rate(http_requests_total{{$scope,{label}=~"5.."}}[$span])' for label in ("code", "status", "status_code")
)


@attrs.frozen
class Signal:
    meaning: str
    unit: str
    query: str

    def show(self, value: float) -> str:
        if math.isnan(value):
            return "no samples"
        if self.unit == "MiB":
            value /= 1 << 20
        return f"{value:{'.0f' if value >= 100 else '.3g'}} {self.unit}"


SIGNALS = {
    "cpu": Signal(
        f"CPU use, {_MEAN}",
        "cores",
        f"sum by ($by) (rate(container_cpu_usage_seconds_total{{$scope,{_CONTAINERS}}}[$span]))",
    ),
    # A restarted container has a series for each life, and they never held their memory at once.
    "memory": Signal(
        "each container's peak working set, summed",
        "MiB",
        "sum by ($by) (max by (pod, container) "
        f"(max_over_time(container_memory_working_set_bytes{{$scope,{_CONTAINERS}}}[$span])))",
    ),
    "restarts": Signal(
        "container restarts",
        "restarts",
        "sum by ($by) (round(increase(kube_pod_container_status_restarts_total{$scope}[$span])))",
    ),
    "request_rate": Signal(
        f"HTTP requests, {_MEAN}", "req/s", "sum by ($by) (rate(http_requests_total{$scope}[$span]))"
    ),
    "error_rate": Signal(f"HTTP 5xx responses, {_MEAN}", "req/s", f"sum by ($by) ({_ERRORS})"),
    "latency_p95": Signal(
        "95th percentile of HTTP latency",
        "s",
        "histogram_quantile(0.95, sum by ($by, le) (rate(http_request_duration_seconds_bucket{$scope}[$span])))",
    ),
}

# What each controller adds to its own name to name a pod; this keeps web-admin's pods out of web's trend.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
POD_SUFFIXES = {
    "Deployment": f"{_RANDOM}{{4,10}}-{_RANDOM}{{5}}",
    "StatefulSet": "[0-9]+",
    "DaemonSet": f"{_RANDOM}{{5}}",
    "ReplicaSet": f"{_RANDOM}{{5}}",
    "Job": f"([0-9]+-)?{_RANDOM}{{5}}",
    "CronJob": f"[0-9]+-([0-9]+-)?{_RANDOM}{{5}}",
}


def promql(signal: str, subject: Subject, span: str, by: str = "pod", pod_suffix: str = ".*") -> str:
    if signal not in SIGNALS:
        raise ConnectorError("config", f"the signal must be one of {', '.join(SIGNALS)}{did_you_mean(signal, SIGNALS)}")
    matchers = [f"namespace={quoted(subject.namespace)}"]
    if subject.workload:
        matchers.append(f"pod=~{quoted(f'{literal(subject.workload)}-{pod_suffix}')}")
    if subject.pod:
        matchers.append(f"pod={quoted(subject.pod)}")
    return Template(SIGNALS[signal].query).substitute(scope=",".join(matchers), span=span, by=by)


class Prometheus(Backend):
    name = "prometheus"
    _settings: PrometheusSettings

    async def query(self, signal: str, subject: Subject, window_minutes: int | None = None) -> Answer:
        """A signal over the window, for each pod, highest first."""
        minutes, most, mask = self.window(window_minutes), self._settings.max_series, self._mask_for(subject)
        # One more than is shown tells whether there are more.
        query, end = f"topk({most + 1}, {promql(signal, subject, f'{minutes}m')})", round(time.time(), 3)

        def read(reply: Any) -> Answer:
            found = []
            for series in reply["data"]["result"]:
                mask.learn(series["metric"])
                found.append((float(series["value"][1]), series["metric"].get("pod", "(no pod label)")))
            found.sort(key=lambda each: (math.inf if math.isnan(each[0]) else -each[0], each[1]))
            lines = [f"warning: {mask(warning)}" for warning in reply.get("warnings") or ()]
            if not found:
                lines.append("no series matched: nothing was recorded, or the metric or its labels have other names")
            else:
                which = f"the {most} highest pods" if len(found) > most else "by pod"
                lines.append(f"{signal} ({SIGNALS[signal].meaning}), {which}:")
                lines += [f"  {mask(pod)}: {SIGNALS[signal].show(value)}" for value, pod in found[:most]]
            pods = {mask(pod) for _, pod in found[:most]}
            return Answer(self._provenance(mask, minutes, end, query, len(found) > most), lines, pods)

        parameters = {"query": query, "time": end, "timeout": self._settings.timeout_seconds}
        return await self._fetch("/api/v1/query", parameters, mask, read)

    async def trend(self, signal: str, subject: Subject, points: int, pod_suffix: str = ".*") -> list[float]:
        """A signal for the whole scope at even steps through the default window; NaN where nothing was recorded."""
        step, end = max(self.window(None) * 60 // points, 1), int(time.time())
        start = end - step * (points - 1)
        # A rate needs two samples, and scrapes are commonly up to a minute apart.
        span = max(step, 120)
        query = promql(signal, subject, f"{span}s", "namespace", pod_suffix)
        share = step / span if signal == "restarts" else 1  # spans may overlap, and counts must add up

        def read(reply: Any) -> list[float]:
            found = {round(at): float(value) for series in reply["data"]["result"] for at, value in series["values"]}
            return [found.get(start + step * point, math.nan) * share for point in range(points)]

        parameters = {"query": query, "start": start, "end": end, "step": step}
        return await self._fetch("/api/v1/query_range", parameters, self._mask_for(subject), read)

    def _mask_for(self, subject: Subject) -> Mask:
        return self._mask(attrs.asdict(subject), {"pod": subject.workload})
