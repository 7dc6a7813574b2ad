"""From a symptom to a shell. It needs the workspace, where the shell opens; the model never sees into it."""

from typing import Literal

from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.agent.tools.proposing import decided
from korvid.agent.tools.registry import Gate, ToolError, tool
from korvid.agent.tools.writes import target
from korvid.changes.debug import Debug
from korvid.nursery.commands import Origin
from korvid.workspace.inside import propose_debug


@tool(Gate.WRITE)
async def launch_debug_session(
    scope: Scope,
    name: str,
    namespace: str = "",
    mode: Literal["ephemeral", "copy", "node"] = "ephemeral",
    image: str = "",
    container: str = "",
    profile: Literal["general", "netadmin", "sysadmin", "restricted"] = "general",
    commands: tuple[str, ...] = (),
) -> Result:
    """Open a debug shell for the user in a pod, a copy of it, or a node. For networks: image nicolaka/netshoot,
    profile netadmin. commands: what to suggest running there."""
    if not scope.driver:
        raise ToolError("there is no screen")
    session, ref = scope.driver.session, await target(scope, "nodes" if mode == "node" else "pods", name, namespace)
    choice = Debug(mode, image or next(iter(scope.settings.debug.images), "busybox"), container, profile)
    asker = "launch_debug_session"
    outcome = await decided(
        scope, [ref], lambda: propose_debug(session, ref, choice, Origin.AGENT, asker=asker, suggestions=commands)
    )
    return Result(f"{outcome.message}. Its shell is opening for the user, who can tell you what it shows.", ref)
