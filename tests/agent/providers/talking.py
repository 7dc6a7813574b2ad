from korvid.agent.providers import open_provider
from korvid.agent.providers.base import Request, ToolResult, ToolSpec, User
from korvid.config.agent import AgentSettings
from korvid.config.settings import NetworkSettings, Settings

TOOL = ToolSpec("get_logs", "Read a pod's log.", {"type": "object", "properties": {"name": {"type": "string"}}})
QUESTION = Request("Be brief.", [User("why?")], [TOOL])


def connect(provider, ca_bundle="", **agent):
    agent = AgentSettings(provider=provider, **{"model": "m"} | agent)
    return open_provider(Settings(agent=agent, network=NetworkSettings(ca_bundle))).connect()


async def ask(provider, url, request=QUESTION, listen=lambda event: None, **agent):
    assert "127.0.0.1:" in url
    async with connect(provider, base_url=url, **agent) as model:
        return await model.complete(request, listen)


def answered(request, reply, text="panic: no database"):
    """The request that follows a reply's calls."""
    results = [ToolResult(call, text) for call in reply.message.calls]
    return Request(request.system, [*request.messages, reply.message, *results], request.tools)


def joined(events, kind):
    return "".join(event.text for event in events if isinstance(event, kind))
