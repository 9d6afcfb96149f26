"""The turns of a conversation, each as a sample and a prediction of its own."""

import math
from statistics import fmean

from msgspec.structs import replace

from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.reason_wording import TURN


def turn_samples(sample: Sample) -> list[Sample]:
    """The sample once for each turn. In a conversation, a list of targets holds one for each turn."""
    turns = len(sample.turns) + 1
    if isinstance(sample.target, str) or not sample.turns:
        return [sample] * turns
    if len(sample.target) != turns:
        raise UserError(f"there are {turns} turns, so give one target, or a list with one for each.")
    return [replace(sample, target=target) for target in sample.target]


def at_turn(prediction: Prediction, sample: Sample, turn: int) -> Prediction:
    """The prediction as it stood after this turn of the conversation, counted from 0."""
    if prediction.turn_outcomes:
        prediction = replace(prediction, outcome=prediction.turn_outcomes[turn])
    if turn == len(sample.turns) or isinstance(prediction.prompt, str):
        return prediction
    # The sample's own messages may hold several of the user's, as with few-shot examples in chat format.
    first_question = sum(message["role"] == "user" for message in sample.messages) - 1
    user_places = [place for place, message in enumerate(prediction.prompt) if message["role"] == "user"]
    end = user_places[min(first_question + turn, len(user_places) - 1)] + 1
    *earlier, response = prediction.earlier[: turn + 1]
    metadata = prediction.earlier_metadata[turn] if prediction.earlier_metadata else {}
    prompt = prediction.prompt[:end]
    return replace(prediction, prompt=prompt, response=response, earlier=earlier, tool_calls=[], metadata=metadata)


def combine_turns(turns: list[Score]) -> Score:
    """One score with each metric's mean over the turns, and with each turn's value as `METRIC_turn1` and so on."""
    unjudged = any(turn.unjudged for turn in turns)
    scores: dict[str, float | None] = {}
    if not unjudged:
        for name in dict.fromkeys(name for turn in turns for name in turn.scores):
            known = [value for turn in turns if (value := turn.scores.get(name)) is not None]
            scores[name] = fmean(known) if known else None
    counts = {}
    for name in turns[0].counts:
        columns = zip(*(turn.counts[name] for turn in turns), strict=True)
        counts[name] = [math.fsum(column) for column in columns]
    for number, turn in enumerate(turns, 1):
        scores |= {f"{name}_turn{number}": value for name, value in turn.scores.items()}
        counts |= {f"{name}_turn{number}": sums for name, sums in turn.counts.items()}
    reasons = [TURN.format(turn=number) + turn.reason for number, turn in enumerate(turns, 1) if turn.reason]
    swaps = [swap for turn in turns for swap in turn.swaps]
    return replace(turns[-1], scores=scores, counts=counts, reason="\n\n".join(reasons), unjudged=unjudged, swaps=swaps)
