"""What the reader of each workbook format gives, and the text of a cell that has fonts."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from evalmake.data.readers.tables import Cells, bad_cell

Merges = dict[int, dict[int, int]]
"""The last row of each merged cell, by its first row and then its column. Rows count from 1, and columns from 0."""

_SCRIPTS = {
    "superscript": dict(zip("0123456789+-−=()nix", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ⁿⁱˣ", strict=True)),
    "subscript": dict(zip("0123456789+-−=()nix", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎ₙᵢₓ", strict=True)),
}
_SAME_WHEN_RAISED = re.compile(r"\s*(st|nd|rd|th|[®™©°*†]*)\s*")


class SheetRow(NamedTuple):
    number: int
    cells: Cells
    hidden: bool


class Sheet(NamedTuple):
    name: str
    hidden: bool
    rows: Callable[[], Iterator[SheetRow]]
    """Starts a pass over the rows. Empty ones may be left out."""
    merges: Callable[[], Merges]


class Font(NamedTuple):
    """The parts of a font that change what its text means."""

    script: str = ""
    """`superscript` or `subscript`, if it is either."""
    struck_out: bool = False


NORMAL_FONT = Font()


def styled_text(runs: Iterable[tuple[str, Font]]) -> str:
    """A cell's text, with superscripts and subscripts in Unicode. It is a bad cell if plain text cannot show it."""
    pieces = []
    cause = ""
    for text, font in runs:
        if font.struck_out and text.strip():
            cause = f"'{text:.40}' under {{column}} is struck out. Delete it, or remove the line through it."
        elif font.script in _SCRIPTS and not _SAME_WHEN_RAISED.fullmatch(text):
            characters = _SCRIPTS[font.script]
            if set(text).difference(characters, " "):
                cause = (
                    f"'{text:.40}' under {{column}} is a {font.script}, which plain text cannot show. "
                    "Write it as in x^y or x_y."
                )
            else:
                text = text.translate(str.maketrans(characters))
        pieces.append(text)
    whole = "".join(pieces).replace("\r\n", "\n")
    return bad_cell(whole, cause) if cause else whole


def stream_xml(source: IO[bytes], whole: set[str], opening: Iterable[str] = ()) -> Iterator[tuple[str, Element]]:
    """Elements by their name without namespace: `whole` ones once complete, and `opening` ones as they begin.

    Each whole element is then dropped from the tree, so that memory does not grow with the file.
    """
    names: dict[str, str] = {}
    parents: list[Element] = []
    with source:
        for event, element in iterparse(source, ("start", "end")):
            name = names.get(element.tag) or names.setdefault(element.tag, local_name(element))
            if event == "start":
                parents.append(element)
                if name in opening:
                    yield name, element
                continue
            parents.pop()
            if name in whole:
                yield name, element
                parents[-1].remove(element)


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
