"""Anthropic's Messages protocol."""

import hashlib
from collections.abc import Iterator
from typing import Any

import attrs

from korvid.agent.providers.base import Assistant, ProviderError, ToolCall, ToolResult, Usage, User
from korvid.agent.providers.wire import Exchange, Json, by_role, counted, encode, tool_call

_CACHE = {"type": "ephemeral"}


@attrs.frozen
class _Turn:
    blocks: list[Json]
    prefix: str  # a digest of all that came before: its thinking is signed for that, and refused after anything else


def usage_of(counts: Json) -> Usage | None:
    fresh, written, read = (counts.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_creation_", "cache_read_"))
    return counted(fresh + written + read, counts.get("output_tokens"), read)


class Messages(Exchange):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._blocks: dict[int, Json] = {}
        self._arguments: dict[int, str] = {}
        self._counts: Json = {}
        self._prefix = hashlib.sha256()

    def path(self) -> str:
        return "/v1/messages"

    def body(self) -> Json:
        request, settings = self.request, self.settings
        tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
        self._prefix = hashlib.sha256(encode([request.system, tools]).encode())
        messages = by_role(self._turns(), "content")
        # Two cache marks: after the tools and the system text, which outlive any edit, and after the whole history.
        if messages:
            messages[-1]["content"].append(messages[-1]["content"].pop() | {"cache_control": _CACHE})
        body: Json = {"model": settings.model, "max_tokens": settings.output_tokens, "stream": True}
        if request.system:
            body["system"] = [{"type": "text", "text": request.system, "cache_control": _CACHE}]
        if tools:
            body["tools"] = tools
        if settings.reasoning_effort:
            body |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": settings.reasoning_effort}}
        return body | {"messages": messages}

    def _turns(self) -> Iterator[tuple[str, list[Json]]]:
        blocks: list[Json]
        for message in self.request.messages:
            match message:
                case ToolResult(call, text, failed):
                    blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed}]
                case Assistant(native=_Turn() as turn) if turn.prefix == self._prefix.hexdigest():
                    blocks = turn.blocks
                case Assistant(text, calls):
                    blocks = [{"type": "text", "text": text}]
                    blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in calls]
                case User(text):
                    blocks = [{"type": "text", "text": text}]
            blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
            self._prefix.update(encode(blocks).encode())
            yield "assistant" if isinstance(message, Assistant) else "user", blocks

    def feed(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                block = self._blocks[event["index"]] = dict(event["content_block"])
                if block["type"] == "text":
                    self.say(block.setdefault("text", ""))
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "message_delta":
                self._count(event.get("usage"))
                reason = event["delta"].get("stop_reason")
                if reason == "refusal":
                    raise ProviderError("the model refused to answer")
                self.truncated |= reason in ("max_tokens", "model_context_window_exceeded", "pause_turn")
            case "message_stop":
                self.ended = True

    def _count(self, counts: Json | None) -> None:
        self._counts |= {name: count for name, count in (counts or {}).items() if count}
        self.usage = usage_of(self._counts)

    def _extend(self, index: int, delta: Json) -> None:
        block, field = self._blocks[index], delta["type"].removesuffix("_delta")
        if field == "input_json":
            self._arguments[index] = self._arguments.get(index, "") + delta["partial_json"]
        elif field in ("text", "thinking", "signature"):
            block[field] = (block.get(field) or "") + delta[field]
            self.say(delta.get("text"))
            self.think(delta.get("thinking"))

    def finish(self) -> tuple[list[ToolCall], Any]:
        calls = []
        for index, block in self._blocks.items():
            if block["type"] == "tool_use":
                call = tool_call(block.get("id"), block["name"], self._arguments.get(index) or block.get("input"))
                block |= {"id": call.id, "input": call.arguments}
                calls.append(call)
        return calls, _Turn(list(self._blocks.values()), self._prefix.hexdigest())
