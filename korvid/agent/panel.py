"""The panel at the right. It shows the chat of whichever context has the focus."""

import re
from collections.abc import Callable

import msgspec

from korvid.agent.budget import short
from korvid.agent.chat import Chat
from korvid.agent.commands import key_of
from korvid.agent.evidence import Citation, Result
from korvid.agent.switches import NO_PROVIDER
from korvid.errors import KorvidError
from korvid.nursery.threads import in_thread
from korvid.text.lines import Line, paragraph
from korvid.workspace.dialogs import Choice, Picker
from korvid.workspace.keys import KeyPress
from korvid.workspace.session import Session
from korvid.workspace.view import View
from korvid.workspace.views.text import TextView
from korvid.workspace.workspace import Workspace

_SET_UP = """\
Add one of these to ~/.config/korvid/config.yaml, and start korvid again:

agent:      # on this machine
  provider: ollama
  model: NAME

agent:      # reads ANTHROPIC_API_KEY
  provider: anthropic
  model: NAME

agent:      # vLLM, llama.cpp, a gateway
  provider: openai-compatible
  base_url: http://127.0.0.1:8080/v1
  model: NAME

Also: openai, azure, gemini, claude-code, copilot. KORVID_PROVIDER and KORVID_MODEL work without a file."""
_WELCOME = """\
Ask about {context}. Nothing is sent until you do, secrets are masked, and no change is made without your approval.

{why} on any row asks what is wrong with it.
Ctrl-O starts a new line; Up recalls.
/payload shows what was sent.
/compact [FOCUS] and /clear free the context."""
_WORDS = re.compile(r"(?P<word>payload|stop|clear|continue|evidence|compact)(?:(?<=compact) (?P<focus>.*))?", re.DOTALL)
_EVIDENCE = re.compile(r"\[?(E\d{1,9})(?::(\d{1,9}))?\]?", re.IGNORECASE)


