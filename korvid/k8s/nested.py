"""Reading into a manifest whose shape cannot be relied on."""

from typing import Any


def dig(value: Any, *keys: str) -> Any:
    """A nested field, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
