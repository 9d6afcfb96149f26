"""The paired test of a metric that a user's `aggregate` function computes."""

import math
from contextlib import closing, suppress

from evalmake.errors import UserError
from evalmake.report.score_table import ScoreTable
from evalmake.scoring.whole_dataset import Aggregate, Inputs, paired_test
from evalmake.stats.intervals import Labels
from evalmake.stats.paired import PairedTest


def aggregate_test(
    metric: str, a: ScoreTable, b: ScoreTable, in_a: Labels, in_b: Labels, clusters: Labels, known: dict[str, Aggregate]
) -> PairedTest | None:
    """None if the test is not sound, or if the function is gone, fails or has changed since B was scored.

    `known` has the function of each metric that an earlier pair has tested, with its results.
    """
    inputs_a, inputs_b = Inputs.of(a, metric), Inputs.of(b, metric)
    provenance = b.entry.provenance
    options = provenance["scorers"][provenance["aggregates"][metric]]
    reported = b.entry.metric(metric)
    if not reported or reported.value is None:
        return None
    with suppress(UserError), closing(known.setdefault(metric, Aggregate(options))) as aggregate:
        if math.isclose(aggregate.value(inputs_b.table), reported.value, abs_tol=1e-12):
            return paired_test(aggregate, inputs_a.among(in_a), inputs_b.among(in_b), clusters)
    return None
