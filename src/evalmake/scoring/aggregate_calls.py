"""Calling a user's `aggregate` function. This runs in a worker."""

import math

import numpy as np

from evalmake.errors import UserError
from evalmake.scoring.scorer_calls import aggregate_arguments
from evalmake.stats.intervals import Floats, Labels
from evalmake.stats.resampling import resampled_rows
from evalmake.workers.loading import finished, load


def call_aggregate(reference: str, table: Floats, required: bool) -> float:
    """An exception means that there is no value, as for AUC on one class, unless a value is `required`."""
    columns = dict(zip(aggregate_arguments(reference), table.T.copy(), strict=True))
    try:
        result = finished(load(reference)(**columns))
    except Exception:
        if required:
            raise
        return math.nan
    if not hasattr(result, "__float__") or np.ndim(result):
        raise UserError(f"it returned {result!r:.100}, and not one number.")
    return float(result) if math.isfinite(result) else math.nan


def call_on_resamples(reference: str, table: Floats, clusters: Labels, seeds: range) -> list[float]:
    return [call_aggregate(reference, table[rows], required=False) for rows in resampled_rows(clusters, seeds)]
