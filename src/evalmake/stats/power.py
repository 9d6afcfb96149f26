"""How many questions a comparison needs, by the normal approximation."""

import math
from statistics import NormalDist

from evalmake.stats import ALPHA

POWER = 0.8
USUAL_DISAGREEMENT = 0.25
"""The share of questions that only one of two models is taken to get right, before any is asked."""


def _standard_errors_needed(tests: int) -> float:
    """A difference of this many standard errors is found with `POWER`, at the level `ALPHA` over all the tests."""
    normal = NormalDist()
    return normal.inv_cdf(1 - ALPHA / 2 / tests) + normal.inv_cdf(POWER)


def detectable_difference(questions: int, deviation: float, tests: int = 1) -> float:
    """`deviation` is the standard deviation of the two models' difference on one question."""
    return _standard_errors_needed(tests) * deviation / math.sqrt(questions)


def questions_needed(questions: int, difference: float, standard_error: float, tests: int = 1) -> int:
    """The questions in all that would show a difference, if it is as large as it was measured on `questions`."""
    return math.ceil(questions * (_standard_errors_needed(tests) * standard_error / difference) ** 2)
