"""`mode: pairwise`: a response against those of its rivals."""

from statistics import fmean
from typing import NamedTuple

from evalmake.models.base import gather_all
from evalmake.records import Prediction, Sample, Score, Swap
from evalmake.scoring.judge.ask import JudgeCall, response_text, transcript
from evalmake.scoring.reason_wording import AS_A, AS_B, NOT_COMPARED
from evalmake.scoring.turns import at_turn


class _Match(NamedTuple):
    """One response against one rival's."""

    win_rate: float | None
    """1 for a win, and None if a verdict could not be read."""
    reason: str = ""
    swap: Swap | None = None


async def grade(call: JudgeCall, ours: Prediction, rivals: list[str], background: dict[str, str]) -> Score:
    """`background` holds the sections that follow the two responses, such as the reference."""
    model = call.context.model
    matches = await gather_all([_match(call, ours, rival, background, model in rivals) for rival in rivals])
    answer = response_text(call.sample, ours) or None
    reason = "\n\n".join(match.reason for match in matches if match.reason)
    win_rates = {}
    for rival, match in zip(rivals, matches, strict=True):
        if match.win_rate is None:
            return Score(answer=answer, scores={}, reason=reason, unjudged=True)
        win_rates[rival] = match.win_rate
    against_others = [win_rate for rival, win_rate in win_rates.items() if rival != model]
    scores = {"win_rate": fmean(against_others or [0.5])}
    if len(win_rates) > 1:
        scores |= {f"win_rate_vs_{rival}": win_rate for rival, win_rate in win_rates.items()}
    return Score(answer=answer, scores=scores, reason=reason, swaps=[match.swap for match in matches if match.swap])


async def _match(call: JudgeCall, ours: Prediction, rival: str, background: dict[str, str], mutual: bool) -> _Match:
    """Our response against one rival's. It is judged once in each order, to cancel position bias.

    `mutual` says that the rival is compared with us too. Our second order is then its first, and is charged to it.
    """
    if rival == call.context.model:
        return _Match(0.5)
    sample = call.sample
    theirs = at_turn(call.context.rival(rival), sample, len(ours.earlier))
    we_replied = bool(response_text(sample, ours))
    they_replied = bool(response_text(sample, theirs))
    if not (we_replied and they_replied):
        win_rate = 0.5 if we_replied == they_replied else float(we_replied)
        return _Match(win_rate, f"{NOT_COMPARED.format(rival=rival)}, since a missing reply loses.")
    as_a = _sections(sample, ours, theirs) | background
    as_b = _sections(sample, theirs, ours) | background
    first, second = await gather_all([call.ask(as_a, turn=0), call.ask(as_b, turn=1, charged=not mutual)])
    reason = f"{AS_A.format(rival=rival)}{first.reason}\n\n{AS_B}{second.reason}"
    if first.value is None or second.value is None:
        return _Match(None, reason)
    # Equal responses can only be told apart by position, so they say nothing about the judge's position bias.
    swap = None if as_a == as_b else _swap(first.value, second.value)
    return _Match((first.value + 1 - second.value) / 2, reason, swap)


def _swap(first: float, second: float) -> Swap:
    """Each verdict is 1 if the response in position A won, 0 if that in B did, and 0.5 for a tie."""
    if first == 1 - second:
        return "same"
    return "position" if first == second else "changed"


def _sections(sample: Sample, a: Prediction, b: Prediction) -> dict[str, str]:
    """In a conversation, each side shows its own earlier replies too."""

    def side(prediction: Prediction) -> str:
        steps = zip(prediction.earlier, sample.turns, strict=False)
        earlier = "".join(f"{said}\n\n[user]\n{asked}\n\n[assistant]\n" for said, asked in steps)
        return earlier + response_text(sample, prediction)

    return {"conversation": transcript(sample.messages), "response-A": side(a), "response-B": side(b)}
