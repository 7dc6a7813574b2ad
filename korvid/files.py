"""Where korvid keeps its files, and how it writes them."""

import hashlib
import os
import re
import tempfile
from pathlib import Path


def xdg_dir(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def config_dir() -> Path:
    return xdg_dir("XDG_CONFIG_HOME", ".config") / "korvid"


def state_dir() -> Path:
    return xdg_dir("XDG_STATE_HOME", ".local/state") / "korvid"


def cache_dir() -> Path:
    return xdg_dir("XDG_CACHE_HOME", ".cache") / "korvid"


def file_name(name: str) -> str:
    """A file name for an opaque name such as a context's; different names never share one."""
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10]
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', name)[:60].strip('-')}-{digest}"


def write_private(path: Path, data: bytes) -> None:
    """Replace a file with mode 0600; whatever happens, a reader finds the old content or the new."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
