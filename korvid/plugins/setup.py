"""A context's aliases, hotkeys, views and plugin programs: k9s's files first, then config.yaml, which wins."""

import itertools
import os
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import attrs

from korvid.config import k9s
from korvid.config.reading import Mistake, Mistakes, structure
from korvid.errors import KorvidError
from korvid.text.yamls import load_mapping
from korvid.workspace.keymap import key_name
from korvid.workspace.session import Session

T = TypeVar("T")
# k9s's spellings, in lower case.
_RENAMED = {"shortcut": "key", "overwriteoutput": "show_output", "sortcolumn": "sort", "keephistory": "keep_history"}
_COLUMN = re.compile(r"\s*([^:|]+?)\s*(?::\s*(.+?))?\s*(?:\|\s*([TNWSHLR]*)\s*)?", re.DOTALL)


def _key(written: str) -> str:
    """As in k9s, Shift-1 is what a US keyboard types."""
    digit = re.fullmatch(r"(?i)shift-(\d)", written)
    try:
        return ")!@#$%^&*("[int(digit[1])] if digit else written and key_name(written)
    except KorvidError as error:
        raise ValueError(str(error)) from None


@attrs.frozen(kw_only=True)
class Shortcut:
    command: str = attrs.field(validator=attrs.validators.min_len(1))
    key: str = ""
    description: str = ""
    override: bool = False

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "key", _key(self.key))


@attrs.frozen(kw_only=True)
class Hotkey(Shortcut):
    keep_history: bool = True  # korvid always does


@attrs.frozen
class Input:
    name: str
    type: Literal["string", "number", "bool", "dropdown"] = "string"
    label: str = ""
    description: str = ""
    required: bool = False
    default: str = ""
    options: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Program(Shortcut):
    scopes: tuple[str, ...]
    args: tuple[str, ...] = ()
    pipes: tuple[str, ...] = attrs.field(default=())
    inputs: tuple[Input, ...] = attrs.field(default=())
    confirm: bool = attrs.Factory(lambda self: bool(self.inputs), takes_self=True)
    background: bool = False
    dangerous: bool = False
    show_output: bool = False

    @pipes.validator
    def _can_be_split(self, _: object, pipes: tuple[str, ...]) -> None:
        if not all(map(shlex.split, pipes)):
            raise ValueError("a pipe is empty")

    @inputs.validator
    def _differ(self, _: object, inputs: tuple[Input, ...]) -> None:
        if len({each.name.upper() for each in inputs}) < len(inputs):
            raise ValueError("two inputs have one name")


@attrs.frozen
class ViewSettings:
    columns: tuple[str, ...] = ()
    sort: str = ""

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"(?i)[^:]*(:\s*(asc|desc))?", self.sort):
            raise ValueError(f"sort is HEADER:asc or HEADER:desc, not {self.sort!r}")


def split_column(written: str) -> tuple[str, str, str]:
    """`HEADER[:JSONPATH][|FLAGS]` as its three parts."""
    if not (parts := _COLUMN.fullmatch(written)):
        raise KorvidError("expected HEADER, HEADER:JSONPATH or either with |FLAGS")
    header, path, flags = parts.groups("")
    return header.upper(), path, flags


