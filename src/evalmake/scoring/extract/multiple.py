"""The ways to write a set of choices, for questions that say "choose all that apply"."""

import re

from evalmake.scoring.extract.languages import OR
from evalmake.scoring.extract.mentions import Choices, mentions, without_markup
from evalmake.scoring.extract.sentences import LONG_WINDOW

_RUN = re.compile(r"(?<![A-Za-z\d\\])[A-Z](?:(?: |; ?)?[A-Z]){1,25}(?![A-Za-z\d])")
"""Capital letters in a row: "AC", "A C", "A; C"."""
_BETWEEN_BOXES = re.compile(r"\}[ $]{0,3}(?:,|,? ?and)[ $]{0,3}\\boxed\{")
_BULLET = re.compile(r"\A *[-*•] ")
_OR = re.compile(OR)


def with_lists_joined(reply: str, choices: Choices) -> str:
    """The reply with "AC", "A C", a row of boxes, or one choice on each line, written as "A, C"."""

    def with_commas(run: re.Match[str]) -> str:
        labels = re.findall("[A-Z]", run[0])
        is_list = len(set(labels)) == len(labels) and set(labels) <= choices.keys() and run[0] not in choices
        return ", ".join(labels) if is_list and run[0].lower() not in choices.values() else run[0]

    reply = _BETWEEN_BOXES.sub(", ", _RUN.sub(with_commas, reply))
    lines: list[list[str]] = []
    in_list = False
    for line in reply[-LONG_WINDOW:].split("\n"):
        item = without_markup(_BULLET.sub("", line)).strip()
        found = mentions(item, choices)
        is_item = bool(found) and found[0].start == 0 and found[0].end >= len(item) - 1
        if not (is_item and in_list):
            lines.append([])
        lines[-1].append(item.rstrip(".") if is_item else line)
        in_list = is_item
    return reply[:-LONG_WINDOW] + "\n".join(", ".join(items) for items in lines)


def hedges(reply: str, labels: set[str], choices: Choices) -> bool:
    """Whether the last place that names these choices together joins them by "or"."""
    text = without_markup(reply[-LONG_WINDOW:])
    together = [text[found.start : found.end] for found in mentions(text, choices) if found.labels == labels]
    if len(labels) < 2 or not together:
        return False
    between = together[-1].lower()
    for label in labels:
        between = between.replace(choices[label], "")
    return bool(_OR.search(between))
