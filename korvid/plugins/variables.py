"""k9s's `$VARIABLES`, filled in so that no value can become shell syntax.

A program may hand its arguments to a shell (`watch`, `ssh`, `eval`), so no quoting is right for all. A value goes into
the text only if it means the same to every shell in every position. Any other goes out of band, or is refused.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence

import attrs

from korvid.errors import KorvidError, did_you_mean

_VARIABLE = re.compile(r"\$(?:(!?)([\w-]+)|\{(!?)([\w%/: -]+)\})", re.ASCII)
_INERT = re.compile(r"([\w./][\w.:/@%+=,-]*)?", re.ASCII)
_SHELLS = {"sh", "bash", "dash", "ash", "ksh", "zsh"}
_OTHER_INTERPRETERS = {"fish", "csh", "tcsh", "nu", "pwsh", "powershell", "cmd", "watch", "ssh", "tmux", "su"}
# These take their arguments as text, unless `--` hands the rest to another program.
_LITERAL = {"kubectl", "oc", "helm", "stern", "echo"}
_SCRIPT_TOKEN = re.compile(r"""\$\(\(|\$[('{\[]|<<|\(\(|(?<![^\s;])#|[\\'"()`]""")


@attrs.frozen
class Value:
    text: str
    own: bool = False  # typed by the user or read from their kubeconfig, so not the cluster's or a model's


Variables = Mapping[str, Value | None]  # by upper-case name; None needs a selected row


def environment_name(variable: str) -> str:
    return "KORVID_VAR_" + re.sub(r"[^A-Z0-9]", "_", variable.upper())


def environment(variables: Variables) -> dict[str, str]:
    return {environment_name(name): value.text.replace("\0", "")[:30_000] for name, value in variables.items() if value}


def fill(template: str, variables: Variables, otherwise: Callable[[str, Value, str], str]) -> str:
    """`otherwise` gets a value that is not inert, with its name and the text before it. Unknown variables stay."""

    def replace(found: re.Match[str]) -> str:
        written, rest = found[2] or found[4], ""
        name = written.upper()
        if name.startswith("COL-") and name not in variables:
            # As in `$(($COL-REVISION-1))`.
            known = max((each for each in variables if name.startswith(f"{each}-")), key=len, default="")
            if not known:
                raise KorvidError(f"this view has no column for ${name}{did_you_mean(name, variables)}")
            name, rest = known, written[len(known) :]
        if name not in variables:
            return found[0]
        if (value := variables[name]) is None:
            raise KorvidError("nothing is selected")
        if (found[1] or found[3]) and value.text.lower() in ("true", "false"):
            return str(value.text.lower() == "false").lower()
        inert = _INERT.fullmatch(value.text)
        return (value.text if inert else otherwise(name, value, template[: found.start()])) + rest

    return _VARIABLE.sub(replace, template)


def command_line(program: str, arguments: Sequence[str], variables: Variables, *, piped: bool = False) -> list[str]:
    """A program's argv. It must be run with `environment(variables)`."""
    name = os.path.basename(program)
    script = _script_place(arguments) if name in _SHELLS else None
    literal = name in _LITERAL and "--" not in arguments and not piped
    words = [program, *arguments] if script is None else arguments[script + 1 :]
    interpreted = any(os.path.basename(word) in _SHELLS | _OTHER_INTERPRETERS for word in words)

    def filled(place: int) -> str:
        def otherwise(variable: str, value: Value, before: str) -> str:
            if "\0" not in value.text:
                if value.own and place == script and (quote := _open_quote(before)) is not None:
                    reference = f"${{{environment_name(variable)}}}"
                    return reference if quote == '"' else f'{quote}"{reference}"{quote}'
                if value.own and place != script and not interpreted:
                    return value.text
                quoted = '"' in before or "'" in before  # part of some other language, such as JSON
                if literal and not (interpreted or quoted or value.text.startswith("-")):
                    return value.text
            raise KorvidError(
                f"not run: ${variable} is {value.text[:40]!r}, which could be read as syntax; "
                f'a script can take it safely as "${environment_name(variable)}"'
            )

        return fill(arguments[place], variables, otherwise)

    return [os.path.expanduser(program), *map(filled, range(len(arguments)))]


def _script_place(arguments: Sequence[str]) -> int | None:
    """Which of a shell's arguments is the script of `-c`."""
    flag = next((place for place, word in enumerate(arguments) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
    following = arguments[flag + 1 :] if flag is not None else ()
    return flag + 1 if flag is not None and following and not following[0].startswith(("-", "+")) else None


def _open_quote(script: str) -> str | None:
    """The quote that is open where this much of a script ends: `'`, `"` or none. None where that is not certain."""
    opened, position = [""], 0
    while found := _SCRIPT_TOKEN.search(script, position):
        token, position, inside = found[0], found.end(), opened[-1]
        if inside == "'":
            if token.endswith("'"):
                opened.pop()
        elif token == "\\":
            position += 1
        elif token == "${" and (plain := re.compile(r"[\w:#%-]*\}").match(script, position)):
            position = plain.end()
        elif token in ("`", "${", "$[", "$((") or (token in ("<<", "((", "$'") and not inside):
            return None
        elif token == "$(" or (token == "(" and not inside):
            opened.append("")
        elif token == '"' == inside or (token == ")" and not inside and len(opened) > 1):
            opened.pop()
        elif token in ("'", '"') and not inside:
            opened.append(token)
        elif token == "#" and not inside:
            position = script.find("\n", position) + 1 or len(script)
    return opened[-1] if position <= len(script) else None
