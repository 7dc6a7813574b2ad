"""The demo: a small shop with a few broken workloads, which keeps moving."""

import base64
import itertools
import random
import re
import time
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from korvid.k8s.units import timestamp
from korvid.sim.kinds import BY_KIND, Manifest
from korvid.sim.world import World, stamp
from korvid.text.yamls import load_all

_NODES = ("node-a", "node-b", "node-c")
_OLD = 9 * 86400
_LINE_SECONDS = 0.7
_CRASH_SECONDS = 20
_UNSCHEDULABLE = "0/3 nodes are available: 3 Insufficient cpu."


class Shop:
    def __init__(self, world: World) -> None:
        self._world = world
        self._random = random.Random(7)
        self._addresses = itertools.count(10)
        listed = load_all(Path(__file__).with_suffix(".yaml").read_bytes(), "shop.yaml", typed=True)[0]
        self._apps: dict[str, Manifest] = {
            app["name"]: {"namespace": "shop", "kind": "Deployment"} | app for app in listed
        }
        self._surroundings()
        for app in self._apps.values():
            self._workload(app)
        self._tend(_OLD / 40)

    def live(self) -> None:
        for second in itertools.count(1):
            time.sleep(1)
            if not second % _CRASH_SECONDS:
                for pod, *_ in self._world.listed("Pod")[0]:
                    if "lastState" in (container := pod["status"].get("containerStatuses", [{}])[0]):
                        self._run(pod, container["restartCount"] + 1)
            self._tend(0)

    def log(self, pod: Manifest, query: dict[str, str]) -> Iterator[bytes]:
        """The same lines on every reading, as a real log has."""
        templates = self._apps[pod["metadata"]["labels"]["app"]].get("log", [])
        container = pod["status"]["containerStatuses"][0]
        run = (container.get("lastState") or container["state"]).get("terminated")
        started = timestamp((run or container["state"]["running"])["startedAt"])

        def line(number: int) -> bytes:
            chance = random.Random(f"{pod['metadata']['name']} {number}")
            text = re.sub(
                r"\{n\}",
                lambda _: str(chance.randrange(4, 900)),
                templates[number] if run else chance.choice(templates),
            )
            moment = datetime.fromtimestamp(started + number * _LINE_SECONDS, UTC)
            return f"{moment:%Y-%m-%dT%H:%M:%S.%f}000Z {text}\n".encode()[0 if query.get("timestamps") else 31 :]

        end = len(templates) if run else int((time.time() - started) / _LINE_SECONDS)
        since = max(timestamp(query.get("sinceTime")), time.time() - float(query.get("sinceSeconds", "inf")), started)
        first = max(end - min(int(query.get("tailLines", 300)), 300), -int((started - since) // _LINE_SECONDS))
        yield b"".join(map(line, range(first, end)))
        while (
            query.get("follow")
            and not run
            and self._world.get("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])
        ):
            time.sleep(max(started + end * _LINE_SECONDS - time.time(), 0))
            yield line(end)
            end += 1

    def _add(self, kind: str, namespace: str, name: str, age: float = _OLD, /, **fields: object) -> Manifest:
        metadata: Manifest = {"name": name, "creationTimestamp": stamp(age)} | (
            {"namespace": namespace} if namespace else {}
        )
        if isinstance(owner := fields.pop("owner", None), dict):
            reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
            metadata["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
        metadata |= {key: fields.pop(key) for key in ("labels", "annotations", "generation") if key in fields}
        return self._world.put(kind, {"metadata": metadata, **fields})

    def _surroundings(self) -> None:
        for name in ("default", "kube-system", "shop"):
            self._add("Namespace", "", name, status={"phase": "Active"})
            self._add("ServiceAccount", name, "default")
        for name in _NODES:
            room = {"cpu": "4", "memory": "16Gi", "pods": "110"}
            status = {"capacity": room, "allocatable": room, "nodeInfo": {"kubeletVersion": "v1.34.0"}}
            self._add("Node", "", name, spec={}, status=status | {"conditions": [_condition("Ready", True, _OLD)]})
            self._add("NodeMetrics", "", name, usage={"cpu": f"{self._random.randrange(600, 2600)}m", "memory": "6Gi"})
        self._add("ConfigMap", "shop", "shop-settings", data={"CURRENCY": "EUR", "ORDERS_DB": "orders-db:5432"})
        self._add(
            "Secret", "shop", "orders-db", type="Opaque", data={"password": base64.b64encode(b"only-a-demo").decode()}
        )
        self._add("IngressClass", "", "public", spec={"controller": "example.com/ingress"})
        path = {
            "path": "/",
            "pathType": "Prefix",
            "backend": {"service": {"name": "storefront", "port": {"number": 8080}}},
        }
        rules = [{"host": "shop.example.com", "http": {"paths": [path]}}]
        balancer = {"loadBalancer": {"ingress": [{"ip": "192.0.2.10"}]}}
        self._add("Ingress", "shop", "storefront", spec={"ingressClassName": "public", "rules": rules}, status=balancer)

    def _workload(self, app: Manifest) -> None:
        name, namespace, fault, count = app["name"], app["namespace"], app.get("fault"), app.get("replicas", 1)
        labels, ready = {"app": name}, 0 if fault else count
        container = {
            "name": name,
            "image": f"registry.example.com/{namespace}/{name}:{'1.9.O' if fault == 'pull' else '2.4.0'}",
            "resources": {
                "requests": {"cpu": "24" if fault == "unschedulable" else "200m", "memory": "128Mi"},
                "limits": {"memory": "256Mi"},
            },
            "ports": [{"containerPort": app["port"], "protocol": "TCP"}] if "port" in app else [],
            "envFrom": [{"configMapRef": {"name": "shop-settings"}}] if namespace == "shop" else [],
        }
        pod = {"containers": [container], "restartPolicy": "Never" if app["kind"] == "Job" else "Always"}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
        status: Manifest = {"succeeded": 1, "conditions": [_condition("Complete", True)]}
        if app["kind"] != "Job":
            spec["replicas"] = count
            status = dict.fromkeys(["replicas", "updatedReplicas"], count) | {"observedGeneration": 1}
            status |= {
                "readyReplicas": ready,
                "availableReplicas": ready,
                "conditions": [_condition("Available", not fault)],
            }
        fields = {"labels": labels, "generation": 1, "annotations": {"deployment.kubernetes.io/revision": "1"}}
        fields |= {"spec": spec, "status": status}
        app["runner"] = owner = self._add(app["kind"], namespace, name, **fields)
        if app["kind"] == "Deployment":
            app["runner"] = self._add(
                "ReplicaSet", namespace, f"{name}-{zlib.crc32(name.encode()):08x}", owner=owner, **fields
            )
        if "port" in app:
            ports = [{"port": app["port"], "targetPort": app["port"], "protocol": "TCP"}]
            address = f"10.96.0.{next(self._addresses)}"
            self._add(
                "Service",
                namespace,
                name,
                spec={"type": "ClusterIP", "clusterIP": address, "selector": labels, "ports": ports},
            )

    def _tend(self, age: float) -> None:
        """Do what controllers would: replace the pods that were deleted."""
        pods = [stored.manifest for stored in self._world.listed("Pod")[0]]
        for app in self._apps.values():
            namespace, runner = app["namespace"], app["runner"]
            own = [pod for pod in pods if pod["metadata"]["labels"]["app"] == app["name"]]
            if len(own) == app.get("replicas", 1) or not self._world.get(
                runner["kind"], namespace, runner["metadata"]["name"]
            ):
                continue
            own += [self._new_pod(app, age) for _ in range(app.get("replicas", 1) - len(own))]
            if "port" in app:
                endpoints = [
                    {
                        "addresses": [pod["status"]["podIP"]],
                        "conditions": {"ready": "fault" not in app},
                        "targetRef": {"kind": "Pod"}
                        | {key: pod["metadata"][key] for key in ("namespace", "name", "uid")},
                    }
                    for pod in own
                ]
                labels, ports = {"kubernetes.io/service-name": app["name"]}, [{"port": app["port"], "protocol": "TCP"}]
                self._add("EndpointSlice", namespace, app["name"], labels=labels, endpoints=endpoints, ports=ports)

    def _new_pod(self, app: Manifest, age: float) -> Manifest:
        runner, fault = app["runner"], app.get("fault")
        suffix = (
            "0" if app["kind"] == "StatefulSet" else "".join(self._random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))
        )
        name, spec = f"{runner['metadata']['name']}-{suffix}", dict(runner["spec"]["template"]["spec"])
        age = min(age, 1500) if fault else age
        status: Manifest = {"phase": "Pending", "qosClass": "Burstable"}
        if fault == "unschedulable":
            status["conditions"] = [
                _condition("PodScheduled", False, age) | {"reason": "Unschedulable", "message": _UNSCHEDULABLE}
            ]
        else:
            spec["nodeName"] = self._random.choice(_NODES)
            status |= {"podIP": f"10.244.1.{next(self._addresses) % 250}", "startTime": stamp(age)}
        labels = {"app": app["name"]}
        if app["kind"] == "Deployment":
            labels["pod-template-hash"] = runner["metadata"]["name"].rpartition("-")[2]
        pod = self._add("Pod", app["namespace"], name, age, owner=runner, labels=labels, spec=spec, status=status)
        if fault == "unschedulable":
            self._warn(pod, "FailedScheduling", _UNSCHEDULABLE, 6)
            return pod
        if not fault and app["kind"] != "Job":
            usage = {"cpu": f"{self._random.randrange(8, 190)}m", "memory": f"{self._random.randrange(40, 200)}Mi"}
            self._add(
                "PodMetrics", app["namespace"], name, owner=pod, containers=[{"name": app["name"], "usage": usage}]
            )
        return self._run(pod, 9 if age else 1)

    def _run(self, pod: Manifest, restarts: int) -> Manifest:
        """Give a pod the status that its fault leads to."""
        app, image = self._apps[pod["metadata"]["labels"]["app"]], pod["spec"]["containers"][0]["image"]
        fault, started = app.get("fault"), pod["status"]["startTime"]
        container: Manifest = {"name": app["name"], "image": image, "ready": False, "restartCount": 0}
        phase, identity = "Running", {"containerID": f"sim://{pod['metadata']['uid']}-{restarts}"}
        if fault == "pull":
            problem = f'Failed to pull image "{image}": manifest unknown: not found'
            phase, container["state"] = "Pending", {"waiting": {"reason": "ImagePullBackOff", "message": problem}}
            self._warn(pod, "Failed", problem, 14)
        elif fault:
            ended = {"exitCode": 137, "reason": "OOMKilled"} if fault == "oom" else {"exitCode": 1, "reason": "Error"}
            container |= identity | {"restartCount": restarts, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
            container["lastState"] = {"terminated": ended | identity | {"startedAt": stamp(6), "finishedAt": stamp(3)}}
            self._warn(pod, "BackOff", f"Back-off restarting failed container {app['name']}", restarts * 4)
        elif app["kind"] == "Job":
            ended = {"exitCode": 0, "reason": "Completed", "startedAt": started, "finishedAt": started}
            phase, container = "Succeeded", container | identity | {"state": {"terminated": ended | identity}}
        else:
            container |= identity | {"ready": True, "started": True, "state": {"running": {"startedAt": started}}}
        age = time.time() - timestamp(started)
        conditions = [_condition("PodScheduled", True, age), _condition("Ready", container["ready"], age)]
        status = pod["status"] | {"phase": phase, "conditions": conditions, "containerStatuses": [container]}
        return self._world.put("Pod", pod | {"metadata": dict(pod["metadata"]), "status": status})

    def _warn(self, pod: Manifest, reason: str, message: str, count: int) -> None:
        about = {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
        self._add(
            *("Event", about["namespace"], f"{about['name']}.{reason.lower()}"),
            involvedObject=about | {"kind": "Pod", "apiVersion": BY_KIND["Pod"].api_version},
            type="Warning",
            reason=reason,
            message=message,
            count=count,
            firstTimestamp=pod["metadata"]["creationTimestamp"],
            lastTimestamp=stamp(2),
        )


def _condition(kind: str, holds: bool, age: float = 1500) -> Manifest:
    return {"type": kind, "status": str(holds), "lastTransitionTime": stamp(age)}
