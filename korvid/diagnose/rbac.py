"""Who may do what, and through which binding. The server gives verdicts; roles and bindings explain them."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import msgspec
import trio

from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster
from korvid.k8s.errors import ApiError
from korvid.k8s.resources import NAMESPACES, Ref, Resource
from korvid.k8s.rows import Metadata, Narrow
from korvid.nursery.supervise import plain_errors
from korvid.text.tables import tabulate

_GROUP = "rbac.authorization.k8s.io"
ROLES = Resource(_GROUP, "v1", "roles", "Role")
CLUSTER_ROLES = Resource(_GROUP, "v1", "clusterroles", "ClusterRole", namespaced=False)
BINDINGS = Resource(_GROUP, "v1", "rolebindings", "RoleBinding")
CLUSTER_BINDINGS = Resource(_GROUP, "v1", "clusterrolebindings", "ClusterRoleBinding", namespaced=False)
VERBS = ("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "*")
_SPECIAL_VERBS = ("impersonate", "bind", "escalate", "approve", "sign", "attest", "use", "proxy")
_ACCOUNT = "system:serviceaccount:"
# Rights are given to these, though discovery does not list them.
_UNLISTED = {
    "*": Resource("*", "", "*", ""),
    "users": Resource("", "", "users", "", namespaced=False),
    "groups": Resource("", "", "groups", "", namespaced=False),
    "signers": Resource("certificates.k8s.io", "", "signers", "", namespaced=False),
}
_KUBELET_PARTS = ("metrics", "stats", "log", "pods", "healthz", "configz", "checkpoint")


class AccessError(KorvidError):
    pass


@attrs.frozen
class Identity:
    user: str  # empty for any member of the first group
    groups: tuple[str, ...]

    def __str__(self) -> str:
        if self.user.startswith(_ACCOUNT):
            return f"sa:{self.user.removeprefix(_ACCOUNT).replace(':', '/')}"
        return self.user or f"group:{self.groups[0]}"

    @classmethod
    def parse(cls, text: str, namespace: str = "", groups: Sequence[str] = ()) -> "Identity":
        """`NAME`, `user:NAME`, `group:NAME` or `sa:[NAMESPACE/]NAME`, with the groups that the server would add."""
        prefix, _, name = text.partition(":")
        kind = prefix.lower()
        if text.startswith(_ACCOUNT):
            kind, name = "sa", text.removeprefix(_ACCOUNT)
        elif text.lower().startswith(("sa/", "serviceaccount/", "user/", "group/")):  # as objects are named
            kind, name = text.partition("/")[0].lower(), text.partition("/")[2]
        elif kind not in ("user", "group", "sa", "serviceaccount") or ":" not in text:
            kind, name = "user", text
        if kind in ("sa", "serviceaccount"):
            *given, account = name.replace(":", "/").split("/")
            if len(given) > 1 or not account or not (home := given[0] if given else namespace):
                raise AccessError("name a service account as sa:NAMESPACE/NAME")
            name, groups = f"{_ACCOUNT}{home}:{account}", [*groups, "system:serviceaccounts"]
            groups.append(f"system:serviceaccounts:{home}")
        if not name:
            raise AccessError("a subject is NAME, user:NAME, group:NAME or sa:NAMESPACE/NAME")
        user, groups = ("", [name, *groups]) if kind == "group" else (name, groups)
        anonymous = user == "system:anonymous" or "system:unauthenticated" in groups
        return cls(user, (*groups, "system:unauthenticated" if anonymous else "system:authenticated"))


@attrs.frozen
class Action:
    verb: str
    resource: Resource | None = None
    part: str = ""  # a subresource; with no resource, a path such as /healthz
    name: str = ""
    namespace: str = ""

    def __str__(self) -> str:
        if self.resource is None:
            return f"{self.verb} {self.part}"
        what = "*" if self.resource.plural == "*" else f"{self.resource.name}/{self.part}".rstrip("/")
        where = f" in {self.namespace or 'all namespaces'}" if self.resource.namespaced else ""
        return f"{self.verb} {what}{f' named {self.name}' if self.name else ''}{where}"

    @property
    def attributes(self) -> dict[str, Any]:
        if self.resource is None:
            return {"nonResourceAttributes": {"verb": self.verb, "path": self.part}}
        what = {"group": self.resource.group, "resource": self.resource.plural, "subresource": self.part}
        return {"resourceAttributes": what | {"verb": self.verb, "name": self.name, "namespace": self.namespace}}

    @property
    def doubts(self) -> list[str]:
        """A mistyped verb would otherwise read as a plain no."""
        if self.resource is None or self.verb in VERBS + _SPECIAL_VERBS:
            return []
        return [f"{self.verb!r} is not a verb that Kubernetes uses; the usual ones are {', '.join(VERBS[:-1])}"]


async def action_of(cluster: Cluster, verb: str, what: str, name: str = "", namespace: str = "") -> Action:
    """`what` is a kind by any of its names, `pods/log`, `secrets/NAME`, `*`, or a path such as `/healthz`."""
    verb = verb.lower()
    if not verb or not what:
        raise AccessError("give a verb and a resource, such as: get pods/log")
    if what.startswith("/"):
        return Action(verb, None, what)
    kind, _, part = what.partition("/")
    await cluster.discovery.all()
    resource = cluster.discovery.lookup(kind) or _UNLISTED.get(kind) or await cluster.discovery.resolve(kind)
    # The built-in `PODS` does not list its subresources.
    parts = [part for each in cluster.discovery.known if each == resource for part in each.subresources]
    if part and part not in (*parts, "finalizers", *(_KUBELET_PARTS if resource.name == "nodes" else ())):
        if name:
            raise AccessError(f"{resource.name} has no subresource {part!r}")
        part, name = "", part
    if resource == NAMESPACES and verb != "create":
        namespace = name  # a namespace counts as being inside itself
    elif not resource.namespaced and verb != "bind":
        namespace = ""
    return Action(verb, resource, part, name, namespace)


class Rule(Narrow):
    verbs: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()
    paths: tuple[str, ...] = msgspec.field(default=(), name="nonResourceURLs")

    def covers(self, action: Action) -> bool:
        """Whether it allows the action on some name."""
        if {"*", action.verb}.isdisjoint(self.verbs):
            return False
        if action.resource is None:
            path = action.part
            return any(path == url or (url.endswith("*") and path.startswith(url.rstrip("*"))) for url in self.paths)
        plural = action.resource.plural
        forms = {"*", f"{plural}/{action.part}", f"*/{action.part}"} if action.part else {"*", plural}
        return not {"*", action.resource.group}.isdisjoint(self.api_groups) and not forms.isdisjoint(self.resources)

    def allows(self, action: Action) -> bool:
        return self.covers(action) and (not self.resource_names or action.name in self.resource_names)


class _Named(Narrow):
    kind: str = ""
    name: str = ""
    namespace: str = ""


class _RoleOrBinding(Narrow):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    rules: tuple[Rule, ...] | None = None  # an aggregated role's are filled in by the cluster
    role_ref: _Named = _Named()
    subjects: tuple[_Named, ...] | None = None


@attrs.frozen
class Grant:
    """A role, given to one subject by one binding."""

    subject: Identity
    binding: Ref
    role: str
    rules: tuple[Rule, ...]

    def reaches(self, who: Identity) -> bool:
        return self.subject.user == who.user if self.subject.user else self.subject.groups[0] in who.groups

    @property
    def scope(self) -> str:
        return self.binding.namespace or "cluster"


async def read_grants(cluster: Cluster, namespace: str | None) -> tuple[list[Grant], list[str]]:
    """The cluster-wide grants and a namespace's (empty: every one's; None: none's), and what could not be read."""
    kinds = (CLUSTER_ROLES, CLUSTER_BINDINGS, *(() if namespace is None else (ROLES, BINDINGS)))
    found: dict[Resource, list[_RoleOrBinding]] = {kind: [] for kind in (*kinds, ROLES, BINDINGS)}
    unread = []

    async def read(kind: Resource) -> None:
        try:
            await cluster.scan(kind, found[kind].extend, _RoleOrBinding, namespace or "")
        except ApiError as error:
            unread.append(str(error))

    with plain_errors():
        async with trio.open_nursery() as nursery:
            for kind in kinds:
                nursery.start_soon(read, kind)
    rules = {(r.metadata.namespace, r.metadata.name): r.rules or () for r in found[ROLES] + found[CLUSTER_ROLES]}
    grants = []
    for kind in (CLUSTER_BINDINGS, BINDINGS):
        for binding in found[kind]:
            home, role = binding.metadata.namespace, binding.role_ref
            ref = Ref(kind, home, binding.metadata.name, binding.metadata.uid)
            given = rules.get((home if role.kind == "Role" else "", role.name), ())
            for each in binding.subjects or ():
                user = f"{_ACCOUNT}{each.namespace or home}:{each.name}" if each.kind == "ServiceAccount" else each.name
                subject = Identity("", (each.name,)) if each.kind == "Group" else Identity(user, ())
                grants.append(Grant(subject, ref, f"{role.kind.lower()}/{role.name}", given))
    reasons = ", ".join(sorted(unread)).replace(", missing permission:", ",")
    return grants, [f"not read: {reasons}"] if unread else []


