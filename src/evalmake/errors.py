"""Errors that are the user's to fix."""

from collections.abc import Iterable

_MAX_CHOICES_SHOWN = 40


class UserError(Exception):
    """Shown as one message with no traceback: what is wrong, where, and what to do."""


def suggest(word: object, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid spelling, or else the choices."""
    from difflib import get_close_matches  # Every worker imports this module, and few need this.

    by_lower = {name.lower(): name for name in valid}
    if nearest := get_close_matches(str(word).lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    names = list(by_lower.values())
    if not names:
        return "There are none."
    if len(names) > _MAX_CHOICES_SHOWN:
        names = [*names[:_MAX_CHOICES_SHOWN], "..."]
    return f"Choose from: {', '.join(names)}."


def describe(error: BaseException) -> str:
    """One line about any error, with its type unless the message was written for users."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
