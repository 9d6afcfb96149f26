"""The request parameters that the engine understands, under the names that OpenAI-compatible servers use."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from evalmake.config.settings import PositiveFloat, PositiveInt, Proportion, Settings, parse


class SamplingParams(Settings, frozen=True, kw_only=True):
    max_tokens: PositiveInt = 2048
    stop: str | list[str] = []
    temperature: Annotated[float, Meta(ge=0)] = 1
    top_p: Annotated[float, Meta(gt=0, le=1)] = 1
    top_k: Annotated[int, Meta(ge=-1)] = 0
    min_p: Proportion = 0
    repetition_penalty: PositiveFloat = 1
    presence_penalty: float = 0
    frequency_penalty: float = 0
    seed: int = 0
    chat_template_kwargs: dict[str, Any] = {}

    def for_sampler(self) -> tuple[float, ...]:
        """Sequences that agree in these are sampled together."""
        penalties = (self.repetition_penalty, self.presence_penalty, self.frequency_penalty)
        return self.temperature, self.top_k, self.top_p, self.min_p, *penalties


def parse_params(raw: Mapping[str, Any], where: str) -> SamplingParams:
    given = {key: value for key, value in raw.items() if value is not None}
    if "max_completion_tokens" in given:
        given["max_tokens"] = given.pop("max_completion_tokens")
    return parse(SamplingParams, given, where)
