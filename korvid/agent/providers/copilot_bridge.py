"""One Copilot turn, as JSON lines on stdin and stdout. A script for copilot.py, which also ends it."""

import asyncio
import json
import os
import sys
import uuid
from typing import Any

from copilot import CopilotClient
from copilot import session_events as events
from copilot.rpc import PermissionDecisionReject
from copilot.tools import Tool, ToolInvocation, ToolResult


def tell(**message: Any) -> None:
    print(json.dumps(message), flush=True)


async def watch(client: CopilotClient) -> None:
    """The SDK sends no event when its runtime dies."""
    try:
        while True:
            await asyncio.sleep(1)
            await client.ping()
    except Exception:
        tell(error="it ended before its answer did")


async def main() -> None:
    turn = json.loads(sys.stdin.buffer.readline())
    results: dict[str, asyncio.Future[ToolResult]] = {}
    streamed: set[str] = set()

    async def call(invocation: ToolInvocation) -> ToolResult:
        call_id = uuid.uuid4().hex
        results[call_id] = asyncio.get_running_loop().create_future()
        tell(call=call_id, name=invocation.tool_name, arguments=invocation.arguments)
        return await results[call_id]

    def follow(event: events.SessionEvent) -> None:
        match data := event.data:
            case events.AssistantMessageDeltaData():
                streamed.add(data.message_id)
                tell(text=data.delta_content)
            case events.AssistantMessageData() if data.message_id not in streamed:
                tell(text=data.content)
            case events.AssistantReasoningDeltaData():
                tell(thinking=data.delta_content)
            case events.AssistantUsageData() if data.input_tokens:
                usage = [data.input_tokens, data.output_tokens or 0, data.cache_read_tokens or 0]
                tell(usage=usage, finish=data.finish_reason)
            case events.SessionErrorData():
                tell(error=data.message)
            case events.SessionIdleData(aborted=True):
                tell(error="it gave up the reply")
            case events.SessionIdleData():
                tell(done=True)

    # Its state, which holds the conversation, goes with the temporary folder that this runs in.
    client = CopilotClient(mode="empty", base_directory=os.getcwd())
    session = await client.create_session(
        model=turn["model"] or None,
        reasoning_effort=turn["effort"] or None,
        system_message={"mode": "replace", "content": turn["system"]},
        tools=[Tool(**tool, handler=call, skip_permission=True, defer="never") for tool in turn["tools"]],
        available_tools=["custom:*"],
        on_permission_request=lambda request, invocation: PermissionDecisionReject(),
        large_output={"enabled": False},
        streaming=True,
        on_event=follow,
    )
    await session.send(turn["prompt"])
    watching = asyncio.create_task(watch(client))
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        given = json.loads(line)
        results[given["call"]].set_result(ToolResult(given["text"], "failure" if given["failed"] else "success"))
    watching.cancel()
    await client.force_stop()


if __name__ == "__main__":
    asyncio.run(main())
