"""GitHub Copilot through its SDK. The SDK needs asyncio, so it runs in a process of its own: copilot_bridge.py."""

import importlib.util
import sys
from pathlib import Path

import attrs

from korvid.agent.providers.base import Assistant, ProviderError, ToolResult
from korvid.agent.providers.program import Program
from korvid.agent.providers.wire import Json, failure, tool_call


class Copilot(Program):
    name = "copilot"
    key_variable = "COPILOT_GITHUB_TOKEN"

    def command(self) -> list[str]:
        if not importlib.util.find_spec("copilot"):
            raise ProviderError("it needs korvid's `copilot` extra: in korvid's folder, pip install '.[copilot]'")
        if self.settings.base_url:
            raise ProviderError("it cannot use agent.base_url: remove that setting")
        # -P keeps the script's folder off the path, where this module would hide the SDK.
        return [sys.executable, "-P", str(Path(__file__).with_name("copilot_bridge.py"))]

    async def begin(self, prompt: str) -> None:
        settings, tools = self.settings, [attrs.asdict(tool) for tool in self.request.tools]
        choices = {"model": settings.model, "effort": settings.reasoning_effort}
        await self.send({**choices, "system": self.request.system, "tools": tools, "prompt": prompt})

    async def answer(self, result: ToolResult) -> None:
        await self.send({"call": result.call.id, "text": result.text, "failed": result.failed})

    async def take(self, event: Json) -> Assistant | None:
        self.say(event.get("text"))
        self.think(event.get("thinking"))
        match event:
            case {"usage": [input, output, cached]}:
                self.count(input, output, cached)
                self.truncated = event["finish"] == "length"
            case {"call": call_id}:
                return Assistant(self.text, (tool_call(call_id, event["name"], event["arguments"]),))
            case {"error": message}:
                raise failure(message)
            case {"done": True}:
                return Assistant(self.text)
        return None


connect = Copilot.connect
