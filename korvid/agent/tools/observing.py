"""Prometheus and Loki. Each tool is offered only where its backend is configured."""

from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.agent.tools.registry import Gate, Tool, ToolError, tool
from korvid.observe.backend import Answer, Subject
from korvid.observe.connectors import connectors
from korvid.observe.prometheus import SIGNALS


async def connector_tools(scope: Scope) -> list[Tool]:
    found = connectors(scope.own, scope.settings)

    @tool(Gate.READ)
    async def query_metrics(
        scope: Scope, signal: str, namespace: str, workload: str = "", pod: str = "", window_minutes: int = 0
    ) -> Result:
        """A signal from Prometheus over a window, for each pod."""
        assert found.prometheus
        subject = Subject(scope.namespace(namespace), workload, pod)
        return _result(await found.prometheus.query(signal, subject, window_minutes or None), f"read {signal} from")

    @tool(Gate.READ)
    async def search_logs(
        scope: Scope,
        namespace: str,
        workload: str = "",
        pod: str = "",
        contains: str = "",
        window_minutes: int = 0,
        limit: int = 0,
    ) -> Result:
        """Search Loki's logs, which outlive their pods. `contains` is plain text."""
        assert found.loki
        subject = Subject(scope.namespace(namespace), workload, pod)
        return _result(await found.loki.search(subject, contains, window_minutes or None, limit or None), "searched")

    query_metrics.parameters["properties"]["signal"]["enum"] = list(SIGNALS)
    return [each for each, backend in ((query_metrics, found.prometheus), (search_logs, found.loki)) if backend]


async def connector_warnings(scope: Scope) -> list[Tool]:
    """A source of no tools: as its failure, the warnings reach whoever wonders where a tool went, screen or none."""
    if warnings := connectors(scope.own, scope.settings).warnings:
        raise ToolError("\n".join(warnings))
    return []


def _result(answer: Answer, did: str) -> Result:
    """With a note and no address: no view owns the answer, so the screen stays where it is."""
    return Result(str(answer), note=f"{did} {answer.provenance['source']}", names=tuple(answer.pods))
