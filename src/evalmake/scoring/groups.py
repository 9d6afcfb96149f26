"""Whether the datasets of a group can be averaged, as far as the config tells."""

from evalmake.errors import UserError
from evalmake.scoring.scorer_set import ScorerSet


def check_group(members: dict[str, ScorerSet], where: str) -> None:
    """A group is the mean of each metric that its datasets share, or else of their first metrics."""
    cards = list(members.values())
    shared = [name for name in cards[0].names if all(name in card.names for card in cards)]
    for metric in shared:
        scales = {dataset: bounds for dataset, card in members.items() if (bounds := card.bounds(metric))}
        if len(set(scales.values())) > 1:
            listed = " and ".join(f"{low:g} to {high:g} in {dataset}" for dataset, (low, high) in scales.items())
            raise UserError(f"{where}: `{metric}` runs from {listed}, so it has no mean. Use one scale for all.")
    if shared:
        return

    lower = [dataset for dataset, card in members.items() if _first_may_be_better_low(card)]
    if higher := [dataset for dataset in members if lower and dataset not in lower]:
        raise UserError(
            f"{where}: lower is better in {lower[0]} and higher is better in {higher[0]}, so they have no mean. "
            "Group them apart, or list first in each `scorer` one by which higher is better."
        )
    if all(scorer.metrics() for card in cards for scorer in card.scorers):
        for dataset, card in members.items():
            if card.bounds(card.names[0]) not in (None, (0, 1)):
                raise UserError(
                    f"{where}: its datasets share no metric, and `{card.names[0]}` in {dataset} is not on a scale of "
                    "0 to 1. Group only datasets that share a metric, or whose first metrics are shares."
                )


def _first_may_be_better_low(card: ScorerSet) -> bool:
    """A user's function names its metrics only when it runs, so any that it lists as better low may be its first."""
    scorer = card.scorers[0]
    if metrics := scorer.metrics():
        return metrics[0] in scorer.better_low(metrics)
    return bool(getattr(scorer, "lower_is_better", ()))