@attrs.frozen
class Answer:
    headline: str
    headings: tuple[str, ...]
    rows: Sequence[tuple[tuple[str, ...], Ref | None]]  # cells, and the binding behind them
    gaps: Sequence[str] = ()  # why it may be incomplete
    allowed: bool | None = None  # for a yes-or-no question that could be decided

    def text(self, most: int = 40) -> str:
        table = tabulate([self.headings, *(cells for cells, _ in self.rows[:most])]) if self.rows else []
        more = [f"and {len(self.rows) - most} more"] if len(self.rows) > most else []
        return "\n".join([self.headline, *self.gaps, *table, *more])


_GRANT_HEADINGS = ("SUBJECT", "SCOPE", "BINDING", "ROLE", "ONLY NAMED")


def _granting(grants: Sequence[Grant], action: Action) -> Iterator[tuple[tuple[str, ...], Ref]]:
    """For an action with no name, this includes grants for some names only."""
    for grant in grants:
        rules = [rule for rule in grant.rules if (rule.allows(action) if action.name else rule.covers(action))]
        if rules:
            limited = all(rule.resource_names for rule in rules)
            names = ",".join(sorted({name for rule in rules for name in rule.resource_names})) if limited else ""
            yield (str(grant.subject), grant.scope, str(grant.binding), grant.role, names), grant.binding


