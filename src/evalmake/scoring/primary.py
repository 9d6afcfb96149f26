"""A dataset's primary metric. It is listed first in its results, and that is how the report and the gate know it."""

from collections.abc import Collection

from evalmake.errors import UserError, suggest
from evalmake.scoring.base import without_turn
from evalmake.scoring.questions import is_derived
from evalmake.scoring.scorer_set import ScorerSet


def check_primary(scorers: ScorerSet, where: str, targets_read: bool = False) -> None:
    """Refuse a `primary` that the scorers cannot give, as far as their metrics are known before they run."""
    primary = scorers.task.primary
    if primary is None or primary in scorers.names:
        return
    if primary == "bt_rating":
        raise UserError(f"{where}: `bt_rating` has no paired test. Use `win_rate`, from which it is made.")
    if is_derived(primary) and scorers.greedy and scorers.task.repeats > 1:
        raise UserError(f"{where}: a model decodes greedily, so it has no {primary}. Give it a `temperature` above 0.")
    if not scorers.knows_all_metrics():
        return  # A user's function may yet give it.
    if not targets_read and any(scorer.needs_all_targets for scorer in scorers.scorers):
        return  # Some metrics come from the targets. This is checked again when those are read.
    if without_turn(primary) in scorers.names and any(scorer.each_turn for scorer in scorers.scorers):
        return
    raise UserError(f"{where}: the scorers give no metric '{primary}'. {suggest(primary, scorers.names)}")


def primary_so_far(scorers: ScorerSet) -> str:
    """The primary metric. Empty if it comes from a user's function that has not run yet."""
    return scorers.task.primary or next(iter(scorers.names_of_first_scorer()), "")


def primary_first(scorers: ScorerSet, names: Collection[str]) -> list[str]:
    """A scored dataset's metrics, with `primary` in front, or by default the first metric of the first scorer."""
    primary = scorers.task.primary
    if primary is None:
        primary = next((name for name in scorers.names_of_first_scorer() if name in names), None)
    elif primary not in names:
        raise UserError(f"`primary` names '{primary}', which the scorers never gave. {suggest(primary, names)}")
    return sorted(names, key=lambda name: name != primary)
