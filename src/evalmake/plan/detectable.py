"""How small a difference a dataset's questions can show, for `evalmake check`."""

import math

from evalmake.files import read_lines
from evalmake.plan.plan import Plan
from evalmake.plan.until import pairs_by_dataset
from evalmake.records import Sample
from evalmake.scoring.primary import primary_so_far
from evalmake.scoring.questions import is_derived
from evalmake.stats.power import POWER, USUAL_DISAGREEMENT, detectable_difference


def detectable_differences(plan: Plan) -> list[str]:
    """A line for each dataset whose primary metric is a mean, and one on the assumptions. The samples must be made."""
    by_name = pairs_by_dataset(plan.config)
    tests = max(1, sum(math.comb(len(pairs), 2) for pairs in by_name.values()))
    lines = [line for name, pairs in by_name.items() if (line := _line(plan, name, *pairs[0], tests))]
    if not lines:
        return []
    correction = f", after the correction for {tests} comparisons" if tests > 1 else ""
    return [
        *lines,
        f"A true difference of that size is found in {POWER:.0%} of runs{correction}. For right-or-wrong scores, this "
        f"takes two models to disagree on {USUAL_DISAGREEMENT:.0%} of the questions. Closer relatives need fewer.",
    ]


def _line(plan: Plan, name: str, model: str, dataset: str, tests: int) -> str:
    scorers = plan.config.scorer_set(model, dataset)
    primary = primary_so_far(scorers)
    if scorers.is_corpus_metric(primary):
        return ""
    questions = 0
    clusters = set()
    for sample in read_lines(plan.results.samples(dataset), Sample):
        questions += sample.rotation == 0
        clusters.add(sample.cluster or (sample.id,))
    size = f"{questions:,} questions"
    if len(clusters) < questions:
        size += f", counted as their {len(clusters):,} clusters,"
    is_right_or_wrong = is_derived(primary) or (primary and primary == scorers.accuracy)
    if not is_right_or_wrong:
        deviations = detectable_difference(len(clusters), 1, tests)
        return f"{name}: {size} can detect {deviations:.2g} standard deviations of the differences on single questions."
    difference = detectable_difference(len(clusters), math.sqrt(USUAL_DISAGREEMENT), tests)
    if difference >= 1:
        return f"{name}: {size} are too few to detect a difference in {primary}."
    return f"{name}: {size} can detect a difference of {difference:.2g} in {primary}."
