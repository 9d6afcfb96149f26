"""What an episode took."""

from pathlib import Path
from typing import ClassVar, Self

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import MetricSpec, Scorer

_METRICS = ("steps", "tool_errors", "tokens", "cost")


class Episode(Scorer, frozen=True, kw_only=True):
    """The agent's `steps`, `tool_errors`, `tokens` and `cost` for each episode. List it after the scorer that decides
    success."""

    needs_target: ClassVar[bool] = False

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if not task.has_episodes():
            raise UserError(f"{where}: `episode` needs the dataset's `environment` or `user`.")
        return self

    def metrics(self) -> list[MetricSpec]:
        return [MetricSpec(name, lower_is_better=True) for name in _METRICS]

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        episode, usage = prediction.episode, prediction.usage
        assert episode
        values = (episode.steps, episode.tool_errors, usage.input_tokens + usage.output_tokens, episode.cost)
        return Score(answer=episode.ended_by, scores=dict(zip(_METRICS, values, strict=True)))


SCORER = Episode
