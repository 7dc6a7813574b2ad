"""Where k9s keeps its files, and which contexts it marks read-only. They are read in place and never written."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from korvid.config.reading import Mistakes, structure
from korvid.errors import KorvidError
from korvid.files import xdg_dir
from korvid.text.yamls import load_mapping


def _folder(variable: str, default: str) -> Path:
    return xdg_dir(variable, "Library/Application Support" if sys.platform == "darwin" else default) / "k9s"


def config_folder() -> Path:
    if chosen := os.environ.get("K9S_CONFIG_DIR"):
        return Path(chosen)
    usual, old = _folder("XDG_CONFIG_HOME", ".config"), Path.home() / ".k9s"
    return old if not os.path.lexists(usual) and os.path.isdir(old) else usual


def _clusters_folder() -> Path:
    return Path(os.environ.get("K9S_CONFIG_DIR") or _folder("XDG_DATA_HOME", ".local/share")) / "clusters"


def _folder_name(name: str) -> str:
    return re.sub(r"[:/]+", "-", name)


def context_folder(cluster: str, context: str) -> Path:
    return _clusters_folder() / _folder_name(cluster) / _folder_name(context)


def plugin_folders() -> list[Path]:
    """Those that are searched for further plugin files; a later one wins."""
    shared = (os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(os.pathsep)
    roots = [*(Path(each) / "k9s" for each in shared if each), _folder("XDG_DATA_HOME", ".local/share")]
    return list(dict.fromkeys(root / "plugins" for root in (*roots, _folder("XDG_CONFIG_HOME", ".config"))))


def find_file(folder: Path, *stems: str) -> Path | None:
    """The first that is there. One that cannot be looked at counts, so that reading it says what is wrong."""
    for path in (folder / f"{stem}.{suffix}" for stem in stems for suffix in ("yaml", "yml")):
        try:
            path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            pass
        return path
    return None


def why_readonly(context: str) -> str:
    """Empty unless k9s marks the context read-only, or a file that might say so cannot be read."""
    try:
        clusters = _clusters_folder()
        folders = sorted(clusters.iterdir()) if os.path.lexists(clusters) else []
        # Under any cluster: the same context may have been written down with another cluster's name.
        files = [path for folder in folders if (path := find_file(folder / _folder_name(context), "config"))]
        marks = {path: _mark(path) for path in files}
        if not marks or None in marks.values():  # a context's own word overrides the general one
            marks |= {path: _mark(path) for path in filter(None, [find_file(config_folder(), "config")])}
    except (KorvidError, OSError) as error:
        return f"{context} is read-only, since k9s's settings cannot be read and may say so: {error}"
    return next((f"{context} is read-only, as {path} says" for path, mark in marks.items() if mark), "")


def _mark(path: Path) -> bool | None:
    data = load_mapping(path)
    section: Any = data.get("k9s") or {}
    if not isinstance(section, dict):
        raise KorvidError(f"{path}: k9s: expected `key: value` lines under it")
    # However it is spelled or indented, it was meant.
    said = [value for key, value in (*section.items(), *data.items()) if key.lower() == "readonly" and value]
    try:
        return any(structure(value, bool) for value in said) if said else None
    except Mistakes as error:
        raise KorvidError(f"{path}: readOnly: {error}") from None
