"""Stand-ins for the `claude` program and Copilot's runtime, by the name that this runs under.

Each records what it is given in `heard`, calls get_logs once and repeats the result. STAND_IN names a fault.
"""

import json
import os
import sys
import time
import uuid
from pathlib import Path

FAULT = os.environ.get("STAND_IN")
NOW = "2027-01-01T00:00:00Z"


def note(message):
    with open(Path(sys.argv[0]).with_name("heard"), "a") as heard:
        print(json.dumps(message), file=heard)
    return message


def misbehave():
    if FAULT == "hang":
        time.sleep(600)
    if FAULT == "die":
        sys.exit("out of memory")


def claude():
    def hear():
        return note(json.loads(input()))

    def tell(**message):
        print(json.dumps(message), flush=True)

    def mcp(**message):
        request = {"subtype": "mcp_message", "server_name": "korvid", "message": {"jsonrpc": "2.0", **message}}
        tell(type="control_request", request_id="r", request=request)
        return hear()["response"]["response"]["mcp_response"]["result"]

    def say(text):
        usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
        tell(type="stream_event", event={"type": "message_start", "message": {"usage": usage}})
        tell(type="stream_event", event={"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}})
        misbehave()
        tell(type="stream_event", event={"type": "message_delta", "delta": {}, "usage": {"output_tokens": 10}})

    start = hear()
    mcp(id=0, method="initialize", params={"protocolVersion": "2025-11-25"})
    mcp(method="notifications/initialized")
    (tool,) = mcp(id=1, method="tools/list")["tools"]
    tell(type="control_response", response={"subtype": "success", "request_id": start["request_id"]})
    hear()
    tell(type="system", subtype="init", tools=["mcp__korvid__get_logs", *["Bash"] * (FAULT == "own tools")])
    if FAULT == "signed out":
        tell(type="result", is_error=True, result="Not logged in")
    tell(type="control_request", request_id="p", request={"subtype": "can_use_tool", "tool_name": "Bash"})
    assert hear()["response"]["subtype"] == "error"
    say("Looking.")
    said = mcp(id=2, method="tools/call", params={"name": tool["name"], "arguments": {"name": "web"}})["content"][0]
    say(said["text"])
    tell(type="result", is_error=False, result=said["text"])
    hear()


def copilot():
    def tell(**message):
        body = json.dumps({"jsonrpc": "2.0", **message})
        print(f"Content-Length: {len(body)}\r\n\r\n{body}", end="", flush=True)

    def emit(kind, **data):
        event = {"id": str(uuid.uuid4()), "timestamp": NOW, "type": kind, "data": data}
        tell(method="session.event", params={"sessionId": session, "event": event})

    def say(text):
        emit("assistant.message_delta", messageId=text, deltaContent=text)
        misbehave()
        emit("assistant.message", messageId=text, content=text)
        emit("assistant.usage", model="m", inputTokens=100, outputTokens=10, cacheReadTokens=40)

    while header := sys.stdin.buffer.readline():
        sys.stdin.buffer.readline()
        request = note(json.loads(sys.stdin.buffer.read(int(header.split()[1]))))
        session = request["params"].get("sessionId")
        result = {"ok": True, "success": True, "protocolVersion": 3, "version": "1", "messageId": "1"}
        tell(id=request["id"], result=result | {"sessionId": session, "message": "", "timestamp": NOW})
        if request["method"] == "session.send" and FAULT == "signed out":
            emit("session.error", errorType="authentication", message="Not logged in")
        elif request["method"] == "session.send":
            say("Looking.")
            called = {"toolCallId": "t", "toolName": "get_logs", "arguments": {"name": "web"}}
            emit("external_tool.requested", requestId="r", sessionId=session, **called)
        elif request["method"] == "session.tools.handlePendingToolCall":
            say(request["params"]["result"]["textResultForLlm"])
            emit("session.idle")


if __name__ == "__main__":
    note({"argv": sys.argv[1:], "pid": os.getpid(), "folder": os.getcwd(), "ca": os.environ.get("NODE_EXTRA_CA_CERTS")})
    {"claude": claude, "copilot": copilot}[Path(sys.argv[0]).name]()
