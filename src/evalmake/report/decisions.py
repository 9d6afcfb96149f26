"""What `until` decided on each dataset, and what that saved, in words."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations

from msgspec import Struct

from evalmake.records import Stopping


class Decision(Struct, frozen=True, kw_only=True):
    dataset: str
    text: str
    savings: str
    requests: int
    of_requests: int
    """Over all models: the replies that were asked for, and those that a full run would ask for."""
    saved: float | None
    """The money, if any of the models or judges has a price."""


class Participant(Struct, frozen=True):
    """One model or variant on a dataset with `until`."""

    dataset: str
    label: str
    stopping: Stopping | None
    """None if it is incomplete."""
    cost_of_a_reply: float | None
    """On average, with its judging."""


def decisions(participants: Iterable[Participant]) -> list[Decision]:
    by_dataset = defaultdict(list)
    for participant in participants:
        by_dataset[participant.dataset].append(participant)
    return [_decision(dataset, members) for dataset, members in by_dataset.items()]


def _decision(dataset: str, members: list[Participant]) -> Decision:
    stops = {each.label: each.stopping for each in members if each.stopping}
    requests = sum(stop.requests for stop in stops.values())
    of_requests = sum(stop.of_requests for stop in stops.values())
    savings = [
        each.cost_of_a_reply * (each.stopping.of_requests - each.stopping.requests)
        for each in members
        if each.stopping and each.cost_of_a_reply is not None
    ]
    saved = sum(savings) if savings else None
    incomplete = [each.label for each in members if not each.stopping]
    return Decision(
        dataset=dataset,
        text=f"No decision, since the results of {_listed(incomplete)} are incomplete." if incomplete else _text(stops),
        savings=_savings(requests, of_requests, saved, all_priced=len(savings) == len(stops)),
        requests=requests,
        of_requests=of_requests,
        saved=saved,
    )


def _savings(requests: int, of_requests: int, saved: float | None, all_priced: bool) -> str:
    if not of_requests:
        return ""
    if requests == of_requests:
        return f"That took all {requests:,} replies, so nothing was saved."
    text = f"That took {requests:,} of {of_requests:,} replies ({requests / of_requests:.1%})"
    if saved is None:
        return f"{text}."
    return f"{text}, and saved about {saved:.4g}{'' if all_priced else ' on the models that have a price'}."


def _text(stops: Mapping[str, Stopping]) -> str:
    goal = next(iter(stops.values())).goal
    return {"best": _best, "ranked": _ranked, "width": _width, "baseline": _baseline}[goal](stops)


def _best(stops: Mapping[str, Stopping]) -> str:
    remaining = {label: stop for label, stop in stops.items() if not stop.worse_than}
    last = max(stops.values(), key=lambda stop: stop.questions)
    after = f"after {last.questions:,} of {last.of:,} questions"
    if len(remaining) == 1:
        return f"{_listed(remaining)} is the best, {after}."
    if remaining and all(stop.settled for stop in remaining.values()):
        return f"{_listed(remaining)} are the best, and equivalent within {last.margin:g}, {after}."
    return f"Not settled by all {last.of:,} questions: {_listed(remaining or stops, 'or')} could be the best."


def _ranked(stops: Mapping[str, Stopping]) -> str:
    def losses_less_wins(label: str) -> int:
        return len(stops[label].worse_than) - sum(label in stop.worse_than for stop in stops.values())

    order = sorted(stops, key=losses_less_wins)
    last = max(stops.values(), key=lambda stop: stop.questions)
    equivalent: list[str] = []
    unsettled: list[str] = []
    for one, other in combinations(order, 2):
        if one in stops[other].worse_than or other in stops[one].worse_than:
            continue
        pairs = equivalent if other in stops[one].equivalent_to else unsettled
        pairs.append(f"{one} and {other}")
    sentences = [f"From best to worst, after {last.questions:,} of {last.of:,} questions: {', '.join(order)}."]
    if equivalent:
        sentences.append(f"Equivalent within {last.margin:g}: {'; '.join(equivalent)}.")
    if unsettled:
        sentences.append(f"Not settled: {'; '.join(unsettled)}.")
    return " ".join(sentences)


def _width(stops: Mapping[str, Stopping]) -> str:
    last = max(stops.values(), key=lambda stop: stop.questions)
    if wider := [label for label, stop in stops.items() if not stop.settled]:
        return f"After all {last.of:,} questions, the interval is still wider than {last.width:g} for {_listed(wider)}."
    return f"Each interval is at most {last.width:g} wide, after {last.questions:,} of {last.of:,} questions."


def _baseline(stops: Mapping[str, Stopping]) -> str:
    sentences = []
    for label, stop in stops.items():
        after = f"after {stop.questions:,} of {stop.of:,} questions"
        if stop.worse_than:
            sentences.append(f"{label} is worse than the baseline by more than {stop.margin:g}, {after}.")
        elif stop.settled:
            sentences.append(f"{label} has not dropped from the baseline by more than {stop.margin:g}, {after}.")
        else:
            sentences.append(f"{label} was asked all {stop.of:,} questions. Run the gate for its ordinary verdict.")
    return " ".join(sentences)


def _listed(labels: Iterable[str], conjunction: str = "and") -> str:
    *others, last = labels
    return f"{', '.join(others)} {conjunction} {last}" if others else last
