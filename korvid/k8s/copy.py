"""Files to and from a container, as a tar stream. Either way they arrive aside and take their place only when whole."""

import contextlib
import os
import posixpath
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

import attrs
import trio

from korvid.errors import KorvidError
from korvid.k8s.api import Api
from korvid.k8s.exec import STDOUT, NoProgram, open_program
from korvid.k8s.resources import Ref
from korvid.nursery.supervise import plain_errors

_CHUNK = 1 << 16
# $1 is the destination, $2 the source's name. The archive ends with `whole`, so a cut one changes nothing.
_RECEIVE = """set -e
to=$1
if [ -d "$to" ]; then to=${to%/}/$2; fi
case $to in */) echo "$to is not a folder" >&2; exit 1;; esac
aside=${to%/*}/.korvid-upload-$$
mkdir "$aside"
trap 'rm -rf "$aside"' EXIT
trap 'exit 1' HUP PIPE TERM
tar -xmf - -C "$aside"
[ -e "$aside/whole" ]
if [ ! -d "$to" ]; then mv -f "$aside/item" "$to"
elif [ -d "$aside/item" ]; then cp -Rf "$aside/item/." "$to"
else echo "$to is a folder" >&2; exit 1; fi
"""


class CopyError(KorvidError):
    pass


class _IsLink(CopyError):
    pass


@attrs.define
class Transfer:
    """How far a copy has come."""

    done: int = 0
    total: int = 0  # 0 while unknown
    notes: list[str] = attrs.Factory(list)  # what was left out


def remote_name(path: str) -> str:
    name = posixpath.basename(posixpath.normpath(path))
    if name in ("", ".", "..") or "\0" in path:
        raise CopyError("name a file or a folder in the container")
    return name


async def download(
    api: Api, container: Ref, source: str, destination: Path, transfer: Transfer, *, replace: bool = False
) -> None:
    """`destination` is the full name. With `replace`, a file may take a file's place; a folder never takes any."""
    name, folder = remote_name(source), posixpath.dirname(posixpath.normpath(source)) or "."
    with _local_errors():
        aside = Path(tempfile.mkdtemp(dir=destination.parent, prefix=".korvid-download-"))
        item = aside / aside.name  # a name that no link in the archive can know
        try:
            try:
                await _fetch(api, container, ["tar", "-cf", "-", "-C", folder, f"./{name}"], name, item, transfer)
            except _IsLink:  # as every file of a mounted ConfigMap is
                await _fetch(api, container, ["tar", "-chf", "-", "-C", folder, f"./{name}"], name, item, transfer)
            if os.path.lexists(destination) and (not replace or item.is_dir() or destination.is_dir()):
                raise CopyError(f"{destination} exists, and was left as it is; choose another name")
            item.replace(destination)
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(shutil.rmtree, aside, True)


async def _fetch(api: Api, container: Ref, command: list[str], name: str, item: Path, transfer: Transfer) -> None:
    read_end, write_end = os.pipe()
    complaints, damage = b"", None

    def extract() -> None:
        nonlocal damage
        try:
            unpack(archive, name, item, transfer)
        except tarfile.TarError as error:
            damage = error  # tar's own complaint says more
        while archive.read(_CHUNK):
            pass

    with open(read_end, "rb") as archive, _needing("tar"), plain_errors():
        async with trio.open_nursery() as nursery, trio.lowlevel.FdStream(write_end) as pipe:
            nursery.start_soon(trio.to_thread.run_sync, extract)
            async with open_program(api, container, command) as tar:
                async for channel, data in tar:
                    if channel == STDOUT:
                        await pipe.send_all(data)
                        transfer.done += len(data)
                    else:
                        complaints = (complaints + data)[:2000]
    # GNU tar's verdict on a log that grew meanwhile; what it had at the start has come.
    grew = tar.exit_code == 1 and b"changed as we read" in complaints
    if tar.exit_code and not grew:
        raise CopyError(_first_line(complaints) or f"tar ended with code {tar.exit_code}")
    if damage:
        raise CopyError(f"the archive arrived damaged ({damage}); nothing was saved")
    if grew:
        transfer.notes.append(_first_line(complaints))


