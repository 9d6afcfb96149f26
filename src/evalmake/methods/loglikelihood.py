"""Weigh each choice as the prompt's continuation. Without choices, weigh the target."""

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.models.base import Model, gather_all
from evalmake.records import Prediction, Request, Sample, Usage


async def ask(task: Task, sample: Sample, request: Request, model: Model) -> Prediction:
    blank = Request(messages=request.messages, origin=replace(request.origin, letter=task.weigh == "letter"))
    if sample.ending:
        *before, last = request.messages
        filled = ([*before, {**last, "content": f"{last['content']} {choice}"}] for choice in sample.choices)
        requests = [replace(blank, messages=messages, continuation=f" {sample.ending}") for messages in filled]
    else:
        texts = sample.choices or ([sample.target] if isinstance(sample.target, str) else sample.target)
        requests = [replace(blank, continuation=f" {text}") for text in texts]
    replies = await gather_all(map(model, requests))
    weighed = [reply.loglikelihood for reply in replies if reply.loglikelihood is not None]
    whole = len(weighed) == len(replies)
    return Prediction(
        id=sample.id,
        repeat=request.repeat,
        prompt=request.text,
        loglikelihoods=weighed if whole else [],
        greedy=[reply.greedy for reply in replies if whole],
        unlisted=[choice for choice, reply in zip(sample.choices, replies, strict=False) if reply.unlisted],
        outcome=next((reply.outcome for reply in replies if reply.outcome != "ok"), "ok"),
        usage=sum((reply.usage for reply in replies), Usage()),
    )
