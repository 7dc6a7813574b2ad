"""The real cluster and a real Prometheus together."""

import re

import pytest

from tests.harness.kube import deployment
from tests.harness.model import ScriptedModel, calls, say
from tests.harness.prometheus import prometheus


@pytest.fixture(scope="module")
def observed(module_kube, tmp_path_factory):
    module_kube.apply(deployment("web", replicas=0))
    with prometheus(tmp_path_factory.mktemp("prometheus"), module_kube.namespace) as url:
        yield f"observability: {{prometheus: {{url: '{url}', default_window_minutes: 10, timeout_seconds: 60}}}}\n"


def test_an_answer_cites_a_kubernetes_read_and_a_prometheus_answer(module_kube, observed, tui, write_config):
    namespace = module_kube.namespace
    reads = calls(
        ("get_resource", {"kind": "deployment", "name": "web", "namespace": namespace}),
        ("query_metrics", {"signal": "error_rate", "namespace": namespace, "workload": "web"}),
    )

    def conclude(request):
        manifest, metrics = (message["content"] for message in request["messages"][-2:])
        replicas, errors = re.search(r"replicas: (\d+)", manifest)[1], re.search(r"bcdfg: (.*)", metrics)[1]
        first, second = (re.match(r"\[E\d+\]", text)[0] for text in (manifest, metrics))
        return say(f"It has {replicas} replicas {first} and failed {errors} {second}.")

    with ScriptedModel(reads, conclude) as model:
        write_config(model.config() + observed)
        screen = tui("--kubeconfig", module_kube.kubeconfig, size=(200, 40))
        screen.see(namespace)
        screen.type(":ai why is web failing?\r")
        screen.see("It has 0 replicas [E1] and failed 2 req/s [E2].")
        screen.type("\x01", ":ai E2\r")
        screen.see("source: prometheus", "truncated: no", "web-6c9f7d-bcdfg: 2 req/s")


def test_the_why_view_draws_a_workloads_signals(module_kube, observed, tui, write_config):
    write_config(observed)
    screen = tui("--kubeconfig", module_kube.kubeconfig, "deployments", size=(80, 24))
    screen.see("web")
    screen.type("w")
    screen.see("last 10 min", re.compile(r"cpu +█{30}  0\.75 cores"), "96 MiB", "about 10 in all", "4 req/s", "0.3 s")
