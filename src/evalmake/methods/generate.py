"""The model writes a reply. With `turns` the conversation goes on. `episodes/` adds tools that are run."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.data.new_question import new_question_position
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.methods import overall_outcome
from evalmake.models.base import Model
from evalmake.records import Prediction, Reply, Request, Sample

NO_TEXT = "..."
"""Sent back in place of a blocked or empty reply, since servers refuse an empty message."""


def check(task: Task, where: str) -> None:
    if task.ending:
        raise UserError(f"{where}.ending: it needs `method: loglikelihood`.")


async def ask(task: Task, sample: Sample, request: Request, model: Model) -> Prediction:
    async def take_turn(request: Request) -> tuple[Request, Reply]:
        return request, await reply_to(request, model)

    if sample.tools:
        request = replace(request, tools=sample.tools)
    return await converse(sample, request, take_turn)


async def converse(
    sample: Sample, request: Request, take_turn: Callable[[Request], Awaitable[tuple[Request, Reply]]]
) -> Prediction:
    """`take_turn` returns the model's reply, and the request with any messages that came before that reply."""
    request, reply = await take_turn(request)
    replies = [reply]
    for turn, user_text in enumerate(sample.turns, 1):
        if not reply.text and reply.outcome != "refused":
            # There is no reply to send back, so the remaining turns go unanswered.
            replies.append(Reply(outcome=reply.outcome))
            continue
        exchange = [{"role": "assistant", "content": reply.text or NO_TEXT}, {"role": "user", "content": user_text}]
        request = replace(request, messages=request.messages + exchange, origin=replace(request.origin, turn=turn))
        request, reply = await take_turn(request)
        replies.append(reply)
    earlier_metadata = [reply.metadata for reply in replies[:-1]]
    return Prediction(
        id=sample.id,
        repeat=request.origin.repeat,
        prompt=request.messages,
        response=replies[-1].text,
        reasoning=replies[-1].reasoning,
        earlier=[reply.text for reply in replies[:-1]],
        turn_outcomes=[reply.outcome for reply in replies] if sample.turns else [],
        tool_calls=replies[-1].tool_calls,
        outcome=overall_outcome(replies),
        usage=sum((reply.usage for reply in replies[1:]), replies[0].usage),
        metadata=replies[-1].metadata,
        earlier_metadata=earlier_metadata if any(earlier_metadata) else [],
        row_digest=digest(request.row, request.target_columns) if request.row or request.target_columns else "",
    )


async def reply_to(request: Request, model: Model) -> Reply:
    reply = await model(request)
    cut = request.origin.cut_at_new_question
    if cut == "always" or (cut == "if_base_model" and reply.from_base_model):
        reply = _cut_at_new_question(request, reply)
    return reply


def _cut_at_new_question(request: Request, reply: Reply) -> Reply:
    """The reply is cut when it is read, and not by a stop string, so this applies to stored replies too."""
    end = new_question_position(request.text, reply.text)
    if end is None:
        return reply
    return replace(reply, text=reply.text[:end], outcome="ok" if reply.outcome == "truncated" else reply.outcome)
