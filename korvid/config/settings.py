"""What config.yaml holds, and how a context's overrides apply."""

import difflib
import fnmatch
from pathlib import Path
from typing import Any

import attrs

from korvid.config.agent import AgentSettings
from korvid.config.audit import AuditSettings
from korvid.config.debug import DebugSettings
from korvid.config.k9s import why_readonly
from korvid.config.logs import LogSettings
from korvid.config.mcp import McpSettings
from korvid.config.plugins import PluginSettings
from korvid.config.reading import ConfigError, Mistake, Mistakes, structure
from korvid.files import config_dir
from korvid.text.yamls import load_mapping

# A mistake in these warns and leaves the default. Any other stops start-up, since it may have been a protection.
COSMETIC = ("keybindings", "favorites", "mouse", "theme", "logs", "restore", "aliases", "hotkeys", "views")


@attrs.frozen
class NetworkSettings:
    ca_bundle: str = ""


def _one_each(settings: object, field: "attrs.Attribute[Any]", globs: tuple[str, ...]) -> None:
    if any("," in glob for glob in globs):
        raise ValueError("protected_contexts: write several as a list, such as [prod, live]; `?` matches a comma")


@attrs.frozen
class Settings:
    readonly: bool = False
    protected_contexts: tuple[str, ...] = attrs.field(default=(), validator=_one_each)
    keybindings: dict[str, tuple[str, ...]] = attrs.Factory(dict)
    favorites: tuple[str, ...] = ()
    mouse: bool = False
    restore: bool = True
    theme: dict[str, str] = attrs.Factory(dict)
    logs: LogSettings = attrs.Factory(LogSettings)
    audit: AuditSettings = attrs.Factory(AuditSettings)
    debug: DebugSettings = attrs.Factory(DebugSettings)
    agent: AgentSettings = attrs.Factory(AgentSettings)
    mcp: McpSettings = attrs.Factory(McpSettings)
    network: NetworkSettings = attrs.Factory(NetworkSettings)
    plugins: PluginSettings = attrs.Factory(PluginSettings)
    # The features that use these check them, and turn off only the part that is wrong.
    observability: dict[str, Any] = attrs.Factory(dict)
    aliases: dict[str, str] = attrs.Factory(dict)
    hotkeys: dict[str, Any] = attrs.Factory(dict)
    views: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen
class Config:
    settings: Settings = attrs.Factory(Settings)
    contexts: dict[str, Settings] = attrs.Factory(dict)
    warnings: tuple[str, ...] = ()
    # Flags, which no file can override or set.
    readonly: bool = False
    skip_approvals: bool = False
    _k9s_marks: dict[str, str] = attrs.field(factory=dict, init=False, eq=False)

    def for_context(self, context: str) -> Settings:
        settings = self.contexts.get(context, self.settings)
        return attrs.evolve(settings, readonly=True) if self.readonly or self.k9s_mark(context) else settings

    def k9s_mark(self, context: str) -> str:
        """Why k9s's files make a context read-only, if they do."""
        if context not in self._k9s_marks:
            heeded = self.contexts.get(context, self.settings).plugins.k9s
            self._k9s_marks[context] = why_readonly(context) if heeded else ""
        return self._k9s_marks[context]

    def is_protected(self, context: str) -> bool:
        patterns = self.settings.protected_contexts + self.for_context(context).protected_contexts
        return any(context == glob or fnmatch.fnmatchcase(context.lower(), glob.lower()) for glob in patterns)


def load_config(path: Path | None = None) -> Config:
    """Read a named file, or the usual one if it is there."""
    if path is None:
        path = config_dir() / "config.yaml"
        if not _is_there(path):
            if _is_there(path.with_suffix(".yml")):
                raise ConfigError(f"{path.with_suffix('.yml')} would be ignored: rename it to config.yaml")
            return Config()
    data = load_mapping(path)
    if not data:
        return Config()
    overrides = data.pop("contexts", None) or {}
    if not isinstance(overrides, dict) or not all(isinstance(value or {}, dict) for value in overrides.values()):
        raise ConfigError(f"{path}: contexts: expected settings under each context's name")
    for name, override in overrides.items():
        if "audit" in (override or {}):
            raise ConfigError(f"{path}: contexts.{name}.audit: all contexts share one log; move it to the top level")
    warnings: list[str] = []
    settings = _settings(data, path, (), warnings)
    contexts = {
        name: _settings(_merged(data, override or {}), path, ("contexts", name), warnings)
        for name, override in overrides.items()
    }
    return Config(settings, contexts, tuple(warnings))


def _is_there(path: Path) -> bool:
    try:
        path.lstat()  # a dangling link counts: it was meant to be read
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    return True


def _settings(data: dict[str, Any], path: Path, under: tuple[str, ...], warnings: list[str]) -> Settings:
    """Cosmetic mistakes are taken out of the data and added to the warnings."""
    try:
        return structure(data, Settings)
    except Mistakes as error:
        mistakes = error.mistakes
    fatal = []
    for mistake in mistakes:
        key = str(mistake.path[0]) if mistake.path else ""
        meant = next(iter(difflib.get_close_matches(key, [*attrs.fields_dict(Settings), "contexts"], n=1)), key)
        problem = mistake.problem if meant == key else f"unknown setting; did you mean {meant!r}?"
        message = f"{path}: {Mistake((*under, *mistake.path), problem)}"
        if meant in COSMETIC:
            warnings.append(message)
            inner = data.get(key)
            if isinstance(inner, dict) and len(mistake.path) > 1 and mistake.path[1] in inner:
                data[key] = {name: value for name, value in inner.items() if name != mistake.path[1]}
            else:
                data.pop(key, None)
        else:
            fatal.append(message)
    if fatal:
        raise ConfigError("\n".join(fatal))
    return _settings(data, path, under, warnings)


def _merged(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in override.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
        elif value is not None or not isinstance(base.get(key), dict):
            merged[key] = value
    return merged
