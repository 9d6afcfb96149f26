"""lm-eval's aggregations that can be computed from sums over documents. Those get intervals and paired tests."""

import math
from functools import cache
from typing import Any

from evalmake.lmeval.records import Aggregation

_MAX_EXPONENT = math.log(1e100)
"""A perplexity is capped, since JSON has no infinity."""


def from_sums(aggregation: Aggregation, sums: list[float]) -> float:
    """`worker/aggregations.py` says what is summed."""
    match aggregation:
        case "perplexity":
            nats, units = sums
            return math.exp(min(nats / units, _MAX_EXPONENT))
        case "bits_per_byte":
            nats, units = sums
            return nats / units / math.log(2)
        case "f1":
            return _f1(*sums)
        case "mcc":
            return _matthews_correlation(*sums)
        case "bleu":
            # sacrebleu needs integer lengths, but a weighted sum is a fraction. Only their ratio is used.
            lengths = [round(length * 10**6) for length in sums[:2]]
            return float(sacrebleu_metric("bleu").compute_bleu(sums[2:6], sums[6:], *lengths, "exp").score)
        case _:
            return float(sacrebleu_metric("chrf")._compute_score_from_stats(sums).score)


@cache
def sacrebleu_metric(aggregation: Aggregation) -> Any:
    from sacrebleu.metrics import BLEU, CHRF

    return BLEU() if aggregation == "bleu" else CHRF()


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
