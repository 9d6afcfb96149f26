"""The record of a comparison between two models, and the correction for making many. `pairing.py` computes them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from evalmake.config.variants import split_label
from evalmake.report.tables import write_csv
from evalmake.stats import ALPHA

if TYPE_CHECKING:
    from evalmake.stats.intervals import Floats
    from evalmake.stats.paired import PairedTest

SEQUENTIAL = "sequential"
"""The name of the test on a dataset with `until`."""


class Comparison(Struct, kw_only=True):
    """Two models on one metric, over the questions on which both have a score."""

    dataset: str
    metric: str
    model_a: str
    model_b: str
    value_a: float
    value_b: float
    n: int
    difference: float
    """B minus A."""
    ci_low: float | None
    ci_high: float | None
    p_value: float
    p_adjusted: float = 1.0
    """Set by `adjust_p_values`."""
    test: str
    only_a: list[str | int]
    """The ids on which A did better: with right-or-wrong scores, those right only for A."""
    only_b: list[str | int]
    note: str
    lower_is_better: bool
    primary: bool
    """Whether this is the dataset's primary metric. If the two sides disagree on that, B decides."""

    @property
    def better(self) -> str:
        """`a` or `b` if the difference is significant after the correction."""
        if self.p_adjusted >= ALPHA:
            return ""
        return "a" if (self.difference > 0) == self.lower_is_better else "b"


_COLUMNS = (*Comparison.__struct_fields__, "better", "variant_a", "variant_b")


class RunComparisons(Struct):
    """All the paired tests of one run."""

    metrics: list[Comparison] = []
    classes: list[Comparison] = []
    subsets: list[tuple[str, Comparison]] = []
    """Each with the name of its subset."""
    groups: list[Comparison] = []
    """Their `dataset` is the name of the group."""
    untested_subsets: dict[str, str] = {}
    """By dataset, why its subsets have no tests."""


def findings(test: "PairedTest", ids: list[str | int], gains: "Floats") -> dict[str, Any]:
    """The fields of a `Comparison` that its test decides. `gains` says how much better B did on each question."""
    return {
        "value_a": test.a,
        "value_b": test.b,
        "n": len(ids),
        "difference": test.difference.value,
        "ci_low": test.difference.low,
        "ci_high": test.difference.high,
        "p_value": test.p_value,
        "test": test.test,
        "only_a": list(compress(ids, (gains < 0).tolist())),
        "only_b": list(compress(ids, (gains > 0).tolist())),
    }


def adjust_p_values(comparisons: Sequence[Comparison], one_run: bool) -> None:
    """Primary metrics are corrected among themselves, so that others cannot dilute them. Others count every test.

    Within one run, a dataset with `until` is corrected by itself, as it was when it decided to stop.
    """
    holm(comparisons)
    families = defaultdict(list)
    for comparison in comparisons:
        if comparison.primary:
            stands_alone = one_run and comparison.test == SEQUENTIAL
            families[comparison.dataset if stands_alone else ""].append(comparison)
    for family in families.values():
        holm(family)


def holm(comparisons: Sequence[Comparison]) -> None:
    """Set `p_adjusted`, which bounds the chance of even one false finding among all of these (Holm 1979)."""
    highest = 0.0
    for rank, comparison in enumerate(sorted(comparisons, key=lambda each: each.p_value)):
        highest = max(highest, comparison.p_value * (len(comparisons) - rank))
        comparison.p_adjusted = min(1.0, highest)


def as_row(comparison: Comparison) -> dict[str, object]:
    """A row of comparisons.csv. It counts the ids where the record lists them, and names the better model."""
    row = {column: getattr(comparison, column) for column in Comparison.__struct_fields__}
    better = {"a": comparison.model_a, "b": comparison.model_b}.get(comparison.better, "")
    return row | {"only_a": len(comparison.only_a), "only_b": len(comparison.only_b), "better": better}


def write_comparisons(path: Path, comparisons: Sequence[Comparison]) -> None:
    write_csv(path, _COLUMNS, map(_csv_row, comparisons))


def write_subset_comparisons(path: Path, found: RunComparisons) -> None:
    """Like subsets.csv, it has the rows of groups too."""
    subsets = [[*_csv_row(each), subset, "subset"] for subset, each in found.subsets]
    groups = [[*_csv_row(each), each.dataset, "group"] for each in found.groups]
    write_csv(path, (*_COLUMNS, "subset", "kind"), subsets + groups)


def _csv_row(comparison: Comparison) -> list[object]:
    """As in the other tables, a model and its variant have a column each."""
    row = as_row(comparison)
    row["model_a"], row["variant_a"] = split_label(comparison.model_a)
    row["model_b"], row["variant_b"] = split_label(comparison.model_b)
    return list(row.values())
