"""The gate's tolerated drops and floors, from the command line to a checked number for each dataset."""

import math
from collections.abc import Sequence

from evalmake.errors import UserError, suggest
from evalmake.records import Metric
from evalmake.report.summary import SummaryEntry


def tolerated_drops(arguments: Sequence[str], entries: Sequence[SummaryEntry]) -> dict[str, float]:
    """By dataset. A drop that is as wide as the metric's scale is refused, since the gate could never fail."""
    drops = _by_dataset("--tolerate-drop", arguments, entries)
    if any(drop < 0 for drop in drops.values()):
        raise UserError("--tolerate-drop: give the size of the drop as a positive number, such as 0.02.")
    for dataset, metric in _primary_metrics(entries):
        low, high = metric.scale
        if dataset in drops and low is not None and high is not None and drops[dataset] >= high - low:
            raise UserError(_never_fails("--tolerate-drop", drops[dataset], dataset, metric))
    return drops


def floors(arguments: Sequence[str], entries: Sequence[SummaryEntry]) -> dict[str, float]:
    """By dataset. A floor that even the worst score meets is refused, since the gate could never fail."""
    floors = _by_dataset("--floor", arguments, entries)
    for dataset, metric in _primary_metrics(entries):
        worst = worst_of_scale(metric)
        if dataset in floors and worst is not None and meets_floor(worst, floors[dataset], metric):
            raise UserError(_never_fails("--floor", floors[dataset], dataset, metric))
    return floors


def worst_of_scale(metric: Metric) -> float | None:
    low, high = metric.scale
    return high if metric.lower_is_better else low


def meets_floor(value: float, floor: float, metric: Metric) -> bool:
    """Where lower is better, the floor is the highest value allowed."""
    return not exceeds(value, floor) if metric.lower_is_better else not exceeds(floor, value)


def exceeds(value: float, limit: float) -> bool:
    """Greater by more than a rounding error. In floating point, 0.9 - 0.88 is greater than 0.02."""
    return value > limit and not math.isclose(value, limit)


def _by_dataset(flag: str, arguments: Sequence[str], entries: Sequence[SummaryEntry]) -> dict[str, float]:
    """Each argument is `DATASET=NUMBER`, or a bare number for all the other datasets."""
    datasets = list(dict.fromkeys(entry.dataset for entry in entries))
    numbers: dict[str, float] = {}
    for argument in arguments:
        dataset, _, text = argument.rpartition("=")
        if dataset and dataset not in datasets:
            raise UserError(f"{flag}: B has no dataset '{dataset}'. {suggest(dataset, datasets)}")
        if dataset in numbers:
            raise UserError(f"{flag} is given twice for {dataset or 'all datasets'}. Give it once.")
        numbers[dataset] = _number(flag, text)
    if "" not in numbers:
        return numbers
    default = numbers.pop("")
    _check_same_scale(flag, [entry for entry in entries if entry.dataset not in numbers])
    return dict.fromkeys(datasets, default) | numbers


def _number(flag: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{flag}: '{text}' is not a number. Use the metric's own units, such as 0.02 for 2%.")
    return number


def _check_same_scale(flag: str, entries: Sequence[SummaryEntry]) -> None:
    """One number suits metrics with the same scale and direction. Without a known scale, they need the same name."""
    examples = {}
    for dataset, metric in _primary_metrics(entries):
        units = metric.metric if None in metric.scale else metric.scale
        examples[units, metric.lower_is_better] = f"{metric.metric} on {dataset}"
    if len(examples) > 1:
        raise UserError(
            f"{flag}: one number cannot serve {' and '.join(examples.values())}, whose scales or directions differ. "
            f"Write {flag} DATASET=NUMBER for each."
        )


def _primary_metrics(entries: Sequence[SummaryEntry]) -> list[tuple[str, Metric]]:
    return [(entry.dataset, entry.primary) for entry in entries if not entry.error]


def _never_fails(flag: str, number: float, dataset: str, metric: Metric) -> str:
    low, high = metric.scale
    scale = f"{-math.inf if low is None else low:g} to {math.inf if high is None else high:g}"
    return (
        f"{flag} {number:g} could never fail on {dataset}, where {metric.metric} runs from {scale}. "
        "Give the number in those units."
    )
