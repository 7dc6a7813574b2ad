"""Prometheus and Loki: what is wrong with their settings is said at start-up."""

from korvid.observe.settings import read_observability
from korvid.workspace.workspace import Workspace


def install(workspace: Workspace) -> None:
    config = workspace.config
    shared = read_observability(config.settings.observability).warnings
    workspace.warnings += shared
    for name, settings in config.contexts.items():
        own = read_observability(settings.observability).warnings
        workspace.warnings += [f"contexts.{name}.{warning}" for warning in own if warning not in shared]
    in_use = read_observability(workspace.pane.session.settings.observability)
    for label, backend in (("prometheus", in_use.prometheus), ("loki", in_use.loki)):
        if backend:
            workspace.hooks.notes.append((label, backend.url))
