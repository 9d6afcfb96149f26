"""The part of each question that the page's list shows: where it starts to differ from the other questions."""

import re
from bisect import bisect_left
from itertools import pairwise

LENGTH = 160
MAX_COMPARED = 20_000
"""Of a longer prompt, only the end is kept, since that is where its question usually is."""

_MAX_LEAD = 50
"""How many shared characters are shown so that a preview can begin with its sentence."""
_TO_LAST_SENTENCE = re.compile(r".*(?:\n|[.:?!] |[。：？！])", re.S)
_TO_LAST_WORD = re.compile(r".*\s", re.S)


def comparable(prompt: str) -> str:
    return prompt if len(prompt) <= MAX_COMPARED else prompt[-LENGTH:]


def previews(prompts: list[str]) -> list[str]:
    """Each prompt without the instructions, examples or passage that another one also begins with."""
    shared = dict.fromkeys(prompts, 0)
    ordered = sorted(shared)
    shared_by_all = _common_length(ordered[0], ordered[-1], 0) if ordered else 0
    for one, other in pairwise(ordered):  # A text shares most with its neighbours in sorted order.
        shared[other] = _common_length(one, other, shared_by_all)
        shared[one] = max(shared[one], shared[other])
    return [_preview(prompt, shared[prompt]) for prompt in prompts]


def _common_length(one: str, other: str, at_least: int) -> int:
    """The length of the text that both begin with, by binary search."""
    return bisect_left(range(len(one)), True, lo=at_least, key=lambda end: not other.startswith(one[: end + 1]))


def _preview(prompt: str, shared: int) -> str:
    shared = min(shared, len(prompt.rstrip()) - 1)
    earliest = max(0, shared - _MAX_LEAD)
    if sentence := _TO_LAST_SENTENCE.match(prompt, earliest, shared):
        start = sentence.end()
    elif earliest == 0:
        start = 0
    else:
        word = _TO_LAST_WORD.match(prompt, earliest, shared)
        start = word.end() if word else shared
    preview = prompt[start : start + LENGTH].strip()
    return f"{preview}…" if len(prompt.rstrip()) > start + LENGTH else preview
