"""The model writes a reply. With `turns` the conversation goes on, and with `functions` its tool calls are run."""

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.data.new_question import new_question_position
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.models import tools
from evalmake.models.base import Model
from evalmake.records import Prediction, Reply, Request, Sample

_BLOCKED = "..."
"""Stands in the conversation for a reply that a content filter blocked, since servers refuse an empty message."""


def check(task: Task, where: str) -> None:
    if task.ending:
        raise UserError(f"{where}.ending: it needs `method: loglikelihood`.")


async def ask(task: Task, sample: Sample, request: Request, model: Model) -> Prediction:
    if sample.tools or task.functions:
        request = replace(request, tools=[*sample.tools, *tools.schemas(task)])
    request, reply = await _take_turn(task, request, model)
    replies = [reply]
    for turn, user_text in enumerate(sample.turns, 1):
        if not reply.text and reply.outcome != "refused":
            # There is no reply to send back, so the remaining turns go unanswered.
            replies.append(Reply(outcome=reply.outcome))
            continue
        exchange = [{"role": "assistant", "content": reply.text or _BLOCKED}, {"role": "user", "content": user_text}]
        request = replace(request, messages=request.messages + exchange, origin=replace(request.origin, turn=turn))
        request, reply = await _take_turn(task, request, model)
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
        outcome=next((reply.outcome for reply in replies if reply.outcome != "ok"), "ok"),
        usage=sum((reply.usage for reply in replies[1:]), replies[0].usage),
        metadata=replies[-1].metadata,
        earlier_metadata=earlier_metadata if any(earlier_metadata) else [],
        row_digest=digest(request.row, request.target_columns) if request.row or request.target_columns else "",
    )


async def _take_turn(task: Task, request: Request, model: Model) -> tuple[Request, Reply]:
    """Ask, and run tool calls until the model answers.

    Returns the last request, and its reply with the tool calls and the usage of all steps.
    """
    reply = await model(request)
    cut = request.origin.cut_at_new_question
    if cut == "always" or (cut == "if_base_model" and reply.from_base_model):
        reply = _cut_at_new_question(request, reply)
    if not task.functions:
        return request, reply
    calls = list(reply.tool_calls)
    usage = reply.usage
    for _ in range(task.max_steps - 1):
        if not reply.tool_calls:
            break
        messages = [*request.messages, tools.calling_message(reply)]
        for call in reply.tool_calls:
            result = await model(tools.call_request(call, task, replace(request, messages=messages)))
            messages = [*messages, {"role": "tool", "tool_call_id": call.id, "content": result.text}]
        request = replace(request, messages=messages)
        reply = await model(request)
        calls += reply.tool_calls
        usage += reply.usage
    if reply.tool_calls:
        reply = replace(reply, text="", outcome="truncated")
    return request, replace(reply, tool_calls=calls, usage=usage)


def _cut_at_new_question(request: Request, reply: Reply) -> Reply:
    """The request is unchanged, so this also mends replies that are already stored."""
    end = new_question_position(request.text, reply.text)
    if end is None:
        return reply
    return replace(reply, text=reply.text[:end], outcome="ok" if reply.outcome == "truncated" else reply.outcome)
