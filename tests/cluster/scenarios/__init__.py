"""Faults and their healthy twins, as data. The causes and expected facts are model-labelled.

Each YAML file here is a list of scenarios:

    name      for people; it never reaches the cluster
    cause     what is wrong. Without it the scenario is healthy
    root      the object that the one finding must be about
    mention   groups of words; the finding's cause must hold a word of each group
    objects   manifests. `run: KIND/NAME` is short for a busybox workload, and `service: NAME` for a Service
    then      kubectl commands, run in order once all objects are there; `status:` patches an object's status
    fault     values for `$NAME` in `objects` and `then`. A null drops its key or item
    twin      other values, with which the same objects are healthy

`$NS` is the scenario's namespace, and `$AGO90` the time 90 seconds ago. Cluster-wide objects have `$NS` in their name.
"""

import contextlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs
import yaml

from tests.harness.kube import eventually, pod_spec

_CLUSTER_WIDE = re.compile("Node$|PersistentVolume$|.*Class$|.*WebhookConfiguration|APIService|CustomResourceDef|Valid")
_VERSIONS = {"Pod": "v1", "Job": "batch/v1", "CronJob": "batch/v1", "ReplicationController": "v1"}


@attrs.frozen
class Scenario:
    name: str
    cause: str
    root: str
    mention: list
    objects: list
    then: list
    values: dict

    @property
    def healthy(self):
        return not self.cause

    def missed(self, text):
        """The groups of expected words of which a text has none."""
        return [group for group in self.mention if not any(str(word).lower() in text.lower() for word in group)]


def load(pattern="*"):
    scenarios = []
    for path in sorted(Path(__file__).parent.glob(f"{pattern}.yaml")):
        for each in yaml.safe_load(path.read_text()):
            setting = each["objects"], each.get("then", [])
            expected = each.get("cause", ""), each.get("root", ""), each.get("mention", [])
            scenarios.append(Scenario(each["name"], *expected, *setting, each.get("fault", {})))
            if "twin" in each:
                scenarios.append(Scenario(f"{each['name']}-twin", "", "", [], *setting, each["twin"]))
    return scenarios


@contextlib.contextmanager
def applied(kube, scenarios):
    """Put them all on the cluster at once, and yield each one's namespace by its name."""
    namespaces = {each.name: f"{kube.namespace}-{number}" for number, each in enumerate(scenarios)}
    objects = [
        _manifest(entry, namespaces[each.name])
        for each in scenarios
        for entry in _fill(each.objects, each.values | {"NS": namespaces[each.name]})
    ]
    shared = [each for each in objects if _CLUSTER_WIDE.match(each["kind"])]
    spaces = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in namespaces.values()]
    accounts = [
        _manifest({"apiVersion": "v1", "kind": "ServiceAccount", "name": "default"}, n) for n in namespaces.values()
    ]

    def kubectl(*arguments, items=None, check=True):
        """An empty --namespace leaves each object its own."""
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}) if items else None
        return kube("--namespace=", *arguments, stdin=listed, check=check)

    def finish(scenario):
        namespace = namespaces[scenario.name]
        for step in _fill(scenario.then, scenario.values | {"NS": namespace}):
            if isinstance(step, dict):
                patch = json.dumps({"status": step["is"]})
                step = ["patch", step["status"], "--subresource=status", "--type=merge", "--patch", patch]
            kube("--namespace", namespace, *map(str, step))

    apply = ("apply", "--server-side", "--validate=false", "-f", "-")
    try:
        kubectl(*apply, items=[*spaces, *accounts, *shared])
        for name in {each["metadata"]["name"] for each in shared if each["kind"] == "CustomResourceDefinition"}:
            eventually(lambda name=name: kubectl("get", name, "-o", "json", check=False))
        kubectl(*apply, items=[each for each in objects if each not in shared])
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(finish, [each for each in scenarios if each.then]))
        yield namespaces
    finally:
        held = [each for each in objects if each["metadata"].get("finalizers")]
        if held:
            release = ("--type=merge", "--patch", '{"metadata": {"finalizers": null}}')
            kubectl("patch", "-f", "-", *release, items=held, check=False)
        kubectl("delete", "--wait=false", "--ignore-not-found", "-f", "-", items=[*shared, *spaces], check=False)


def _fill(value, values):
    if isinstance(value, dict):
        return {key: filled for key, inner in value.items() if (filled := _fill(inner, values)) is not None}
    if isinstance(value, list):
        return [filled for inner in value if (filled := _fill(inner, values)) is not None]
    if not isinstance(value, str):
        return value
    if ago := re.fullmatch(r"\$AGO(\d+)", value):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - int(ago[1])))
    if value[:1] == "$" and value[1:] in values:
        return _fill(values[value[1:]], values)
    return re.sub(r"\$([A-Z]+)\b", lambda found: str(values.get(found[1], found[0])), value)


def _manifest(entry, namespace):
    entry = dict(entry)
    if "service" in entry:
        name = entry.pop("service")
        spec = {"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]} | entry
        entry = {"apiVersion": "v1", "kind": "Service", "name": name, "spec": spec}
    elif "run" in entry:
        entry = _workload(**entry)
    metadata = entry.pop("metadata", {}) | {"name": entry.pop("name")}
    return entry | {"metadata": metadata | ({} if _CLUSTER_WIDE.match(entry["kind"]) else {"namespace": namespace})}


def _workload(run, script="exec sleep 86400", container=None, pod=None, spec=None, metadata=None):
    kind, name = run.split("/")
    labels, template = {"app": name}, pod_spec(script, **pod or {})
    template["containers"][0] |= container or {}
    for each in template.get("initContainers", []):
        each |= {"image": "busybox:1", "command": ["sh", "-c", each.pop("script")]}
    body = {"template": {"metadata": {"labels": labels}, "spec": template}}
    if kind in ("Job", "CronJob"):
        template.setdefault("restartPolicy", "Never")
        body = {"jobTemplate": {"spec": body | {"backoffLimit": 0}}} if kind == "CronJob" else body
    else:
        body["selector"] = labels if kind == "ReplicationController" else {"matchLabels": labels}
    return {
        "apiVersion": _VERSIONS.get(kind, "apps/v1"),
        "kind": kind,
        "name": name,
        "metadata": {"labels": labels} | (metadata or {}),
        "spec": template if kind == "Pod" else body | (spec or {}),
    }
