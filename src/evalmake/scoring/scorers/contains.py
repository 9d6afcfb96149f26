"""The answer is somewhere in the reply."""

import regex

from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import targets, verdict
from evalmake.scoring.extract.sentences import WINDOW, first_sentence
from evalmake.scoring.extract.text import UNSPACED, literal, normal, stated_parts
from evalmake.scoring.scorers.exact import Exact

# Korean has spaces, but joins its particles to the word before them.
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}\p{{Hangul}}]]"
_INSIDE = regex.compile(
    rf"(?<={_LETTER}){_LETTER} | (?<=\d)[.,]\d | (?<=\d[.,]|(?<!\w)[-−.])\d",
    regex.V1 | regex.X,
)
"""A place within a word or a number."""


class Contains(Exact, frozen=True, kw_only=True):
    """The reply holds a target as whole words: 35 is not in 135, nor "no" in "know"."""

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        said, marked = self.said(sample, prediction, any_key=False)
        reply, *golds = (literal(text, self.normalize) for text in [said, *targets(sample)])
        found = next((gold for gold in golds if _holds(reply, gold)), None)
        inferred = found is not None and not marked and not self._states(said, found)
        return verdict(found or reply or None, bool(found), inferred)

    def _states(self, reply: str, gold: str) -> bool:
        """Whether the reply opens with the target alone, or says that it is the answer."""
        if normal(first_sentence(reply[:WINDOW]).rstrip("!"), self.normalize, [gold]) == gold:
            return True
        stated = any(_holds(literal(part, self.normalize), gold) for part in stated_parts(reply))
        return stated or normal(reply, self.normalize, [gold]) == gold


def _holds(reply: str, gold: str) -> bool:
    at = -1
    while (at := reply.find(gold, at + 1)) >= 0:
        if not _INSIDE.match(reply, at) and not _INSIDE.match(reply, at + len(gold)):
            return True
    return False


SCORER = Contains
