"""Plain text for a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Replace control characters with spaces, so that text from a server or a dataset cannot drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The rows as lines of a table, with each column padded to its widest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [printable("  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows]
