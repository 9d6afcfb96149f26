"""Where a sentence ends, and how many characters of it are read."""

import re

WINDOW = 400
"""The characters that are read around a cue. This bound keeps the time linear in the length of the reply."""
LONG_WINDOW = 2000
"""The characters that are read at the start or the end of a reply, or inside a box."""
THEREFORE = re.compile(
    r"\b(?:[Ss]o|[Tt]h(?:us|erefore|at means)|[Hh]ence|[Ll]eav(?:es|ing)|[Ii]n (?:total|conclusion)|[Aa]ltogether"
    r"|[Oo]verall|[Aa]lso ist|[Dd]aher|[Ss]omit|[Dd]onc|[Pp]or lo tanto|[Aa]sí que|[Ии]так|[Зз]начит|[Hh]ivyo)\b"
    r"|所以|因此|したがって|よって|ดังนั้น"
)
"""A word that introduces a conclusion. Both cases are spelt out, since `re.I` takes three times as long here."""
SENTENCE_END = re.compile(r"(?<!\\)[.!?](?=[\s*]|$)|[\n。！？।۔]")


def first_sentence(text: str) -> str:
    """The first sentence, without the Markdown or the opening of a formula before it."""
    text = text.lstrip(" \n*_:#>`").removeprefix("\\[").removeprefix("$$").lstrip()
    end = SENTENCE_END.search(text)
    return text[: end.end()] if end else text
