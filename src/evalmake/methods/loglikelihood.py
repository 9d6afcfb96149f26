"""The log-likelihood of each choice as the prompt's continuation. Without choices, that of the target."""

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.data.values import as_list
from evalmake.errors import UserError
from evalmake.methods import overall_outcome
from evalmake.models.base import Model, gather_all
from evalmake.records import Prediction, Request, Sample, Usage


def check(task: Task, where: str) -> None:
    task.refuse_keys(["turns", "tools", "functions", "images"], where)
    if task.ending and task.weigh != "text":
        raise UserError(f"{where}.ending: it needs `weigh: text`.")


async def ask(task: Task, sample: Sample, request: Request, model: Model) -> Prediction:
    base_request = Request(messages=request.messages, origin=replace(request.origin, letter=task.weigh == "letter"))
    if sample.ending:
        *before, last = request.messages
        prompts = ([*before, {**last, "content": f"{last['content']} {choice}"}] for choice in sample.choices)
        requests = [replace(base_request, messages=prompt, continuation=f" {sample.ending}") for prompt in prompts]
    else:
        texts = sample.choices or as_list(sample.target)
        requests = [replace(base_request, continuation=f" {text}") for text in texts]
    replies = await gather_all(map(model, requests))
    loglikelihoods = [reply.loglikelihood for reply in replies if reply.loglikelihood is not None]
    all_scored = len(loglikelihoods) == len(replies)
    return Prediction(
        id=sample.id,
        repeat=request.repeat,
        prompt=request.text,
        loglikelihoods=loglikelihoods if all_scored else [],
        greedy=[reply.greedy for reply in replies] if all_scored else [],
        unlisted=[choice for choice, reply in zip(sample.choices, replies, strict=False) if reply.unlisted],
        outcome=overall_outcome(replies),
        usage=sum((reply.usage for reply in replies), Usage()),
    )
