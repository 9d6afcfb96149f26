"""The log-likelihood of the whole prompt, taken as a document."""

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.models.base import Failed, Model, Rejected
from evalmake.records import Prediction, Reply, Request, Sample


def check(task: Task, where: str) -> None:
    task.refuse_keys(["turns", "tools", "functions", "images", "system", "intro", "messages", "choices"], where)
    if task.examples.count:
        raise UserError(f"{where}.shots: `method: perplexity` takes `prompt` alone as the document.")


async def ask(task: Task, sample: Sample, request: Request, model: Model) -> Prediction:
    document = sample.messages[-1]["content"]
    try:
        reply = await model(Request(continuation=document, rolling=True, origin=request.origin))
    except Rejected as error:
        raise Failed(f"the document was rejected, and a perplexity without it would mislead. {error}") from None
    return Prediction(
        id=sample.id,
        repeat=request.repeat,
        prompt=document,
        loglikelihoods=[document_loglikelihood(reply)],
        outcome=reply.outcome,
        usage=reply.usage,
    )


def document_loglikelihood(reply: Reply) -> float:
    if reply.loglikelihood is None:
        raise Failed(f"the document was not scored ({reply.outcome}), and a perplexity without it would mislead")
    return reply.loglikelihood
