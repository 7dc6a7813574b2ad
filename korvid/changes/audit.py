"""The audit log: one JSON object a line, on disk before the write that it announces."""

import contextlib
import fcntl
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from korvid.changes.change import ChangeError
from korvid.config.audit import AuditSettings
from korvid.files import state_dir

VERSION = 1
SENDING = "sending"
_LOCK_SECONDS = 5


class AuditError(ChangeError):
    pass


class Target(msgspec.Struct):
    group: str = ""
    version: str = ""
    resource: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    container: str = ""


class Entry(msgspec.Struct, kw_only=True):
    version: int
    id: str  # shared by a step's `sending` line and its result
    time: str
    user: str = ""  # of this machine
    identity: str = ""  # of the kubeconfig
    origin: str = ""
    asker: str = ""
    approver: str = ""
    skip_approvals: bool = False
    context: str = ""
    server: str = ""
    change: str = ""
    target: Target | None = None
    command: str = ""
    outcome: str = ""
    detail: str = ""


class AuditLog:
    """Its methods block."""

    def __init__(self, settings: AuditSettings) -> None:
        self._settings = settings
        self.path = state_dir() / "audit.jsonl"

    def append(self, entry: Entry) -> None:
        line = msgspec.json.encode(entry) + b"\n"
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._locked():
                self._rotate(len(line))
                self._append(line)
        except OSError as error:
            raise AuditError(f"cannot write the audit log {self.path}: {error.strerror}") from None

    def recent(self, most_bytes: int) -> tuple[list[Entry], int, bool]:
        """The newest entries, oldest first; how many lines were unreadable; and whether there are older ones."""
        entries: list[Entry] = []
        unreadable = 0
        decode = msgspec.json.Decoder(Entry).decode
        try:
            for path in [self.path, *reversed(self._rotated().values())]:
                with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                    skipped = max(file.seek(0, os.SEEK_END) - most_bytes, 0)
                    file.seek(skipped)
                    data = file.read(most_bytes)
                    most_bytes -= len(data)
                    for line in filter(None, reversed(data.split(b"\n")[bool(skipped) :])):
                        try:
                            entries.append(decode(line))
                        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                            unreadable += 1
                    if skipped:
                        return entries[::-1], unreadable, True
        except OSError as error:
            raise AuditError(f"cannot read the audit log {self.path}: {error.strerror}") from None
        return entries[::-1], unreadable, False

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        deadline = time.monotonic() + _LOCK_SECONDS
        with _opened(self.path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT) as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise OSError(0, "another korvid holds its lock; is one suspended?") from None
                    time.sleep(0.002)
            yield

    def _rotated(self) -> dict[int, Path]:
        """By number, oldest first."""
        paths = self.path.parent.glob("audit.*.jsonl")
        return dict(sorted((int(m[1]), path) for path in paths if (m := re.fullmatch(r"audit\.(\d+)", path.stem))))

    def _rotate(self, adding: int) -> None:
        """One rename, so a kill at any point loses nothing."""
        if self.path.is_file() and self.path.stat().st_size + adding > self._settings.max_megabytes << 20:
            self.path.rename(self.path.with_suffix(f".{max(self._rotated(), default=0) + 1}.jsonl"))
            for path in list(self._rotated().values())[: -self._settings.keep]:
                path.unlink()

    def _append(self, line: bytes) -> None:
        with _opened(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT) as file:
            state = os.fstat(file)
            if not stat.S_ISREG(state.st_mode):
                raise OSError(0, "it is not a regular file")
            if state.st_mode & 0o077:
                os.fchmod(file, 0o600)
            if state.st_size and os.pread(file, 1, state.st_size - 1) != b"\n":
                line = b"\n" + line  # after a torn line
            try:
                while line:
                    line = line[os.write(file, line) :]
                os.fsync(file)
            except OSError:
                os.ftruncate(file, state.st_size)
                raise
        if not state.st_size:
            with _opened(self.path.parent, os.O_RDONLY) as folder:
                os.fsync(folder)


@contextlib.contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
