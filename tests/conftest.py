import contextlib
import os
import subprocess
from pathlib import Path

import hypothesis
import pytest

from tests.harness import cluster
from tests.harness.kube import Kube
from tests.harness.terminal import KORVID, Terminal

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.register_profile("fuzz", max_examples=20_000, deadline=None)
hypothesis.settings.load_profile("seeded")

_NAMED_CLUSTER = os.environ.get("KORVID_TEST_KUBECONFIG")
_USERS_OWN = ("KUBE", "KORVID_", "K9S_", "XDG_", "LC_", "NO_COLOR", "COLORTERM", "EDITOR", "VISUAL")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("REQUIRE_ALL_TESTS"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home folder, and none of the user's settings or credentials."""
    for name in list(os.environ):
        if name.startswith(_USERS_OWN) or name.upper().endswith(("_PROXY", "_API_KEY", "_TOKEN")):
            monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def write_config(home):
    def write(text):
        path = home / ".config/korvid/config.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.fixture
def tui():
    """Starts the real program on a pseudo-terminal: `tui("--demo", size=(80, 24), env={...})`."""
    with contextlib.ExitStack() as stack:
        yield lambda *argv, **options: stack.enter_context(contextlib.closing(Terminal([*KORVID, *argv], **options)))


@pytest.fixture
def korvid():
    """Runs the real program with no terminal, and returns the finished process."""

    def run(*argv, env=None, stdin=""):
        environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
        argv = [*KORVID, *map(str, argv)]
        return subprocess.run(argv, input=stdin, capture_output=True, text=True, env=environment, timeout=120)

    return run


@pytest.fixture(scope="session")
def admin_kubeconfig():
    if _NAMED_CLUSTER:
        if not cluster.tool("kubectl"):
            pytest.skip("kubectl is not installed")
        yield Path(_NAMED_CLUSTER).absolute()
    elif reason := cluster.why_not():
        pytest.skip(reason)
    else:
        with cluster.start() as path:
            yield path


@pytest.fixture(scope="module")
def module_kube(admin_kubeconfig, tmp_path_factory):
    """One namespace for a module's tests, for objects that are slow to make."""
    with contextlib.closing(Kube(admin_kubeconfig, tmp_path_factory.mktemp("kube"))) as kube:
        yield kube


@pytest.fixture
def kube(admin_kubeconfig, tmp_path, monkeypatch):
    """A namespace for one test. KUBECONFIG points to it."""
    with contextlib.closing(Kube(admin_kubeconfig, tmp_path)) as kube:
        monkeypatch.setenv("KUBECONFIG", str(kube.kubeconfig))
        yield kube


@pytest.fixture
def api_server(admin_kubeconfig):
    """For freezing and killing it. Its `audit.log`, beside the kubeconfig, has what viewer and tenant asked."""
    if not (admin_kubeconfig.parent / "pid").exists():
        pytest.skip("faults need a cluster that the tests started")
    server = cluster.ApiServer(admin_kubeconfig.parent)
    yield server
    server.wait_ready()
