"""A real Prometheus that scrapes an exporter with known rates.

The exporter stamps its samples and starts with half an hour of history, so whole windows are there at once.
"""

import contextlib
import json
import subprocess
import time

import httpx
import pytest

from tests.harness import cluster
from tests.harness.model import ScriptedServer, Step

MIB = 1 << 20
# pod: cores, MiB, and restarts a minute. Each serves 10 requests a second, 2 of them with a 5xx status.
PODS = {"web-6c9f7d-bcdfg": (0.5, 64, 1), "web-6c9f7d-hjklm": (0.25, 32, 0), "web-admin-5b8d4c-npqrs": (2, 16, 0)}


def _series(namespace):
    """Each as (name, labels, value at the start, growth a second)."""
    for pod, (cores, memory, restarts) in PODS.items():
        own = {"namespace": namespace, "pod": pod}
        # Two containers, then cAdvisor's series for the whole pod and for its sandbox.
        for container, share in (("app", 0.75), ("proxy", 0.25), ("", 1), ("POD", 0.5)):
            yield "container_cpu_usage_seconds_total", own | {"container": container}, 1000, cores * share
            yield "container_memory_working_set_bytes", own | {"container": container}, memory * MIB * share, 0
        yield "container_memory_working_set_bytes", own | {"container": "app", "id": "earlier life"}, MIB, 0
        yield "kube_pod_container_status_restarts_total", own | {"container": "app"}, 100, restarts / 60
        for status, rate in (({"code": "200"}, 8), ({"code": "500", "status": "500"}, 1.5), ({"status": "503"}, 0.5)):
            yield "http_requests_total", own | status, 1000, rate
        for bound, rate in (("0.1", 9), ("0.5", 10), ("+Inf", 10)):
            yield "http_request_duration_seconds_bucket", own | {"le": bound}, 1000, rate


@contextlib.contextmanager
def prometheus(folder, *namespaces):
    """Its address, once it has PODS in each namespace."""
    if not cluster.tool("prometheus"):
        pytest.skip("prometheus is not installed: run tests/harness/install.sh")
    start = served = int(time.time()) - 1800

    def export(_):
        nonlocal served
        times = range(served, int(time.time()) + 120, 15)
        served += 15 * len(times)
        lines = [
            f"{name}{{{','.join(f'{key}={json.dumps(text)}' for key, text in labels.items())}}} "
            f"{first + growth * (at - start)} {at * 1000}\n"
            for at in times
            for namespace in namespaces
            for name, labels, first, growth in _series(namespace)
        ]
        return Step(["".join(lines).encode()], headers={"Content-Type": "text/plain; version=0.0.4"})

    with ScriptedServer(then=export) as exporter, open(folder / "log", "wb") as log:
        job = {"job_name": "known", "scrape_interval": "3s", "static_configs": [{"targets": [exporter.host]}]}
        (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        host = f"127.0.0.1:{cluster.free_port()}"
        command = [cluster.tool("prometheus"), f"--web.listen-address={host}"]
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 90
            while not _has_data(host):
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.2)
            yield f"http://{host}"
        finally:
            server.kill()
            server.wait()


def _has_data(host):
    """`up` is the last sample that a scrape writes."""
    with contextlib.suppress(httpx.HTTPError):
        query = {"query": "up == 1"}
        return '"value"' in httpx.get(f"http://{host}/api/v1/query", params=query, trust_env=False).text
    return False
