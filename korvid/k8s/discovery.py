"""Which kinds a cluster has, and what a typed name means."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import trio

from korvid.errors import KorvidError, did_you_mean
from korvid.files import cache_dir, file_name, write_private
from korvid.k8s.api import JSON, Api
from korvid.k8s.errors import UnknownKind
from korvid.k8s.resources import PODS, Resource
from korvid.nursery.supervise import Supervisor
from korvid.nursery.threads import in_thread

_AGGREGATED = ",".join(f"{JSON};g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList" for v in ("v2", "v2beta1"))
_CACHE_VERSION = 1
_CACHE_SECONDS = 6 * 3600
_GROUP_SECONDS = 10
# How long a name that has a match waits for slower groups, which might have a better one.
_PATIENCE = 0.5
# What k9s users type.
_NICKNAMES = {
    "dp": "deployments",
    "sec": "secrets",
    "jo": "jobs",
    "cr": "clusterroles",
    "crb": "clusterrolebindings",
    "ro": "roles",
    "rb": "rolebindings",
    "np": "networkpolicies",
}


class _Refresh:
    def __init__(self) -> None:
        self.done = trio.Event()
        self.error: Exception | None = None


class Discovery:
    def __init__(self, api: Api, tasks: Supervisor) -> None:
        self._api, self._tasks = api, tasks
        self._path = cache_dir() / "discovery" / f"{file_name(api.context.server)}.json"
        self._resources: list[Resource] | None = None
        self._refresh: _Refresh | None = None
        self.unavailable: list[str] = []  # group versions that did not answer

    @property
    def known(self) -> list[Resource]:
        """Every kind found so far, in its preferred version, best claim to a name first. Never waits."""
        preferred: dict[str, Resource] = {}
        for resource in self._every_version():
            preferred.setdefault(resource.name, resource)
        return list(preferred.values())

    async def all(self) -> list[Resource]:
        if not self._every_version():
            await self.refresh()
        return self.known

    def lookup(self, name: str) -> Resource | None:
        """What a plural, singular, kind, short name, `plural.group` or `group/version/plural` means. Never waits."""
        name = name.lower()
        if name in ("pods", "pod", "po"):
            return PODS  # the first screen needs no discovery
        resources = self._every_version()
        if "/" in name:
            return next((r for r in resources if f"{r.api_version}/{r.plural}" == name), None)
        word, _, group = name.partition(".")
        if group:
            resources = [r for r in resources if group in (r.group, f"{r.version}.{r.group}".rstrip("."))] or [
                r for r in resources if r.group.startswith(f"{group}.")
            ]
        tests: list[Callable[[Resource], bool]] = [
            lambda r: not r.group and word in r.short_names,
            lambda r: word in (r.plural, r.kind.lower()),
            lambda r: word in r.short_names,
            lambda r: r.plural == _NICKNAMES.get(word),
        ]
        return next((resource for test in tests for resource in resources if test(resource)), None)

    async def resolve(self, name: str) -> Resource:
        """As `lookup`, asking the server again before giving up."""
        if found := await self._find(lambda: self.lookup(name)):
            return found
        names = [word for resource in self.known for word in (resource.plural, *resource.short_names)]
        silent = f" ({', '.join(self.unavailable)} did not answer)" if self.unavailable else ""
        raise UnknownKind(f"this cluster has no kind {name!r}{silent}{did_you_mean(name, names)}")

    async def for_kind(self, api_version: str, kind: str) -> Resource:
        """The resource for a manifest or an owner reference."""
        wanted = (api_version, kind)
        if found := await self._find(
            lambda: next((r for r in self._every_version() if (r.api_version, r.kind) == wanted), None)
        ):
            return found
        raise UnknownKind(f"this cluster has no kind {kind} in {api_version}")

    async def refresh(self) -> None:
        refresh = self._start_refresh()
        await refresh.done.wait()
        if refresh.error:
            raise refresh.error

    async def _find(self, look: Callable[[], Resource | None]) -> Resource | None:
        if found := look():
            return found
        refresh = self._start_refresh()
        while not refresh.done.is_set() and not look():
            with trio.move_on_after(_PATIENCE):
                await refresh.done.wait()
        if not (found := look()) and refresh.error:
            raise refresh.error
        return found

    def _start_refresh(self) -> _Refresh:
        if self._refresh is None or self._refresh.done.is_set():
            refresh = self._refresh = _Refresh()

            async def run() -> None:
                await self._fetch()
                refresh.done.set()
                saved = {"version": _CACHE_VERSION, "resources": self._resources}
                # The demo's plain-HTTP server has a new port every time, and would only litter.
                if self._api.context.server.startswith("https:"):
                    with contextlib.suppress(OSError):  # only a cache
                        await in_thread(write_private, self._path, msgspec.json.encode(saved))

            def failed(error: Exception) -> None:
                refresh.error = error
                refresh.done.set()

            self._tasks.start(run, failed)
        return self._refresh

    def _every_version(self) -> list[Resource]:
        if self._resources is None:
            self._resources = []
            with contextlib.suppress(OSError, msgspec.DecodeError, KeyError, TypeError, UnicodeDecodeError):
                saved = msgspec.json.decode(self._path.read_bytes())
                if saved["version"] == _CACHE_VERSION and time.time() - self._path.stat().st_mtime < _CACHE_SECONDS:
                    self._resources = msgspec.convert(saved["resources"], list[Resource])
        return self._resources

    async def _fetch(self) -> None:
        versions: dict[str, list[Resource]] = {}  # in the server's order of preference
        unavailable: list[str] = []
        one_by_one = []
        for root in ("/api", "/apis"):
            listing = await self._api.get(root, accept=f"{_AGGREGATED},{JSON}")
            for group in listing.get("items") or []:
                for version in group.get("versions") or []:
                    name = group["metadata"].get("name", "")
                    key = f"{name}/{version['version']}".lstrip("/")
                    versions[key] = list(_aggregated(name, version))
                    if version.get("freshness") == "Stale":
                        unavailable.append(key)
            older = [v["groupVersion"] for group in listing.get("groups") or [] for v in group["versions"]]
            one_by_one += [(root, key) for key in listing.get("versions") or older]
            versions |= {key: [] for _, key in one_by_one if key not in versions}

        def publish() -> None:
            self._resources = [resource for resources in versions.values() for resource in resources]
            self.unavailable = unavailable

        async def fetch_one(root: str, key: str) -> None:
            try:
                async with at_once:
                    versions[key] = list(_legacy(key, await self._api.get(f"{root}/{key}", timeout=_GROUP_SECONDS)))
            except KorvidError:
                unavailable.append(key)
            publish()

        at_once = trio.Semaphore(16)
        async with trio.open_nursery() as nursery:
            for root, key in one_by_one:
                nursery.start_soon(fetch_one, root, key)
        publish()


def _aggregated(group: str, version: dict[str, Any]) -> Iterator[Resource]:
    for item in version.get("resources") or []:
        if kind := (item.get("responseKind") or {}).get("kind"):
            parts = tuple(part["subresource"] for part in item.get("subresources") or [])
            verbs, short = tuple(item.get("verbs") or ()), tuple(item.get("shortNames") or ())
            yield Resource(
                group, version["version"], item["resource"], kind, item["scope"] != "Cluster", verbs, short, parts
            )


def _legacy(group_version: str, listing: dict[str, Any]) -> Iterator[Resource]:
    group, _, version = group_version.rpartition("/")
    items = listing.get("resources") or []
    for item in items:
        if "/" not in (name := item["name"]):
            parts = tuple(part["name"].partition("/")[2] for part in items if part["name"].startswith(f"{name}/"))
            verbs, short = tuple(item.get("verbs") or ()), tuple(item.get("shortNames") or ())
            yield Resource(group, version, name, item["kind"], item["namespaced"], verbs, short, parts)
