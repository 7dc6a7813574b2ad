"""Going back to what was read before."""

from typing import Annotated

from msgspec import Meta

from korvid.agent.scope import Scope
from korvid.agent.tools.registry import Gate, tool


@tool(Gate.READ)
async def read_result(scope: Scope, id: str, start: Annotated[int, Meta(ge=0)] = 0, contains: str = "") -> str:
    """More of an earlier result, such as E1: from character `start`, or the lines that contain a text."""
    assert scope.ledger
    text = scope.ledger[id].result.text[start:]
    if contains:
        text = "\n".join(line for line in text.split("\n") if contains.lower() in line.lower())
    return text or "(nothing there)"
