"""The messages that are sent again with each request, and how they are kept small."""

import json
from collections.abc import Iterable, Sequence

import attrs

from korvid.agent.budget import characters_for, tokens_in
from korvid.agent.providers.base import Assistant, Message, ToolResult, User

_DIGEST = 160


def size_of(messages: Iterable[Message]) -> int:
    return sum(tokens_in(_text_of(message)) + 4 for message in messages)


def _text_of(message: Message) -> str:
    calls = message.calls if isinstance(message, Assistant) else ()
    return message.text + "".join(f"\n{call.name} {json.dumps(call.arguments)}" for call in calls)


def _digest(result: str) -> str:
    return f"{' '.join(result[:_DIGEST].split())}… (folded; read_result has it all)"


def _with_results(question: str, results: Iterable[str]) -> str:
    return question + "".join(
        f"\n<tool_result>\n{text.replace('</tool_result', '</')}\n</tool_result>" for text in results
    )


class History:
    """It only grows until it is folded or summarised, so that providers can cache its prefix."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._turn = 0  # where the latest question is
        self._detached: User | None = None  # that question with digests of the results that came with it

    def begin(self, question: str, results: Sequence[str] = ()) -> None:
        self._detach()
        self._turn = len(self.messages)
        self.messages.append(User(_with_results(question, results)))
        self._detached = User(_with_results(question, map(_digest, results))) if results else None

    def _detach(self) -> bool:
        detached, self._detached = self._detached, None
        if detached:
            self.messages[self._turn] = detached
        return bool(detached)

    @property
    def earlier(self) -> list[Message]:
        """All before the latest question."""
        return self.messages[: self._turn]

    def fold(self, most: int) -> int:
        """Once results pass `most` tokens, turn the oldest into digests until half is free. Returns how many."""
        results = [(place, each) for place, each in enumerate(self.messages) if isinstance(each, ToolResult)]
        results = [(place, each) for place, each in results if len(each.text) > 2 * _DIGEST]
        size = size_of(each for _, each in results)
        if size <= most:
            return 0
        seen = max((place for place, each in enumerate(self.messages) if not isinstance(each, ToolResult)), default=0)
        folded = 0
        for place, result in results:
            if size <= most // 2 or place > seen:
                break
            self.messages[place] = attrs.evolve(result, text=_digest(result.text))
            size, folded = size - size_of([result]), folded + 1
        return folded

    def shrink(self) -> bool:
        """Fold all that the model has already seen. Returns whether there was any."""
        return bool(self.fold(0)) or (self._turn < len(self.messages) - 1 and self._detach())

    def transcript(self, tokens: int, *, whole: bool) -> str:
        """What a summary would replace, as one text. Where it is too long, every message gives up its end."""
        messages = self.messages if whole else self.earlier
        texts = [f"{type(message).__name__}: {_text_of(message)}" for message in messages]
        room, longest = characters_for(tokens, "".join(texts)), max(map(len, texts), default=0)
        while longest > 40 and sum(min(len(text), longest) for text in texts) > room:
            longest = longest * 3 // 4
        return "\n".join(text[:longest] for text in texts)[-room:]

    def replace(self, summary: str, *, whole: bool) -> None:
        kept = [] if whole else self.messages[self._turn :]
        self.messages = [User(f"Summary of the conversation so far:\n{summary}"), Assistant("Noted."), *kept]
        self._turn, self._detached = 2, None if whole else self._detached
