"""How soon a fault shows, how soon all is right again, and how long quitting takes: `python -m bench.faults`."""

import os
import tempfile
import time
from pathlib import Path

from tests.harness import cluster
from tests.harness.incident import LIVE, STALE, Incident, deploy
from tests.harness.kube import Kube
from tests.harness.terminal import ENTER


def timed(wait):
    started = time.monotonic()
    wait()
    return time.monotonic() - started


def outage(incident, server, fault, seconds):
    screen = incident.screen
    with getattr(incident.relay if fault == "silenced" else server, fault)():
        stale = timed(lambda: screen.see(STALE))
        screen.pump(seconds - stale)
    server.wait_ready()
    back = timed(lambda: (screen.see(*LIVE), screen.until(incident.forward_answers)))
    print(f"{fault} for {seconds} s: stale after {stale:.1f} s; table, logs and forward back {back:.1f} s after it")


def main():
    with cluster.start() as admin, tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        kube = Kube(admin, Path(home))
        deploy(kube)
        with Incident(kube) as incident:
            for fault, seconds in (("silenced", 20), ("frozen", 60), ("killed", 20)):
                outage(incident, cluster.ApiServer(admin.parent), fault, seconds)
            incident.check_recovery()
            with incident.relay.silenced():
                incident.screen.type(":q", ENTER)
                print(f"quitting with hung streams: {timed(incident.screen.process.wait):.2f} s")


if __name__ == "__main__":
    main()
