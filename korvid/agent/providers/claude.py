"""The user's own `claude` program, in its stream-json mode, with korvid's tools as an MCP server on the same pipes."""

import os
import re
import shutil

import attrs

from korvid.agent.providers.anthropic import usage_of
from korvid.agent.providers.base import Assistant, ProviderError, ToolResult, Usage
from korvid.agent.providers.program import Program
from korvid.agent.providers.wire import Json, encode, failure, tool_call

_SERVER = "korvid"
_OWN_TOOLS = {"Bash", "Read", "Write", "Edit", "WebFetch", "WebSearch"}


class Claude(Program):
    name = "claude"
    key_variable = "ANTHROPIC_API_KEY"

    def command(self) -> list[str]:
        if not (program := shutil.which("claude")):
            raise ProviderError("no such program on PATH: install Claude Code and sign in to it")
        settings = self.settings
        self.environment.pop("CLAUDECODE", None)
        if settings.base_url:
            self.environment["ANTHROPIC_BASE_URL"] = settings.base_url
        return [
            os.path.abspath(program),
            *("--print", "--output-format", "stream-json", "--input-format", "stream-json"),
            *("--verbose", "--include-partial-messages", "--no-session-persistence"),
            *("--tools=", "--setting-sources=", "--strict-mcp-config", "--permission-mode=dontAsk"),
            *("--mcp-config", encode({"mcpServers": {_SERVER: {"type": "sdk", "name": _SERVER}}})),
            "--allowedTools=" + ",".join(f"mcp__{_SERVER}__{tool.name}" for tool in self.request.tools),
            *([f"--model={settings.model}"] if settings.model else []),
            *([f"--effort={settings.reasoning_effort}"] if settings.reasoning_effort else []),
            f"--system-prompt={self.request.system}",
        ]

    async def begin(self, prompt: str) -> None:
        # It reads the local file that an @path names, and a log can hold one. Old versions ignore client_composed.
        self._prompt = re.sub(r"(?<![A-Za-z0-9])@", r"\\@", prompt)
        self._counts: Json = {}
        await self.send({"type": "control_request", "request_id": "start", "request": {"subtype": "initialize"}})

    async def answer(self, result: ToolResult) -> None:
        if self._counts:
            self.usage = Usage()  # calls that it made together cost nothing more
        content = [{"type": "text", "text": result.text}]
        await self._respond(self._call, {"result": {"content": content, "isError": result.failed}}, shown=True)

    async def take(self, event: Json) -> Assistant | None:
        match event:
            case {"type": "control_response", "response": {"subtype": "error"} as response}:
                raise failure(response)
            case {"type": "control_response", "response": {"request_id": "start"}}:
                message = {"role": "user", "content": self._prompt}
                await self.send({"type": "user", "message": message, "client_composed": True})
            case {"type": "control_request", "request": {"subtype": "mcp_message"}}:
                return await self._serve(event)
            case {"type": "control_request"}:
                refusal = {"subtype": "error", "request_id": event["request_id"], "error": "not allowed"}
                await self.send({"type": "control_response", "response": refusal}, shown=False)
            case {"type": "system", "tools": [*tools]} if _OWN_TOOLS.intersection(tools):
                raise ProviderError("it kept its own tools, so it was stopped: update Claude Code")
            case {"type": "stream_event", "event": streamed}:
                self._follow(streamed)
            case {"type": "result"}:
                if event.get("is_error"):
                    raise failure(event.get("result") or event.get("errors") or event.get("subtype"))
                self.say("" if self.text else event.get("result"))
                if not self._counts:
                    self.usage = usage_of(event.get("usage") or {})
                return Assistant(self.text)
        return None

    def _follow(self, event: Json) -> None:
        delta = event.get("delta") or {}
        self.say(delta.get("text"))
        self.think(delta.get("thinking"))
        if event["type"] == "message_start":
            self._counts = {}
        elif event["type"] == "message_delta":
            self.truncated = delta.get("stop_reason") == "max_tokens"
        # A message's counts are running totals, and a tool call can come between two of them.
        before = attrs.astuple(usage_of(self._counts) or Usage())
        self._counts |= {name: n for name, n in (event.get("message", event).get("usage") or {}).items() if n}
        if now := usage_of(self._counts):
            self.count(*(total - earlier for total, earlier in zip(attrs.astuple(now), before, strict=True)))

    async def _serve(self, event: Json) -> Assistant | None:
        result: Json = {}
        match event["request"]["message"]:
            case {"method": "tools/call", "params": called}:
                self._call = event
                return Assistant(self.text, (tool_call(None, called["name"], called.get("arguments")),))
            case {"method": "initialize", "params": {"protocolVersion": version}}:
                server = {"name": _SERVER, "version": "1"}
                result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}
            case {"method": "tools/list"}:
                result["tools"] = [
                    {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}
                    for tool in self.request.tools
                ]
            case {"method": method, "id": _} if method != "ping":
                await self._respond(event, {"error": {"code": -32601, "message": "method not found"}})
                return None
        await self._respond(event, {"result": result}, shown="tools" in result)
        return None

    async def _respond(self, event: Json, outcome: Json, *, shown: bool = False) -> None:
        asked = event["request"]["message"]
        reply = {"jsonrpc": "2.0", **({"id": asked["id"]} if "id" in asked else {}), **outcome}
        response = {"subtype": "success", "request_id": event["request_id"], "response": {"mcp_response": reply}}
        await self.send({"type": "control_response", "response": response}, shown=shown)


connect = Claude.connect
