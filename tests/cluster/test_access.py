import itertools
import re

import pytest

from korvid.app import Options, connect
from korvid.diagnose import rbac
from korvid.diagnose.rbac import Identity
from tests.harness.kube import eventually
from tests.harness.terminal import ENTER, ESC, TAB

GROUP = "rbac.authorization.k8s.io"


def rule(verbs, resources, group="", **fields):
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split()} | fields


def manifest(kind, name, labels=None, **fields):
    return {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": name, "labels": labels}} | fields


def binding(name, role, subject, kind="RoleBinding"):
    role, subject = (dict(zip(("kind", "name"), text.split("/"), strict=True)) for text in (role, subject))
    return manifest(kind, name, roleRef=role | {"apiGroup": GROUP}, subjects=[subject])


@pytest.fixture(scope="module")
def team(module_kube):
    kube, here = module_kube, module_kube.namespace
    mine = {"test": here}
    paths = {"verbs": ["get"], "nonResourceURLs": ["/debug/*"]}
    kube.apply(
        manifest("ClusterRole", f"{here}-part", mine | {"part": here}, rules=[rule("list", "secrets nodes"), paths]),
        manifest(
            "ClusterRole",
            f"{here}-sum",
            mine,
            aggregationRule={"clusterRoleSelectors": [{"matchLabels": {"part": here}}]},
        ),
        manifest("Role", "named", rules=[rule("get list", "secrets", resourceNames=["db"]), rule("get", "namespaces")]),
        manifest("Role", "logs", rules=[rule("get", "pods/log")]),
        manifest("Role", "wild", rules=[rule("*", "*/scale", "*"), rule("delete", "*", "apps")]),
        binding("named", "Role/named", "User/ann"),
        binding("logs", "Role/logs", f"Group/system:serviceaccounts:{here}"),
        binding("wild", "Role/wild", "Group/devs"),
        binding("local", f"ClusterRole/{here}-sum", "ServiceAccount/robot"),
        binding("dangling", "Role/gone", "User/bob"),
        binding(f"{here}-sum", f"ClusterRole/{here}-sum", "User/bob", "ClusterRoleBinding"),
    )
    eventually(lambda: kube.get("clusterrole", f"{here}-sum").get("rules"))
    yield kube
    kube("delete", "clusterrole", "-l", f"test={here}")
    kube("delete", "clusterrolebinding", f"{here}-sum")


def connected(kube, context="admin"):
    return connect(Options(kubeconfig=kube.kubeconfig, context=context))


async def test_verdicts_bindings_and_who_can_agree_with_kubectl(team):
    here = team.namespace
    subjects = {
        "ann": ["--as=ann"],
        "user:bob": ["--as=bob"],
        "group:devs": ["--as=someone", "--as-group=devs"],
        "sa:robot": [f"--as=system:serviceaccount:{here}:robot"],
        "sa:default/robot": ["--as=system:serviceaccount:default:robot"],
    }
    questions = {
        "get secrets/db": "secrets/db",
        "get secret/other": "secrets/other",
        "list secrets": "secrets",
        "get po/log": "pods --subresource=log",
        "get pods": "pods",
        "patch deploy/scale": "deployments --subresource=scale",
        "delete sts": "statefulsets",
        "list nodes": "nodes -A",
        f"get ns/{here}": f"namespaces/{here}",
        "get /debug/pprof": "/debug/pprof",
        "get /version": "/version",
    }
    allowed = 0
    async with connected(team) as cluster:
        for (subject, flags), (question, theirs) in itertools.product(subjects.items(), questions.items()):
            verb, what = question.split()
            expected = team("auth", "can-i", verb, *theirs.split(), *flags, check=False).split()[0] == "yes"
            action = await rbac.action_of(cluster, verb, what, namespace=here)
            who = Identity.parse(subject, here)
            answer = await rbac.check_access(cluster, action, who)
            explained = [cells for cells, _ in answer.rows if action.name or not cells[-1]]
            assert (answer.allowed, bool(explained)) == (expected, expected), answer.text()
            if expected:
                assert set(explained) <= {cells for cells, _ in (await rbac.who_can(cluster, action)).rows}
            allowed += expected
    assert allowed == 14


async def test_who_can_says_where_and_for_which_names(team):
    here = team.namespace
    async with connected(team) as cluster:
        rows = [cells for cells, _ in (await rbac.who_can(cluster, await rbac.action_of(cluster, "list", "sec"))).rows]
        assert ("ann", here, "rolebinding/named", "role/named", "db") in rows
        assert ("bob", "cluster", f"clusterrolebinding/{here}-sum", f"clusterrole/{here}-sum", "") in rows
        assert "group:devs" not in [cells[0] for cells in rows]
        robot = await rbac.permissions_of(cluster, Identity.parse("sa:robot", here), here)
        assert re.search(rf"pods/log +get +{here} +rolebinding/logs", robot.text(100))
        assert "/debug" not in robot.text(100)


async def test_a_tenant_gets_answers_and_is_told_what_was_not_read(team):
    here = team.namespace
    async with connected(team, "tenant") as cluster:
        mine = await rbac.my_permissions(cluster, here)
        verbs = {cells[0]: set(cells[1].split(",")) for cells, _ in mine.rows}
        theirs = team("--context=tenant", "auth", "can-i", "--list")
        listed = re.findall(r"^(\S+) +\[\] +\[\] +\[(.*)\]$", theirs, re.MULTILINE)
        assert len(listed) > 30 and all(set(given.split()) <= verbs[name] for name, given in listed)

        action = await rbac.action_of(cluster, "delete", "pods", namespace=here)
        own = await rbac.check_access(cluster, action)
        assert own.allowed and f'RoleBinding "{here}/{here}"' in own.headline
        other = await rbac.check_access(cluster, action, Identity.parse("ann"))
        assert other.allowed is None and "missing permission: create subjectaccessreviews" in other.text()
        everyone = await rbac.who_can(cluster, action)
        assert everyone.headline.startswith("unknown who") and "list rolebindings" in everyone.text()


async def test_mistakes_do_not_read_as_a_no(team):
    async with connected(team) as cluster:
        with pytest.raises(Exception, match="did you mean 'secrets'"):
            await rbac.action_of(cluster, "get", "secrts")
        answer = await rbac.check_access(cluster, await rbac.action_of(cluster, "exec", "pods"), Identity.parse("ann"))
        assert "'exec' is not a verb" in answer.text()


def test_asking_from_the_screen(team, tui):
    screen = tui("access", size=(80, 24), env={"KUBECONFIG": team.kubeconfig})
    screen.see(f"can do in {team.namespace}", "*.*")
    screen.type("C")
    screen.see("Check access")
    screen.type(TAB, TAB, "pods/log", ENTER)
    screen.see("subjects can get pods/log in", "rolebinding/logs")
    screen.type(ESC, ":can ann get secrets db", ENTER)
    screen.see("yes: ann can get secrets named db", "rolebinding/named")
    screen.type(ENTER)
    screen.see("kind: RoleBinding")
    screen.type(":can ann delete deploy groups=devs", ENTER)
    screen.see("yes: ann can delete deployments.apps", "group:devs")
