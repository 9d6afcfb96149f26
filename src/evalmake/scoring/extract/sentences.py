"""Sentences, and how much of one is read."""

import re

REACH = 400
"""Characters of a sentence that are read."""
THEREFORE = re.compile(
    r"\b(?:[Ss]o|[Tt]h(?:us|erefore|at means)|[Hh]ence|[Ll]eav(?:es|ing)|[Ii]n (?:total|conclusion)|[Aa]ltogether"
    r"|[Oo]verall|[Aa]lso ist|[Dd]aher|[Ss]omit|[Dd]onc|[Pp]or lo tanto|[Aa]sí que|[Ии]так|[Зз]начит|[Hh]ivyo)\b"
    r"|所以|因此|したがって|よって|ดังนั้น"
)
"""Both cases are spelt out, since `re.I` takes three times as long here."""
SENTENCE_END = re.compile(r"(?<!\\)[.!?](?=[\s*]|$)|[\n。！？।۔]")


def first_sentence(text: str) -> str:
    text = text.lstrip(" \n*_:#>`").removeprefix("\\[").removeprefix("$$").lstrip()
    end = SENTENCE_END.search(text)
    return text[: end.end()] if end else text
