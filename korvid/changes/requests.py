"""One API write, as a dry run and for real. Only the gate calls these."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

from korvid.changes.change import APPLY, JSON_PATCH, ChangeError, Effect, Request
from korvid.changes.diff import diff_lines
from korvid.changes.fields import clean, differences, overwritten, same
from korvid.changes.secrets import scrub
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.errors import ApiError, Conflict, Forbidden, NotFound
from korvid.k8s.nested import dig
from korvid.k8s.resources import SECRETS
from korvid.k8s.writes import write
from korvid.nursery.threads import in_thread

_RACES = 5
# A refused patch is answered with the whole patched object.
_QUOTED_OBJECT = re.compile(r'(?:\S* ?"" is invalid: patch: )?Invalid value: "(?:\{|map\[)(?:[^"\\]|\\.)*+": ')
# A change to an immutable spec is answered with a diff, whose edge can part a password from the name that marks it.
_QUOTED_DIFF = re.compile(r"(: Forbidden: [^\n]*+)\n.*", re.DOTALL)
_LONGEST_MESSAGE = 2000


async def preview(cluster: Cluster, request: Request) -> Effect:
    effect = await _read(cluster, request)
    if request.base and effect.before:
        planned, found = (overwritten(request.body, clean(each)) for each in (request.base, effect.before))
        if not same(planned, found):
            raise ChangeError(f"{request.ref} changed just now; try again")
    if request.dry_run:
        try:
            answer, effect.warnings = await _send(cluster, request, effect, dry=True)
        except ApiError as error:
            if error.code != request.wait_out:
                raise
            return effect
    else:
        answer = request.body
        effect.warnings = [] if request.removes else [f"{request.ref} has no dry run; it is shown as it will be sent"]
    if not request.removes and isinstance(answer, dict):
        effect.after = {"kind": request.ref.resource.kind} | answer
        before = _compared(request, effect.before if request.dry_run else None)
        effect.diff = await in_thread(diff_lines, before, _compared(request, effect.after))
    return effect


async def perform(cluster: Cluster, request: Request, approved: Effect, sending: Callable[[], object]) -> Any:
    """Send it, provided that it still does what was approved. `sending` is called just before it leaves."""
    pinned = request.method == "PATCH" and request.dry_run and approved.before is not None
    for races_left in reversed(range(_RACES)):
        effect = await _recheck(cluster, request, approved) if pinned else approved
        try:
            sending()
            version = dig(effect.before, "metadata", "resourceVersion") if pinned else ""
            return (await _send(cluster, request, effect, version=version))[0]
        except Conflict as error:
            # The server changed nothing: most often a controller wrote the status since the check.
            if not (pinned and races_left and "has been modified" in str(error)):
                raise
    raise AssertionError


async def _recheck(cluster: Cluster, request: Request, approved: Effect) -> Effect:
    now = await _read(cluster, request)
    if now.before is None or dig(now.live, "metadata", "uid") != dig(approved.live, "metadata", "uid"):
        raise ChangeError(f"{request.ref} is gone, or another of the same name took its place")
    was, before = _compared(request, approved.before), _compared(request, now.before)
    if not same(was, before):
        after = _compared(request, (await _send(cluster, request, now, dry=True))[0])
        if list(differences(before, after)) != list(differences(was, _compared(request, approved.after))):
            paths = ", ".join(path for path, _, _ in list(differences(was, before))[:5])
            raise ChangeError(f"someone else changed {request.ref} since the preview ({paths})")
    return now


def _compared(request: Request, manifest: Manifest | None) -> Manifest:
    return clean(manifest, status=request.subresource == "status") if manifest else {}


async def _read(cluster: Cluster, request: Request) -> Effect:
    effect, ref = Effect(), request.ref
    if request.method != "POST":
        try:
            with contextlib.suppress(Forbidden):  # one may have the right to write and not to read
                effect.live = await cluster.get(ref)
            with contextlib.suppress(Forbidden):
                effect.before = await cluster.get(ref, request.subresource) if request.subresource else effect.live
        except NotFound:
            if ref.uid or (request.dry_run and request.content_type != APPLY):
                raise
    return effect


async def _send(
    cluster: Cluster, request: Request, effect: Effect, *, dry: bool = False, version: str = ""
) -> tuple[Any, list[str]]:
    ref, body = request.ref, request.body
    uid = ref.uid or dig(effect.live, "metadata", "uid")
    params = {"dryRun": "All" if dry else None, "force": request.content_type == APPLY}
    if request.removes:
        # With a body, the server ignores a delete's query.
        options = ({"preconditions": {"uid": uid}} if uid else {}) | ({"dryRun": ["All"]} if dry else {})
        if request.method == "DELETE":
            body = (body or {}) | options
        else:
            body = body | {"deleteOptions": body.get("deleteOptions", {}) | options}
    else:
        params |= {"fieldManager": "korvid", "fieldValidation": "Strict"}
        pins = {key: value for key, value in (("uid", uid), ("resourceVersion", version)) if value}
        if request.content_type == APPLY and not uid:
            pins = {"resourceVersion": "1"}  # ignored by a create, and a conflict if someone made it meanwhile
        if request.content_type == JSON_PATCH:
            body = [*body, *({"op": "add", "path": f"/metadata/{key}", "value": pins[key]} for key in pins)]
        elif not request.creates:
            body = body | {"metadata": (body.get("metadata") or {}) | pins}
    path = ref.resource.list_path(ref.namespace) if request.creates else ref.path(request.subresource)

    def worded(text: str) -> str:
        text = _QUOTED_DIFF.sub(r"\1", _QUOTED_OBJECT.sub("", text))
        return (scrub(text, body, effect.live) if ref.resource == SECRETS else text)[:_LONGEST_MESSAGE]

    try:
        answer, warnings = await write(cluster.api, request.method, path, params, body, request.content_type)
    except ApiError as error:
        replaced = isinstance(error, Conflict) and "UID" in str(error)
        going = isinstance(error, NotFound) or replaced or "is being terminated" in str(error)
        if request.subresource == "eviction" and going:
            return {}, []
        message = f"{ref} is gone; another of the same name took its place" if replaced else worded(str(error))
        raise type(error)(message, error.code, {} if ref.resource == SECRETS else _causes(error)) from None
    return answer, list(map(worded, warnings))


def _causes(error: ApiError) -> dict[str, Any]:
    return {"causes": dig(error.status, "details", "causes") or []}
