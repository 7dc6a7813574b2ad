"""korvid: a Kubernetes terminal UI that other trio programs can embed. docs/embedding.md describes these names."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from korvid.changes.change import Change, Outcome, Proposal
    from korvid.diagnose.report import Finding, Report
    from korvid.embed.cluster import Client, Event, open_cluster
    from korvid.embed.tui import Happened, Tui, run_tui
    from korvid.errors import KorvidError
    from korvid.k8s.errors import Forbidden, NotFound
    from korvid.k8s.logs import LogLine
    from korvid.k8s.resources import Ref

__all__ = [
    "Change",
    "Client",
    "Event",
    "Finding",
    "Forbidden",
    "Happened",
    "KorvidError",
    "LogLine",
    "NotFound",
    "Outcome",
    "Proposal",
    "Ref",
    "Report",
    "Tui",
    "open_cluster",
    "run_tui",
]

if not TYPE_CHECKING:  # so that a type checker still catches a misspelt name

    def __getattr__(name: str) -> Any:
        """Each is imported when it is first used: the command line needs none of them."""
        homes = {
            "changes.change": ("Change", "Outcome", "Proposal"),
            "diagnose.report": ("Finding", "Report"),
            "embed.cluster": ("Client", "Event", "open_cluster"),
            "embed.tui": ("Happened", "Tui", "run_tui"),
            "errors": ("KorvidError",),
            "k8s.errors": ("Forbidden", "NotFound"),
            "k8s.logs": ("LogLine",),
            "k8s.resources": ("Ref",),
        }
        for module, names in homes.items():
            if name in names:
                return getattr(importlib.import_module(f"korvid.{module}"), name)
        raise AttributeError(f"module 'korvid' has no attribute {name!r}")
