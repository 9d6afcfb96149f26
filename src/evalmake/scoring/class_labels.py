"""The labels of a classification dataset, found in its targets."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import regex

from evalmake.errors import UserError
from evalmake.scoring.extract.label import label_key

MAX_LABELS = 200
"""Each row of a scores file has three counts for each label."""
_MIN_TYPO_LENGTH = 4
_RARE = 10
"""A label is rare beside one that is this many times as common."""


def labels_of(targets: Mapping[str, int]) -> list[str]:
    """Each label in its most common spelling. `targets` has the number of rows with each target."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for target, rows in targets.items():
        spellings[label_key(target)][target] = rows
    if len(spellings) > MAX_LABELS:
        raise UserError(
            f"`classify` takes up to {MAX_LABELS} labels, and the targets hold {len(spellings)}. Use `scorer: exact`."
        )
    if len(spellings) < 2:
        raise UserError("every row has the same target. List the labels, as in `{name: classify, labels: [a, b]}`.")
    counts = {spellings[key].most_common(1)[0][0]: spellings[key].total() for key in sorted(spellings)}
    _check_typing_errors(counts)
    return list(counts)


def _check_typing_errors(counts: dict[str, int]) -> None:
    """A misspelt label would be a class that no model gets right, which lowers macro F1 by a whole class's share."""
    found = []
    for label, rows in counts.items():
        for other, other_rows in counts.items():
            is_rare = rows * _RARE <= other_rows or (rows <= 2 and rows * 2 <= other_rows)
            if is_rare and _one_slip_apart(label, other):
                found.append(f"'{label}' ({rows} of the rows) looks like a typing error for '{other}' ({other_rows})")
    if found:
        raise UserError(
            f"the label {'; '.join(found)}. Correct the data. "
            "If both are meant, list all labels, as in `scorer: {name: classify, labels: [a, b]}`."
        )


def _one_slip_apart(label: str, other: str) -> bool:
    """One character is missing, extra, wrong or swapped. `tier 1` and `tier 2`, or `type A` and `type B`, are meant."""
    key, other_key = label_key(label), label_key(other)
    if len(other_key) < _MIN_TYPO_LENGTH or abs(len(key) - len(other_key)) > 1:
        return False
    if key == f"a{other_key}" or other_key == f"a{key}":  # As in "atypical".
        return False
    marks = r"\d+|(?<![^\W_])[a-z](?![^\W_])[+-]?"
    if regex.findall(marks, label.lower()) != regex.findall(marks, other.lower()):
        return False
    swapped = (key[:i] + key[i + 1] + key[i] + key[i + 2 :] for i in range(len(key) - 1))
    return other_key in swapped or bool(regex.fullmatch(f"(?:{regex.escape(other_key)}){{e<=1}}", key))
