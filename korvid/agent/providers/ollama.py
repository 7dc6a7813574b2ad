"""Ollama's own protocol, the only one of its four that can set the context size."""

from typing import Any

import attrs

from korvid.agent.providers.base import Assistant, Message, ToolCall, ToolResult, User
from korvid.agent.providers.wire import Exchange, Json, counted, tool_call


class Ollama(Exchange):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._calls: list[ToolCall] = []

    def path(self) -> str:
        return "/api/chat"

    def body(self) -> Json:
        request, settings = self.request, self.settings
        limit = {"num_predict": settings.max_output_tokens} if settings.max_output_tokens else {}
        body: Json = {
            "model": settings.model,
            "messages": [{"role": "system", "content": request.system}, *map(_message, request.messages)],
            "stream": True,
            "options": {"num_ctx": settings.window, **limit},
            # Otherwise it silently drops the oldest messages, the question among them.
            "truncate": False,
            "shift": False,
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": attrs.asdict(tool)} for tool in request.tools]
        if effort := settings.reasoning_effort:
            body["think"] = effort != "none" and effort
        return body

    def feed(self, event: Json) -> None:
        message = event.get("message") or {}
        self.think(message.get("thinking"))
        self.say(message.get("content"))
        for call in message.get("tool_calls") or ():
            self._calls.append(tool_call(call.get("id"), call["function"]["name"], call["function"].get("arguments")))
        if event.get("done"):
            self.usage = counted(event.get("prompt_eval_count"), event.get("eval_count"))
            # It sends only whole calls, so those that came before the limit are good.
            self.ended, self.truncated = True, event.get("done_reason") == "length" and not self._calls

    def finish(self) -> tuple[list[ToolCall], Any]:
        thought = {"thinking": self.thinking} if self.thinking else {}
        return self._calls, _message(Assistant(self.text, tuple(self._calls))) | thought


def _message(message: Message) -> Json:
    match message:
        case User(text):
            return {"role": "user", "content": text}
        case ToolResult(call, text):
            return {"role": "tool", "content": text, "tool_name": call.name, "tool_call_id": call.id}
        case Assistant(text, calls, native):
            made = [{"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in calls]
            return native or {"role": "assistant", "content": text, "tool_calls": made}
