"""Plain text for a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Servers', models' and datasets' words must not reach a terminal as control codes."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [printable("  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows]
