"""Plain text for a terminal."""

import re
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
"""C0 without the line feed, delete and C1; Unicode's line separators; and the marks and overrides of text direction."""


def printable(text: str) -> str:
    """Replace control characters with spaces, so that text from a server or a dataset cannot drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def escaped(text: str) -> str:
    """Like `printable`, for text that is to be studied: an escape character is shown as `\\u001b`, and so on."""
    if "\t" in text or "\r" in text:
        text = text.replace("\r\n", "\n").replace("\t", "    ")
    return _CONTROL.sub(_as_escape, text)


def escaped_json(data: bytes) -> bytes:
    """The same JSON, with an escape for each control character. JSON itself asks for that only for C0."""
    if data.isascii() and b"\x7f" not in data:
        return data
    return _CONTROL.sub(_as_escape, data.decode()).encode()


def _as_escape(control: re.Match[str]) -> str:
    return f"\\u{ord(control[0]):04x}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The rows as lines of a table, with each column padded to its widest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [printable("  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows]
