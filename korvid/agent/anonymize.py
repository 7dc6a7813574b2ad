"""Stable stand-ins for names and addresses, and the way back."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable
from typing import Any

import trio

from korvid.agent.scope import Scope
from korvid.k8s.errors import Forbidden, UnknownKind
from korvid.k8s.rows import Metadata, Narrow

_KINDS = (
    *("namespaces", "nodes", "pods", "services", "deployments", "replicasets", "statefulsets", "daemonsets", "jobs"),
    *("cronjobs", "configmaps", "secrets", "serviceaccounts", "persistentvolumeclaims", "ingresses"),
)
_IN_EVERY_CLUSTER = {"default", "kubernetes", "kube-system", "kube-public", "kube-node-lease", "all", "redacted"}
_ADDRESS = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}+@[\w-]++(?:\.[\w-]++)++"
    r"|(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)"
    r"|(?<![\w:])(?P<six>[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7})(?![\w:])"
    r"|(?<=://)[a-z][\w-]*+(?:\.[\w-]++)++"
    r"|(?<![\w.-])(?:[\w-]++\.){1,10}(?:com|net|org|io|dev|app|cloud|co|ai|eu|de|uk|internal|corp|lan|example)(?![\w-])",
    re.IGNORECASE | re.ASCII,
)
_PUBLIC = re.compile(r"(?:.*\.)?(?:kubernetes|k8s)\.io|127\.0\.0\.1|0\.0\.0\.0|::1?")
_CHAIN = re.compile(r"(?:(?<=\\[nt])|(?<![A-Za-z0-9\\])|(?<=\\)(?![nt]))[A-Za-z0-9]++(?:[-.:][A-Za-z0-9]++)*+")
_STAND_IN = re.compile(r"(anon|Anon|ANON)(\d{1,9})(?![A-Za-z0-9])")
_LONGEST_NAME = 12  # in words


class _Named(Narrow):
    metadata: Metadata = Metadata()


class StandIns:
    """With `on` false, it changes nothing. A name is swapped inside longer ones too: `web-5d8f` is `anon1-5d8f`."""

    def __init__(self, on: bool) -> None:
        self.on = on
        self._names: set[str] = set()
        self._numbers: dict[str, int] = {}
        self._originals: list[str] = []

    def learn(self, names: Iterable[str]) -> None:
        if self.on:
            self._names |= {name.lower() for name in names if name and not name.isdigit()} - _IN_EVERY_CLUSTER

    async def survey(self, scope: Scope) -> None:
        """Learn the cluster's names, since a question or a log may use one before any tool has listed it."""
        if not self.on:
            return
        context = scope.own.context
        self.learn([context.name, context.cluster_name, context.user_name, *scope.namespaces])

        def take(items: list[_Named]) -> None:
            for item in items:
                owner = next(iter(item.metadata.owner_references or ()), None)
                if not owner or not item.metadata.name.startswith(f"{owner.name}-"):
                    self.learn([item.metadata.name])
                elif owner.kind not in ("ReplicaSet", "Job"):  # which are listed themselves
                    self.learn([owner.name])

        async def read(kind: str) -> None:
            with contextlib.suppress(Forbidden, UnknownKind):
                resource = await scope.cluster.discovery.resolve(kind)
                try:
                    await scope.cluster.scan(resource, take, _Named, cached=True)
                except Forbidden:
                    for namespace in scope.namespaces:
                        await scope.cluster.scan(resource, take, _Named, namespace, cached=True)

        async with trio.open_nursery() as nursery:
            for kind in _KINDS:
                nursery.start_soon(read, kind)

    def hide(self, text: str) -> str:
        return _CHAIN.sub(self._hide_names, _ADDRESS.sub(self._hide_address, text)) if self.on else text

    def reveal(self, value: Any) -> Any:
        """In text, or anywhere in a tool's arguments."""
        if not self.on:
            return value
        if isinstance(value, dict):
            return {self.reveal(key): self.reveal(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.reveal(inner) for inner in value]
        return _STAND_IN.sub(self._original, value) if isinstance(value, str) else value

    def _hide_address(self, found: re.Match[str]) -> str:
        if found["six"]:
            try:
                ipaddress.IPv6Address(found["six"])
            except ValueError:  # a time of day
                return found[0]
        return found[0] if _PUBLIC.fullmatch(found[0]) else self._stand_in(found[0])

    def _hide_names(self, found: re.Match[str]) -> str:
        parts = re.split(r"([-.:])", found[0])
        hidden, start = [], 0
        while start < len(parts):
            ends = range(min(len(parts), start + 2 * _LONGEST_NAME - 1), start, -2)
            end = next((end for end in ends if "".join(parts[start:end]).lower() in self._names), 0)
            hidden.append(self._stand_in("".join(parts[start:end])) if end else parts[start])
            start = (end or start + 1) + 1
            hidden += parts[start - 1 : start]
        return "".join(hidden)

    def _stand_in(self, original: str) -> str:
        if original not in self._numbers:
            self._originals.append(original)
            self._numbers[original] = len(self._originals)
        return f"anon{self._numbers[original]}"

    def _original(self, found: re.Match[str]) -> str:
        number = int(found[2])
        return self._originals[number - 1] if 0 < number <= len(self._originals) else found[0]
