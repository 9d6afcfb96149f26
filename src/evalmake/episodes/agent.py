"""The loop of one episode: the model replies, its calls are run, and it replies again."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.environments.base import Environment, Observation
from evalmake.episodes.user import SimulatedUser
from evalmake.files import digest
from evalmake.methods import generate
from evalmake.models.base import Model
from evalmake.models.money import Price
from evalmake.models.tools import calling_message
from evalmake.records import (
    Episode,
    Message,
    Prediction,
    Reply,
    Request,
    Sample,
    ToolCall,
    Usage,
    with_system_first,
    words_of,
)

RunCall = Callable[[ToolCall, Request], Awaitable[Observation]]
"""Runs a tool call. The request holds the conversation that leads up to the call."""
MakeUser = Callable[[str], SimulatedUser]
"""Makes a simulated user from its brief."""


class Agent:
    def __init__(
        self, task: Task, model: Model, price: Price | None, environment: Environment, run_call: RunCall | None = None
    ) -> None:
        self._task = task
        self._model = model
        self._price = price
        self._environment = environment
        self._run_call: RunCall = run_call or (lambda call, request: environment.call(call))
        self._user: SimulatedUser | None = None
        self._steps = 0
        self._tool_errors = 0
        self._usage = Usage()
        self._ended_by = ""

    async def play(self, sample: Sample, request: Request, make_user: MakeUser | None) -> Prediction:
        opening = await self._environment.start()
        messages = with_system_first(opening.system, request.messages)
        if make_user:
            self._user = make_user(sample.brief or opening.brief)
            messages = await self._open_conversation(self._user, messages)
        request = replace(request, messages=messages, tools=[*sample.tools, *opening.tools])
        prediction = await generate.converse(sample, request, self._take_turn)
        state = await self._environment.state()
        if not self._task.has_episodes():
            return prediction
        episode = Episode(
            state=state,
            steps=self._steps,
            tool_errors=self._tool_errors,
            cost=self._price.of(self._usage) if self._price else None,
            ended_by=self._ended_by or "agent",
            user_usage=self._user.usage if self._user else Usage(),
        )
        return replace(prediction, episode=episode, row_digest=digest(prediction.row_digest, sample.row))

    async def _open_conversation(self, user: SimulatedUser, messages: list[Message]) -> list[Message]:
        prompt = words_of(messages[-1])
        if self._task.user and self._task.user.opens:
            return [*messages[:-1], {"role": "user", "content": await user.answer(prompt)}]
        user.has_opened_with(prompt)
        return messages

    async def _take_turn(self, request: Request) -> tuple[Request, Reply]:
        """Returns the conversation so far, and the last reply with the tool calls and the usage of all steps."""
        calls: list[ToolCall] = []
        usage = Usage()
        steps = 0
        reply = Reply()
        while self._ended_by not in ("environment", "user"):
            if limit := self._limit_reached(steps):
                self._ended_by = limit
                reply = replace(reply, text="", outcome="truncated")
                break
            reply = await self._ask(request)
            steps += 1
            calls += reply.tool_calls
            usage += reply.usage
            if not reply.tool_calls:
                exchange = await self._hear(reply)
                if not exchange:
                    break
                request = replace(request, messages=request.messages + exchange)
            elif self._task.has_episodes() or steps < self._task.max_steps:
                # Without an environment, a result matters only if the model may reply to it.
                request = await self._run_calls(request, reply)
        return request, replace(reply, tool_calls=calls, usage=usage)

    def _limit_reached(self, steps: int) -> str:
        """The key of the limit that allows no further reply, if there is one."""
        task = self._task
        usage = self._usage
        if steps >= task.max_steps:
            return "max_steps"
        if task.max_episode_tokens and usage.input_tokens + usage.output_tokens >= task.max_episode_tokens:
            return "max_episode_tokens"
        if task.max_episode_cost and self._price and self._price.of(usage) >= task.max_episode_cost:
            return "max_episode_cost"
        return ""

    async def _ask(self, request: Request) -> Reply:
        if self._task.has_episodes():
            request = replace(request, origin=replace(request.origin, turn=self._steps, in_episode=True))
        reply = await generate.reply_to(request, self._model)
        self._steps += 1
        self._usage += reply.usage
        return reply

    async def _run_calls(self, request: Request, reply: Reply) -> Request:
        request = replace(request, messages=[*request.messages, calling_message(reply)])
        for call in reply.tool_calls:
            result = await self._run_call(call, request)
            self._tool_errors += result.is_error
            message = {"role": "tool", "tool_call_id": call.id, "content": result.text}
            request = replace(request, messages=[*request.messages, message])
            if result.done:
                self._ended_by = "environment"
                break
        return request

    async def _hear(self, reply: Reply) -> list[Message]:
        """Pass a reply to the environment or the user. Returns it with their answer, or nothing if neither answers."""
        if reply.outcome != "ok" or not self._task.has_episodes():
            return []
        heard = await self._environment.hear(reply.text)
        said = reply.text or generate.NO_TEXT
        answer = heard.text
        if heard.done:
            self._ended_by = "environment"
        elif self._user and self._task.user and not answer:
            answer = await self._user.answer(said)
            if self._task.user.stop in answer:
                self._ended_by = "user"
        if not answer:
            return []
        return [{"role": "assistant", "content": said}, {"role": "user", "content": answer}]
