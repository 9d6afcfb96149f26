"""A metric that a user's `aggregate` function computes from all rows, such as AUC, with its interval and test."""

import hashlib
import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from evalmake import usercode
from evalmake.errors import UserError
from evalmake.records import Metric
from evalmake.scoring.aggregate_calls import call_aggregate, call_on_resamples
from evalmake.scoring.metrics import as_metric
from evalmake.scoring.questions import QuestionScores
from evalmake.scoring.scorer_workers import TIMEOUT_OPTION
from evalmake.stats import intervals, resampling
from evalmake.stats.design import SamplingDesign
from evalmake.stats.intervals import Estimate, Floats, Labels
from evalmake.stats.paired import PairedTest
from evalmake.workers.client import Worker

_RESAMPLES_PER_CALL = 50


@dataclass(frozen=True)
class Inputs:
    """What the function takes: a row for each reply, and a column for each of its arguments."""

    table: Floats
    questions: Labels
    """The question of each row."""

    @classmethod
    def of(cls, scores: QuestionScores, metric: str) -> "Inputs":
        questions = np.asarray(scores.input_questions[metric])
        return cls(np.asarray(scores.inputs[metric]).reshape(len(questions), -1), questions)

    def among(self, questions: Labels) -> "Inputs":
        """The rows of these questions, which are numbered anew in the order given."""
        numbers = np.full(max(self.questions.max(), questions.max()) + 1, -1)
        numbers[questions] = np.arange(len(questions))
        kept = numbers[self.questions] >= 0
        return Inputs(self.table[kept], numbers[self.questions[kept]])


class Aggregate:
    """The user's function, in a worker. Its results are kept after `close`, since a model is in many pairs."""

    def __init__(self, options: dict[str, Any]) -> None:
        """`options` are those of its scorer."""
        self._reference = options["aggregate"]
        self._timeout = options["timeout"]
        self._worker: Worker | None = None
        self._values: dict[bytes, float] = {}
        self._resampled: dict[bytes, Floats] = {}

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    def value(self, table: Floats, required: bool = False) -> float:
        """NaN if the function has no value for these rows. If one is `required`, its exception is raised."""
        key = hashlib.sha256(table.tobytes()).digest()
        if required or key not in self._values:
            self._values[key] = self._call(call_aggregate, table, required)
        return self._values[key]

    def resampled(self, table: Floats, clusters: Labels) -> Floats:
        """Tables with the same clusters get the same draws."""
        key = hashlib.sha256(table.tobytes() + clusters.tobytes()).digest()
        if key not in self._resampled:
            values: list[float] = []
            for first in range(0, intervals.RESAMPLES, _RESAMPLES_PER_CALL):
                values += self._call(call_on_resamples, table, clusters, range(first, first + _RESAMPLES_PER_CALL))
            self._resampled[key] = np.array(values)
        return self._resampled[key]

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if not self._worker:
            self._worker = Worker(usercode.file_of(self._reference), self._timeout, TIMEOUT_OPTION)
        return self._worker.call(f"{usercode.name_of(self._reference)}()", function, self._reference, *arguments)


def why_no_bootstrap(clusters: Labels, macro: bool, weights: Floats | None) -> str:
    if macro:
        return "it is a macro average"
    if weights is not None:
        return "`limit` drew unevenly from the subsets, so it describes only the rows asked"
    if not intervals.suits_bootstrap(clusters, None, None):
        return "there are too few independent questions"
    return ""


def summarize_aggregate(
    name: str, options: dict[str, Any], scores: QuestionScores, design: SamplingDesign, macro: bool
) -> tuple[Metric, list[Metric]]:
    """The headline, and each subset's value."""
    if not scores.input_questions[name]:
        raise UserError(f"every row was left out of `{name}`: the scorer gave None for each.")
    inputs = Inputs.of(scores, name)
    with closing(Aggregate(options)) as aggregate:
        subsets = _subset_values(name, aggregate, inputs, scores) if len(scores.subset_numbers) > 1 else []
        macro = macro and bool(subsets)
        if macro:
            value = float(np.mean([math.nan if each.value is None else each.value for each in subsets]))
        else:
            value = aggregate.value(inputs.table, required=True)
        if math.isnan(value):
            raise UserError(f"`{name}` has no value for {'some subset' if macro else 'these rows'}.")
        clusters = intervals.renumbered(design.clusters[inputs.questions])
        estimate = Estimate(value)
        problem = why_no_bootstrap(clusters, macro, design.weights)
        if not problem:
            resampled = aggregate.resampled(inputs.table, clusters)
            problem = resampling.why_bootstrap_fails(value, resampled)
            if not problem:
                estimate = resampling.interval(value, resampled)
    metric = as_metric(name, estimate, len(np.unique(inputs.questions)))
    note = f"no interval: {problem}" if problem else ""
    return replace(metric, note=note, kind="macro" if macro else ""), subsets


def _subset_values(name: str, aggregate: Aggregate, inputs: Inputs, scores: QuestionScores) -> list[Metric]:
    metrics = []
    subset_of_row = np.asarray(scores.subsets)[inputs.questions]
    for subset, number in scores.subset_numbers.items():
        rows = subset_of_row == number
        value = aggregate.value(inputs.table[rows]) if rows.any() else math.nan
        n = len(np.unique(inputs.questions[rows]))
        metrics.append(
            Metric(metric=name, value=None if math.isnan(value) else value, n=n, subset=subset, kind="subset")
        )
    return metrics


def paired_test(aggregate: Aggregate, a: Inputs, b: Inputs, clusters: Labels) -> PairedTest | None:
    """A paired bootstrap over the questions that both sides have. None if it cannot be trusted."""
    clusters = intervals.renumbered(clusters)
    value_a, value_b = aggregate.value(a.table), aggregate.value(b.table)
    resampled_a = aggregate.resampled(a.table, clusters[a.questions])
    resampled_b = aggregate.resampled(b.table, clusters[b.questions])
    for value, resampled in ((value_a, resampled_a), (value_b, resampled_b)):
        # A perfect model has the same value in every resample, and may still be compared.
        if not resampling.is_constant(value, resampled) and resampling.why_bootstrap_fails(value, resampled):
            return None
    differences = resampled_b - resampled_a
    difference = resampling.interval(value_b - value_a, differences)
    p_value = resampling.p_value(differences, difference.value, int(clusters.max()) + 1)
    return PairedTest(value_a, value_b, difference, p_value, "bootstrap")
