"""Generated pods of real size, and changes to them at a set rate. A change fills a template, and encodes nothing."""

import itertools
import random
import threading
import time
from typing import Any

from msgspec.json import encode

from korvid.sim.kinds import Manifest
from korvid.sim.world import Stored, World, stamp

PATTERNS = ("steady", "burst", "rollout", "relist")
_REPLICAS, _APPS_A_NAMESPACE, _PODS_A_NODE = 25, 20, 100
_TICK_SECONDS, _BURST_SECONDS, _RELIST_SECONDS = 0.002, 2, 5
# Some changes are aimed at the first screen, so that there are enough to time.
_AIMED_A_SECOND = 20
_APPS = ("api", "billing", "cart", "gateway", "indexer", "ledger", "mailer", "search", "web", "worker")


class Load:
    def __init__(self, world: World, pods: int, rate: int, seed: int, pattern: str) -> None:
        self._world, self._rate, self._pattern = world, rate, pattern
        self._random = random.Random(seed)
        self._text = _template()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._sent = 0
        self._times: list[tuple[int, float]] = []  # the last version of each tick, and when the tick began
        self._born = stamp(86400).encode()
        self._restarts = [0] * pods
        self._pods = [self._new_pod(number) for number in range(pods)]
        for number in range(pods):
            self._commit("ADDED", number)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> dict[str, Any]:
        self._stopping.set()
        self._thread.join()
        return {"events": self._sent, "times": self._times}

    def _run(self) -> None:
        started, aimed, relists = time.monotonic(), 0, 0
        replaced = itertools.cycle(range(len(self._pods)))
        while not self._stopping.wait(_TICK_SECONDS):
            elapsed = time.monotonic() - started
            if self._pattern == "relist" and (elapsed + _RELIST_SECONDS - 1) // _RELIST_SECONDS > relists:
                relists += 1
                self._world.expire()
            paid_for = (elapsed // _BURST_SECONDS + 1) * _BURST_SECONDS if self._pattern == "burst" else elapsed
            # A machine that cannot keep the rate gets a lower one, and the report shows it.
            due = min(int(paid_for * self._rate), self._sent + 1000)
            if due <= self._sent:
                continue
            began = time.time()
            with self._world.changed:
                while self._sent < due:
                    if aimed < min(elapsed * _AIMED_A_SECOND, self._sent / 10):
                        aimed += 1
                        self._restart(self._random.randrange(min(len(self._pods), _REPLICAS)))
                    elif self._pattern == "rollout":
                        self._replace(next(replaced))
                    else:
                        self._restart(self._random.randrange(len(self._pods)))
                self._times.append((self._world.version, began))
                self._world.changed.notify_all()

    def _restart(self, number: int) -> None:
        self._restarts[number] += 1
        self._commit("MODIFIED", number)
        self._sent += 1

    def _replace(self, number: int) -> None:
        self._commit("DELETED", number)
        self._pods[number], self._restarts[number] = self._new_pod(number), 0
        self._commit("ADDED", number)
        self._sent += 2

    def _new_pod(self, number: int) -> tuple[Manifest, tuple[bytes, ...]]:
        """What selectors read, and the fields that never change."""
        group = number // _REPLICAS
        app = f"{_APPS[group % _APPS_A_NAMESPACE // 2]}-{group}"
        name = f"{app}-7d9f8c6b5-{self._random.getrandbits(40):010x}"
        namespace, node = f"team-{group // _APPS_A_NAMESPACE:03}", f"node-{number // _PODS_A_NODE}"
        uid, address = f"{self._random.getrandbits(128):032x}", f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"
        manifest = {
            "kind": "Pod",
            "metadata": {"namespace": namespace, "name": name, "uid": uid, "labels": {"app": app}},
            "spec": {"nodeName": node},
            "status": {"phase": "Running"},
        }
        return manifest, tuple(each.encode() for each in (name, namespace, uid, app, app, app, node, address))

    def _commit(self, change: str, number: int) -> None:
        (manifest, fixed), restarts = self._pods[number], self._restarts[number]
        cells = b'["%b","2/2","Running","%d","","%b","%b"]' % (fixed[0], restarts, fixed[-1], fixed[-2])
        fill = (self._world.version + 1, self._born, *fixed, restarts)
        self._world.commit(change, "Pod", Stored(manifest, self._text, cells, fill))


def _template() -> bytes:
    """A pod of about 8 KB, with places in the order that `_commit` fills them."""
    then, names = stamp(86400), ("app", "proxy")
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1}
    containers = [
        {
            "name": name,
            "image": f"registry.example.com/shop/{name}:2.4.0",
            "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
            "env": [{"name": f"OPTION_{number}", "value": f"the value of option {number}"} for number in range(10)],
            "resources": {"requests": {"cpu": "250m", "memory": "192Mi"}, "limits": {"memory": "384Mi"}},
            "volumeMounts": [{"name": "token", "readOnly": True, "mountPath": "/var/run/secrets/kubernetes.io"}],
            "livenessProbe": probe,
            "readinessProbe": probe,
            "terminationMessagePath": "/dev/termination-log",
            "imagePullPolicy": "IfNotPresent",
        }
        for name in names
    ]
    spec = {"nodeName": "%b", "containers": containers, "restartPolicy": "Always", "serviceAccountName": "default"}
    states = [
        {"name": name, "ready": True, "restartCount": count, "state": {"running": {"startedAt": then}}}
        | {"imageID": f"sha256:{'5e' * 32}", "containerID": f"containerd://{'c0' * 32}"}
        for name, count in zip(names, ("%d", 0), strict=True)
    ]
    conditions = [
        {"type": kind, "status": "True", "lastProbeTime": None, "lastTransitionTime": then}
        for kind in ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    ]
    status = {"phase": "Running", "podIP": "%b", "conditions": conditions, "containerStatuses": states}
    metadata = {"resourceVersion": "%a", "creationTimestamp": "%b", "name": "%b", "namespace": "%b", "uid": "%b"} | {
        "labels": {"app": "%b", "pod-template-hash": "7d9f8c6b5"},
        "ownerReferences": [
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "%b-7d9f8c6b5", "uid": "%b", "controller": True}
        ],
        "managedFields": [
            {"manager": manager, "operation": "Update", "time": then, "fieldsV1": _field_set(fields)}
            for manager, fields in (("kube-controller-manager", {"spec": spec}), ("kubelet", {"status": status}))
        ],
    }
    pod = {"kind": "Pod", "apiVersion": "v1", "metadata": metadata, "spec": spec, "status": status}
    return encode(pod).replace(b'"%d"', b"%d")


def _field_set(value: object) -> Manifest:
    """The fields of a value, as managedFields writes them."""
    if isinstance(value, dict):
        return {f"f:{key}": _field_set(each) for key, each in value.items()}
    if isinstance(value, list):
        return {f'k:{{"name":"{each.get("name") or each["type"]}"}}': {".": {}} | _field_set(each) for each in value}
    return {}
