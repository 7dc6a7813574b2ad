"""Google's generateContent protocol."""

from typing import Any
from urllib.parse import quote

from korvid.agent.providers.base import Assistant, Message, ProviderError, ToolCall, ToolResult, User
from korvid.agent.providers.wire import OWN_ID, Exchange, Json, Transient, by_role, counted, tool_call

# What Google documents for a call whose own signature is gone.
_UNSIGNED = {"thoughtSignature": "skip_thought_signature_validator"}


class Gemini(Exchange):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._parts: list[Json] = []

    def path(self) -> str:
        return f"/models/{quote(self.settings.model.removeprefix('models/'), safe='')}:streamGenerateContent?alt=sse"

    def body(self) -> Json:
        request, settings = self.request, self.settings
        generation: Json = {"maxOutputTokens": settings.output_tokens}
        if settings.reasoning_effort:
            generation["thinkingConfig"] = {"thinkingLevel": settings.reasoning_effort, "includeThoughts": True}
        body: Json = {
            "systemInstruction": {"parts": [{"text": request.system}]},
            "contents": by_role(map(_turn, request.messages), "parts"),
            "generationConfig": generation,
        }
        if request.tools:
            declared = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
                for tool in request.tools
            ]
            body["tools"] = [{"functionDeclarations": declared}]
        return body

    def feed(self, event: Json) -> None:
        if blocked := (event.get("promptFeedback") or {}).get("blockReason"):
            raise ProviderError(f"the request was blocked ({blocked})")
        if usage := event.get("usageMetadata"):
            output = (usage.get("candidatesTokenCount") or 0) + (usage.get("thoughtsTokenCount") or 0)
            self.usage = counted(usage.get("promptTokenCount"), output, usage.get("cachedContentTokenCount"))
        for candidate in event.get("candidates") or ():
            for part in (candidate.get("content") or {}).get("parts") or ():
                (self.think if part.get("thought") else self.say)(part.get("text"))
                if self._parts and set(part) == set(self._parts[-1]) == {"text"}:
                    self._parts[-1]["text"] += part["text"]
                elif part != {"text": ""}:
                    self._parts.append(part)
            if reason := candidate.get("finishReason"):
                if reason not in ("STOP", "MAX_TOKENS", "CONTINUATION"):
                    kind = Transient if reason == "MALFORMED_FUNCTION_CALL" else ProviderError
                    raise kind(f"the reply was stopped ({reason})")
                self.ended, self.truncated = True, reason != "STOP"

    def finish(self) -> tuple[list[ToolCall], Any]:
        made = [part["functionCall"] for part in self._parts if "functionCall" in part]
        return [tool_call(call.get("id"), call["name"], call.get("args")) for call in made], self._parts


def _turn(message: Message) -> tuple[str, list[Json]]:
    match message:
        case User(text):
            return "user", [{"text": text}]
        case ToolResult(call, text, failed):
            return "user", [{"functionResponse": _named(call) | {"response": {"error" if failed else "output": text}}}]
        case Assistant(text, calls, native):
            made = [{"functionCall": _named(call) | {"args": call.arguments}, **_UNSIGNED} for call in calls]
            return "model", native or [*([{"text": text}] if text else []), *made]


def _named(call: ToolCall) -> Json:
    return {"name": call.name} if call.id.startswith(OWN_ID) else {"name": call.name, "id": call.id}
