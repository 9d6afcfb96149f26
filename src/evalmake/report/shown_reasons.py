"""A score row's `reason`, divided into one part for each scorer, and for each verdict of a judge."""

import re
from collections.abc import Iterator

from msgspec import Struct

from evalmake.records import ScoreRow
from evalmake.report.shown_messages import clipped
from evalmake.scoring import reason_wording as wording
from evalmake.scoring.base import Scorer
from evalmake.scoring.reason_wording import pattern_of

_PART_START = r"(?:\A|\n\n)"
_TURN = re.compile(_PART_START + pattern_of(wording.TURN, r"(\d{1,4})"))
_AS_A = pattern_of(wording.AS_A, r"(\S+)")
_NOT_COMPARED = pattern_of(wording.NOT_COMPARED, r"\S+")
_RIVAL = re.compile(f"{_PART_START}(?:{_AS_A}|(?={_NOT_COMPARED}))")
_CRITERION = re.compile(r"^(\w+) (?=\([-+][\d.e+-]+\): (?:met|not met|unreadable)\. )", re.M)
"""A line of the list that a checklist's reason begins with."""
_NOT_JUDGED = re.compile(
    "|".join(pattern_of(each, r"\S+") for each in (wording.RIGHT_BY_RULE, wording.LOOKED_FOR, wording.EPISODE_CUT_OFF))
)
"""How a judge scorer's reason begins if it is not the judge's words."""


class ShownReason(Struct, array_like=True, omit_defaults=True):
    title: str
    text: str
    shared_with: str = ""
    """The rival whose sample has this verdict too, if the two were compared both ways."""


def shown_reasons(row: ScoreRow, scorers: list[Scorer], model: str) -> list[ShownReason]:
    if row.outcome in ("failed", "rejected") or (len(scorers) > 1 and not row.reason_lengths):
        return [ShownReason("Reason", clipped(row.reason))]
    reasons: list[ShownReason] = []
    start = 0
    for scorer, length in zip(scorers, row.reason_lengths or [len(row.reason)], strict=False):
        if not length:
            continue
        text = row.reason[start : start + length]
        start += length + len("\n\n")
        if scorer.name() == "judge":
            reasons += _verdicts(text, scorer, model)
        else:
            reasons.append(ShownReason("Reason" if len(scorers) == 1 else f"Reason from {scorer.name()}", text))
    for reason in reasons:
        reason.text = clipped(reason.text)
    return reasons


def _verdicts(text: str, scorer: Scorer, model: str) -> Iterator[ShownReason]:
    """This undoes how `combine_turns`, `pairwise.grade` and `checklist.grade` join a judge's replies."""
    needs = scorer.needs()
    for turn, of_turn in _turns(text) if scorer.each_turn else [("", text)]:
        title = f"Verdict by {needs.judges[0]}"
        if turn:
            title = f"Turn {turn}: {title}"
        if _NOT_JUDGED.match(of_turn):
            yield ShownReason(f"Turn {turn}: Reason" if turn else "Reason", of_turn)
        elif needs.rivals:
            yield from _pairwise_verdicts(of_turn, title, model)
        else:
            yield from _verdicts_on_criteria(of_turn, title)


def _turns(text: str) -> list[tuple[str, str]]:
    """A judge may itself begin a paragraph with the number of a turn that it has seen. That starts no new part."""
    turns: list[tuple[str, str]] = []
    for turn, words in _sections(_TURN, text):
        if turns and int(turn) <= int(turns[-1][0] or 0):
            current, before = turns.pop()
            turns.append((current, f"{before}\n\n{wording.TURN.format(turn=turn)}{words}"))
        else:
            turns.append((turn, words))
    return turns


def _pairwise_verdicts(text: str, title: str, model: str) -> Iterator[ShownReason]:
    for rival, both_orders in _sections(_RIVAL, text):
        if not rival:
            yield ShownReason("Reason", both_orders)
            continue
        as_a, _, as_b = both_orders.rpartition(f"\n\n{wording.AS_B}")
        yield ShownReason(f"{title}: {model} as A, {rival} as B", as_a)
        yield ShownReason(f"{title}: {rival} as A, {model} as B", as_b, shared_with=rival)


def _verdicts_on_criteria(text: str, title: str) -> Iterator[ShownReason]:
    """A checklist's reason lists the criteria, and then has the judge's words on each. Any other is one verdict."""
    first = _CRITERION.match(text)
    listing_end = text.find("\n\n" + wording.ON_CRITERION.format(criterion=first[1])) if first else -1
    if listing_end < 0:
        yield ShownReason(title, text)
        return
    criteria = dict(_sections(_CRITERION, text[:listing_end]))
    heading = re.compile("\n\n" + pattern_of(wording.ON_CRITERION, f"({'|'.join(criteria)})"))
    for name, verdict in _sections(heading, text[listing_end:]):
        yield ShownReason(f"{title} on {name} {clipped(criteria[name].strip())}", verdict)


def _sections(heading: re.Pattern[str], text: str) -> list[tuple[str, str]]:
    """The text after each heading, with what the heading's group matched. Text before the first heading has no name."""
    pieces = ["", *heading.split(text)]
    return [(name or "", body) for name, body in zip(pieces[::2], pieces[1::2], strict=True) if body]
