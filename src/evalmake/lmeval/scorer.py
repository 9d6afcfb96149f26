"""The scorer of a dataset with `lm_eval`, as far as it is known before any reply is scored."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from evalmake.lmeval.formulas import from_sums
from evalmake.lmeval.records import Aggregate, Build, MetricInfo
from evalmake.scoring.base import PERPLEXITY, PROPORTION, MetricSpec, Needs, Scorer

_RANGES = {"perplexity": PERPLEXITY, "f1": PROPORTION, "mcc": (-1, 1), "bleu": (0, 100), "chrf": (0, 100)}
_MAX_WORKERS = 4
"""Each worker holds its dataset in memory."""


class LmEvalScorer(Scorer, frozen=True, kw_only=True):
    """It describes the metrics. The scores come from `scores.py`, for the whole dataset at once."""

    needs_target: ClassVar[bool] = False

    declared: dict[str, MetricInfo]
    version: str = ""
    """A digest of the filters and metrics. Results of two versions are not compared."""

    def name(self) -> str:
        return "lm_eval"

    def metrics(self) -> list[MetricSpec]:
        return [
            MetricSpec(label, _RANGES.get(info.aggregation), info.lower_is_better)
            for label, info in self.declared.items()
        ]

    def corpus(self, metric: str, sums: list[float]) -> float:
        return from_sums(self.declared[metric].aggregation, sums)

    def needs(self) -> Needs:
        return Needs(max_datasets=_MAX_WORKERS)


def scorer_of(built: Build) -> LmEvalScorer:
    declared: dict[str, MetricInfo] = {}
    for aggregate in built.headlines():
        for name in aggregate.subtasks:
            for label, info in built.subtasks[name].metrics.items():
                if aggregate.weighted is None or label in aggregate.weighted:
                    declared.setdefault(headline_label(built, aggregate, label), info)
    return LmEvalScorer(declared=declared, version=built.scoring_version)


def recorded_formula(provenance: dict[str, Any], label: str) -> Callable[[list[float]], float]:
    """A corpus metric's formula, for results that are compared without their config."""
    [scorer] = provenance["scorers"]
    return partial(from_sums, scorer["declared"][label]["aggregation"])


def headline_label(built: Build, aggregate: Aggregate, label: str) -> str:
    """Where lm-eval gives no overall score, as for a tag, each part has its own metrics, such as `arc_easy/acc`."""
    return label if len(built.headlines()) == 1 else f"{aggregate.name}/{label}"