async def whoami(cluster: Cluster) -> Identity | None:
    """None from a server that will not say."""
    try:
        info = (await cluster.api.review("SelfSubjectReview", {})).get("userInfo") or {}
    except ApiError:
        return None
    return Identity(info["username"], tuple(info.get("groups") or ())) if info.get("username") else None


async def check_access(cluster: Cluster, action: Action, who: Identity | None = None) -> Answer:
    """Whether someone, by default this identity, may do it, and through which bindings."""
    grants, unread = await read_grants(cluster, action.namespace or None)
    subject = who or await whoami(cluster)
    grants = [grant for grant in grants if subject and grant.reaches(subject)]
    rows = list(_granting(grants, action))
    by_rbac = any(rule.allows(action) for grant in grants for rule in grant.rules)
    gaps = [*action.doubts, *unread]
    kind = "SubjectAccessReview" if who else "SelfSubjectAccessReview"
    spec = action.attributes | ({"user": who.user, "groups": who.groups} if who else {})
    allowed: bool | None
    try:
        status = await cluster.api.review(kind, spec)
    except ApiError as error:
        allowed, reason = by_rbac or (None if unread or not subject else False), ""
        gaps.append(f"judged from roles and bindings alone: {error}")
    else:
        allowed = bool(status.get("allowed"))
        reason = "" if allowed and by_rbac else status.get("reason", "")
        gaps += filter(None, [status.get("evaluationError")])
    if who and who.user and not who.user.startswith("system:") and not allowed and len(who.groups) == 1:
        gaps.append(f"the groups that {who} signs in with are not known here, and may allow it")
    verdict = {True: "yes: {} can {}", False: "no: {} cannot {}", None: "unknown whether {} can {}"}[allowed]
    headline = verdict.format(subject or "you", action) + (f" ({reason})" if reason else "")
    return Answer(headline, _GRANT_HEADINGS, rows, gaps, allowed)


