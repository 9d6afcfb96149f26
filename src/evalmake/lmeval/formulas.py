"""lm-eval's aggregations that can be computed from sums over documents. Those get intervals and paired tests."""

import math

from evalmake.lmeval.records import Aggregation
from evalmake.scoring.scorers.bleu import Bleu
from evalmake.scoring.scorers.chrf import Chrf
from evalmake.scoring.scorers.perplexity import Perplexity


def from_sums(aggregation: Aggregation, sums: list[float]) -> float:
    """`worker/aggregations.py` says what is summed."""
    match aggregation:
        case "perplexity" | "bits_per_byte":
            return Perplexity().corpus(aggregation, sums)
        case "f1":
            return _f1(*sums)
        case "mcc":
            return _matthews_correlation(*sums)
        case "bleu":
            return Bleu().corpus(aggregation, sums)
        case _:
            return Chrf().corpus(aggregation, sums)


def _f1(true_negative: float, false_positive: float, false_negative: float, true_positive: float) -> float:
    total = 2 * true_positive + false_positive + false_negative
    return 2 * true_positive / total if total else 0.0


def _matthews_correlation(
    true_negative: float, false_positive: float, false_negative: float, true_positive: float
) -> float:
    predicted = (true_positive + false_positive) * (true_negative + false_negative)
    actual = (true_positive + false_negative) * (true_negative + false_positive)
    if predicted * actual <= 0:
        return 0.0
    return (true_positive * true_negative - false_positive * false_negative) / math.sqrt(predicted * actual)
