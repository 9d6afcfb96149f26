"""Which choice a target names."""

import re
from collections.abc import Iterable
from itertools import combinations
from typing import get_args

from evalmake.config.task import TargetForm
from evalmake.data.values import nested, text
from evalmake.errors import UserError
from evalmake.records import letter

_LABEL = re.compile(r"\(?([A-Za-z]{1,2})[.)]?")  # B, b. or (B)
_INDEX = re.compile(r"([0-9]{1,6})(\.0+)?")  # 2, or 2.0 as pandas may save it
_DESCRIPTIONS = {"letter": "the letter", "index": "the index from 0", "index1": "the index from 1", "text": "the text"}


def _choices_named(form: TargetForm, target: str, choices: list[str]) -> list[int]:
    if form == "letter":
        label = _LABEL.fullmatch(target)
        return [i for i in range(len(choices)) if label and letter(i) == label[1].upper()]
    if form == "text":
        same = [i for i, choice in enumerate(choices) if choice.strip() == target]
        return same or [i for i, choice in enumerate(choices) if choice.strip().casefold() == target.casefold()]
    number = _INDEX.fullmatch(target)
    if not number:
        return []
    first_index = 1 if form == "index1" else 0
    index = int(number[1]) - first_index
    return [index] if 0 <= index < len(choices) else []


def _choices_named_by_all(form: TargetForm, targets: list[str], choices: list[str]) -> list[int]:
    """The indexes of the choices, or none if any target names no choice."""
    found = [_choices_named(form, target, choices) or _choices_listed(form, target, choices) for target in targets]
    return sorted({index for indexes in found for index in indexes}) if all(found) else []


def _choices_listed(form: TargetForm, target: str, choices: list[str]) -> list[int]:
    """A table's cell may list several choices: as in `["red", "blue"]`, or letters as in `A, C`."""
    listed = nested(target)
    if isinstance(listed, list):
        parts = [text(item).strip() for item in listed]
    else:
        parts = re.split(r"\s*[,;|]\s*", target) if form == "letter" else []
    return [] if parts == [target] else _choices_named_by_all(form, parts, choices)


def _no_such_choice(forms: Iterable[TargetForm], targets: list[str], choices: list[str]) -> str:
    meanings = " or ".join(_DESCRIPTIONS[form] for form in forms)
    return f"the target '{', '.join(targets):.80}' is not {meanings} of one of its {len(choices)} choices."


def right_choices(form: TargetForm, targets: list[str], choices: list[str]) -> list[int]:
    if not (right := _choices_named_by_all(form, targets, choices)):
        raise UserError(_no_such_choice([form], targets, choices))
    return right


class TargetFormDetector:
    """Finds how a dataset's targets name their choices. It takes many rows, since an index may be a choice's text."""

    def __init__(self) -> None:
        self.forms: list[TargetForm] = list(get_args(TargetForm))
        """The forms that fit every target so far."""
        self._conflicts: dict[tuple[TargetForm, TargetForm], str] = {}
        """For two forms, an example of a target that they read differently."""

    def add(self, targets: list[str], choices: list[str]) -> None:
        fitting = {form: right for form in self.forms if (right := _choices_named_by_all(form, targets, choices))}
        if not fitting:
            raise UserError(
                f"{_no_such_choice(self.forms, targets, choices)} All rows must name their choice in one way."
            )
        self.forms = list(fitting)
        for one, other in combinations(fitting, 2):
            if fitting[one] != fitting[other] and (one, other) not in self._conflicts:
                means = [f"{letter(fitting[form][0])} as `{form}`" for form in (one, other)]
                self._conflicts[one, other] = f"'{targets[0]:.80}' is choice {means[0]}, but {means[1]}"

    def decide(self) -> TargetForm:
        for pair in combinations(self.forms, 2):
            if pair in self._conflicts:
                raise UserError(
                    f"the targets can be read in two ways: {self._conflicts[pair]}. "
                    f"Set `target_is` to {' or '.join(self.forms)}."
                )
        return self.forms[0]
