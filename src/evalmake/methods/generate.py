"""Ask, and keep the text. With `turns` the conversation goes on, and with `functions` the model's calls are run."""

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.models import tools
from evalmake.models.base import Model
from evalmake.records import Prediction, Reply, Request, Sample, ToolCall


async def ask(task: Task, sample: Sample, request: Request, model: Model) -> Prediction:
    if sample.tools or task.functions:
        request = replace(request, tools=[*sample.tools, *tools.schemas(task)])
    request, reply = await _answer(task, request, model)
    replies = [reply]
    for turn, words in enumerate(sample.turns, 1):
        if reply.text:  # With nothing to feed back, the remaining turns go unanswered.
            said = [{"role": "assistant", "content": reply.text}, {"role": "user", "content": words}]
            request = replace(request, messages=request.messages + said, origin=replace(request.origin, turn=turn))
            request, reply = await _answer(task, request, model)
            replies.append(reply)
        else:
            replies.append(Reply(outcome=reply.outcome))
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
    )


async def _answer(task: Task, request: Request, model: Model) -> tuple[Request, Reply]:
    """One turn: the last request, and its reply with the calls and usage of every step."""
    reply = await model(request)
    if not task.functions:
        return request, reply
    calls, usage = list[ToolCall](reply.tool_calls), reply.usage
    for _ in range(task.max_steps - 1):
        if not reply.tool_calls:
            break
        messages = [*request.messages, tools.calling_message(reply)]
        for call in reply.tool_calls:
            result = await model(tools.call_request(call, task, replace(request, messages=messages)))
            messages = [*messages, {"role": "tool", "tool_call_id": call.id, "content": result.text}]
        request = replace(request, messages=messages)
        reply = await model(request)
        calls, usage = calls + reply.tool_calls, usage + reply.usage
    if reply.tool_calls:
        reply = replace(reply, text="", outcome="truncated")
    return request, replace(reply, tool_calls=calls, usage=usage)
