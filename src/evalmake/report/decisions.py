"""What `until` decided on each dataset, and what that saved, in words."""

from collections.abc import Iterable, Mapping
from itertools import combinations

from evalmake.records import Stopping
from evalmake.report.summary import Decision, SummaryEntry, by_dataset


def decisions(entries: Iterable[SummaryEntry]) -> list[Decision]:
    """One for each dataset, given the entries of the datasets that have `until`."""
    return [_decision(dataset, members) for dataset, members in by_dataset(entries).items()]


def _decision(dataset: str, members: list[SummaryEntry]) -> Decision:
    stops = {entry.label: entry.stopping for entry in members if entry.stopping}
    requests = sum(stop.requests for stop in stops.values())
    of_requests = sum(stop.of_requests for stop in stops.values())
    savings = [money for money in map(_money_saved, members) if money is not None]
    saved = sum(savings) if savings else None
    return Decision(
        dataset=dataset,
        text=_text(members, stops),
        savings=_savings(requests, of_requests, saved, all_priced=len(savings) == len(stops)),
        requests=requests,
        of_requests=of_requests,
        saved=saved,
    )


def _money_saved(entry: SummaryEntry) -> float | None:
    """What the replies that were not asked for would have cost, with their judging. None if nothing has a price."""
    stop = entry.stopping
    if not stop:
        return None
    # The model also answered what was in flight at the stop. Judges saw only the scored replies.
    scored = sum(entry.primary.outcomes.values())
    costs_of_a_reply = [
        spent.cost / (scored if spent.judge else stop.requests) for spent in entry.spending if spent.cost is not None
    ]
    return sum(costs_of_a_reply) * (stop.of_requests - stop.requests) if costs_of_a_reply else None


def _savings(requests: int, of_requests: int, saved: float | None, all_priced: bool) -> str:
    if not of_requests:
        return ""
    if requests == of_requests:
        return f"That took all {requests:,} replies, so nothing was saved."
    text = f"That took {requests:,} of {of_requests:,} replies ({requests / of_requests:.1%})"
    if saved is None:
        return f"{text}."
    return f"{text}, and saved about {saved:.4g}{'' if all_priced else ' on the models that have a price'}."


def _text(members: list[SummaryEntry], stops: Mapping[str, Stopping]) -> str:
    if incomplete := [entry.label for entry in members if entry.label not in stops]:
        return f"No decision, since the results of {_listed(incomplete)} are incomplete."
    goal = next(iter(stops.values())).goal
    if goal == "ranked":
        return _ranked({entry.label: stops[entry.label] for entry in sorted(members, key=_best_first)})
    return {"best": _best, "width": _width, "baseline": _baseline}[goal](stops)


def _best_first(entry: SummaryEntry) -> float:
    """A sort key on the primary score."""
    primary = entry.primary
    value = primary.value or 0
    return value if primary.lower_is_better else -value


def _best(stops: Mapping[str, Stopping]) -> str:
    remaining = {label: stop for label, stop in stops.items() if not stop.worse_than}
    last = _last(stops)
    if len(remaining) == 1:
        return f"{_listed(remaining)} is the best, {_after(last)}."
    if remaining and all(stop.settled for stop in remaining.values()):
        return f"{_listed(remaining)} are the best, and equivalent within {last.margin:g}, {_after(last)}."
    return f"Not settled by all {last.of:,} questions: {_listed(remaining or stops, 'or')} could be the best."


def _ranked(stops: Mapping[str, Stopping]) -> str:
    """Models with as many wins and losses as each other stay in the order of `stops`."""

    def losses_less_wins(label: str) -> int:
        return len(stops[label].worse_than) - sum(label in stop.worse_than for stop in stops.values())

    order = sorted(stops, key=losses_less_wins)
    last = _last(stops)
    equivalent: list[str] = []
    unsettled: list[str] = []
    for one, other in combinations(order, 2):
        if one in stops[other].worse_than or other in stops[one].worse_than:
            continue
        pairs = equivalent if other in stops[one].equivalent_to else unsettled
        pairs.append(f"{one} and {other}")
    sentences = [f"From best to worst, {_after(last)}: {', '.join(order)}."]
    if equivalent:
        sentences.append(f"Equivalent within {last.margin:g}: {'; '.join(equivalent)}.")
    if unsettled:
        sentences.append(f"Not settled: {'; '.join(unsettled)}.")
    return " ".join(sentences)


def _width(stops: Mapping[str, Stopping]) -> str:
    last = _last(stops)
    if wider := [label for label, stop in stops.items() if not stop.settled]:
        return f"After all {last.of:,} questions, the interval is still wider than {last.width:g} for {_listed(wider)}."
    return f"Each interval is at most {last.width:g} wide, {_after(last)}."


def _baseline(stops: Mapping[str, Stopping]) -> str:
    sentences = []
    for label, stop in stops.items():
        after = _after(stop)
        if stop.worse_than:
            sentences.append(f"{label} is worse than the baseline by more than {stop.margin:g}, {after}.")
        elif stop.settled:
            sentences.append(f"{label} has not dropped from the baseline by more than {stop.margin:g}, {after}.")
        else:
            sentences.append(f"{label} was asked all {stop.of:,} questions. Run the gate for its ordinary verdict.")
    return " ".join(sentences)


def _last(stops: Mapping[str, Stopping]) -> Stopping:
    return max(stops.values(), key=lambda stop: stop.questions)


def _after(stop: Stopping) -> str:
    return f"after {stop.questions:,} of {stop.of:,} questions"


def _listed(labels: Iterable[str], conjunction: str = "and") -> str:
    *others, last = labels
    return f"{', '.join(others)} {conjunction} {last}" if others else last