class Panel(View):
    tags = ("agent",)

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.error = None

    @property
    def session(self) -> Session:  # type: ignore[override]
        return self.workspace.pane.session

    @property
    def chat(self) -> Chat:
        return self.session.part(Chat)

    @property
    def title(self) -> str:  # type: ignore[override]
        return "agent" if self.chat.unavailable else f"agent {model_name(self.session)}"

    @property
    def hints(self) -> list[tuple[str, str]]:  # type: ignore[override]
        chat = self.chat
        leave = [("Esc", "panes"), (key_of(self.workspace, "ai"), "hide")]
        if chat.unavailable:
            return [("Esc", "close"), ("j k", "scroll")]
        if chat.transcript.selected is not None:
            return [("j k", "move"), ("Space", "unfold"), ("Enter", "open"), ("Esc", "back")]
        first = ("Ctrl-C", "stop") if chat.doing else ("Enter", "continue" if chat.resumable else "send")
        read = [("Ctrl-E", "evidence"), ("Ctrl-T", "tools"), ("PgUp", "scroll")] if chat.transcript.blocks else []
        return [first, *read, *leave]

    def status(self) -> Line:
        if not (conversation := self.chat.conversation):
            return []
        budget = conversation.budget
        cost = budget.spent.price(conversation.settings.prices)
        style = "error" if budget.share >= 0.9 else "warn" if budget.share >= 0.5 else "dim"
        return [(style, f"{'~' * budget.spent.estimated}{short(budget.spent.tokens)}/{short(budget.limit)} tok{cost}")]

    def lines(self, width: int, height: int) -> list[Line]:
        chat = self.chat
        chat.unseen, self.caret = "", None
        if chat.unavailable:
            if not chat.transcript.blocks:
                chat.transcript.note(chat.unavailable.partition(": set")[0], "bold")
                chat.transcript.note(_SET_UP * (chat.unavailable == NO_PROVIDER), "")
                chat.transcript.jump(end=False)
            return _indented(chat.transcript.lines(width - 2, height))
        typed, (column, row) = chat.editor.draw(max(width - 3, 2), max(min(height // 3, 8), 1))
        room = max(height - len(typed) - 1, 0)
        welcome = _WELCOME.format(context=self.session.name, why=key_of(self.workspace, "ask-why"))
        body = (
            chat.transcript.lines(width - 2, room) if chat.transcript.blocks else paragraph(welcome, width - 2, "dim")
        )
        if chat.transcript.selected is None:
            self.caret = column + 3, room + 1 + row
        editor: list[Line] = [[("key", "   " if place else " › "), ("", text)] for place, text in enumerate(typed)]
        return [*_indented(body[:room]), *[[]] * (room - len(body)), self._rule(width), *editor]

    def _rule(self, width: int) -> Line:
        chat = self.chat
        doing = f"approval pending: {key_of(self.workspace, 'review')} shows it" if chat.proposing else chat.doing
        state = f" ● {doing} " if doing else " Enter continues " * chat.resumable
        return [("dim", "─"), ("warn", state + " more below " * chat.transcript.scrolled), ("dim", "─" * width)]

    def keypress(self, key: KeyPress) -> bool:
        chat, workspace = self.chat, self.workspace
        binding = workspace.keymap.lookup(key.name, self.tags)
        if chat.unavailable or (binding and binding.spec.name == "ai" and not key.text):
            return False
        if key.name == ":" and not chat.editor.text:
            workspace.panel_focused = False  # what is typed next is for the pane, which must be in sight
            return False
        if key.name == "ctrl c":
            self._interrupt()
        elif key.name == "ctrl e" and chat.transcript.blocks:
            workspace.send("ai", words="evidence")
        elif key.name == "ctrl t":
            if not self._stop_browsing():
                chat.transcript.select(-1)
        elif chat.transcript.selected is not None:
            return self._browse(key)
        elif key.name == "enter":
            if not chat.editor.continues():
                self._submit()
        else:
            return chat.editor.keypress(key)
        return True

    def _interrupt(self) -> None:
        if self.chat.doing:
            self.chat.stop()
        elif self.chat.editor.text:
            self.chat.editor.commit()
        else:
            self.workspace.panel_focused = False

    def _browse(self, key: KeyPress) -> bool:
        transcript = self.chat.transcript
        assert transcript.selected is not None
        step = transcript.blocks[transcript.selected].step
        if key.name in ("j", "down", "k", "up"):
            transcript.select(1 if key.name in ("j", "down") else -1)
        elif key.name == "space":
            transcript.fold()
        elif key.name == "enter" and step and step.result:
            self._show(ResultView(self.session, f"{step.evidence} {step}".strip()[:200], step.result))
        else:
            return bool(key.text) and key.name != "q"
        return True

    def _submit(self) -> None:
        chat = self.chat
        text = chat.editor.text.strip()
        if re.match(r"/[A-Za-z]+\d*(\s|$)", text):
            if not self.obey(text[1:]):
                raise KorvidError("the panel has /compact [FOCUS], /clear, /payload, /evidence, /continue and /stop")
        elif text:
            chat.ask(self.workspace.pane, text)
        elif chat.resumable:
            chat.resume(self.workspace.pane)
        if text:
            chat.editor.commit()

    def obey(self, text: str) -> bool:
        """Act on one of the panel's own words. False if the text is none."""
        chat, pane = self.chat, self.workspace.pane
        if cited := _EVIDENCE.fullmatch(text):
            self._open(Citation(cited[1], int(cited[2] or 0)))
            return True
        if not (found := _WORDS.fullmatch(text)):
            return False
        actions: dict[str, Callable[[], None]] = {
            "payload": lambda: self._show(PayloadView(self.session)),
            "stop": chat.stop,
            "clear": chat.clear,
            "continue": lambda: chat.resume(pane),
            "evidence": self._choose_evidence,
            "compact": lambda: chat.compact(pane, found["focus"] or ""),
        }
        actions[found["word"]]()
        return True

    def _choose_evidence(self) -> None:
        chat = self.chat
        if not chat.conversation or not (entries := chat.conversation.ledger.entries):
            raise KorvidError("the agent has read nothing yet")
        cited = chat.answer.cited if chat.answer else ()
        others = [Citation(name) for name in reversed(entries) if Citation(name) not in cited]

        def choice(citation: Citation) -> Choice:
            label = f"{citation.id}{f':{citation.line}' * bool(citation.line)}  {entries[citation.id].source}"
            return Choice(label, lambda: self._open(citation), "cited" * (citation in cited))

        self.workspace.open(Picker("evidence", [choice(each) for each in (*cited, *others)]))

    def _open(self, citation: Citation) -> None:
        if not self.chat.conversation:
            raise KorvidError("the agent has read nothing yet")
        evidence = self.chat.conversation.ledger[citation.id]
        self._show(ResultView(self.session, f"{evidence.id} {evidence.source}", evidence.result, citation.line))

    def _show(self, view: View) -> None:
        self.chat.driver.release()
        self.workspace.pane.show(view)
        self.workspace.panel_focused = False

    def _stop_browsing(self) -> bool:
        browsing, self.chat.transcript.selected = self.chat.transcript.selected is not None, None
        return browsing

    def escape(self) -> bool:
        if not self._stop_browsing():
            self.workspace.panel_focused = False
            if self.chat.unavailable:
                self.workspace.panel = None
        return True

    def move(self, lines: int) -> None:
        self.chat.transcript.scroll(lines)

    def page(self, pages: int) -> None:
        self.chat.transcript.page(pages)

    def jump(self, *, end: bool) -> None:
        self.chat.transcript.jump(end=end)


class ResultView(TextView):
    """What a tool gave, whole and as it was then. The keys of the object that it is about work here."""

    def __init__(self, session: Session, title: str, result: Result, line: int = 0) -> None:
        texts = result.text.split("\n")
        cited = next((place for place, text in enumerate(texts) if line and text.startswith(f"{line}| ")), None)
        lines: list[Line] = [[("match" if place == cited else "", text)] for place, text in enumerate(texts)]
        super().__init__(session, title, lines, result.ref)
        self._result = result
        if cited is not None or result.log:
            self.go_to(cited or len(lines))

    def status(self) -> Line:
        live = self._result.ref or self._result.address
        return [*super().status(), ("dim", "  as read; Enter: live" if live else "")]

    def enter(self) -> None:
        result, send = self._result, self.session.workspace.send
        if result.log:
            send("logs", previous=result.log == "previous")
        elif result.address:
            send("view", address=str(result.address))
        elif result.ref:
            send("describe")


class PayloadView(TextView):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "sent to the model, newest first")

    async def run(self) -> None:
        conversation = self.session.part(Chat).conversation
        sent = list(conversation.sent if conversation else ())

        def write() -> list[Line]:
            lines: list[Line] = []
            for each in reversed(sent):
                try:
                    body = msgspec.json.format(each.body, indent=1)  # this adds only white space
                except msgspec.DecodeError:
                    body = each.body
                lines.append([("title", f"to {each.destination}, {len(each.body):,} characters")])
                lines += [*([("", text)] for text in body.split("\n")), []]
            full = conversation and len(sent) == conversation.sent.maxlen
            return [
                *lines,
                [("dim", "earlier requests are not kept" if full else "nothing has been sent" * (not sent))],
            ]

        self.publish(await in_thread(write))


def _indented(lines: list[Line]) -> list[Line]:
    return [[("", " "), *line] for line in lines]


def model_name(session: Session) -> str:
    agent = session.settings.agent.with_environment()
    return agent.model or agent.provider
