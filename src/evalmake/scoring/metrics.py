"""Making the `Metric` records of a summary."""

from msgspec.structs import replace

from evalmake.records import Metric
from evalmake.stats.intervals import Estimate


def as_metric(name: str, estimate: Estimate, n: int, outcomes: dict[str, int] | None = None) -> Metric:
    return Metric(
        metric=name,
        value=estimate.value,
        stderr=estimate.stderr,
        ci_low=estimate.low,
        ci_high=estimate.high,
        n=n,
        outcomes=outcomes or {},
    )


def with_notes(metric: Metric, *notes: str) -> Metric:
    """The notes go before any that the metric has. Empty ones are left out."""
    return replace(metric, note=", ".join(filter(None, [*notes, metric.note])))
