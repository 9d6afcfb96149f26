"""Whether the datasets of a group can be averaged, as far as the config tells."""

from evalmake.errors import UserError
from evalmake.scoring.scorer_set import ScorerSet


def check_group(datasets: dict[str, ScorerSet], where: str) -> None:
    """A group is the mean of each metric that its datasets share. If they share none, their primary ones."""
    first, *others = datasets.values()
    shared = [metric for metric in first.names if all(metric in other.names for other in others)]
    for metric in shared:
        _check_same_range(datasets, metric, where)
    if not shared:
        _check_same_direction(datasets, where)
        _check_proportions(datasets, where)


def _check_same_range(datasets: dict[str, ScorerSet], metric: str, where: str) -> None:
    ranges = {name: bounds for name, scorers in datasets.items() if (bounds := scorers.bounds(metric))}
    if len(set(ranges.values())) > 1:
        listed = " and ".join(f"{low:g} to {high:g} in {name}" for name, (low, high) in ranges.items())
        raise UserError(f"{where}: `{metric}` runs from {listed}, so it has no mean. Use one scale for all.")


def _check_same_direction(datasets: dict[str, ScorerSet], where: str) -> None:
    lower = [name for name, scorers in datasets.items() if _lower_may_be_better(scorers)]
    higher = [name for name in datasets if name not in lower]
    if lower and higher:
        raise UserError(
            f"{where}: lower is better in {lower[0]} and higher is better in {higher[0]}, so they have no mean. "
            "Group them apart, or give each a `primary` metric by which higher is better."
        )


def _lower_may_be_better(scorers: ScorerSet) -> bool:
    if scorers.task.primary:
        return scorers.is_lower_better(scorers.task.primary)
    return scorers.members[0].first_may_be_lower_is_better()


def _check_proportions(datasets: dict[str, ScorerSet], where: str) -> None:
    if not all(scorers.knows_all_metrics() for scorers in datasets.values()):
        return  # A user's function may yet give a metric that the datasets share.
    for name, scorers in datasets.items():
        primary = scorers.task.primary or scorers.names[0]
        if not scorers.may_be_share(primary):
            raise UserError(
                f"{where}: its datasets share no metric, and `{primary}` in {name} is not on a scale of "
                "0 to 1. Group only datasets that share a metric, or whose primary metrics are shares."
            )
