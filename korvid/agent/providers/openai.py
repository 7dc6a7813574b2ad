"""OpenAI's two protocols: Responses for OpenAI and Azure, and Chat Completions, which other servers copy."""

from typing import Any

import attrs

from korvid.agent.providers.base import Assistant, Message, ProviderError, ToolCall, ToolResult, User
from korvid.agent.providers.wire import Exchange, Json, counted, encode, failure, tool_call

_FILTERED = "the provider's content filter stopped the reply"


class Chat(Exchange):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._calls: list[Json] = []
        self._by_index: dict[int | None, Json] = {}
        self._thinking_field = ""

    def path(self) -> str:
        return "/chat/completions"

    def body(self) -> Json:
        request, settings = self.request, self.settings
        body: Json = {
            "model": settings.model,
            "messages": [{"role": "system", "content": request.system}, *map(_chat_message, request.messages)],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": attrs.asdict(tool)} for tool in request.tools]
        if settings.max_output_tokens:
            body["max_completion_tokens" if settings.provider == "azure" else "max_tokens"] = settings.output_tokens
        if settings.reasoning_effort:
            body["reasoning_effort"] = settings.reasoning_effort
        return body

    def feed(self, event: Json) -> None:
        if usage := event.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            self.usage = counted(usage.get("prompt_tokens"), usage.get("completion_tokens"), cached)
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            if field := next(filter(delta.get, ("reasoning_content", "reasoning")), ""):
                self._thinking_field = field
                self.think(delta[field])
            self.say(delta.get("content") or delta.get("refusal"))
            for piece in delta.get("tool_calls") or ():
                self._add(piece)
            if reason := choice.get("finish_reason"):
                if reason in ("content_filter", "error", "abort"):
                    raise ProviderError(_FILTERED if reason == "content_filter" else "the server gave up the reply")
                self.ended, self.truncated = True, reason == "length"

    def _add(self, piece: Json) -> None:
        index, function = piece.get("index"), piece.get("function") or {}
        call = self._by_index.get(index)
        # Some servers number no call, or every call 0; then a new id, or with no id a name, starts the next.
        if call is None or (function.get("name") and (piece["id"] != call["id"] if piece.get("id") else index is None)):
            call = self._by_index[index] = {"id": piece.get("id"), "name": "", "arguments": "", "extra": {}}
            self._calls.append(call)
        call["name"] = call["name"] or function.get("name")
        arguments = function.get("arguments")
        call["arguments"] += encode(arguments) if isinstance(arguments, dict) else arguments or ""
        if extra := piece.get("extra_content"):  # Gemini's thought signature
            call["extra"] = {"extra_content": extra}

    def finish(self) -> tuple[list[ToolCall], Any]:
        calls = [tool_call(call["id"], call["name"], call["arguments"]) for call in self._calls]
        native = _chat_message(Assistant(self.text, tuple(calls)))
        for sent, received in zip(native.get("tool_calls", ()), self._calls, strict=True):
            sent |= received["extra"]
        if self.thinking and calls:
            native[self._thinking_field] = self.thinking
        return calls, native


def _chat_message(message: Message) -> Json:
    match message:
        case User(text):
            return {"role": "user", "content": text}
        case ToolResult(call, text):
            return {"role": "tool", "tool_call_id": call.id, "content": text}
        case Assistant(text, calls, native):
            made = [{"id": call.id, "type": "function", "function": _function(call)} for call in calls]
            return native or {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})


def _function(call: ToolCall) -> Json:
    return {"name": call.name, "arguments": encode(call.arguments)}


class Responses(Exchange):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._items: list[Json] = []

    def path(self) -> str:
        return "/responses"

    def body(self) -> Json:
        request, settings = self.request, self.settings
        body: Json = {
            "model": settings.model,
            "instructions": request.system,
            "input": [item for message in request.messages for item in _items(message)],
            "max_output_tokens": settings.output_tokens,
            "stream": True,
            "store": False,
        }
        if request.tools:
            body["tools"] = [{"type": "function", **attrs.asdict(tool), "strict": False} for tool in request.tools]
        if settings.reasoning_effort:
            body["reasoning"] = {"effort": settings.reasoning_effort, "summary": "auto"}
            body["include"] = ["reasoning.encrypted_content"]
        return body

    def feed(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.say(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.think(event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.failed":
                raise failure(event["response"].get("error") or "the server gave up the reply")
            case "response.completed" | "response.incomplete" as kind:
                response = event["response"]
                if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
                    raise ProviderError(_FILTERED)
                usage = response.get("usage") or {}
                cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
                self.usage = counted(usage.get("input_tokens"), usage.get("output_tokens"), cached)
                self.ended, self.truncated = True, kind == "response.incomplete"

    def finish(self) -> tuple[list[ToolCall], Any]:
        made = [item for item in self._items if item["type"] == "function_call"]
        calls = [tool_call(item["call_id"], item["name"], item.get("arguments")) for item in made]
        # Nothing is stored, so reasoning that came without its content cannot be referred to: replay the plain form.
        whole = all(item.get("encrypted_content") for item in self._items if item["type"] == "reasoning")
        return calls, self._items if whole and not any(call.problem for call in calls) else None


def _items(message: Message) -> list[Json]:
    match message:
        case User(text):
            return [{"role": "user", "content": text}]
        case ToolResult(call, text):
            return [{"type": "function_call_output", "call_id": call.id, "output": text}]
        case Assistant(text, calls, native):
            said = [{"role": "assistant", "content": text}] if text else []
            return native or [*said, *({"type": "function_call", "call_id": c.id, **_function(c)} for c in calls)]
