"""The one redactor: what leaves korvid for a model, an MCP host or a report passes through here first.

Every pattern starts with a literal, which the regex engine finds at memory speed, and none reads the same text twice.
They run on an ASCII copy whose offsets are those of the text.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MASK = "[redacted]"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

Span = tuple[int, int]

_KEY_KINDS = (
    *("access", "account", "api", "app", "auth", "client", "encryption", "license", "master", "private", "secret"),
    *("shared", "signing", "ssh"),
)
# Words that make a name a credential's.
_WORDS = (
    r"pass(?<!bypass)(?<!compass)(?:w(?:or)?d|phrase|code|(?![a-z]))",
    r"pw(?:d|(?<![a-z]pw)(?![a-z]))",
    r"secret(?!ar)",
    r"token(?!iz)",
    r"cred(?:ential|s(?![a-z]))",
    r"auth(?:orization)?(?=[^\w.-])",
    r"cookie",
    r"salt(?![a-z])",
    r"sig(?:nature|(?<=[?&]sig))(?==)",
    rf"key(?:(?<=[_.?&-]key)|{'|'.join(f'(?<={kind}key)' for kind in _KEY_KINDS)})"
    r"(?<!cache.key)(?<!topology.key)(?<!routing.key)(?![a-z]{2})",
)
# Endings by which a name says where or what a credential is, and holds none.
_ABOUT = (
    r"(?:names?|namespace|ref|file|path|dir|url|uri|endpoint|[_.-]port|ttl|timeout|seconds|expiry|expires|_at|_count"
    r"|type|mode|length|size|enabled|policy|class|provider|issuer|audience)(?![\w.-])"
)
_QUOTES = r"""["'\\]{0,8}+"""
_SEPARATOR = rf"""(?:
    (?P<pair>{_QUOTES},?[\s+-]{{0,80}}+{_QUOTES}value{_QUOTES}:[ ]?)      # name: DB_PASSWORD, value: x
  | {_QUOTES}\]?[ \t]{{0,40}}+(?:is)?(?P<sign>:=|=>|=(?!=)|:(?!:|//))[ \t]{{0,80}}+
  | (?P<tag>>)(?=[^<\n]{{1,200}}+</)
  | (?P<flag>["'\\]{{1,8}}+,\s{{0,80}}+|["']?\r?\n[ ]{{0,80}}+-[ ]|[ \t]{{1,8}}+)(?!["']?-)
)"""
# The first test is the cheap one: it passes over a word that is far from the end of its name.
_ENDING = rf"(?![-.0-9_a-z]{{43}})(?![\w.-]{{0,40}}?{_ABOUT})(?P<ending>[\w.-]{{0,40}}+)"
_NAMES = [re.compile(f"{word}{_ENDING}{_SEPARATOR}".encode(), re.VERBOSE) for word in _WORDS]
_QUOTED = re.compile(
    rb"""(\\+)"((?:(?!\1")[^\n])*+)|"((?:[^"\\\n]++|\\.)*+)|'((?:[^'\n]++|'')*+)|\[([^\]\n]*+)""",
)
_BARE = re.compile(
    rb"""(?:(?:bearer|basic|token|digest|negotiate|apikey)[ ])?
    ((?:[^\s"'\\,;&]++|(?!\\*+["'](?:[\s,}\]]|$))(?:\\++|["'])|[,;&](?![\s"]|[\w-]{1,40}+[=:]|$))++)""",
    re.VERBOSE,
)
_NO_SECRET = re.compile(
    rb"""["'\[]?\[redacted\]|\{["'\s}\\]|<(?:nil|none|set[ ])|(?:secret|serviceaccount|configmap)s?[ ]\\?"
    |(?:true|false|null|nil|none)(?![^\s,}])
    |(?:failed|error|invalid|expired|missing|denied|forbidden|not|no|unable|cannot)(?![^\s:])""",
    re.VERBOSE,
)
_REST_OF_LINE = re.compile(rb"([^\r\n]*+)")
_TO_TAG = re.compile(rb"([^<]*+)")
_COOKIES = re.compile(rb'([^\r\n"]*+)')
_OPENS_BLOCK = re.compile(rb"[|>][-+\d]{0,2}\r?\n( +)")
_STARTS_LINE = re.compile(rb"(?:^|\n)[ \t-]*+[\w.-]*+\Z")
_IN_FLAG = re.compile(rb"""(?<![^\s"'\[])-[\w.-]*+\Z""")
_CREDENTIAL_ENDING = re.compile(rb"[^-]*|.*-(?:key|value|data|hash|string|base|id)")

# In each of these, the group is the credential.
_LOWER_CASE = [
    re.compile(pattern)
    for pattern in (
        rb"""://[^\s/:@"]*+:(?!\d++[/?#,]|[\da-f:]*+\])((?:[^\s":]|:(?!//))+)@""",
        rb"://([\w-]{20,}+)@",
        rb"-----begin [a-z ]{0,20}private key(?: block)?-----\s?((?:[^-]|-(?!----)){1,13000}+)",
        rb"bearer (?=[a-z]{0,19}[^a-z\s]|[a-z]{20})([\w.~+/=-]{8,}+)",
        rb"""identified by ['"]([^'"\n]*+)""",
        rb"hooks\.slack\.com/services/([\w/]++)",
        rb"""-u(?<!\S-u)(?:ser)?[ =]["']?(?!\d++:)[\w.@-]++:(?!//)([^\s"']++)""",
        rb"""sshpass -p ?("[^"\n]*+"|'[^'\n]*+'|\S++)""",
        rb"""redis-cli(?: (?!redis-cli)\S++){0,8}? -a ("[^"\n]*+"|'[^'\n]*+'|\S++)""",
    )
]
_EXACT_CASE = [
    re.compile(pattern)
    for pattern in (
        rb"""m(?:ysql|ariadb)\w{0,8}+(?: (?!mysql|mariadb)\S++){0,8}? -p("[^"\n]*+"|'[^'\n]*+'|\S++)""",
        rb"Basic (?![a-zA-Z][a-z]*+\b)([A-Za-z0-9+/]{8,}+=*+)",
        rb"(eyJ(?<![\w-]eyJ)[\w+/=-]{16,}+(?:\.[\w-]*+){0,4})",  # a JWT, or other JSON in base64
        rb"(LS0tLS1CRUdJTi[\w+/=]++)",  # PEM in base64
        rb"(H4sI[\w+/=]{16,}+)",  # gzip in base64, as Helm stores a release
        rb"(A(?:[KS]IA[A-Z0-9]{16}|Iza[\w-]{35}|GE-SECRET-KEY-\w++))",
        rb"(g(?<!\wg)(?:h[pousr]_|ithub_pat_|lpat-|lsa_)[\w-]{16,}+)",
        rb"(xox[a-z]-[\w-]{10,}+)",
        rb"(sk(?<![\w-]sk)(?:-(?=[\w-]{0,40}[A-Z]|[\w-]{0,12}\w{20})|_live_|_test_)[\w-]{16,}+)",
        rb"(h(?<!\wh)(?:vs\.|f_)[\w-]{24,}+)",
        rb"(npm_[A-Za-z0-9]{30,}+)",
        rb"(SG\.[\w-]{16,40}+\.[\w-]{16,}+)",
        rb"(ya29\.[\w.-]{20,}+)",
    )
]
_COLOR = re.compile(r"\x1b\[[\d;]*+m")
_GO_DSN = re.compile(rb"@(?:tcp|unix)\(")
_KEY_END = re.compile(rb"-----end [a-z ]{0,20}private key")
_SECRET_KIND = re.compile(rb"""kind\\*+"?: ?\\*+["']?secret(?:list)?\b""")
_SECRET_DATA = re.compile(rb'data(?<!metadata)\\*+"?: ?(?:\{([^}]*+)|\r?\n( +))')


def redact(text: str) -> str:
    """Text with everything shaped like a credential masked, and without colour codes, which could hide one."""
    text = _COLOR.sub("", text)
    exact = text.encode("ascii", "replace")
    lower = exact.lower()
    spans = [span for pattern in _NAMES for span in _named_values(pattern, lower)]
    spans += [found.span(1) for pattern in _LOWER_CASE for found in pattern.finditer(lower)]
    spans += [found.span(1) for pattern in _EXACT_CASE for found in pattern.finditer(exact)]
    spans += [*_known_by_their_ends(lower), *_quoted_secrets(lower)]
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done and end > start:
            parts += [text[done:start], MASK + "\n" * (text[end - 1] == "\n")]
        done = max(done, end) if end > start else done
    return "".join([*parts, text[done:]])


def _named_values(name: re.Pattern[bytes], text: bytes) -> Iterator[Span]:
    position = 0
    while found := name.search(text, position):
        start, position = found.span()
        before = text[max(start - 80, 0) : start]
        if found["flag"] is not None:
            if not _IN_FLAG.search(before) and found[0] + text[position : position + 1] != b"password '":
                continue
        elif found[0].endswith(found["ending"] + b": ") and not _CREDENTIAL_ENDING.fullmatch(found["ending"]):
            continue  # `token-service-7d9f: Back-off` is about a pod
        if _NO_SECRET.match(text, position) or (found[0] == b"pwd=" and text.startswith(b"/", position)):
            continue
        if block := _OPENS_BLOCK.match(text, position):
            span = block.end(), _end_of_block(text, block.end(), block[1])
        else:
            if found["tag"]:
                bare = _TO_TAG
            elif found[0].startswith(b"cookie:"):
                bare = _COOKIES
            elif found[0].endswith(b" ") and (b"\n" in found[0] or (found["sign"] and _STARTS_LINE.search(before))):
                bare = _REST_OF_LINE  # as in YAML and INI files, where a value may hold spaces
            else:
                bare = _BARE
            if not (value := _QUOTED.match(text, position) or bare.match(text, position)):
                continue
            span = value.span(value.lastindex or 0)
        position = span[1]
        yield span


def _end_of_block(text: bytes, position: int, indent: bytes) -> int:
    while (position := text.find(b"\n", position)) >= 0 and text.startswith((indent, b"\n"), position + 1):
        position += 1
    return len(text) if position < 0 else position


def _known_by_their_ends(text: bytes) -> Iterator[Span]:
    """`user:password@tcp(host)`, and a private key whose first lines were cut off."""
    done = 0
    for found in _GO_DSN.finditer(text):
        word = max(text.rfind(b" ", done, found.start()), text.rfind(b"\n", done, found.start()), done)
        if (colon := text.find(b":", word, found.start())) >= 0:
            yield colon + 1, found.start()
        done = found.end()
    done = 0
    for found in _KEY_END.finditer(text):
        body = re.match(rb"\s*+(?:[\w+/=]++\r?(?:\n *+|\Z))*+", text[done : found.start()][::-1].replace(b"\r", b" "))
        if body and body[0].strip() and not text.startswith(MASK.encode(), found.start() - len(MASK) - 1):
            yield found.start() - len(body[0].rstrip()), found.start()
        done = found.end()


def _quoted_secrets(text: bytes) -> Iterator[Span]:
    """The data of a Secret's manifest that is part of a text: a log line, an annotation, a diff."""
    position = 0 if _SECRET_KIND.search(text) else len(text)
    while found := _SECRET_DATA.search(text, position):
        start, position = (found.end(), _end_of_block(text, found.end(), found[2])) if found[2] else found.span(1)
        # Keys whose values are masked already are worth keeping.
        entries = text[start:position].split(b"\n" if found[2] else b",")
        if not all(entry.rstrip(b"\"'\\ \r\n").endswith(MASK.encode()) for entry in entries if entry.strip()):
            yield start, position


@lru_cache(maxsize=4096)
def names_credential(name: str) -> bool:
    """Whether a field, a variable or a flag of this name holds one."""
    probe = name.encode("ascii", "replace").lower()[-120:] + b"="
    return name == "KEY" or any((found := each.search(probe)) and found.end() == len(probe) for each in _NAMES)


def redact_object(value: Any) -> Any:
    """A copy of a manifest, or of any JSON, with no Secret data, no last-applied copy and no credential."""
    if isinstance(value, str):
        return redact(value) if len(value) > 5 else value
    if isinstance(value, list):
        return _redact_list(value)
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "SecretList":
        value = value | {"items": [{"kind": "Secret"} | item for item in value.get("items") or []]}
    value = hide_secret_values(value)
    name = value.get("name", value.get("key"))
    named = isinstance(name, str) and names_credential(name)
    copy: dict[Any, Any] = {}
    for key, inner in value.items():
        if key == "binaryData" and isinstance(inner, dict):
            copy[key] = dict.fromkeys(inner, MASK)
        elif key == LAST_APPLIED or (named and key == "value") or names_credential(str(key)):
            copy[key] = _masked(inner)
        else:
            copy[key] = redact_object(inner)
    if isinstance(command := value.get("command"), list) and isinstance(arguments := value.get("args"), list):
        copy["args"] = _redact_list(command + arguments)[len(command) :]  # they are one command line
    return copy


def _masked(value: Any) -> Any:
    if isinstance(value, list):
        return [_masked(item) for item in value]
    # A mapping, such as a volume's `secret`, is judged by its own keys.
    return redact_object(value) if isinstance(value, dict | bool) or value in (None, "") else MASK


def _redact_list(items: list[Any]) -> list[Any]:
    """In a command line, a value may be the item after its flag."""
    program = items[0].rpartition("/")[2] if items and isinstance(items[0], str) else ""
    short = {"redis-cli": "-a", "sshpass": "-p", "mongo": "-p", "mongosh": "-p"}.get(program)
    copy, flag = [], ""
    for item in items:
        word = item if isinstance(item, str) else ""
        name, equals, _ = word.partition("=")
        if flag and not word.startswith("--") and (flag == short or names_credential(flag)):
            copy.append(_masked(item))
        elif equals and " " not in name and names_credential(name):
            copy.append(f"{redact(name)}={MASK}")
        elif flag in ("-u", "--user") and ":" in word:
            copy.append(redact(f"-u {word}")[3:])
        elif program.startswith(("mysql", "mariadb")) and word.startswith("-p") and word != "-p":
            copy.append(f"-p{MASK}")
        else:
            copy.append(redact_object(item))
        flag = word if word.startswith("-") and not equals else ""
    return copy


def hide_secret_values(manifest: dict[str, Any]) -> dict[str, Any]:
    """A Secret with its keys and no values; any other object as it is."""
    if manifest.get("kind") != "Secret":
        return manifest
    hidden = manifest | {
        key: dict.fromkeys(values, MASK) if isinstance(values, dict) else MASK
        for key in ("data", "stringData")
        if (values := manifest.get(key))
    }
    metadata = manifest.get("metadata")
    if isinstance(metadata, dict) and isinstance(annotations := metadata.get("annotations"), dict):
        # Deployment tools keep a copy of the whole object, and OpenShift one of the token, in annotations.
        kept = {
            key: MASK if re.search(r'\b(data|stringData)"?:', str(value)) or str(key).endswith(".value") else value
            for key, value in annotations.items()
        }
        hidden["metadata"] = metadata | {"annotations": kept}
    return hidden
