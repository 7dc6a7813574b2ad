import re

import pytest
import trio

from korvid.app import Options, install_features, open_workspace
from korvid.changes.change import ChangeError, Status
from korvid.changes.debug import PROFILES, Debug, debug
from korvid.changes.gate import Gate
from korvid.config.settings import Config
from korvid.k8s.resources import NODES, PODS, Ref
from korvid.nursery.commands import Origin
from korvid.ui.emulator import CanvasEmulator
from korvid.workspace.inside import propose_debug
from korvid.workspace.keys import KeyPress
from tests.cluster.reaching import NO_KUBECTL, approve, cluster_of, until
from tests.harness.kube import pod
from tests.harness.terminal import ENTER, LEFT, RIGHT, TAB, ctrl


async def yes(proposal):
    return True


async def made(cluster, ref, choice):
    return await Gate(cluster, Config(), yes).submit(await debug(cluster, ref, choice), Origin.USER)


def comparable(spec):
    """Without the parts of names that are random."""
    return re.sub(r"(debugger|kube-api-access)-\w{5}", r"\1", repr(spec))


def running(kube, name="app", **fields):
    kube.apply(pod(name, **fields))
    kube.wait_ready(f"pod/{name}")
    return Ref(PODS, kube.namespace, name)


def pod_names(kube):
    return {each["metadata"]["name"] for each in kube.get("pods")["items"]}


async def test_ephemeral_containers_match_kubectls(kube):
    ref, seen = running(kube), set()
    async with cluster_of(kube) as cluster:
        for profile in PROFILES:
            kube("debug", "app", "-it", "--attach=false", "--image=busybox:1", "--target=main", f"--profile={profile}")
            outcome = await made(cluster, ref, Debug("ephemeral", "busybox:1", "main", profile))
            added = {each["name"]: each for each in kube.get("pod/app")["spec"]["ephemeralContainers"]}
            ours = added.pop(outcome.change.targets[0].container)
            [theirs] = [added[name] for name in added.keys() - seen]
            assert comparable(ours) == comparable(theirs)
            seen |= {ours["name"], theirs["name"]}


@pytest.mark.parametrize(
    ("flags", "choice"),
    [
        (
            ["--container=main", "--image=busybox:2", "--", "sh"],
            {"container": "main", "image": "busybox:2", "command": "sh"},
        ),
        (["--container=main", "--", "echo", "a b"], {"container": "main", "image": "", "command": "echo 'a b'"}),
        (["--image=busybox:2"], {"image": "busybox:2"}),
    ],
)
async def test_copies_match_kubectls(kube, flags, choice):
    manifest = pod("app", labels={"app": "shop"}, nodeSelector={"never": "scheduled"})
    manifest["metadata"]["annotations"] = {"a": "b"}
    manifest["spec"]["containers"][0] |= {
        "args": ["x"],
        "livenessProbe": {"exec": {"command": ["true"]}},
        "securityContext": {"runAsUser": 5, "capabilities": {"add": ["CHOWN"]}},
    }
    kube.apply(manifest)
    async with cluster_of(kube) as cluster:
        for profile in PROFILES:
            kube("debug", "app", "-it", "--attach=false", f"--copy-to={profile}", f"--profile={profile}", *flags)
            outcome = await made(cluster, Ref(PODS, kube.namespace, "app"), Debug("copy", profile=profile, **choice))
            ours = kube.get("pod", outcome.response["metadata"]["name"])
            assert comparable(ours["spec"]) == comparable(kube.get("pod", profile)["spec"])
            assert ours["metadata"].keys().isdisjoint(["labels", "annotations", "ownerReferences"])


async def test_node_pods_match_kubectls(kube):
    node = kube.get("nodes")["items"][0]["metadata"]["name"]
    async with cluster_of(kube) as cluster:
        for profile in PROFILES:
            flags = ["-it", "--attach=false", "--image=busybox:1", f"--profile={profile}", "--", "true"]
            theirs = re.search(r"node-debugger-\S+", kube("debug", f"node/{node}", *flags))[0]
            outcome = await made(cluster, Ref(NODES, "", node), Debug("node", "busybox:1", "", profile, "true"))
            ours = kube.get("pod", outcome.response["metadata"]["name"])
            assert comparable(ours["spec"]) == comparable(kube.get("pod", theirs)["spec"])


