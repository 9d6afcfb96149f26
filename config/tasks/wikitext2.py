import re
from collections.abc import Iterator
from pathlib import Path

from evalmake.data.readers.rows import read_rows
from evalmake.data.values import Row

# The spacing that is undone for published perplexities. Their order matters, and so do their quirks.
_REPAIRS = [
    ("s '", "s'"),
    *((f" @{re.escape(mark)}@ ", mark) for mark in "-,."),
    *((f" {re.escape(mark)} ", f"{mark} ") for mark in ":;.!?,"),
    *(
        (rf"\{left}\s*([^\{right}]*?)\s*\{right}", rf"{left}\1{right}")
        for left, right in ("()", "[]", "{}", '""', "''")
    ),
    *((" ".join("=" * depth), "=" * depth) for depth in (4, 3, 2)),
    (" ° ", "°"),
    (" \n", "\n"),
    ("\n ", "\n"),
    (" N ", " 1 "),
    (" 's", "'s"),
]


def articles(path: Path) -> Iterator[Row]:
    """The hub has a row for each article. The makers' own file is one text, in which each begins ` = Title = `."""
    if path.suffix == ".raw":
        pages = re.split(r"\n(?= = [^=].* = $)", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    else:
        pages = [row["page"] for row in read_rows(path)]
    for page in filter(str.strip, pages):
        text = page
        for pattern, repair in _REPAIRS:
            text = re.sub(pattern, repair, text)
        yield {"page": page, "detokenised": text}
