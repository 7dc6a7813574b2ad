"""One context's conversation with a model: the loop. It needs no workspace.

    conversation = Conversation(open_scope(cluster, config, kubeconfig))
    answer = await conversation.ask("why is checkout failing?", listen)

Cancelling stops a turn at any moment, and leaves the conversation fit for the next.
"""

import collections
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import trio

from korvid.agent import prompts
from korvid.agent.anonymize import StandIns
from korvid.agent.budget import Budget, BudgetSpent, Spent, tokens_in
from korvid.agent.events import Answer, Listener, Notice, Said, Status, Step
from korvid.agent.evidence import Ledger, Result, citations
from korvid.agent.history import History, size_of
from korvid.agent.providers import base, open_provider
from korvid.agent.providers.base import ContextOverflow, Model, Provider, Reply, Request, ToolResult, ToolSpec, User
from korvid.agent.scope import Scope
from korvid.agent.switches import NO_PROVIDER, AgentOff
from korvid.agent.toolbox import Source, open_toolbox
from korvid.agent.tools.registry import Gate, Registry, excerpt
from korvid.errors import KorvidError
from korvid.nursery.supervise import plain_errors
from korvid.nursery.threads import in_thread
from korvid.text.redact import redact

SUMMARY_AT = 0.7
_MOST_CALLS = 12  # in one message
_NEWEST_RESULTS = 0.6  # of the room for history
_STOPPED = Result("Stopped by the user. A change that was already approved goes on.", failed=True)
_RESULTS_KEPT = 8  # the rolling budget for results, in capped results


class ContextFull(KorvidError):
    pass


def _ignore(event: object) -> None:
    pass