async def test_what_stands_in_the_way_is_found_first(kube, monkeypatch):
    ref = running(kube)
    async with cluster_of(kube, context="tenant") as cluster:
        outcome = await made(cluster, ref, Debug())
        assert outcome.status is Status.REFUSED
        assert "missing permission: patch pods/ephemeralcontainers" in outcome.message
        for wrong, message in (
            (Debug(container="other"), "has no container 'other'; it has main"),
            (Debug(image="--privileged"), "not an image"),
            (Debug(profile="root"), "profile must be one of"),
            (Debug(command="echo 'a"), "no closing quotation"),
            (Debug(mode="node"), "that is for nodes"),
        ):
            with pytest.raises(ChangeError, match=message):
                await debug(cluster, ref, wrong)
        get = cluster.api.get

        async def get_from_an_old_cluster(path):
            return {"gitVersion": "v1.24.9-eks-1"} if path == "/version" else await get(path)

        monkeypatch.setattr(cluster.api, "get", get_from_an_old_cluster)
        with pytest.raises(ChangeError, match=r"need Kubernetes 1\.25"):
            await debug(cluster, ref, Debug())
    assert "ephemeralContainers" not in kube.get("pod/app")["spec"]


@pytest.fixture
def form(kube, tui, write_config):
    def start(*view):
        write_config("debug: {images: ['busybox:1']}")
        screen = tui(*view, size=(80, 24), env=NO_KUBECTL)
        screen.see(re.compile("Running|Ready"))
        screen.type("D")
        screen.see("Profile")
        return screen

    return start


def test_an_ephemeral_container_in_a_pane_with_its_badge(kube, form):
    running(kube)
    screen = form()
    screen.see("ephemeral", "< main >", "busybox:1", "SYS_PTRACE")
    screen.type(TAB * 3, "sh", TAB * 2, RIGHT, ENTER)
    screen.see("Approve: debug pod/app", "cannot be removed")
    approve(screen)
    screen.see("/ #", re.compile(r"app +debug +1/1"))
    screen.type("ps", ENTER)
    screen.see("sleep 86400")
    screen.type("exit", ENTER)
    screen.see_no("DEBUG")


def test_a_copy_on_the_full_screen_is_offered_for_deletion(kube, form):
    running(kube)
    screen = form()
    screen.type(RIGHT, ENTER)
    approve(screen)
    screen.see("/ #")
    screen.type("echo in-$(hostname)", ENTER)
    screen.see("in-app-debug-")
    screen.type("exit", ENTER)
    screen.see("Approve: delete pod/app-debug-")
    approve(screen)
    screen.until(lambda: pod_names(kube) == {"app"})


def test_a_nodes_files_are_under_host(kube, form, tmp_path):
    (tmp_path / "mine").write_text("from the node\n")
    node = kube.get("pod", running(kube).name)["spec"]["nodeName"]
    screen = form(f"nodes /^{node}$")
    screen.type(TAB, "sh", ENTER)
    approve(screen)
    screen.see("/ #")
    screen.type(f"cat /host{tmp_path}/mine", ENTER)
    screen.see("from the node")
    screen.type(ctrl("]"), "q")
    screen.see("Approve: delete pod/node-debugger-")


def test_a_failed_pull_is_explained(kube, form):
    running(kube)
    screen = form()
    screen.type(TAB * 2, "127.0.0.1:1/absent", ENTER)
    approve(screen)
    screen.see("cannot pull 127.0.0.1:1/absent", "debug.images")


def test_a_root_image_under_restricted_is_explained(kube, form):
    running(kube)
    screen = form()
    screen.type(RIGHT, TAB * 4, LEFT, ENTER)
    approve(screen)
    screen.see("must not run as root", "cannot start")
    screen.type(ENTER)
    screen.see("Approve: delete pod/app-debug-")


def test_a_command_that_ends_at_once_still_shows_its_output(kube, form):
    running(kube)
    screen = form()
    screen.type(TAB * 3, "expr 1200 + 34", ENTER)
    approve(screen)
    screen.see("1234")


async def test_the_agents_debugger_waits_for_the_user_and_only_shows_its_suggestions(kube):
    ref, options = running(kube), Options()
    async with open_workspace(options) as workspace, trio.open_nursery() as nursery:
        await install_features(workspace, options)
        workspace.terminal.emulator = CanvasEmulator
        choice, suggestions = Debug(image="busybox:1", command="sh"), ["touch /ran\r", "\x1b[2Jps"]
        session = workspace.pane.session
        nursery.start_soon(lambda: propose_debug(session, ref, choice, Origin.AGENT, suggestions=suggestions))
        await until(lambda: any("to review" in str(badge()) for badge in workspace.hooks.badges))
        assert workspace.dialog is None
        assert "ephemeralContainers" not in kube.get("pod/app")["spec"]
        await workspace.press(KeyPress("ctrl g"))
        await until(lambda: workspace.dialog and workspace.dialog.title.startswith("Approve"))
        workspace.dialog.painted_at = 0
        await workspace.press(KeyPress("y", trio.current_time() + 60))
        await until(lambda: "terminal" in workspace.view.tags and "/ #" in workspace.view.export())
        assert "touch /ran" in str(workspace.view.lines(60, 8)[1])
        assert kube("exec", "app", "-c", workspace.view.current().container, "--", "ls", "/ran", check=False) == ""
