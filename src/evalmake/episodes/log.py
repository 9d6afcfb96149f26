"""An episode's steps, kept in the store beside the model's replies.

Each run of an episode against a real environment is an attempt, with a log of its own. A complete log is played back
in place of the environment, so nothing runs again. After an incomplete one, the episode starts again with a fresh
environment: the model's replies then come from the store for as long as the tools answer as they did before.
"""

import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from evalmake import usercode
from evalmake.environments.base import Environment, Observation, Opening
from evalmake.files import digest
from evalmake.models.base import Failed, Model
from evalmake.records import Origin, Request, Step, ToolCall
from evalmake.secrets import redact, redacted
from evalmake.workers.audit import WRITTEN

T = TypeVar("T")

MAX_RESULT_CHARACTERS = 100_000
_START = "start"
_END = "end"


class NotRecorded(Exception):
    """The episode has taken a step that the log does not have."""


class Log:
    """A list of steps in the store. Each is a request that the store answers, and that never reaches a back end."""

    def __init__(self, model: Model, dataset: str, key: str) -> None:
        self.steps: list[Step] = []
        self._model = model
        self._dataset = dataset
        self._key = key

    async def read(self) -> list[Step]:
        try:
            while step := (await self._model(self._next_request(None))).step:
                self.steps.append(step)
        except Failed:
            pass  # The store has no more.
        return self.steps

    async def append(self, step: Step) -> Step:
        """Returns the step that is now stored at this position. It differs if another writer came first."""
        request = self._next_request(step)
        self.steps.append(step)
        return (await self._model(request)).step or step

    def _next_request(self, step: Step | None) -> Request:
        call = ToolCall(id=str(len(self.steps)), name="", arguments="")
        return Request(call=call, call_version=self._key, origin=Origin(self._dataset, step=step))


async def read_attempts(model: Model, dataset: str, episode: str) -> tuple[list[list[Step]], Log]:
    """The steps of each earlier attempt, and an empty log for the next."""
    attempts: list[list[Step]] = []
    while True:
        log = Log(model, dataset, f"{episode}/{len(attempts)}")
        if not await log.read():
            return attempts, log
        attempts.append(log.steps)


def is_complete(steps: list[Step]) -> bool:
    return steps[-1].action == _END


def has_diverged(steps: list[Step], earlier_attempts: list[list[Step]]) -> bool:
    """Whether the same steps gave another result in an earlier attempt."""
    for earlier in earlier_attempts:
        for now, then in zip(steps, earlier, strict=False):
            if now.action != then.action or now.action == _END:
                break
            if now.result != then.result:
                return True
    return False


class Recording(Environment):
    """A real environment whose steps are logged."""

    def __init__(self, environment: Environment, log: Log, files: "FilesRead") -> None:
        self._environment = environment
        self._log = log
        self._files = files

    async def start(self) -> Opening:
        return await self._record(_START, redacted(await self._environment.start()))

    async def call(self, call: ToolCall) -> Observation:
        return await self._record(_call_digest(call), _for_model(await self._environment.call(call)))

    async def hear(self, text: str) -> Observation:
        return await self._record(digest(text), _for_model(await self._environment.hear(text)))

    async def state(self) -> Any:
        state = await self._environment.state()
        await self._files.add(await self._environment.files_read())
        return await self._record(_END, redacted(state))

    async def _record(self, action: str, result: T) -> T:
        await self._log.append(Step(action, msgspec.to_builtins(result)))
        return result


def _call_digest(call: ToolCall) -> str:
    return digest(call.name, call.arguments)


def _for_model(observation: Observation) -> Observation:
    """The observation redacted and cut to length, since its text goes to the model's server."""
    text = observation.text
    text = f"Error: {redact(text.removeprefix('Error: '))}" if observation.is_error else redacted(text)
    return replace(observation, text=text[:MAX_RESULT_CHARACTERS])


class Playback(Environment):
    """Answers from a log, and runs nothing."""

    def __init__(self, steps: list[Step]) -> None:
        self._steps = iter(steps)

    async def start(self) -> Opening:
        return msgspec.convert(self._next(_START), Opening)

    async def call(self, call: ToolCall) -> Observation:
        return msgspec.convert(self._next(_call_digest(call)), Observation)

    async def hear(self, text: str) -> Observation:
        return msgspec.convert(self._next(digest(text)), Observation)

    async def state(self) -> Any:
        return self._next(_END)

    def _next(self, action: str) -> Any:
        step = next(self._steps, None)
        if not step or step.action != action:
            raise NotRecorded
        return step.result


class FilesRead:
    """The files that an environment has read, such as its seed data. An edit to one puts the logs out of date.

    They are known only once episodes have run, so they are kept in the store too. Each edit begins a new generation.
    A path that an episode turns out to write is logged again as WRITTEN, and no longer counts.
    """

    def __init__(self, generation: int, hashes: dict[str, str], log: Log, outputs: tuple[Path, ...]) -> None:
        self.generation = generation
        self.hashes = hashes
        self._log = log
        self._outputs = [folder.resolve() for folder in outputs]
        self._written: set[str] = set()

    @classmethod
    async def read(
        cls, model: Model, dataset: str, version: str, shard: int, shards: int, outputs: tuple[Path, ...]
    ) -> "FilesRead":
        generation = 0
        while True:
            logs = [Log(model, dataset, f"{version}/files/{generation}/{number}") for number in range(shards)]
            entries = [entry for log in logs for step in await log.read() for entry in step.result.items()]
            written = {path for path, value in entries if value == WRITTEN}
            hashes = {path: value for path, value in entries if path not in written}
            if usercode.unchanged(hashes):
                return cls(generation, hashes, logs[shard], outputs)
            generation += 1

    async def add(self, hashes: dict[str, str]) -> None:
        new = {}
        for path, value in hashes.items():
            if value == WRITTEN:
                self._written.add(path)
                if self.hashes.pop(path, None):
                    new[path] = WRITTEN
            elif path not in self.hashes and path not in self._written and not self._is_output(path):
                self.hashes[path] = new[path] = value
        if not new:
            return
        step = Step("read", new)
        while await self._log.append(step) != redacted(step):
            pass  # Another dataset with the same environment has taken that place.

    def _is_output(self, path: str) -> bool:
        resolved = Path(os.path.realpath(path))
        return any(resolved.is_relative_to(folder) for folder in self._outputs)
