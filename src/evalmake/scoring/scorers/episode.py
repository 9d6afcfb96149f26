"""The steps, tool errors, tokens and cost of an episode."""

import math
from pathlib import Path
from typing import ClassVar, Literal, Self

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import MetricSpec, Scorer, TextSpan


class Episode(Scorer, frozen=True, kw_only=True):
    """What each episode took. List it after the scorer that decides success."""

    needs_target: ClassVar[bool] = False

    measures: tuple[Literal["steps", "tool_errors", "tokens", "cost"], ...] = ("steps", "tool_errors")
    """Its metrics. `tokens` and `cost` are the agent's own, and `cost` needs its `price`."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if not task.has_episodes():
            raise UserError(f"{where}: `episode` needs the dataset's `environment` or `user`.")
        return self

    def metrics(self) -> list[MetricSpec]:
        return [MetricSpec(name, range=(0, math.inf), lower_is_better=True) for name in self.measures]

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        return []  # The answer is how the episode ended.

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        episode = prediction.episode
        usage = prediction.usage
        assert episode
        values = {
            "steps": episode.steps,
            "tool_errors": episode.tool_errors,
            "tokens": usage.input_tokens + usage.output_tokens or None,  # Not every back end counts them.
            "cost": episode.cost,
        }
        return Score(answer=episode.ended_by, scores={name: values[name] for name in self.measures})


SCORER = Episode
