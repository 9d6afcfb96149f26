"""A dataset's `until:` key."""

import math
from typing import Literal

from msgspec.structs import replace

from evalmake.config.settings import PositiveFloat, Settings, expand_path
from evalmake.errors import UserError


class Until(Settings, frozen=True, kw_only=True):
    """Under `until:`. Give one of `goal`, `width` and `baseline`. Numbers are in the primary metric's units. See
    docs/stopping-early.md."""

    goal: Literal["best", "ranked", "width", "baseline"] | None = None
    """`best` drops each model once it is shown to be worse than another. `ranked` goes on until every pair's order is
    known."""
    margin: float = 0
    """Two models are equivalent once their difference is shown to be smaller than this. With `baseline`, it is the
    largest drop that is harmless."""
    width: PositiveFloat | None = None
    """Stop each model once its 95% interval is this narrow, from end to end."""
    baseline: str | None = None
    """The results folder of a full run, relative to the working folder. Each model stops once it is known whether its
    score there has dropped by more than `margin`."""
    scale: tuple[float, float] | None = None
    """The primary metric's lowest and highest value, as in `[0, 10]`. Needed where the scorer does not state them, as
    with your own function."""

    @property
    def compares_models(self) -> bool:
        """False if each model stops by its own scores."""
        return self.goal in ("best", "ranked")


def resolve_until(until: Until, where: str) -> Until:
    """The settings with `goal` filled in, or a UserError if they contradict each other."""
    named = [key for key in ("width", "baseline") if getattr(until, key)]
    goals = {until.goal, *named} - {None}
    if len(goals) != 1:
        raise UserError(f"{where}: give one of `goal: best`, `goal: ranked`, `width` and `baseline`.")
    if until.goal in ("width", "baseline") and not named:
        raise UserError(f"{where}.{until.goal} is missing.")
    if not 0 <= until.margin < math.inf:
        raise UserError(f"{where}.margin: expected a positive number, such as 0.01 for one point of accuracy.")
    if until.width and until.margin:
        raise UserError(f"{where}.margin: it applies to comparisons, and `width` makes none. Remove one of them.")
    if until.baseline and not until.margin:
        raise UserError(f"{where}.margin is missing. Give the largest drop that is harmless, as in `margin: 0.02`.")
    if until.scale and not -math.inf < until.scale[0] < until.scale[1] < math.inf:
        raise UserError(f"{where}.scale: give the lowest value and then the highest, as in [0, 10].")
    if until.baseline:
        return replace(until, goal="baseline", baseline=str(expand_path(until.baseline, f"{where}.baseline")))
    return replace(until, goal=until.goal or "width")
