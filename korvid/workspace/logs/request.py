"""What a log view is asked to show, as it is typed."""

import re
import shlex
from datetime import datetime, timedelta

import attrs

from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster
from korvid.k8s.follower import Window
from korvid.k8s.resources import Ref
from korvid.k8s.store import Query
from korvid.k8s.tail import Pods, Target
from korvid.k8s.units import duration


@attrs.frozen
class Named:
    """`KIND/NAME` before the kind has been looked up."""

    kind: str
    namespace: str
    name: str
    container: str = ""

    async def find(self, cluster: Cluster) -> Ref:
        """Given no namespace, it is the only object of that name in any."""
        resource = await cluster.discovery.resolve(self.kind)
        namespace = self.namespace if resource.namespaced else ""
        if resource.namespaced and not namespace:
            store = await cluster.snapshot(Query(resource, fields=f"metadata.name={self.name}"))
            found = sorted(each for each, _ in store.rows)
            if not found:
                raise KorvidError(f"no namespace has {_word(self)}")
            if len(found) > 1:
                where = ", ".join(found[:10]) + ", …" * (len(found) > 10)
                raise KorvidError(f"{_word(self)} is in {where}; say which: logs {_word(self)} namespace=NAME")
            [namespace] = found
        return Ref(resource, namespace, self.name, container=self.container)


@attrs.frozen
class Request:
    targets: tuple[Target | Named, ...]
    previous: bool = False
    since: str = ""  # empty: the last lines
    until: str = ""

    @property
    def title(self) -> str:
        first = self.targets[0]
        what = _word(first) or f"pods({first.namespace or 'all'})"
        what += f" {first.container}" if first.container and len(self.targets) == 1 else ""
        what += f" +{len(self.targets) - 1}" if len(self.targets) > 1 else ""
        times = [f" {word} {time}" for word, time in (("since", self.since), ("until", self.until)) if time]
        return f"{'previous logs' if self.previous else 'logs'} {what}{''.join(times).replace('since all', '(all)')}"

    @property
    def address(self) -> str:
        first = self.targets[0]
        if len(self.targets) > 1 or (isinstance(first, Pods) and first.fields):
            return ""
        named = {
            "selector": first.labels if isinstance(first, Pods) else "",
            "container": first.container,
            "namespace": first.namespace or "all",
            "since": self.since,
            "until": self.until,
            "previous": "true" if self.previous else "",
        }
        if isinstance(first, Pods):
            target = "" if first.labels else "*"
        else:
            target = f"{first.resource.name if isinstance(first, Ref) else first.kind}/{first.name}"
        return shlex.join(filter(None, ["logs", target, *(value and f"{key}={value}" for key, value in named.items())]))

    def window(self, now: float, tail: int) -> Window:
        since = moment(self.since, now) if self.since not in ("", "all") else None
        until = moment(self.until, now) if self.until else None
        if until is not None and not (since or 0) < until <= now:
            raise KorvidError("the end of the range must be after its start, and not in the future")
        return Window(None if self.since or self.until else tail, since, until, self.previous)


def _word(target: Target | Named) -> str:
    if isinstance(target, Pods):
        return " ".join(filter(None, [target.labels, target.fields]))
    return str(target) if isinstance(target, Ref) else f"{target.kind}/{target.name}"


def moment(text: str, now: float) -> float:
    """`15m` ago, the latest `14:30` in local time, or a date and time."""
    if (seconds := duration(text)) is not None:
        return max(now - seconds, 0)
    try:
        if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
            today = datetime.fromtimestamp(now)
            time = datetime.fromisoformat(f"{today.date()}T{'0' * (text[1] == ':')}{text}")
            return (time - timedelta(days=time > today)).timestamp()
        if "-" in text and (time := datetime.fromisoformat(text)).timestamp() <= now:
            return max(time.timestamp(), 0)
    except (ValueError, OverflowError, OSError):
        pass
    raise KorvidError(f"{text!r} is not a past time such as 15m, 14:30 or 2025-03-01T14:30:00Z")
