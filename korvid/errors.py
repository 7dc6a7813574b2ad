"""The root of every error that is worded for the user."""

import difflib
from collections.abc import Iterable


class KorvidError(Exception):
    """Something went wrong that the user can act on; str() says what."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def explain(error: BaseException) -> str:
    """One message for any error, a bug included."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, KorvidError) else f"internal error: {type(error).__name__}: {error}"
