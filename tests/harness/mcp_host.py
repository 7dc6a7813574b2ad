"""The SDK's client on `korvid mcp`."""

import os

import mcp

from tests.harness.terminal import KORVID


def host(*argv, **options):
    arguments = [*KORVID[1:], "mcp", *map(str, argv)]
    return mcp.Client(mcp.StdioServerParameters(command=KORVID[0], args=arguments, env=dict(os.environ)), **options)


async def text(client, tool, /, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text