class Section(Generic[T]):
    """Entries by name, and where each came from. One that is wrong costs only itself."""

    def __init__(self, what: str, kind: type[T]) -> None:
        self.what, self._kind = what, kind
        self.entries: dict[str, T] = {}
        self.sources: dict[str, str] = {}
        self.problems: list[tuple[str, str, str]] = []  # a source, the entry's name if it is one's alone, and why

    def read(self, path: Path | None, *headings: str) -> None:
        if path is None:
            return
        try:
            data = load_mapping(path)
        except KorvidError as error:
            self.problems.append((str(path), "", str(error)))
            return
        if isinstance(data.get("k9s"), dict):  # an old views.yml
            data = data["k9s"]
        under = [key for key in data if key.lower() in headings]
        if not under and isinstance(data.get("command"), str):
            data = {path.stem: data}
        for entries in [data[key] for key in under] or [data]:
            self.add(str(path), entries)

    def add(self, source: str, entries: Any) -> None:
        if not isinstance(entries or {}, dict):
            self.problems.append((source, "", f"{source}: expected each {self.what} under its name"))
            return
        entries = {name: _respelled(entry) for name, entry in (entries or {}).items()}
        for name in entries:  # what a wrong one was meant to replace must not run in its place
            self.entries.pop(name, None)
        while entries:
            try:
                taken = structure(entries, dict[str, self._kind])  # type: ignore[name-defined]
            except Mistakes as error:
                for name, mistakes in itertools.groupby(error.mistakes, lambda mistake: str(mistake.path[0])):
                    why = "; ".join(str(Mistake(each.path[1:], each.problem)) for each in mistakes)
                    self.problems.append((source, name, why))
                    del entries[name]
            else:
                self.entries |= taken
                self.sources |= dict.fromkeys(taken, source)
                return


def _respelled(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    return {_RENAMED.get(key.lower(), key.lower()): value for key, value in entry.items()}


class Setup:
    """Each part is read when it is first needed."""

    NATIVE = "config.yaml"

    def __init__(self, session: Session) -> None:
        self._settings, context = session.settings, session.cluster.context
        self.folders = (
            [k9s.config_folder(), k9s.context_folder(context.cluster_name, context.name)]
            if self._settings.plugins.k9s
            else []
        )

    def _from_k9s(self, section: Section[T], *names: str) -> Section[T]:
        for folder in self.folders:
            section.read(k9s.find_file(folder, *names), *names)
        return section

    @cached_property
    def aliases(self) -> Section[str]:
        section = self._from_k9s(Section("alias", str), "aliases", "alias")
        section.add(self.NATIVE, self._settings.aliases)
        return section

    @cached_property
    def hotkeys(self) -> Section[Hotkey]:
        section = self._from_k9s(Section("hotkey", Hotkey), "hotkeys", "hotkey")
        section.add(self.NATIVE, self._settings.hotkeys)
        return section

    @cached_property
    def views(self) -> Section[ViewSettings]:
        section = self._from_k9s(Section("view", ViewSettings), "views")
        section.add(self.NATIVE, self._settings.views)
        return section

    @cached_property
    def programs(self) -> Section[Program]:
        section = self._from_k9s(Section("plugin", Program), "plugins", "plugin")
        for folder in k9s.plugin_folders() if self.folders else ():
            for path in _yaml_files(folder):
                section.read(path, "plugins", "plugin")
        section.add(self.NATIVE, self._settings.plugins.programs)
        return section

    def sections(self) -> list[Section[Any]]:
        return [self.aliases, self.hotkeys, self.views, self.programs]

    def expand(self, line: str) -> str:
        """A line with its first word's alias, and that alias's own, written out."""
        aliases = dict(self.aliases.entries)
        while (words := line.split(None, 1)) and words[0] in aliases:
            line = " ".join([aliases.pop(words[0]), *words[1:]])
        return line


def names_view(session: Session, word: str, tags: tuple[str, ...]) -> bool:
    """Whether a scope, or the key of a view's settings, means the view that has these tags."""
    word = session.part(Setup).expand(word).partition(" ")[0].lower()
    word = {"v1/pods": "pods", "co": "containers", "container": "containers", "history": "helm-history"}.get(word, word)
    resource = session.cluster.discovery.lookup(word)
    return word == "all" or word in tags or (resource is not None and resource.name in tags)


def _yaml_files(folder: Path) -> Iterator[Path]:
    seen = set()
    for root, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(root)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(root, name) for name in sorted(files) if re.fullmatch(r"[^.].*\.ya?ml", name))
