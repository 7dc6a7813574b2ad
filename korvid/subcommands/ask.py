"""`korvid ask`: one question. Progress goes to stderr and the answer to stdout."""

import argparse
import json
import os
import sys
import termios
from typing import TYPE_CHECKING, Any

import attrs

from korvid.agent.chat import Chat
from korvid.agent.events import Answer, Event, Notice, Said, Status, Step
from korvid.app import Options, install_features, open_workspace
from korvid.config.agent import Prices
from korvid.errors import KorvidError
from korvid.nursery.commands import Origin
from korvid.nursery.threads import in_thread
from korvid.text.lines import plain, printable

if TYPE_CHECKING:
    from korvid.changes.change import Proposal

FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question", nargs="+", metavar="QUESTION", help="`-` reads it from stdin")
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text", help="json: one event a line")
    parser.epilog = "exit codes: 0 answered, 1 stopped at a limit, 2 could not ask"


async def run(options: Options, arguments: argparse.Namespace) -> int:
    from korvid.changes.gate import Gate, decline

    words = arguments.question
    question = (
        (await in_thread(sys.stdin.buffer.read)).decode("utf-8-sig", "replace") if words == ["-"] else " ".join(words)
    )
    if not question.strip():
        raise KorvidError("the question is empty")
    async with open_workspace(options, interactive=True, idle=True) as workspace:
        await install_features(workspace, Options())  # for the plugins' tools
        pane = workspace.pane
        conversation = await pane.session.part(Chat).load()
        gate = Gate(
            pane.session.cluster, workspace.config, _approve if os.isatty(0) and os.isatty(2) else decline, "user"
        )
        scope = conversation.scope
        scope.namespaces, scope.driver = pane.namespaces, None
        scope.propose = lambda change, asker: gate.submit(change, Origin.AGENT, asker=asker)
        writer = _write_json if arguments.output == "json" else _TextWriter()
        try:
            answer = await conversation.ask(question, lambda event: writer(event, conversation.settings.prices))
        except KorvidError as error:
            if arguments.output == "json":
                _emit({"type": "error", "message": str(error)})
            raise
    return 1 if answer.paused else 0


def _safe(text: str) -> str:
    return "\n".join(map(printable, text.replace("\r\n", "\n").split("\n")))


def _progress(text: str, end: str = "\n") -> None:
    print(_safe(text), end=end, file=sys.stderr, flush=True)


class _TextWriter:
    """Whether text is the answer shows only once its message ends, so it streams to stderr as progress."""

    def __init__(self) -> None:
        self._mid_line = False
        # On one terminal, what streamed past was the answer already.
        self._same_screen = os.isatty(1) and os.isatty(2)

    def __call__(self, event: Event, prices: Prices) -> None:
        if isinstance(event, Said):
            _progress(event.text, end="")
            self._mid_line = True
            return
        if self._mid_line and not isinstance(event, Status):
            _progress("")
            self._mid_line = False
        match event:
            case Step(result=None):
                _progress(f"> {str(event)[:200]}")
            case Step(result=result) if result:
                first = result.text.partition("\n")[0][:200]
                _progress(f"  [{event.evidence}] {first}" if event.evidence else f"  {first}")
            case Notice(text):
                _progress(text)
            case Status(text) if "retrying" in text:
                _progress(text)
            case Answer():
                if not self._same_screen and not event.paused:
                    print(_safe(event.text.strip()), flush=True)
                _progress("\n".join([*event.warnings, event.spent.describe(prices)]))


def _write_json(event: Event, prices: Prices) -> None:
    match event:
        case Said(text):
            _emit({"type": "text", "text": text})
        case Notice(text):
            _emit({"type": "notice", "text": text})
        case Step(result=None):
            _emit({"type": "call", "tool": event.name, "arguments": event.arguments})
        case Step(result=result) if result:
            _emit(
                {
                    "type": "result",
                    "tool": event.name,
                    "id": event.evidence,
                    "failed": result.failed,
                    "text": result.text,
                }
            )
        case Answer():
            cited = {"citations": [each.id for each in event.cited], "unknown_citations": event.unknown}
            usage = attrs.asdict(event.spent) | {"cost": event.spent.cost(prices)}
            _emit({"type": "answer", "text": event.text, **cited, "paused": event.paused, "usage": usage})


def _emit(event: dict[str, Any]) -> None:
    print(json.dumps({"version": FORMAT_VERSION} | event), flush=True)


async def _approve(proposal: "Proposal") -> bool:
    change = proposal.change
    lines = [f"The agent proposes, in {change.context}{' (PROTECTED)' * proposal.protected}: {change.title}"]
    lines += dict.fromkeys(change.command or step.command for step in change.steps)
    for effect in proposal.effects.values():
        lines += [*map(plain, effect.diff), *effect.warnings]
    _progress("\n".join(map(printable, [*lines, *change.notes, *change.warnings])))
    for wanted in proposal.names or ("y",):
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed ahead approves nothing
        _progress(f"Type {wanted} to approve: ", end="")
        if (await in_thread(os.read, 0, 4096)).decode(errors="replace").strip() != wanted:
            return False
    return True
