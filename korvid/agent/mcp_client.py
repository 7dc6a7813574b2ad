"""Tools from the servers in `mcp.servers`. A server is a child of its context; the SDK is imported on first use."""

import contextlib
import importlib
import importlib.util
import json
import os
import re
import shutil
from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from korvid.agent.evidence import Result
from korvid.agent.scope import Scope
from korvid.agent.tools.registry import Gate, Registry, Tool, ToolError
from korvid.changes.change import Action, Change
from korvid.diagnose.report import quote
from korvid.errors import KorvidError
from korvid.nursery.supervise import first_error
from korvid.nursery.threads import in_thread
from korvid.observe.web import endpoint, header_safe, http_options, why_unreachable
from korvid.text.redact import MASK, names_credential, redact_object

if TYPE_CHECKING:
    import mcp

MOST_TOOLS = 40  # of one server
LONGEST_DESCRIPTION = 600
LONGEST_SCHEMA = 6000
_MOST_PAGES = 20


async def load_sdk() -> None:
    if not importlib.util.find_spec("mcp"):
        raise KorvidError("this needs korvid's `mcp` extra: in korvid's folder, pip install '.[mcp]'")
    # With what it would otherwise import at its first request, while keys wait.
    for module in ("mcp", "httpcore2", "anyio._backends._trio"):
        await in_thread(importlib.import_module, module)


class Server:
    """One that dies or hangs is started again for the next call. No call is ever sent twice."""

    def __init__(self, name: str, scope: Scope) -> None:
        self.name, self.settings = name, scope.settings.mcp.servers[name]
        self._tasks, self._ca_bundle = scope.own.tasks, scope.settings.network.ca_bundle
        self._client: mcp.Client | None = None
        self._child = trio.CancelScope()
        self._error: Exception | None = None
        self._starting = trio.Lock()
        self._secrets: list[str] = []

    async def list_tools(self) -> list["mcp.Tool"]:
        found, cursor = [], None
        async with self._asking() as client:
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                found += page.tools
                if not (cursor := page.next_cursor):
                    return found
            raise ToolError(f"it lists over {_MOST_PAGES} pages of tools")

    async def call(self, name: str, arguments: dict[str, Any], if_lost: str = "") -> str:
        async with self._asking(if_lost) as client:
            result = await client.call_tool(name, arguments)
        text = await in_thread(lambda: self._masked(_text_of(result)))
        if result.is_error:
            raise ToolError(f"MCP server {self.name}: {await in_thread(quote, text, 2000)}")
        return text

    @contextlib.asynccontextmanager
    async def _asking(self, if_lost: str = "") -> AsyncIterator["mcp.Client"]:
        seconds, client = self.settings.timeout_seconds, None
        try:
            await load_sdk()
            with trio.fail_after(seconds):
                yield (client := await self._started())
        except Exception as error:
            why, lost = _why(first_error(error), seconds)
            if lost:
                self._child.cancel()
                why += if_lost if client else "; run its command in a shell to see why" * bool(self.settings.command)
            raise ToolError(f"MCP server {self.name}: {quote(self._masked(why))}") from None

    async def _started(self) -> "mcp.Client":
        async with self._starting:
            if not self._client or self._child.cancel_called:
                self._child.cancel()
                self._client, self._error, settled = None, None, trio.Event()

                def failed(error: Exception) -> None:
                    if self._child is child:
                        self._client, self._error = None, error
                    settled.set()

                child = self._child = self._tasks.start(partial(self._run, settled), failed)
                await settled.wait()
            if not self._client:
                raise self._error or ToolError("it stopped")
            return self._client

    async def _run(self, started: trio.Event) -> None:
        import mcp

        async with contextlib.AsyncExitStack() as stack:
            transport = await self._http(stack) if self.settings.url else self._stdio(stack)
            client = mcp.Client(transport, validate_tool_results=False, cache=None)
            self._client = await stack.enter_async_context(client)
            started.set()
            await trio.sleep_forever()

    def _stdio(self, stack: contextlib.AsyncExitStack) -> Any:
        from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, StdioServerParameters, stdio_client

        settings = self.settings
        given = {name: os.environ[name] for name in settings.inherit_env if name in os.environ} | settings.env
        self._secrets = [value for name, value in given.items() if names_credential(name)]
        if not (program := shutil.which(os.path.expanduser(settings.command), path=given.get("PATH"))):
            raise ToolError(
                f"there is no program {settings.command!r}" + "; arguments go in args" * (" " in settings.command)
            )
        # The SDK adds variables of its own choosing, which `env` takes out again.
        unset = [word for name in DEFAULT_INHERITED_ENV_VARS if name not in given for word in ("-u", name)]
        parameters = StdioServerParameters(command="/usr/bin/env", args=[*unset, program, *settings.args], env=given)
        return stdio_client(parameters, stack.enter_context(open(os.devnull, "w")))

    async def _http(self, stack: contextlib.AsyncExitStack) -> Any:
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        endpoint(self.settings.url)
        client = await in_thread(lambda: httpx2.AsyncClient(**http_options(self._ca_bundle)))
        if variable := self.settings.token_env:
            token = os.environ.get(variable, "").strip()
            if not token or not header_safe(token):
                raise ToolError("the variable that token_env names is not set, or holds no token")
            client.headers["Authorization"], self._secrets = f"Bearer {token}", [token]
        http = await stack.enter_async_context(client)
        return streamable_http_client(self.settings.url.strip(), http_client=http, keep_open_on_network_error=True)

    def _masked(self, text: str) -> str:
        """A server may quote the credential that it was given."""
        for secret in self._secrets:
            text = text.replace(secret, MASK) if len(secret) > 5 else text
        return text


