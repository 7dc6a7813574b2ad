"""A Secret's values: as plain text for editing, and kept out of everything else."""

import base64
import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from korvid.changes.change import ChangeError
from korvid.k8s.cluster import Manifest
from korvid.k8s.nested import dig
from korvid.text.redact import MASK, hide_secret_values

_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


def as_text(encoded: str) -> str | None:
    """None for a binary value."""
    try:
        text = base64.b64decode(encoded or "").decode()
    except ValueError:
        return None
    return None if _NOT_TEXT.search(text) else text


def decoded(secret: Manifest) -> Manifest:
    """Text values move to `stringData`; binary ones stay in `data`."""
    data = secret.get("data") or {}
    texts = {key: text for key, value in data.items() if (text := as_text(value)) is not None}
    binary = {key: value for key, value in data.items() if key not in texts}
    rest = {key: value for key, value in secret.items() if key != "data"}
    return rest | ({"data": binary} if binary else {}) | {"stringData": texts}


def encoded(secret: Manifest) -> Manifest:
    """With every value in `data`. What the server would refuse by quoting it is refused here."""
    data = {}
    for section in ("data", "stringData"):
        if not isinstance(values := secret.get(section) or {}, dict):
            raise ChangeError(f"{section} must hold `key: value` lines")
        for key, value in values.items():
            if not isinstance(value, str):
                raise ChangeError(f"{section}.{key} must be text: put it in quotes")
            if value == MASK:
                raise ChangeError(f"{section}.{key} holds the mask {MASK}, not a value")
            try:
                raw = base64.b64decode(re.sub(r"\s", "", value), validate=True) if section == "data" else value.encode()
            except ValueError:
                raise ChangeError(f"{section}.{key} is not base64; plain text goes under stringData") from None
            data[key] = base64.b64encode(raw).decode()
    rest = {key: value for key, value in secret.items() if key not in ("data", "stringData")}
    return rest | ({"data": data} if data else {})


def masked(before: Manifest, after: Manifest) -> tuple[Manifest, Manifest]:
    """Both without values, yet differing wherever they did."""

    def mark(hidden: Any, new: Any, old: Any) -> Any:
        if isinstance(hidden, dict):
            return {key: mark(value, dig(new, key), dig(old, key)) for key, value in hidden.items()}
        return f"{MASK} (a new value)" if hidden == MASK and new != old else hidden

    return hide_secret_values(before), mark(hide_secret_values(after), after, before)


def scrub(message: str, *sources: Any) -> str:
    """A server's message about a Secret, without any value that the request or the object holds."""
    values = {form for source in sources for value in _values(source) for form in _forms(value) if form.strip()}
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= 6:
            message = message.replace(value, MASK)
        else:
            message = re.sub(rf"(?<![\w.\[/-]){re.escape(value)}(?![\w/-])", MASK, message)
    return message


def _values(source: Any, inside: bool = False) -> Iterator[str]:
    if isinstance(source, dict):
        for key, value in source.items():
            yield from _values(value, inside or key in ("data", "stringData", "value"))
    elif isinstance(source, list):
        for value in source:
            yield from _values(value, inside)
    elif inside and source is not None:
        yield str(source)


def _forms(value: str) -> Iterator[str]:
    texts = [value]
    with contextlib.suppress(ValueError):
        texts.append(base64.b64decode(value, validate=True).decode())
    for text in texts:
        yield from (text, text.strip(), json.dumps(text, ensure_ascii=False)[1:-1])
    yield base64.b64encode(value.encode(errors="replace")).decode()
