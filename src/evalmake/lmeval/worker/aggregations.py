"""From the values that lm-eval gives for documents to numbers that our statistics can take."""

import math
from functools import cache
from typing import Any

from evalmake.lmeval.records import Aggregation, MetricInfo, label_of

_KNOWN: dict[str, Aggregation] = {
    "mean": "mean",
    "nanmean": "mean",
    "brier_score": "mean",
    "perplexity": "perplexity",
    "weighted_perplexity": "perplexity",
    "bits_per_byte": "bits_per_byte",
    "f1_score": "f1",
    "matthews_corrcoef": "mcc",
    "bleu": "bleu",
    "chrf": "chrf",
}
"""By the name of the function in `lm_eval.api.metrics`."""


def declared_metrics(task: Any) -> dict[str, MetricInfo]:
    return {
        label_of(metric, ensemble.name): metric_info(task, metric)
        for ensemble in task._filters
        for metric in task.aggregation()
        if metric != "bypass"
    }


def aggregation_of(task: Any, metric: str) -> Any:
    """As in lm-eval, a metric that the task does not declare is a mean."""
    from lm_eval.api.metrics import mean

    return task.aggregation().get(metric, mean)


def metric_info(task: Any, metric: str) -> MetricInfo:
    function = aggregation_of(task, metric)
    aggregation: Aggregation = "custom"
    if getattr(function, "__module__", "") == "lm_eval.api.metrics":
        aggregation = _KNOWN.get(function.__name__, "custom")
    return MetricInfo(aggregation, lower_is_better=task.higher_is_better().get(metric) is False)


def document_value(function: Any, item: Any) -> float | None:
    """One document's part of a mean. `nanmean` leaves out the documents whose value is NaN."""
    value = float(function([item]))
    return None if math.isnan(value) and function.__name__ == "nanmean" else value


def has_counts(aggregation: Aggregation, items: list[Any]) -> bool:
    """Whether `formulas.from_sums` gives lm-eval's figure for these items."""
    if aggregation in ("f1", "mcc"):
        return all(gold in (0, 1) and predicted in (0, 1) for gold, predicted in items)
    if aggregation in ("bleu", "chrf"):
        # With lists of references, lm-eval cuts every list to the length of the shortest in the dataset.
        return all(isinstance(reference, str) and isinstance(reply, str) for reference, reply in items)
    return aggregation in ("perplexity", "bits_per_byte")


def document_counts(aggregation: Aggregation, item: Any) -> list[float]:
    """One document's part of the sums: a cell of the confusion matrix, sacrebleu's counts, or nats and units."""
    if aggregation in ("f1", "mcc"):
        gold, predicted = item
        return [float(cell == 2 * gold + predicted) for cell in range(4)]
    if aggregation in ("bleu", "chrf"):
        reference, reply = item
        [counts] = _sacrebleu_metric(aggregation)._extract_corpus_statistics([reply], [[reference]])
        return list(map(float, counts))
    loglikelihood, units = item if isinstance(item, tuple | list) else (item, 1)
    return [-float(loglikelihood), float(units)]


@cache
def _sacrebleu_metric(aggregation: Aggregation) -> Any:
    from sacrebleu.metrics import BLEU, CHRF

    return BLEU() if aggregation == "bleu" else CHRF()
