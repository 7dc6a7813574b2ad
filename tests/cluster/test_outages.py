"""The server or the route to it fails, with everything open."""

import pytest

from tests.harness.incident import STALE, Incident, deploy


@pytest.fixture(scope="module")
def web(module_kube):
    deploy(module_kube)
    return module_kube


@pytest.mark.parametrize(("fault", "seconds"), [("silenced", 0), ("frozen", 60), ("killed", 20)])
def test_rows_stay_keys_work_and_nothing_is_lost(web, api_server, fault, seconds):
    with Incident(web) as incident:
        screen = incident.screen
        with getattr(incident.relay if fault == "silenced" else api_server, fault)():
            screen.pump(seconds)
            screen.see(STALE, "Running", "cannot reach", "reconnecting")
            incident.check_keys_work()
        incident.check_recovery()
