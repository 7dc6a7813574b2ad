"""The built-in commands, one topic a module. A module may also define `install(workspace)` to attach hooks."""

import importlib
import pkgutil

from korvid.workspace.workspace import Workspace


def install(workspace: Workspace) -> None:
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        workspace.commands.add_module(module)
        if hasattr(module, "install"):
            module.install(workspace)
