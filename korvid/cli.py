"""Flags and subcommands. Alone in touching signals, logging set-up and exit codes."""

import argparse
import gc
import importlib
import logging
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from korvid.errors import KorvidError, explain
from korvid.imports import defer_package

if TYPE_CHECKING:
    from korvid.app import Options

SUBCOMMANDS = {
    "diagnose": "say what is broken and why; exit 0 healthy, 1 findings, 2 could not look",
    "ask": "ask the agent one question",
    "monitor": "review the cluster at intervals, one JSON line each",
    "mcp": "offer the read-only tools to an MCP host over stdio",
    "doctor": "check the connection, the terminal and the configuration",
    "completion": "print the completion script for bash, zsh or fish",
}
COULD_NOT_RUN = 2
CRASHED = 70


def build_parser(subcommand: str = "") -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<12}{summary}" for name, summary in SUBCOMMANDS.items())
    parser = argparse.ArgumentParser(
        prog={"": "korvid", "bench": "korvid --bench"}.get(subcommand, f"korvid {subcommand}"),
        description=SUBCOMMANDS.get(subcommand, "A keyboard-first Kubernetes terminal UI."),
        epilog=None if subcommand else f"subcommands (korvid NAME --help):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    _add_common(parser)
    parser.set_defaults(build_parser=build_parser, subcommands=SUBCOMMANDS)  # for completion
    if subcommand:
        importlib.import_module(f"korvid.subcommands.{subcommand}").add_arguments(parser)
    else:
        parser.add_argument("view", nargs="*", metavar="VIEW", help="anything valid after `:`; pods by default")
        parser.add_argument("--version", action="store_true", help="print the version")
    return parser


def _add_common(parser: argparse.ArgumentParser) -> None:
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("-n", "--namespace", metavar="NS", help="one namespace, or several as a,b")
    scope.add_argument("-A", "--all-namespaces", action="store_true", help="every namespace")
    parser.add_argument("--context", default="", metavar="NAME", help="a context of the kubeconfig")
    parser.add_argument("--kubeconfig", type=Path, metavar="FILE")
    parser.add_argument("--as", dest="as_user", default="", metavar="USER", help="impersonate a user")
    parser.add_argument("--as-group", action="append", default=[], metavar="GROUP", help="with --as; repeatable")
    parser.add_argument("--config", type=Path, metavar="FILE", help="in place of ~/.config/korvid/config.yaml")
    parser.add_argument("--readonly", action="store_true", help="refuse every change")
    parser.add_argument("--skip-approvals", action="store_true", help="change without asking, except where protected")
    parser.add_argument("--demo", action="store_true", help="use the built-in simulated cluster")
    parser.add_argument("--bench", action="store_true", help="profile watch load; see korvid --bench --help")


def _parse(argv: list[str]) -> tuple[str, argparse.Namespace]:
    """Flags may stand before or after a subcommand's name."""
    finder = argparse.ArgumentParser(prog="korvid", add_help=False, allow_abbrev=False)
    _add_common(finder)
    common, rest = finder.parse_known_args(argv)
    subcommand = "bench" if common.bench else rest[0] if rest and rest[0] in SUBCOMMANDS else ""
    if subcommand in SUBCOMMANDS:
        rest = rest[1:]
    return subcommand, build_parser(subcommand).parse_intermixed_args(rest, common)


def _options(arguments: argparse.Namespace, view: list[str]) -> "Options":
    import shlex

    from korvid.app import Options
    from korvid.workspace.address import parse_namespaces

    if arguments.as_group and not arguments.as_user:
        raise KorvidError("--as-group needs --as")
    scope = None if arguments.namespace is None else parse_namespaces(arguments.namespace)
    return Options(
        view[0] if len(view) == 1 else shlex.join(view),
        () if arguments.all_namespaces or scope == ("all",) else scope,
        arguments.context,
        arguments.kubeconfig,
        arguments.as_user,
        tuple(arguments.as_group),
        arguments.config,
        arguments.readonly,
        arguments.skip_approvals,
        arguments.demo,
    )


def main() -> NoReturn:
    subcommand, arguments = _parse(sys.argv[1:])
    if getattr(arguments, "version", False):
        from importlib.metadata import version

        print(f"korvid {version('korvid')}")
        sys.exit(0)
    # Nothing may write over the screen, and libraries' logs can hold credentials.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.captureWarnings(True)
    # Start-up makes many objects and no garbage. And a thread that decodes must not keep a key waiting for the GIL.
    gc.set_threshold(50_000, 20, 100)
    sys.setswitchinterval(0.001)
    for package in ("kubernetes", "urwid"):
        defer_package(package)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    import trio

    code = COULD_NOT_RUN
    try:
        code = trio.run(_run, subcommand, arguments)
        sys.stdout.flush()
    except* KorvidError as group:
        _complain(explain(group))
    except* BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 128 + signal.SIGPIPE
    except* KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except* Exception as group:
        from korvid.crash import save_crash_report

        _complain(save_crash_report(group))
        code = CRASHED
    sys.exit(code)


def _complain(message: str) -> None:
    from korvid.text.lines import printable

    for line in message.splitlines():
        print(f"korvid: {printable(line)}", file=sys.stderr)


async def _run(subcommand: str, arguments: argparse.Namespace) -> int:
    import trio

    options = _options(arguments, [] if subcommand else arguments.view)
    code = 0

    async def end_on_signal(*, task_status: trio.TaskStatus[None]) -> None:
        nonlocal code
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP) as signals:
            task_status.started()
            code = 128 + await anext(aiter(signals))
            nursery.cancel_scope.cancel()
            # A second one must not kill us before the terminal is restored.
            signal.signal(signal.SIGHUP, signal.SIG_IGN)

    async with trio.open_nursery() as nursery:
        await nursery.start(end_on_signal)
        if subcommand:
            code = await importlib.import_module(f"korvid.subcommands.{subcommand}").run(options, arguments)
        elif os.isatty(0) and os.isatty(1) and os.environ.get("TERM", "") not in ("", "dumb", "unknown"):
            await _run_screen(options)
        else:
            from korvid.app import plain_view

            lines, problems = await plain_view(options)
            print(*lines, sep="\n")
            _complain("\n".join(problems))
        nursery.cancel_scope.cancel()
    return code


