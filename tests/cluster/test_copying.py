import hashlib
import os

import pytest
import trio

from korvid.k8s.copy import CopyError, Transfer, download, upload
from tests.cluster.reaching import NO_KUBECTL, approve, audited, cluster_of, main_of, output_of, until
from tests.harness.kube import pod
from tests.harness.terminal import DOWN, ENTER, ESC, TAB


@pytest.fixture(scope="module")
def box(module_kube):
    module_kube.apply(pod("box"))
    module_kube.wait_ready("pod/box")
    return module_kube


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


async def test_100_mb_arrive_intact_both_ways(box, folder):
    data, container = os.urandom(1_000_003) * 100, main_of(box, "box")
    (folder / "big").write_bytes(data)
    async with cluster_of(box) as cluster:
        await upload(cluster.api, container, folder / "big", "/", Transfer())
        assert (await output_of(cluster, container, "sha256sum /big")).split()[0] == hashlib.sha256(data).hexdigest()
        await download(cluster.api, container, "/big", folder / "back", transfer := Transfer())
        await output_of(cluster, container, "rm /big")
    assert hashlib.sha256((folder / "back").read_bytes()).digest() == hashlib.sha256(data).digest()
    assert transfer.done >= transfer.total == len(data)


async def test_a_folder_with_awkward_names_goes_there_and_back(box, folder):
    tree, container = folder / "-a $(b) 'c'", main_of(box, "box")
    (tree / "empty").mkdir(parents=True)
    (tree / ("é" * 100)).write_bytes(b"\0\xff")
    (tree / "run").touch(0o755)
    (tree / "link").symlink_to("run")
    async with cluster_of(box) as cluster:
        for _ in range(2):  # the second time onto itself
            await upload(cluster.api, container, tree, ".", Transfer())
        await download(cluster.api, container, f"{tree.name}/", folder / "back", Transfer())
    assert sorted(os.listdir(folder / "back")) == sorted(os.listdir(tree))
    assert (folder / "back" / ("é" * 100)).read_bytes() == b"\0\xff"
    assert os.access(folder / "back/run", os.X_OK)
    assert os.readlink(folder / "back/link") == "run"


async def test_a_link_that_is_asked_for_gives_its_file(box, folder):
    async with cluster_of(box) as cluster:
        path = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
        await download(cluster.api, main_of(box, "box"), path, folder / "namespace", Transfer())
    assert (folder / "namespace").read_text() == box.namespace


async def test_failures_say_why_and_leave_what_was_there(box, folder):
    container, mine = main_of(box, "box"), folder / "mine"
    mine.write_text("mine")
    async with cluster_of(box) as cluster:
        with pytest.raises(CopyError, match="exists"):
            await download(cluster.api, container, "/etc/hostname", mine, Transfer())
        with pytest.raises(CopyError, match="exists"):
            await download(cluster.api, container, "/etc", mine, Transfer(), replace=True)
        with pytest.raises(CopyError, match="No such file"):
            await download(cluster.api, container, "/absent", mine, Transfer(), replace=True)
        with pytest.raises(CopyError, match="No such file"):
            await upload(cluster.api, container, mine, "/absent/x", Transfer())
        with pytest.raises(CopyError, match="No such file"):
            await upload(cluster.api, container, folder / "absent", "/x", Transfer())
    assert (os.listdir(folder), mine.read_text()) == (["mine"], "mine")


async def test_a_cancelled_copy_leaves_both_sides_as_they_were(box, folder):
    container, huge = main_of(box, "box"), folder / "huge"
    huge.touch()
    os.truncate(huge, 50 << 30)

    async def interrupted(copy, source, destination):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(copy, cluster.api, container, source, destination, transfer := Transfer())
            await until(lambda: transfer.done > 10 << 20)
            nursery.cancel_scope.cancel()

    async with cluster_of(box) as cluster:
        await output_of(cluster, container, "mkdir /kept; echo old >/kept/file; truncate -s 50G /sparse")
        await interrupted(upload, huge, "/kept/file")
        tidied = 'while [ "$(ls -A /kept)" != file ]; do sleep 0.1; done; cat /kept/file'
        with trio.fail_after(60):
            assert await output_of(cluster, container, tidied) == "old"
        await interrupted(download, "/sparse", folder / "sparse")
    assert os.listdir(folder) == ["huge"]


def test_copying_on_the_screen_asks_before_it_replaces_anything(box, folder, tui, home):
    (folder / "note").write_text("first")
    screen = tui("--kubeconfig", box.kubeconfig, size=(80, 24), env=NO_KUBECTL)
    screen.see("box", "Running")
    screen.type(":upload", ENTER, str(folder / "note"), TAB, "/", ENTER)
    screen.see("1 file, 5", "are replaced")
    assert box("exec", "box", "--", "cat", "/note", check=False) == ""
    approve(screen)
    screen.until(lambda: box("exec", "box", "--", "cat", "/note", check=False) == "first")
    screen.until(lambda: [entry["outcome"] for entry in audited(home)] == ["sending", "done"])
    screen.see_no("Esc cancel")
    (folder / "note").write_text("second")
    for keys, left in (([ENTER], "second"), ([DOWN, ENTER], "first")):
        screen.type(f":download /note {folder}", ENTER)
        screen.see("note exists")
        screen.type(*keys)
        screen.see_no("note exists")
        screen.until(lambda left=left: (folder / "note").read_text() == left)


def test_a_long_download_shows_progress_and_can_be_hidden_and_cancelled(box, folder, tui):
    box("exec", "box", "--", "truncate", "-s", "50G", "/endless")
    screen = tui("--kubeconfig", box.kubeconfig, "--readonly", size=(80, 24), env=NO_KUBECTL)
    screen.see("box", "Running")
    screen.type(f":download /endless {folder}", ENTER)
    screen.see("of 50.0Gi")
    screen.type(ENTER)
    screen.see(":copies")
    screen.type(":copies", ENTER)
    screen.see("Esc cancel")
    screen.type(ESC)
    screen.see("the copy was cancelled")
    assert os.listdir(folder) == []
