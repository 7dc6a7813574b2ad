import itertools
import json
import threading


def test_live_names_what_loads_the_watches(kube, korvid):
    for name in ("noisy", "quiet"):
        kube("create", "configmap", name, "--from-literal=a=b")  # an empty one would never record its managers
    done = threading.Event()

    def churn():
        for number in itertools.takewhile(lambda _: not done.wait(0.05), itertools.count()):
            kube(
                "patch", "configmap", "noisy", "--field-manager=chatty", "-p", json.dumps({"data": {"n": str(number)}})
            )

    (thread := threading.Thread(target=churn)).start()
    try:
        finished = korvid("--bench", "--live", "cm", "sa", "--context", "viewer", "--seconds", 6, "-o", "json")
    finally:
        done.set()
        thread.join()
    assert finished.returncode == 0, finished.stderr
    report = json.loads(finished.stdout)
    names = {group: [each["name"] for each in entries] for group, entries in report["loudest"].items()}
    assert names["kinds"] == ["configmaps"] and names["namespaces"] == [kube.namespace]
    assert names["objects"] == [f"configmaps {kube.namespace}/noisy"]
    assert all("chatty" in name for name in names["managers"]), names
    assert report["loudest"]["kinds"][0]["bytes_per_second"] > 0 and report["event_to_screen"]["samples"]


def test_live_says_what_it_may_not_read(kube, korvid):
    finished = korvid("--bench", "--live", "pods", "secrets", "--context", "viewer")
    assert finished.returncode == 2 and "secrets" in finished.stderr