def unpack(stream: BufferedIOBase, name: str, item: Path, transfer: Transfer) -> None:
    """Make `item` of the archive's entry `name`. Links come last, so that nothing is ever written through one."""

    def place(path: str) -> Path:
        first, *rest = [part for part in path.split("/") if part != "."] or [""]
        if first != name or ".." in rest or "\0" in path:
            raise CopyError(f"the container sent {path!r}, which is outside what was asked for; nothing was saved")
        return item.joinpath(*rest)

    links = {}
    with tarfile.open(fileobj=stream, mode="r|", bufsize=_CHUNK) as archive:
        for member in archive:
            path = place(member.name)
            if member.issym() and path == item:
                raise _IsLink(f"{name} is a link that leads nowhere")
            if member.isdir():
                path.mkdir(member.mode & 0o777 | 0o700, parents=True, exist_ok=True)
            elif member.isfile() or member.islnk():
                transfer.total = member.size if path == item else 0
                content = open(place(member.linkname), "rb") if member.islnk() else archive.extractfile(member)  # noqa: SIM115
                assert content
                created = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, member.mode & 0o777 | 0o600)
                with content, open(created, "wb") as file:
                    shutil.copyfileobj(content, file, _CHUNK)
            elif member.issym():
                links[path] = member
            else:
                transfer.notes.append(f"{member.name} is not a regular file")
        # tarfile takes a cut between two entries for the end.
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it ends early")
    if not item.exists():
        raise tarfile.ReadError(f"{name} is not a file or a folder")
    made = [path for path, link in links.items() if links.keys().isdisjoint(path.parents) and "\0" not in link.linkname]
    for path in made:
        path.symlink_to(links[path].linkname)
    root = os.path.realpath(item)
    for path in [path for path in made if not Path(os.path.realpath(path)).is_relative_to(root)]:
        path.unlink()
    transfer.notes += [f"{link.name} links outside" for path, link in links.items() if not path.is_symlink()]


def measure(source: Path) -> tuple[int, int]:
    """How many files an upload has, and their bytes."""
    with _local_errors():
        if source.is_dir():
            sizes = [Path(folder, name).lstat().st_size for folder, _, names in os.walk(source) for name in names]
            return len(sizes), sum(sizes)
        if source.exists() and not source.is_file():
            raise CopyError(f"{source} is not a file or a folder")
        return 1, source.stat().st_size


async def upload(api: Api, container: Ref, source: Path, destination: str, transfer: Transfer) -> None:
    """Into `destination` if that is a folder, else under that name. It replaces files: ask first."""
    read_end, write_end = os.pipe()
    complaints = b""

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    def pack() -> None:
        with (
            contextlib.suppress(BrokenPipeError),
            open(write_end, "wb", closefd=False) as sink,
            tarfile.open(fileobj=sink, mode="w|", bufsize=_CHUNK, format=tarfile.GNU_FORMAT) as archive,
        ):
            archive.add(source.resolve(), "item", filter=anonymous)
            archive.addfile(tarfile.TarInfo("whole"))

    async def produce() -> None:
        with writing:
            await trio.to_thread.run_sync(pack)

    async def feed() -> None:
        async with pipe:
            nursery.start_soon(produce)
            while data := await pipe.receive_some(_CHUNK):
                await shell.write(data)
                transfer.done += len(data)
        await shell.close_input()

    # A name that starts with a dash must not be taken for an option.
    command = ["sh", "-c", _RECEIVE, "sh", posixpath.join(".", destination), source.name]
    with open(write_end, "wb") as writing, _local_errors(), _needing("sh"), plain_errors():
        async with trio.lowlevel.FdStream(read_end) as pipe, open_program(api, container, command, stdin=True) as shell:
            if not shell.can_close_input:
                raise CopyError("uploading needs Kubernetes 1.30 or later")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(feed)
                async for _, data in shell:
                    complaints = (complaints + data)[:2000]
                nursery.cancel_scope.cancel()
    if shell.exit_code:
        raise CopyError(_first_line(complaints) or f"the upload ended with code {shell.exit_code}")


def _first_line(complaints: bytes) -> str:
    return complaints.decode(errors="replace").strip().partition("\n")[0]


@contextlib.contextmanager
def _needing(program: str) -> Iterator[None]:
    try:
        yield
    except NoProgram:
        raise CopyError(f"copying needs {program}, which this image lacks; copy through a debug container") from None


@contextlib.contextmanager
def _local_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CopyError(f"{error.filename or 'on this machine'}: {error.strerror or error}") from None
