"""What an object belongs to, and what it refers to."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import attrs
import msgspec

from korvid.errors import KorvidError
from korvid.k8s.api import JSON
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.details import Involved
from korvid.k8s.errors import NotFound
from korvid.k8s.nested import dig
from korvid.k8s.reflector import LIST_SECONDS
from korvid.k8s.resources import CONFIG_MAPS, CRON_JOBS, NODES, PODS, SECRETS, SERVICES, WORKLOADS, Ref, Resource
from korvid.k8s.rows import Key, Metadata, Narrow, Owner
from korvid.k8s.slices import list_slices

T = TypeVar("T")
CLAIMS = Resource("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim")
VOLUMES = Resource("", "v1", "persistentvolumes", "PersistentVolume", namespaced=False)
SERVICE_ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount")
INGRESSES = Resource("networking.k8s.io", "v1", "ingresses", "Ingress")
LONGEST_CHAIN = 20
_RUN_PODS = (*WORKLOADS, CRON_JOBS, PODS)
# The kinds that can refer to each kind.
USERS = dict.fromkeys((CONFIG_MAPS, CLAIMS, SERVICE_ACCOUNTS), _RUN_PODS) | {
    SECRETS: (INGRESSES, SERVICE_ACCOUNTS, *_RUN_PODS)
}
_ONLY_METADATA = f"{JSON};as=PartialObjectMetadataList;v=v1;g=meta.k8s.io,{JSON}"


@attrs.frozen
class Link:
    """One step of a chain of owners. Without a manifest, `problem` says why."""

    ref: Ref
    manifest: Manifest | None = None
    problem: str = ""

    def __str__(self) -> str:
        return f"{self.ref} ({self.problem})" if self.problem else str(self.ref)


async def owner_chain(cluster: Cluster, ref: Ref) -> list[Link]:
    """The object, its controller, and so on upwards. An owner that is gone or cannot be read ends the chain."""
    manifest = await cluster.get(ref)
    chain = [Link(attrs.evolve(ref, uid=manifest["metadata"].get("uid", "")), manifest)]
    while len(chain) < LONGEST_CHAIN:
        owner = main_owner(msgspec.convert(manifest["metadata"], Metadata).owner_references or ())
        if owner is None or any(link.ref.uid == owner.uid for link in chain):
            break
        ref = ref_to(cluster, owner, ref.namespace)
        try:
            if not ref.resource.plural:
                await cluster.discovery.for_kind(owner.api_version, owner.kind)
                ref = ref_to(cluster, owner, ref.namespace)
            manifest = await cluster.get(ref)
        except KorvidError as error:
            return [*chain, Link(ref, problem="missing" if isinstance(error, NotFound) else str(error))]
        chain.append(Link(ref, manifest))
    return chain


def main_owner(owners: Iterable[Owner]) -> Owner | None:
    """The controller, else the first."""
    return max(owners, key=lambda owner: bool(owner.controller), default=None)


def ref_to(cluster: Cluster, named: Owner | Involved, namespace: str) -> Ref:
    """In the version that is served now. The resource of a kind that discovery has not found has no plural."""
    group, _, version = named.api_version.rpartition("/")
    kinds = [each for each in cluster.discovery.known if each.kind == named.kind]
    unknown = Resource(group, version, "", named.kind)
    # Some controllers report events without an apiVersion.
    resource = next((each for each in kinds if each.group == group or not named.api_version), unknown)
    return Ref(resource, namespace if resource.namespaced else "", named.name, named.uid)


class _Owned(Narrow):
    metadata: Metadata = Metadata()


class _User(_Owned):
    spec: dict[str, Any] | None = None
    image_pull_secrets: list[Any] | None = None


class _List(Narrow):
    items: list[msgspec.Raw] | None = None


async def _sift(
    cluster: Cluster, kind: Resource, namespace: str, pick: Callable[[bytes], Iterable[T]], accept: str = JSON
) -> set[T]:
    """What `pick` finds in each object's JSON. It runs in the stream's thread, so a long list holds up no key."""

    def parse(chunks: Iterator[bytes]) -> Iterator[set[T]]:
        for piece in list_slices(chunks, msgspec.json.Decoder(_List).decode):
            yield {found for item in piece.items or () for found in pick(bytes(item))}

    path, cached = kind.list_path(namespace), {"resourceVersion": "0"}
    async with cluster.api.stream(path, cached, parse, accept=accept, silence=LIST_SECONDS) as stream:
        return {found async for pieces in stream for piece in pieces for found in piece}


async def owners_among(cluster: Cluster, kind: Resource, namespace: str = "") -> set[tuple[str, str]]:
    """The UID of each owner of objects of a kind, with their namespace. Only metadata is asked for."""

    def pick(text: bytes) -> list[tuple[str, str]]:
        metadata = msgspec.json.decode(text, type=_Owned).metadata
        return [(owner.uid, metadata.namespace) for owner in metadata.owner_references or ()]

    return await _sift(cluster, kind, namespace, pick, _ONLY_METADATA)


async def users_among(cluster: Cluster, kind: Resource, used: Ref) -> dict[Key, str]:
    """The objects of a kind that refer to a ConfigMap, Secret, claim or service account, and how each does."""

    def pick(text: bytes) -> Iterator[tuple[Key, str]]:
        if used.name.encode() in text or b'"ephemeral"' in text:  # a pod does not name the claims made for it
            user = msgspec.json.decode(text, type=_User)
            manifest = {"kind": kind.kind, "metadata": {"name": user.metadata.name}, "spec": user.spec}
            uses = references(manifest | {"imagePullSecrets": user.image_pull_secrets})
            if ways := [use.how for use in uses if use.name == used.name and use.resource == used.resource]:
                yield (user.metadata.namespace, user.metadata.name), ", ".join(dict.fromkeys(ways))

    return dict(await _sift(cluster, kind, used.namespace, pick))


@attrs.frozen
class Reference:
    resource: Resource
    name: str
    how: str  # `volume data`, `env DB_URL`, `envFrom`, `image pull`, `node`
    optional: bool = False  # a pod starts without it
    keys: tuple[str, ...] = ()  # of a ConfigMap or Secret: those that are asked for by name
    container: str = ""

    def ref(self, namespace: str) -> Ref:
        return Ref(self.resource, namespace if self.resource.namespaced else "", self.name)


def pod_spec_of(manifest: Mapping[str, Any]) -> Mapping[str, Any]:
    """Of a pod, or of the template of a workload, a CronJob or a custom kind that is shaped like one; else empty."""
    for path in (("spec",), ("spec", "template", "spec"), ("spec", "jobTemplate", "spec", "template", "spec")):
        if _items(spec := dig(manifest, *path), "containers"):
            return dict(spec)
    return {}


def references(manifest: Mapping[str, Any]) -> list[Reference]:
    """What a pod, a pod template, an Ingress, a claim or a service account names. The manifest needs its `kind`."""
    found: Iterable[Reference]
    match manifest.get("kind"):
        case "Ingress":
            found = _of_ingress(manifest.get("spec"))
        case "PersistentVolumeClaim":
            found = _named(VOLUMES, manifest.get("spec"), "volume", "volumeName")
        case "ServiceAccount":
            found = _pull_secrets(manifest)
        case kind:
            found = _of_pod(pod_spec_of(manifest), dig(manifest, "metadata", "name") if kind == "Pod" else None)
    return list(dict.fromkeys(found))


def _of_pod(spec: Mapping[str, Any], pod: object) -> Iterator[Reference]:
    for volume in _items(spec, "volumes"):
        how = f"volume {volume.get('name')}"
        for source in [volume, *_items(volume.get("projected"), "sources")]:
            yield from _named(CONFIG_MAPS, source.get("configMap"), how)
            yield from _named(SECRETS, source.get("secret"), how, "secretName" if source is volume else "name")
        yield from _named(CLAIMS, volume.get("persistentVolumeClaim"), how, "claimName")
        if pod and volume.get("ephemeral"):
            yield Reference(CLAIMS, f"{pod}-{volume.get('name')}", how)
        for driver in volume.values():
            yield from _named(SECRETS, dig(driver, "secretRef") or dig(driver, "nodePublishSecretRef"), how)
        yield from _named(SECRETS, volume.get("azureFile"), how, "secretName")
    for container in _items(spec, "initContainers") + _items(spec, "containers") + _items(spec, "ephemeralContainers"):
        name = str(container.get("name", ""))
        for resource, prefix in ((CONFIG_MAPS, "configMap"), (SECRETS, "secret")):
            for source in _items(container, "envFrom"):
                yield from _named(resource, source.get(f"{prefix}Ref"), "envFrom", container=name)
            for variable in _items(container, "env"):
                source = dig(variable, "valueFrom", f"{prefix}KeyRef")
                yield from _named(resource, source, f"env {variable.get('name')}", container=name)
    yield from _pull_secrets(spec)
    yield from _named(SERVICE_ACCOUNTS, spec, "service account", "serviceAccountName")
    yield from _named(NODES, spec, "node", "nodeName")


def _of_ingress(spec: object) -> Iterator[Reference]:
    yield from _named(SERVICES, dig(spec, "defaultBackend", "service"), "default backend")
    for rule in _items(spec, "rules"):
        for path in _items(rule.get("http"), "paths"):
            yield from _named(
                SERVICES, dig(path, "backend", "service"), f"{rule.get('host', '*')}{path.get('path', '')}"
            )
    for tls in _items(spec, "tls"):
        yield from _named(SECRETS, tls, "tls", "secretName")


def _pull_secrets(holder: object) -> Iterator[Reference]:
    for secret in _items(holder, "imagePullSecrets"):
        yield from _named(SECRETS, secret, "image pull")


def _named(resource: Resource, source: Any, how: str, field: str = "name", container: str = "") -> Iterator[Reference]:
    if isinstance(name := dig(source, field), str) and name:
        keys = tuple(str(each["key"]) for each in [source, *_items(source, "items")] if each.get("key"))
        yield Reference(resource, name, how, source.get("optional") is True, keys, container)


# A custom kind may hold anything under these names.
def _items(holder: object, field: str) -> list[dict[str, Any]]:
    items = dig(holder, field)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
