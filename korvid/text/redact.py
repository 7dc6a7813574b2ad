"""The one redactor: what leaves korvid for a model, an MCP host or a report passes through here first."""

import re
from typing import Any

MASK = "[redacted]"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_CREDENTIAL_WORD = r"(?:pass(?:word|wd|phrase)|secret|token|api[_-]?key|private[_-]?key|credentials?)"
_CREDENTIALS = [
    re.compile(r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]*"),
    re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)"),
    re.compile(r"(?i)(\b(?:bearer|basic) )[\w.~+/=-]{8,}"),
    re.compile(r"()\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*"),
    re.compile(rf"""(?i)({_CREDENTIAL_WORD}["']?\s?[:=]\s?["']?)[^\s"',;&]+"""),
]


def redact(text: str) -> str:
    """Text with everything shaped like a credential masked."""
    for pattern in _CREDENTIALS:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def hide_secret_values(manifest: dict[str, Any]) -> dict[str, Any]:
    """A Secret with its keys and no values; any other object as it is."""
    if manifest.get("kind") != "Secret":
        return manifest
    hidden = manifest | {key: dict.fromkeys(manifest[key], MASK) for key in ("data", "stringData") if manifest.get(key)}
    if annotations := manifest.get("metadata", {}).get("annotations"):
        # Deployment tools keep a copy of the whole object, and OpenShift one of the token, in annotations.
        kept = {
            key: MASK if '"data"' in value or '"stringData"' in value or key.endswith(".value") else value
            for key, value in annotations.items()
        }
        hidden["metadata"] = manifest["metadata"] | {"annotations": kept}
    return hidden