async def who_can(cluster: Cluster, action: Action) -> Answer:
    """Every subject that RBAC lets do it. Asked of all namespaces, it includes those who can in only one."""
    anywhere = action.resource and action.resource.namespaced
    grants, unread = await read_grants(cluster, action.namespace or ("" if anywhere else None))
    rows = sorted(_granting(grants, action), key=lambda row: ("system" in row[0][0], row[0]))
    count = len({cells[0] for cells, _ in rows})
    known = (
        f"{'at least ' if unread else ''}{count} subject{'s' * (count != 1)}" if rows or not unread else "unknown who"
    )
    headline = f"{known} can {action}".replace(" in all namespaces", " in some namespace")
    return Answer(headline, _GRANT_HEADINGS, rows, [*action.doubts, *unread])


async def my_permissions(cluster: Cluster, namespace: str) -> Answer:
    """What this identity may do in a namespace and cluster-wide. Anyone may ask this."""
    status = await cluster.api.review("SelfSubjectRulesReview", {"namespace": namespace})
    rules = msgspec.convert([*(status.get("resourceRules") or ()), *(status.get("nonResourceRules") or ())], list[Rule])
    gaps = ["the server says that this list is incomplete"] if status.get("incomplete") else []
    gaps += filter(None, [status.get("evaluationError")])
    me = await whoami(cluster)
    who = f"{me} ({', '.join(me.groups)})" if me else "you"
    return Answer(f"what {who} can do in {namespace}", _RULE_HEADINGS, [(row, None) for row in _merged(rules)], gaps)


async def permissions_of(cluster: Cluster, who: Identity, namespace: str = "") -> Answer:
    """What RBAC gives a subject in one namespace, or in any."""
    grants, unread = await read_grants(cluster, namespace)
    rows = [
        ((*cells, grant.scope, str(grant.binding)), grant.binding)
        for grant in sorted(grants, key=lambda grant: not grant.subject.user)
        if grant.reaches(who)
        for cells in _merged(grant.rules)
        if not (grant.binding.namespace and cells[0].startswith("/"))  # only cluster-wide bindings give paths
    ]
    headline = f"what {who} can do in {namespace or 'any namespace'}"
    return Answer(headline, (*_RULE_HEADINGS, "SCOPE", "BINDING"), rows, unread)


_RULE_HEADINGS = ("RESOURCE", "VERBS", "ONLY NAMED")


def _merged(rules: Sequence[Rule]) -> list[tuple[str, ...]]:
    """A row for each resource, with its verbs from all rules."""
    verbs: dict[tuple[str, str], set[str]] = {}
    for rule in rules:
        for target in rule.paths:
            verbs.setdefault((target, ""), set()).update(rule.verbs)
        for group in rule.api_groups:
            for plural, slash, part in (resource.partition("/") for resource in rule.resources):
                target = f"{plural}{f'.{group}' if group else ''}{slash}{part}"
                verbs.setdefault((target, ",".join(rule.resource_names)), set()).update(rule.verbs)
    return [
        (
            target,
            "*" if "*" in given else ",".join([*(v for v in VERBS if v in given), *sorted(given - {*VERBS})]),
            only,
        )
        for (target, only), given in sorted(verbs.items(), key=lambda item: (item[0][0].startswith("/"), item[0]))
    ]
