"""The one place where tools are gathered, for the agent, `korvid mcp` and playbooks.

    scope = open_scope(cluster, config, kubeconfig)       # raises AgentOff where the settings say so
    tools = await open_toolbox(scope)                     # a bare scope gets the read tools alone
    text = excerpt(await tools.call("get_logs", {"name": "web"}), tokens=2000)

To add tools, add a source: an async function from a scope to tools. What a source must keep running, such as a
server's process, it starts in `scope.own.tasks`.
"""

import shutil
from collections.abc import Awaitable, Callable, Iterable

from korvid.agent import mcp_client, playbook
from korvid.agent.scope import Scope
from korvid.agent.tools import analysis, debugging, kubectl, observing, reads, recall, screen, writes
from korvid.agent.tools.registry import Registry, Tool
from korvid.errors import explain

Source = Callable[[Scope], Awaitable[Iterable[Tool]]]

SOURCES: tuple[Source, ...] = (observing.connector_tools, observing.connector_warnings)


async def open_toolbox(scope: Scope, sources: Iterable[Source] = ()) -> Registry:
    """A source that fails costs only its own tools, and is named in `problems`."""
    registry = Registry(scope)
    for module in (analysis, reads, screen, writes):
        registry.add_module(module)
    if scope.driver:
        registry.add_module(debugging)
    if scope.ledger:
        registry.add_module(recall)
    if shutil.which("kubectl") and scope.kubeconfig.files:
        registry.add_module(kubectl)
    for source in (*SOURCES, *sources):
        try:
            for found in await source(scope):
                registry.add(found)
        except Exception as error:
            registry.problems.append(explain(error))
    await playbook.offer(registry)
    if scope.ledger:  # only a conversation gets outside tools, and last, so that they can take no other's name
        await mcp_client.offer(registry)
    return registry
