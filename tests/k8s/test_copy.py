import contextlib
import io
import os
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.k8s.copy import CopyError, Transfer, unpack
from korvid.k8s.errors import ClusterError
from korvid.k8s.exec import exit_code

FILE, FOLDER, LINK, HARD = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def archive(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, kind, link in entries:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode, member.size = kind, link, 0o4755, 4 * (kind == FILE)
            tar.addfile(member, io.BytesIO(b"data"))
    return buffer.getvalue()


def unpacked(data, item):
    unpack(io.BytesIO(data), "top", item, transfer := Transfer())
    return transfer.notes


@pytest.mark.parametrize("name", ["../x", "top/../../x", "other", "/top/x", "."])
def test_an_entry_outside_what_was_asked_for_is_refused(tmp_path, name):
    with pytest.raises(CopyError, match="outside"):
        unpacked(archive(("top", FOLDER, ""), (name, FILE, "")), tmp_path / "item")


def test_links_that_stay_inside_are_kept_and_the_rest_are_named(tmp_path):
    links = [("top/in", LINK, "a"), ("top/out", LINK, "../x"), ("top/hard", HARD, "top/a")]
    notes = unpacked(
        archive(("top", FOLDER, ""), ("top/a", FILE, ""), *links, ("top/p", tarfile.FIFOTYPE, "")), tmp_path
    )
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.name != "home"} == dict.fromkeys(
        ["a", "in", "hard"], b"data"
    )
    assert notes == ["top/p is not a regular file", "top/out links outside"]
    assert not (tmp_path / "a").stat().st_mode & 0o4000


@pytest.mark.parametrize("length", [0, 512, 1026, 1536, 1700])
def test_a_cut_archive_is_noticed_wherever_it_is_cut(tmp_path, length):
    with pytest.raises(tarfile.TarError):
        unpacked(archive(("top", FOLDER, ""), ("top/a", FILE, ""), ("top/b", FILE, ""))[:length], tmp_path / "item")


PATHS = st.lists(st.sampled_from(["a", "b", "..", "."]), max_size=3).map("/".join)


@given(st.lists(st.tuples(PATHS.map("top/".__add__), st.sampled_from([FILE, FOLDER, LINK, HARD]), PATHS), max_size=5))
def test_nothing_lands_or_leads_outside(entries):
    with tempfile.TemporaryDirectory() as scratch:
        item = Path(scratch).resolve() / "1/2/3/item"
        item.parent.mkdir(parents=True)
        with contextlib.suppress(CopyError, OSError, tarfile.TarError):
            unpacked(archive(("top", FOLDER, ""), *entries), item)
            assert all(Path(os.path.realpath(path)).is_relative_to(item) for path in item.rglob("*"))
        assert all(path in item.parents or path.is_relative_to(item) for path in item.parents[3].rglob("*"))


@given(st.binary() | st.from_regex(rb'\{"details":\{"causes":\[\{"reason":"ExitCode","message":".{0,4}"\}\]\}\}'))
def test_any_closing_status_gives_a_code_or_a_cluster_error(status):
    with contextlib.suppress(ClusterError):
        assert isinstance(exit_code(status), int)