def _why(error: Exception, seconds: float) -> tuple[str, bool]:
    """The reason in words, and whether the connection is past use."""
    if isinstance(error, KorvidError):
        return str(error), False
    if isinstance(error, trio.TooSlowError):
        return f"no answer in {seconds:g} s (timeout_seconds)", True
    import mcp

    if isinstance(error, mcp.MCPError) and not isinstance(error, mcp.ConnectionClosedError | mcp.SessionNotFoundError):
        return str(error), False
    return why_unreachable(error), True


def _text_of(result: "mcp.types.CallToolResult") -> str:
    parts = [
        getattr(getattr(block, "resource", block), "text", None) or f"({block.type} left out)" * (block.type != "text")
        for block in result.content
    ]
    if not any(parts) and result.structured_content is not None:
        return json.dumps(redact_object(result.structured_content), ensure_ascii=False)
    return "\n".join(parts) or "(no output)"


def _tool(server: Server, offered: "mcp.Tool") -> Tool:
    """Only the user's list makes a tool a read. What the server hints is not looked at."""
    schema: dict[str, Any] = {"properties": {}, **offered.input_schema}
    if schema.get("type") != "object" or len(json.dumps(schema)) > LONGEST_SCHEMA:
        raise ToolError(f"its schema must be an object's, within {LONGEST_SCHEMA:,} characters")

    async def read(scope: Scope, arguments: Mapping[str, Any]) -> Result:
        return Result(await server.call(offered.name, dict(arguments)), note=f"asked {server.name}")

    async def plan(scope: Scope, arguments: Mapping[str, Any]) -> Change:
        shown = json.dumps(dict(arguments), ensure_ascii=False)
        run = partial(server.call, offered.name, json.loads(shown), "; the call may or may not have had its effect")
        return Change(
            scope.own.context.name,
            f"call {offered.name} of MCP server {server.name}",
            (Action(f"{server.name} {offered.name} {shown}", run),),
            irreversible="korvid cannot tell what this tool does",
        )

    name = f"{server.name}__{re.sub(r'[^A-Za-z0-9_-]', '_', offered.name)}"
    reads = offered.name in server.settings.read_only_tools
    described = quote((offered.description or offered.name)[:100_000], LONGEST_DESCRIPTION)
    return Tool(name, described, schema, Gate.READ if reads else Gate.WRITE, read if reads else plan)


async def offer(registry: Registry) -> None:
    """Start the servers side by side and add their tools. Whatever is left out is named in `problems`."""
    scope = registry.scope
    servers: dict[str, Server] = scope.own.parts.setdefault(Server, {})
    listed: dict[str, list[mcp.Tool]] = {name: [] for name, each in scope.settings.mcp.servers.items() if each.enabled}

    async def ask(name: str) -> None:
        server = servers.setdefault(name, Server(name, scope))
        try:
            found = await server.list_tools()
        except ToolError as error:
            registry.problems.append(f"{error}; going on without its tools")
            return
        wanted = server.settings.tools
        listed[name] = [each for each in found if not wanted or each.name in wanted]
        if absent := {*wanted, *server.settings.read_only_tools} - {each.name for each in found}:
            registry.problems.append(f"MCP server {name} has no tool {', '.join(sorted(absent))}")
        if len(listed[name]) > MOST_TOOLS:
            registry.problems.append(f"MCP server {name}: only {MOST_TOOLS} of its tools are used; choose with `tools`")

    async with trio.open_nursery() as nursery:
        for name in listed:
            nursery.start_soon(ask, name)
    for name, found in listed.items():
        for offered in found[:MOST_TOOLS]:
            try:
                registry.add(_tool(servers[name], offered))
            except ToolError as error:
                registry.problems.append(quote(f"MCP server {name}: {offered.name[:80]} is left out: {error}", 300))
