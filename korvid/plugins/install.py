"""Loading plugins into a workspace."""

from collections.abc import Sequence

from korvid.workspace.workspace import Workspace


def install(workspace: Workspace, hosted: Sequence[object] = ()) -> None:
    pass
