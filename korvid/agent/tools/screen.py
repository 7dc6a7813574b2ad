"""Showing things to the user. None of these tells the model what the screen holds."""

from korvid.agent.driver import Driver
from korvid.agent.scope import Scope
from korvid.agent.tools.reads import scoped
from korvid.agent.tools.registry import Gate, tool
from korvid.k8s.selectors import Selector
from korvid.workspace.address import Address
from korvid.workspace.keymap import key_label

_FILLER = {"the", "a", "an", "to", "of", "key", "which", "what", "how", "do", "does", "i", "for", "is"}


def _driver(scope: Scope) -> Driver:
    assert scope.driver
    return scope.driver


async def _address(scope: Scope, view: str, namespace: str, selector: str = "") -> Address:
    resource = await scope.cluster.discovery.resolve(view)
    namespaces = scoped(scope.namespace(namespace)) if namespace else None
    return Address(resource.name, namespaces, str(Selector.parse(selector)))


@tool(Gate.SCREEN)
async def navigate(scope: Scope, view: str, namespace: str = "", selector: str = "") -> str:
    """Show the user the table of a kind."""
    await _driver(scope).show(await _address(scope, view, namespace, selector))
    return "shown"


@tool(Gate.SCREEN)
async def set_filter(scope: Scope, text: str = "") -> str:
    """Filter the shown table, or search the shown log."""
    await _driver(scope).send("filter", text=text)
    return "done"


@tool(Gate.SCREEN)
async def open_logs(scope: Scope, name: str, namespace: str = "", container: str = "", previous: bool = False) -> str:
    """Show the user a pod's log."""
    ref = await scope.find("pod", name, namespace)
    await _driver(scope).send("logs", target=name, namespace=ref.namespace, container=container, previous=previous)
    return "shown"


@tool(Gate.SCREEN)
async def split_pane(scope: Scope, view: str = "", namespace: str = "") -> str:
    """Open a new pane, where later screen tools act."""
    address = await _address(scope, view, namespace) if view else None
    await _driver(scope).split()
    if address:
        await _driver(scope).show(address)
    return "done"


@tool(Gate.SCREEN)
async def highlight_resource(scope: Scope, kind: str, name: str, namespace: str = "") -> str:
    """Put the cursor on an object."""
    await _driver(scope).highlight(await scope.find(kind, name, namespace))
    return "shown"


@tool(Gate.SCREEN)
async def find_key(scope: Scope, action: str) -> str:
    """korvid's own keys and commands for an action."""
    workspace = _driver(scope).workspace
    stems = {word[:5] for word in action.lower().split() if word not in _FILLER}
    found = []
    for spec in workspace.commands:
        keys = [
            key_label(binding.key) + (f" ({binding.arguments})" if binding.arguments else "")
            for binding in workspace.keymap.bindings(spec.on[:1])
            if binding.spec is spec
        ]
        score = sum(2 * (stem in spec.name) + (stem in spec.help.lower()) for stem in stems)
        score += 3 * (action.strip() in keys)
        views = f" (in {', '.join(spec.on)} views)" if spec.on else ""
        if score:
            found.append((-score, f"keys: {', '.join(keys) or 'none'}; command :{spec.name}{views}: {spec.help}"))
    return "\n".join(line for _, line in sorted(found)[:8]) or "nothing matches; :help lists every key"
