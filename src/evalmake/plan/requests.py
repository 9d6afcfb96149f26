"""From a sample to its first request: the parameters, the system prompt and the repeat number."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from evalmake import methods, plugins
from evalmake.config.task import Task
from evalmake.files import digest
from evalmake.models.application import Application
from evalmake.models.base import Backend, Model, Override
from evalmake.models.money import LENGTH_LIMITS
from evalmake.plan.columns import column_taker
from evalmake.records import Message, Origin, Prediction, Request, Sample
from evalmake.store.journals import key_of
from evalmake.store.lookup import asks_for_greedy

_REPEATS_PER_DUPLICATE = 2048
"""This is a constant, so that raising `repeats` keeps the stored replies of duplicate rows."""


def model_settings(model: Backend, dataset: str) -> Override:
    """The system prompt and parameters that a model sets for a dataset, with its `overrides` applied."""
    override = model.overrides.get(dataset, Override())
    system = model.system if override.system is None else override.system
    return Override(system=system, params=model.params | override.params)


def blank_request(model: Backend, dataset: str, params: dict[str, Any], repeats: int) -> Request:
    """A request with the parameters that all of a dataset's requests share. `params` are the dataset's own."""
    params = params | model_settings(model, dataset).params
    defaults = {}
    if "temperature" not in params:
        defaults["temperature"] = 0 if repeats == 1 else 1
    return Request(params={key: value for key, value in params.items() if value is not None}, defaults=defaults)


def request_kind(model: Backend, dataset: str, task: Task) -> str:
    """A digest that is equal for any two datasets that could send a model the same request."""
    system = model_settings(model, dataset).system
    if system is None:
        system = task.system
    if not task.generates():
        return digest("", system or "")
    blank = blank_request(model, dataset, task.params, task.repeats)
    # One reply can serve requests with different length limits.
    params = {name: value for name, value in blank.params.items() if name not in LENGTH_LIMITS}
    return digest(key_of(replace(blank, params=params)), system or "")


def is_greedy(model: Backend, dataset: str, task: Task) -> bool:
    """Whether equal requests get equal replies. Replayed ones may have been sampled, unless `params` say otherwise."""
    if not task.generates():
        return True
    blank = blank_request(model, dataset, task.params, task.repeats)
    params = blank.defaults | blank.params if model.stored else blank.params
    if isinstance(model, Application):
        return params.get("temperature") == 0  # Its `top_k` is as likely to count documents as tokens.
    return asks_for_greedy(params)


def request_maker(model: Backend, dataset: str, task: Task) -> Callable[[Sample, int], Request]:
    """A function from a sample and its repeat number to the first request. Call it in the dataset's order.

    When sampling, a row that repeats an earlier row's prompt gets a higher `Request.repeat`, and so its own reply.
    """
    blank = blank_request(model, dataset, task.params, task.repeats)
    is_sampling = not is_greedy(model, dataset, task)
    has_own_stop = "stop" in task.params | model_settings(model, dataset).params
    needs_default_stop = model.may_be_base_model() and not has_own_stop
    take_columns = column_taker(model, task)
    times_seen = Counter[int]()

    def make_request(sample: Sample, repeat: int) -> Request:
        messages = with_system(sample.messages, model, dataset)
        origin = Origin(dataset, sample.id, repeat=repeat, rotation=sample.rotation)
        defaults = blank.defaults
        if needs_default_stop and sample.stop:
            defaults = defaults | {"stop": sample.stop}
        elif needs_default_stop:
            # A local model may turn out to have a chat template.
            origin = replace(origin, cut_at_new_question="always" if model.remote else "if_base_model")
        request = take_columns(blank, sample.row) if take_columns else blank
        if task.user and task.user.opens:
            request = replace(request, episode=str(sample.id))  # Every sample has the same prompt: a greeting.
        if is_sampling:
            asked = (messages, sample.tools, repeat, request.row, request.target_columns, request.episode)
            prompt = hash(msgspec.json.encode(asked))
            repeat += times_seen[prompt] * max(_REPEATS_PER_DUPLICATE, task.repeats)
            times_seen[prompt] += 1
        return replace(request, messages=messages, defaults=defaults, repeat=repeat, origin=origin)

    return make_request


def method_for(
    model: Backend, dataset: str, task: Task
) -> Callable[[Task, Sample, Request, Model], Awaitable[Prediction]]:
    """The `ask` function of the dataset's method."""
    if task.lm_eval:
        from evalmake.lmeval.asking import LmEvalMethod

        return LmEvalMethod(model, model_settings(model, dataset)).ask
    return plugins.find(methods, task.method, dataset).ask  # type: ignore[no-any-return]


def with_system(messages: list[Message], model: Backend, dataset: str) -> list[Message]:
    """A sample's messages with the model's own system prompt, if it sets one. An empty one removes the dataset's."""
    if model.system is None and dataset not in model.overrides:
        return messages  # A shortcut, since this runs for every request.
    system = model_settings(model, dataset).system
    if system is None:
        return messages
    others = [message for message in messages if message["role"] != "system"]
    return [{"role": "system", "content": system}, *others] if system else others
