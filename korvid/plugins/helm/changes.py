"""Rollback and uninstall: helm does them, once the gate allows it."""

import shlex
from collections.abc import Iterable

from korvid.plugins.api import SECRETS, Action, Change, KorvidError, Right, Session, in_thread, run_program
from korvid.plugins.helm.releases import Revision, read, revisions

_NAMED = 12


def _listed(verb: str, keys: Iterable[tuple[str, str, str]]) -> list[str]:
    names = [f"{kind.lower()}/{name}" for kind, _, name in keys]
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return [f"{verb} {', '.join(names[:_NAMED])}{more}"] if names else []


def _helm(session: Session, latest: Revision, right: str, verb: str, *words: str) -> Action:
    argv = ["helm", verb, latest.name, *words, f"--namespace={latest.namespace}", f"--kube-context={session.name}"]

    async def run() -> str:
        if (await revisions(session.cluster, latest))[-1:] != [latest]:
            raise KorvidError(f"{latest.name} has changed since this was planned, so helm was not run")
        return await run_program(session, argv, {"HELM_DRIVER": "secret"})

    return Action(shlex.join(argv), run, latest.secret, (Right(right, SECRETS, latest.namespace),))


async def _latest(session: Session, revision: Revision) -> Revision:
    if not (known := await revisions(session.cluster, revision)):
        raise KorvidError(f"{revision.name} is gone")
    return known[-1]


async def plan_rollback(session: Session, target: Revision) -> Change:
    latest = await _latest(session, target)
    now, then = [await in_thread((await read(session.cluster, each)).objects) for each in (latest, target)]
    notes = [
        *_listed("changes", (key for key in then if key in now and now[key] != then[key])),
        *_listed("creates", (key for key in then if key not in now)),
    ]
    return Change(
        session.name,
        f"roll back {target.name} from revision {latest.number} to {target.number}",
        (_helm(session, latest, "create", "rollback", str(target.number)),),
        tuple(notes),
        tuple(_listed("deletes", (key for key in now if key not in then))),
        irreversible=f"roll back to revision {latest.number} instead",
    )


async def plan_uninstall(session: Session, revision: Revision) -> Change:
    latest = await _latest(session, revision)
    objects = await in_thread((await read(session.cluster, latest)).objects)
    kept = [
        key
        for key, each in objects.items()
        if (each["metadata"].get("annotations") or {}).get("helm.sh/resource-policy") == "keep"
    ]
    return Change(
        session.name,
        f"uninstall {latest.name}",
        (_helm(session, latest, "delete", "uninstall"),),
        tuple(_listed("keeps", kept)),
        tuple(_listed("deletes", (key for key in objects if key not in kept))),
        confirm=latest.name,
        irreversible="its history goes with it",
    )
