"""A simulated user: a second model, which plays the person that the agent talks to."""

from dataclasses import dataclass

from msgspec.structs import replace

from evalmake.config.task import User
from evalmake.models.base import Failed, Model, Rejected, Stop
from evalmake.records import Message, Request, Usage

_GREETING = "Hello! How can I help you?"
"""What the user is shown before its opening message, since some servers refuse a chat that begins with a reply."""


@dataclass(frozen=True)
class UserModel:
    model: Model
    blank: Request
    """A request with no messages. It holds the parameters, and its `episode` identifies the agent."""
    system: str
    """The model's own system prompt, which comes before the brief."""


class SimulatedUser:
    """One conversation from the user's side. So the agent's messages have the role `user`."""

    def __init__(self, settings: User, user: UserModel, request: Request, brief: str) -> None:
        if not brief:
            raise Stop("the simulated user has no brief. Give it one under `user.brief`.")
        self.usage = Usage()
        self._settings = settings
        self._model = user.model
        self._request = request
        self._turn = 0
        self._messages: list[Message] = [{"role": "system", "content": f"{user.system}\n\n{brief}".strip()}]

    def has_opened_with(self, text: str) -> None:
        self._messages += [{"role": "user", "content": _GREETING}, {"role": "assistant", "content": text}]

    async def answer(self, text: str) -> str:
        self._messages.append({"role": "user", "content": text})
        origin = replace(self._request.origin, turn=self._turn)
        who = f"the simulated user '{self._settings.model}'"
        try:
            reply = await self._model(replace(self._request, messages=list(self._messages), origin=origin))
        except Rejected as error:
            raise Rejected(f"{who}: {error}") from None
        except Failed as error:
            raise Failed(f"{who}: {error}") from None
        except Stop as error:
            raise Stop(f"{who}: {error}") from None
        if reply.outcome != "ok" or not reply.text.strip():
            why = "empty" if reply.outcome == "ok" else reply.outcome
            raise Failed(f"{who} gave no usable reply ({why}). To ask it again, use `evalmake forget`.")
        self._turn += 1
        self.usage += reply.usage
        self._messages.append({"role": "assistant", "content": reply.text})
        return reply.text
