"""Changes that are written as YAML: applying a file, and editing an object."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import attrs

from korvid.changes.change import APPLY, Change, ChangeError, Draft, Request, counted, kubectl, named
from korvid.changes.fields import ABSENT, clean, merge, merge_patch
from korvid.changes.secrets import decoded, encoded
from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.errors import NotFound, UnknownKind
from korvid.k8s.nested import dig
from korvid.k8s.resources import NAMESPACES, SECRETS, Ref, Resource
from korvid.nursery.threads import in_thread
from korvid.text.redact import MASK
from korvid.text.yamls import YamlError, dump, load_all

MOST_OBJECTS = 500


def check_json(value: Any) -> None:
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False)
        text.encode()
    except (TypeError, ValueError, RecursionError):
        raise ChangeError(
            "it holds a value that JSON cannot carry, such as .nan or a !!tag; put it in quotes"
        ) from None
    if f'"{MASK}"' in text:
        raise ChangeError(f"it holds the mask {MASK} in place of a value")


def _load(text: str | bytes, source: str, *, typed: bool = True) -> list[Any]:
    try:
        return load_all(text.encode(errors="surrogateescape") if isinstance(text, str) else text, source, typed=typed)
    except (YamlError, UnicodeEncodeError) as error:
        if "escape code" in str(error):  # JSON writes an emoji as a surrogate pair, which YAML refuses
            with contextlib.suppress(ValueError):
                return [json.loads(text)]
        # A password that starts with ! would be quoted back as a tag.
        message = re.sub(r"could not determine a constructor.*", "put a value that starts with ! in quotes", str(error))
        raise ChangeError(message) from None


async def read_one(text: str, *, typed: bool = True) -> Any:
    documents = await in_thread(lambda: _load(text, "the text", typed=typed))
    if len(documents) != 1:
        raise ChangeError(f"the text must hold one YAML document, not {len(documents)}")
    return documents[0]


def read_objects(text: str | bytes, source: str) -> list[Manifest]:
    """The objects in YAML or JSON, with lists opened."""

    def opened(documents: list[Any]) -> Iterator[Any]:
        for each in documents:
            listed = str(dig(each, "kind")).endswith("List") and isinstance(each.get("items"), list)
            yield from opened(each["items"]) if listed else [each]

    objects = list(opened(_load(text, source)))
    if not 0 < len(objects) <= MOST_OBJECTS:
        raise ChangeError(f"{source} holds {len(objects)} objects; korvid applies from 1 to {MOST_OBJECTS} at once")
    for number, each in enumerate(objects, 1):
        where = f"{source}, object {number}" if len(objects) > 1 else source
        if not isinstance(each, dict):
            raise ChangeError(f"{where} is not a Kubernetes object: expected `key: value` lines")
        for path in (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")):
            if not (value := dig(each, *path)) and value in (None, "") and path[-1] != "namespace":
                raise ChangeError(f"{where} has no {'.'.join(path)}")
            if not isinstance(value, str | None):
                raise ChangeError(f"{where}: {'.'.join(path)} must be text: put it in quotes")
        check_json(each)
    return objects


async def apply(cluster: Cluster, text: str | bytes, namespace: str = "", source: str = "the manifest") -> Change:
    """Server-side apply of YAML or JSON. `namespace` is for objects that name none; by default the context's."""
    if not isinstance(text, str | bytes) or not isinstance(namespace, str):
        raise ChangeError("the manifest and the namespace must be text")
    namespace = namespace or cluster.context.namespace
    objects = await in_thread(read_objects, text, source)
    words = ["apply", "--server-side", "--force-conflicts", "--field-manager=korvid", "-f"]
    command = kubectl(cluster, namespace, *words, "-" if source == "the manifest" else source)
    steps: dict[tuple[str, str, str], Request] = {}
    new_namespaces: set[str] = set()
    # What others need goes first.
    for each in sorted(objects, key=lambda each: each["kind"] not in ("Namespace", "CustomResourceDefinition")):
        try:
            resource, defined_here = await cluster.discovery.for_kind(each["apiVersion"], each["kind"]), False
        except UnknownKind:
            if not (found := _defined_in(objects, each)):
                raise
            resource, defined_here = found, True
        body = clean(encoded(each) if resource == SECRETS else each)
        own = body["metadata"].pop("namespace", "") or namespace
        ref = Ref(resource, own if resource.namespaced else "", body["metadata"]["name"])
        ref.path()
        if (key := (resource.name, ref.namespace, ref.name)) in steps:
            raise ChangeError(f"{source} holds {ref} twice")
        if resource == NAMESPACES and not await _exists(cluster, ref):
            new_namespaces.add(ref.name)
        dry_run = not defined_here and ref.namespace not in new_namespaces
        wait_out = 404 if defined_here else 0
        steps[key] = Request("PATCH", ref, command, body, patch_type=APPLY, dry_run=dry_run, wait_out=wait_out)
    first = next(iter(steps.values())).ref
    if isinstance(text, bytes):
        text = text.decode("utf-16" if text[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    secret = any(each["kind"] == "Secret" for each in objects)
    return Change(
        cluster.context.name,
        f"apply {first if len(steps) == 1 else counted(len(steps), 'object')}",
        tuple(steps.values()),
        command=command,
        draft=Draft(text, lambda edited: apply(cluster, edited, namespace), secret=secret),
    )


async def _exists(cluster: Cluster, ref: Ref) -> bool:
    try:
        await cluster.get(ref)
    except KorvidError as error:
        return not isinstance(error, NotFound)
    return True


def _defined_in(objects: list[Manifest], manifest: Manifest) -> Resource | None:
    group, _, version = manifest["apiVersion"].rpartition("/")
    for spec in (each.get("spec") for each in objects if each["kind"] == "CustomResourceDefinition"):
        if (dig(spec, "group"), dig(spec, "names", "kind")) == (group, manifest["kind"]):
            plural = str(dig(spec, "names", "plural"))
            return Resource(group, version, plural, manifest["kind"], dig(spec, "scope") != "Cluster")
    return None


async def edit(cluster: Cluster, ref: Ref) -> Draft:
    """An object as text. Its plan sends what the user changed, and keeps what others changed meanwhile."""
    opened = await cluster.get(ref)
    ref = attrs.evolve(ref, uid=opened["metadata"]["uid"], container="")
    base, secret = clean(opened), ref.resource == SECRETS
    told: dict[str, Any] = {}  # the conflicts that the user has been shown

    async def plan(text: str) -> Change:
        mine = await read_one(text)
        for path in (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")):
            if dig(mine, *path) != dig(base, *path):
                wanted = dig(base, *path)
                raise ChangeError(f"{'.'.join(path)} must stay {repr(wanted) if wanted else 'unset'}")
        if secret:  # 007 and yes are passwords like any other
            as_typed = await read_one(text, typed=False)
            mine = encoded(mine | {key: as_typed.get(key) for key in ("data", "stringData")})
        check_json(merge_patch(base, clean(mine)))
        live = await cluster.get(ref)
        conflicts: dict[str, Any] = {}
        merged = await in_thread(merge, base, clean(mine), clean(live), conflicts)
        if news := {path: value for path, value in conflicts.items() if path not in told or told[path] != value}:
            told.update(news)
            listed = "".join(f"\n  {path} is now {_theirs(value, secret)}" for path, value in news.items())
            raise ChangeError(f"someone else changed {ref} meanwhile:{listed}\nSave again to put your values instead.")
        command = kubectl(cluster, ref.namespace, "edit", named(ref))
        step = Request("PATCH", ref, command, merge_patch(clean(live), merged), base=live)
        return Change(cluster.context.name, f"edit {ref}", (step,), draft=Draft(text, plan, secret=secret))

    return Draft(await in_thread(dump, decoded(base) if secret else base), plan, secret=secret)


def _theirs(value: Any, secret: bool) -> str:
    return "removed" if value is ABSENT else "different" if secret else json.dumps(value, ensure_ascii=False)[:300]