async def _run_screen(options: "Options") -> None:
    import trio

    from korvid.app import run_screen
    from korvid.nursery.commands import command
    from korvid.workspace.terminal import Tty
    from korvid.workspace.workspace import Call

    @command("suspend-korvid", keys=["ctrl z"])
    async def suspend(call: Call) -> None:
        """Return to the shell; `fg` comes back."""
        async with call.workspace.terminal.lend():
            os.killpg(0, signal.SIGSTOP)

    async with trio.open_nursery() as nursery:
        workspace, screen = await nursery.start(run_screen, options, Tty(0, 1), (), [suspend])
        gc.freeze()
        gc.set_threshold(5000, 20, 100)  # from here on, a collection must be too short to hold a key

        async def follow_signals() -> None:
            watched = (signal.SIGWINCH, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGCONT)
            display = screen.display
            with trio.open_signal_receiver(*watched) as signals:
                async for number in signals:
                    # Ctrl-C in an editor or a pager reaches the whole process group, but was meant for that program.
                    borrowed = display.lent or trio.current_time() < display.returned_at + 0.5
                    if number == signal.SIGTSTP and display.lent:
                        os.kill(os.getpid(), signal.SIGSTOP)
                    elif number == signal.SIGTSTP:
                        workspace.send("suspend-korvid")
                    elif number == signal.SIGCONT and not borrowed:
                        async with display.lock:
                            display.take()
                    elif number in (signal.SIGINT, signal.SIGQUIT) and not borrowed:
                        workspace.quitting.set()
                    workspace.redraw.fire()

        async with trio.open_nursery() as following:
            following.start_soon(follow_signals)
            await workspace.quitting.wait()
            following.cancel_scope.cancel()
