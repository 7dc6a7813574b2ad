"""Starting sooner, by importing only the parts of a large package that are used."""

import importlib
import importlib.util
import sys
from typing import Any


def defer_package(name: str) -> None:
    """Let a package's submodules be imported without its `__init__`, which runs when one of its own names is needed.

    For packages whose `__init__` only imports everything. It affects the whole process, so it is for the command line.
    """
    spec = importlib.util.find_spec(name)
    if name in sys.modules or not spec or not (loader := spec.loader):
        return
    package = sys.modules[name] = importlib.util.module_from_spec(spec)

    def load(attribute: str) -> Any:
        if importlib.util.find_spec(f"{name}.{attribute}"):
            return importlib.import_module(f"{name}.{attribute}")
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