class Conversation:
    def __init__(self, scope: Scope, sources: Iterable[Source] = (), provider: Provider | None = None) -> None:
        if not (provider := provider or open_provider(scope.settings)):
            raise AgentOff(NO_PROVIDER)
        self.scope, self.settings, self.provider = scope, scope.settings.agent, provider
        self.ledger = scope.ledger = Ledger()
        self.budget = Budget(self.settings)
        self.history = History()
        self.sent: collections.deque[base.Sent] = collections.deque(maxlen=20)
        self._sources = sources
        self._tools: Registry | None = None
        self._stand_ins = StandIns(self.settings.anonymize)
        self._system = prompts.SYSTEM + prompts.STAND_INS * self.settings.anonymize
        self._turn = trio.Lock()
        self._spent = Spent()  # in this turn
        self._summarised_for = 0  # the budget limit whose threshold has been acted on

    @property
    def unanswered(self) -> bool:
        return bool(self.history.messages) and not isinstance(self.history.messages[-1], base.Assistant)

    async def ask(
        self,
        question: str,
        listen: Listener = _ignore,
        *,
        screen: str = "",
        attach: Sequence[tuple[str, dict[str, Any]]] = (),
    ) -> Answer:
        """`attach` names reads, with their arguments, whose results go with the question."""
        async with self._turn:
            room = await self._prepare(listen)
            self.scope.declined.clear()
            where = f"context {self.scope.own.context.name}, namespace {','.join(self.scope.namespaces) or 'all'}"
            if tokens_in(question) > room * SUMMARY_AT:
                raise ContextFull(f"that question is too long for a context of {self.settings.window:,} tokens")
            steps = [Step(name, arguments) for name, arguments in attach]
            for step in steps:
                await self._run(step, listen)
            results = self._tell(steps, int(room * _NEWEST_RESULTS))
            self.history.begin(self._outgoing(f"<screen>{where}{screen}</screen>\n{question}"), results)
            return await self._loop(listen, room)

    async def resume(self, listen: Listener = _ignore) -> Answer:
        """Go on after a pause or a failure. If the budget was spent, this grants as much again."""
        async with self._turn:
            if not self.unanswered:
                raise KorvidError("there is nothing to continue")
            self.budget.extend()
            return await self._loop(listen, await self._prepare(listen))

    async def compact(self, focus: str = "", listen: Listener = _ignore) -> None:
        """Replace the whole history with a summary."""
        async with self._turn:
            if not self.history.messages:
                raise KorvidError("there is nothing to summarise")
            await self._summarise(listen, whole=True, focus=focus)

    def clear(self) -> None:
        """Forget what was said. What was spent still counts."""
        self.history = History()

    async def consult(self, system: str, text: str, names: Iterable[str] = ()) -> str:
        """One request with no tools and no history, under the same privacy and budget. Raises BudgetSpent."""
        self.budget.check()
        self._stand_ins.learn(names)  # of objects in the text, whose kinds the survey may not list
        with plain_errors():
            await self._stand_ins.survey(self.scope)
        request = Request(system, (User(await in_thread(self._outgoing, text)),))
        async with self.provider.connect() as model:
            reply = await self._complete(model, request, _ignore, Spent())
        return str(self._stand_ins.reveal(reply.message.text))

    async def tools(self, listen: Listener = _ignore) -> Registry:
        if self._tools is None:
            self._tools = await open_toolbox(self.scope, self._sources)
            for problem in self._tools.problems:
                listen(Notice(problem))
        return self._tools

    async def _specs(self) -> list[ToolSpec]:
        return [ToolSpec(each.name, each.description, each.parameters) for each in await self.tools()]

    async def _prepare(self, listen: Listener) -> int:
        """Returns the tokens that the window leaves for the history."""
        self._spent = Spent()
        listen(Status("starting"))
        await self.tools(listen)
        with plain_errors():
            await self._stand_ins.survey(self.scope)
        fixed = _size_of(Request(self._system, (), await self._specs()))
        room = self.settings.window - self.settings.output_tokens - fixed
        if room < 500:
            raise ContextFull(f"the tools alone take about {fixed:,} tokens: raise agent.context_window")
        return room

    async def _loop(self, listen: Listener, room: int) -> Answer:
        text, paused = "", f"no answer within {self.settings.max_iterations} steps (agent.max_iterations)"
        summarised = False
        try:
            self.budget.check()
            async with self.provider.connect() as model:
                for left in reversed(range(self.settings.max_iterations)):
                    summarised = await self._make_room(listen, room, summarised)
                    reply = await self._next(model, listen)
                    text = self._stand_ins.reveal(reply.message.text)
                    if reply.truncated:
                        listen(Notice("the answer was cut off at the output limit (agent.max_output_tokens)"))
                    if not reply.message.calls:
                        if not text.strip():
                            raise base.ProviderError("the model gave an empty answer")
                        self.history.messages.append(reply.message)
                        paused = ""
                        break
                    await self._run_calls(reply.message, listen, room, last=left == 1)
        except (BudgetSpent, ContextFull) as reason:
            paused = str(reason)
        cited = tuple(dict.fromkeys(citations(text)))
        unknown = tuple(dict.fromkeys(each.id for each in cited if each.id not in self.ledger.entries))
        answer = Answer(text, tuple(each for each in cited if each.id not in unknown), unknown, self._spent, paused)
        listen(answer)
        return answer

    async def _next(self, model: Model, listen: Listener) -> Reply:
        while True:
            try:
                request = Request(self._system, self.history.messages, await self._specs())
                return await self._complete(model, request, listen, self._spent)
            except ContextOverflow as error:
                if not self.history.shrink():
                    raise ContextFull(f"{error}; use /compact or /clear, and check agent.context_window") from None

    async def _make_room(self, listen: Listener, room: int, summarised: bool) -> bool:
        """The cheapest way first. One summary a turn: a context that fills again at once would only burn tokens."""
        history = self.history
        history.fold(min(room // 2, _RESULTS_KEPT * self.settings.max_result_tokens))
        earlier = size_of(history.earlier)
        crowded = size_of(history.messages) > room * SUMMARY_AT and earlier > room // 4
        costly = self.budget.share > SUMMARY_AT and self._summarised_for != self.budget.limit and earlier > 2000
        if (crowded or costly) and not summarised:
            self._summarised_for = self.budget.limit if costly else self._summarised_for
            await self._summarise(listen, whole=False)
            summarised = True
        while size_of(history.messages) > room:
            if history.shrink():
                continue
            again = " again, straight after a summary" * summarised
            raise ContextFull(f"the context is full{again}; use /compact or /clear, or raise agent.context_window")
        return summarised

    async def _summarise(self, listen: Listener, *, whole: bool, focus: str = "") -> None:
        listen(Status("summarising"))
        before = size_of(self.history.messages)
        text = self.history.transcript(int((self.settings.window - self.settings.output_tokens) * 0.8), whole=whole)
        text += f"\n\nThe summary should dwell on: {self._outgoing(focus)}" if focus else ""
        # Its own connection: a program that runs its own loop may be waiting inside a tool call on the turn's.
        async with self.provider.connect() as model:
            reply = await self._complete(model, Request(prompts.SUMMARISE, (User(text),)), _ignore, self._spent)
        if not reply.message.text.strip():
            raise base.ProviderError("the model gave an empty summary")
        self.history.replace(reply.message.text, whole=whole)
        listen(Notice(f"summarised the history, from ~{before:,} to ~{size_of(self.history.messages):,} tokens"))

    async def _complete(self, model: Model, request: Request, listen: Listener, spent: Spent) -> Reply:
        self.budget.check()
        held, heard, reply = "", 0, None

        def hear(event: base.Event) -> None:
            nonlocal held, heard
            match event:
                case base.Sent():
                    self.sent.append(event)
                case base.Retrying(reason, seconds):
                    listen(Status(f"{reason}; retrying in {seconds:.0f} s"))
                case base.Thinking(text):
                    heard += len(text)
                    listen(Status("thinking"))
                case base.Text(text):
                    heard, text = heard + len(text), held + text
                    # A stand-in may be split between two pieces.
                    whole = re.sub(r"\w{1,16}\Z", "", text) if self._stand_ins.on else text
                    held = text[len(whole) :]
                    listen(Said(self._stand_ins.reveal(whole)))

        listen(Status("waiting for the model"))
        try:
            reply = await model.complete(request, hear)
            if held:
                listen(Said(self._stand_ins.reveal(held)))
            return reply
        finally:
            if reply or heard:  # a stream that was stopped is billed too
                counted = reply.usage if reply else None
                usage = counted or base.Usage(_size_of(request), size_of([reply.message]) if reply else heard // 4)
                for total in (spent, self.budget.spent):
                    total.add(usage, estimated=counted is None)

    async def _run_calls(self, message: base.Assistant, listen: Listener, room: int, *, last: bool) -> None:
        steps = [Step(call.name, self._stand_ins.reveal(call.arguments)) for call in message.calls]
        try:
            for place, (call, step) in enumerate(zip(message.calls, steps, strict=True)):
                await self._run(step, listen, call.problem if place < _MOST_CALLS else "too many calls at a time")
                if step.evidence and step.result and self.scope.driver:
                    await self.scope.driver.mirror(step.result)
        finally:
            texts = self._tell(steps, int(room * _NEWEST_RESULTS))
            texts[-1] += prompts.LAST_STEP * last
            self.history.messages.append(message)
            for call, step, text in zip(message.calls, steps, texts, strict=True):
                self.history.messages.append(ToolResult(call, text, (step.result or _STOPPED).failed))

    async def _run(self, step: Step, listen: Listener, problem: str = "") -> None:
        tools = await self.tools()
        listen(step)
        try:
            refused = Result(f"ERROR: {problem}", failed=True) if problem else None
            result = step.result = refused or await tools.call(step.name, step.arguments)
            self._stand_ins.learn(result.names)
            if tools.gate_of(step.name) is not Gate.SCREEN and not result.failed:
                step.evidence = self.ledger.add(redact(str(step))[:200], result).id
        finally:
            step.result = step.result or _STOPPED
            listen(step)

    def _tell(self, steps: list[Step], tokens: int) -> list[str]:
        """What the model is told of each result. Short ones leave their share of the tokens to the long ones."""
        told = {}
        by_length = sorted(steps, key=lambda step: len((step.result or _STOPPED).text))
        for place, step in enumerate(by_length):
            share = max(min(tokens // (len(steps) - place), self.settings.max_result_tokens), 100)
            heading = f"[{step.evidence}] {self.ledger[step.evidence].source}\n" if step.evidence else ""
            told[step] = self._stand_ins.hide(heading + excerpt(step.result or _STOPPED, share, step.evidence))
            tokens -= tokens_in(told[step])
        return [told[step] for step in steps]

    def _outgoing(self, text: str) -> str:
        return self._stand_ins.hide(redact(text))


def _size_of(request: Request) -> int:
    tools = json.dumps([attrs.asdict(each) for each in request.tools], separators=(",", ":"))
    return tokens_in(request.system + tools) + size_of(request.messages)
