"""The agent's commands. Imported at start-up, so it loads the agent itself on first use."""

from korvid.workspace.workspace import Workspace


def install(workspace: Workspace) -> None:
    pass
