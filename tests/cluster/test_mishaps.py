"""Faults of identity, of this machine, and of what is on screen."""

import re
import signal
import sys

import pytest

from tests.harness.incident import LIVE, STALE, Incident, deploy
from tests.harness.kube import pod
from tests.harness.terminal import ENTER, ESC, KORVID, Terminal, ctrl


@pytest.fixture(scope="module")
def web(module_kube):
    deploy(module_kube)
    return module_kube


def test_a_laptop_that_slept_with_a_clock_an_hour_wrong_catches_up(web):
    skewed = "import time; real = time.time; time.time = lambda: real() + 3600; import korvid.__main__"
    with Incident(web, [sys.executable, "-c", skewed]) as incident:
        screen = incident.screen
        screen.see(re.compile(r"Running +0 +(\d+s|\dm\d*s?) "))
        screen.process.send_signal(signal.SIGSTOP)
        with incident.relay.silenced():  # it wakes on another network
            screen.pump(60)
        web.apply(pod("meanwhile", schedulerName="none"))
        screen.process.send_signal(signal.SIGCONT)
        screen.see("meanwhile")
        incident.check_recovery()
    web("delete", "pod", "meanwhile")


def test_a_token_that_expires_and_rights_that_are_withdrawn_and_given_back(web, tmp_path):
    web("create", "secret", "generic", "session")
    bound = "--bound-object-kind=Secret", "--bound-object-name=session"
    (tmp_path / "token").write_text(web("create", "token", "tenant", *bound))
    with Incident(web, user={"tokenFile": str(tmp_path / "token")}) as incident:
        screen = incident.screen
        web("delete", "secret", "session")
        screen.see(STALE, "authentication expired", "Running")
        (tmp_path / "token").write_text(web("create", "token", "tenant"))
        screen.see(*LIVE)
        binding = web.get("rolebinding", web.namespace) | {"metadata": {"name": web.namespace}}
        web("delete", "rolebinding", web.namespace)
        screen.see(STALE, "missing permission", "Running")
        incident.check_keys_work()
        web.apply(binding)
        incident.check_recovery()


def test_quitting_does_not_wait_for_streams_that_hang(web):
    with Incident(web) as incident, incident.relay.silenced():
        incident.screen.type(":nodes", ENTER, ":q", ENTER)
        assert incident.screen.wait_exit() == 0


def test_the_namespace_on_screen_is_deleted(kube):
    deploy(kube)
    with Incident(kube) as incident:
        kube("delete", "namespace", kube.namespace, "--wait=false")
        incident.screen.see(f"there is no namespace {kube.namespace}", " n=")
        incident.check_keys_work()


@pytest.mark.parametrize(
    ("mount", "problem"),
    [
        ('mount -t tmpfs -o ro tmpfs "$HOME"', "Read-only file system"),
        ('mount -t tmpfs -o size=4k tmpfs "$HOME" && echo full >"$HOME/filler"', "No space left on device"),
    ],
)
def test_with_no_room_to_write_reading_goes_on_and_no_change_is_sent(web, mount, problem):
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    screen = Terminal([*isolated, *KORVID, "--kubeconfig", web.kubeconfig, "--skip-approvals"], size=(300, 20))
    try:
        screen.see("Running", "? help")
        screen.type(":logs deploy/web", ENTER)
        screen.see(" n=")
        screen.type(ctrl("s"))
        screen.see(problem)
        screen.type(ESC, ":deploy", ENTER)
        screen.see("2/2")
        screen.type(":scale 3", ENTER)
        screen.see("audit", problem)
        screen.type(ctrl("c"))
        assert screen.wait_exit() == 0
    finally:
        screen.close()
    assert web.get("deployment", "web")["spec"]["replicas"] == 2
