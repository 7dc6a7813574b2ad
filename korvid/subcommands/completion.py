"""`korvid completion SHELL`: a script that asks korvid, through `--line`, what may come next."""

import argparse
import contextlib
import itertools
import re
import shlex
from pathlib import Path

import trio

from korvid.app import Options, connect
from korvid.errors import KorvidError
from korvid.k8s.resources import NAMESPACES
from korvid.k8s.store import Query

_SECONDS = 2
# Each reads the answer as lines of text and lets the shell quote them; none evaluates it.
_SCRIPTS = {
    "bash": r"""_korvid() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    printf -v word %q "$word"
    COMPREPLY+=("$word")
  done < <(korvid completion bash --line="${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}
complete -o default -F _korvid korvid""",
    "zsh": r"""#compdef korvid
_korvid() {
  local -a found
  found=(${(f)"$(korvid completion zsh --line="${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _korvid ]]; then _korvid; else compdef _korvid korvid; fi""",
    "fish": """complete -c korvid -f -a '(korvid completion fish --line=(commandline -cp | string collect) 2>/dev/null)'
complete -c korvid -l kubeconfig -r -F
complete -c korvid -l config -r -F""",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=list(_SCRIPTS))
    parser.add_argument("--line", help=argparse.SUPPRESS)


async def run(options: Options, arguments: argparse.Namespace) -> int:
    if arguments.line is None:
        print(_SCRIPTS[arguments.shell])
        return 0
    try:
        *before, typed = shlex.split(arguments.line + "\0")
    except ValueError:  # inside a quote
        return 0
    typed, lead = typed.removesuffix("\0"), ""
    if joined := re.fullmatch(r"(--[\w-]+)=(.*)", typed):
        before, lead = [*before, joined[1]], f"{joined[1]}="
    # bash replaces only what follows the last of these.
    kept = max(typed.rfind(":"), typed.rfind("=")) + 1 if arguments.shell == "bash" else 0
    for word in dict.fromkeys(await _candidates(arguments, before[1:], typed.removeprefix(lead))):
        if (lead + word).startswith(typed) and word.isprintable():
            print((lead + word)[kept:])
    return 0


async def _candidates(arguments: argparse.Namespace, before: list[str], typed: str) -> list[str]:
    words = [part for word in before for part in (word.split("=", 1) if word.startswith("--") else [word])]
    following = dict(itertools.pairwise(words))
    common = {flag: action for action in arguments.build_parser()._actions for flag in action.option_strings}
    values = {place + 1 for place, word in enumerate(words) if word in common and common[word].nargs != 0}
    plain = [word for place, word in enumerate(words) if place not in values and not word.startswith("-")]
    subcommand = "bench" if "--bench" in words else plain[0] if plain and plain[0] in arguments.subcommands else ""
    actions = [each for each in arguments.build_parser(subcommand)._actions if each.help != argparse.SUPPRESS]
    flag = next((each for each in actions if words and words[-1] in each.option_strings and each.nargs != 0), None)
    if flag and flag.dest not in ("context", "namespace"):
        return list(flag.choices or ())
    if not flag and typed.startswith("-"):
        return [name for each in actions for name in each.option_strings]
    if not flag and (subcommand or plain):
        return [word for each in actions if not each.option_strings for word in each.choices or ()]
    file = following.get("--kubeconfig")
    options = Options(
        context=following.get("--context", ""), kubeconfig=Path(file) if file else None, demo="--demo" in words
    )
    found = [] if flag else [*arguments.subcommands, "pods"]
    with contextlib.suppress(KorvidError), trio.move_on_after(_SECONDS):
        if flag and flag.dest == "context":
            async with options.open_kubeconfig() as kubeconfig:
                return list(kubeconfig.contexts)
        async with connect(options) as cluster:
            if not flag:  # from the cache alone
                return found + [kind.plural for kind in cluster.discovery.known if "list" in kind.verbs]
            found.append(cluster.context.namespace)
            found += [name for _, name in (await cluster.snapshot(Query(NAMESPACES))).rows]
    return found
