"""Plays one dataset's episodes for one model: from their logs where it can, and otherwise live."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.task import Task
from evalmake.environments.base import (
    Environment,
    EnvironmentKind,
    EnvironmentLost,
    Observation,
    OpenEnvironment,
    Opening,
)
from evalmake.episodes.agent import Agent, RunCall
from evalmake.episodes.log import FilesRead, NotRecorded, Playback, Recording, has_diverged, is_complete, read_attempts
from evalmake.episodes.user import SimulatedUser, UserModel
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.models import tools
from evalmake.models.base import Failed, Model, Stop
from evalmake.models.money import Price
from evalmake.records import Origin, Prediction, Reply, Request, Sample, ToolCall
from evalmake.store.journals import key_of

_episode_locks = WeakValueDictionary[tuple[Any, ...], asyncio.Lock]()
"""Equal episodes share a log, so they take turns, and the second is played back."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What decides a dataset's episodes for one model."""

    dataset: str
    task: Task
    kind: EnvironmentKind
    version: str
    """A digest of the environment's options and code."""
    model_name: str
    price: Price | None
    shards: int
    outputs: tuple[Path, ...]
    """The folders that every run changes. An environment may list them on its way to its own files."""

    @cached_property
    def function_schemas(self) -> list[dict[str, Any]]:
        return tools.schemas(self.task)


class Episodes:
    def __init__(self, setup: Setup, user: UserModel | None, files: FilesRead, stack: AsyncExitStack) -> None:
        self.files = files
        self.diverged = 0
        """The number of episodes in which a tool gave another result when it was run again."""
        self._setup = setup
        self._user = user
        self._stack = stack
        self._open: OpenEnvironment | None = None
        self._serving = asyncio.Lock()
        self._open_episodes = asyncio.Semaphore(setup.kind.max_open() or 1 << 30)

    async def ask(self, task: Task, sample: Sample, request: Request, model: Model) -> Prediction:
        """Play one episode. It has the signature of a method's `ask`, and is used in its place."""
        key = self._key(sample, request)
        episode = _Episode(self._setup, sample, request, model, self._user)
        lock_key = (asyncio.get_running_loop(), self._setup.model_name, key)
        async with _episode_locks.setdefault(lock_key, asyncio.Lock()):
            try:
                prediction, diverged = await self._play(episode, key, model)
            except EnvironmentLost:
                prediction, diverged = await self._play(episode, key, model)
        self.diverged += diverged
        if diverged and prediction.episode:
            return replace(prediction, episode=replace(prediction.episode, diverged=True))
        return prediction

    async def walk(self, task: Task, sample: Sample, request: Request, model: Model) -> Prediction:
        """Play back as much of an episode as the store has, and run no tool. `check` and `forget` use this."""
        attempts, _ = await read_attempts(model, self._setup.dataset, self._key(sample, request))
        episode = _Episode(self._setup, sample, request, model, self._user)
        with suppress(NotRecorded, Failed):
            if attempts:
                furthest = max(reversed(attempts), key=lambda steps: (is_complete(steps), len(steps)))
                return await episode.play(Playback(furthest))
            return await episode.play_without_log()
        return Prediction(id=sample.id, repeat=request.origin.repeat, prompt=request.messages, outcome="failed")

    def _key(self, sample: Sample, request: Request) -> str:
        row = self._setup.kind.row_inputs(sample.row) if self._setup.task.environment else {}
        start = (key_of(request), sample.tools, sample.turns, sample.brief)
        return digest(self._setup.version, self.files.generation, start, row)

    async def _play(self, episode: "_Episode", key: str, model: Model) -> tuple[Prediction, bool]:
        """Returns the prediction, and whether the episode diverged."""
        attempts, log = await read_attempts(model, self._setup.dataset, key)
        for number, steps in reversed(list(enumerate(attempts))):
            if is_complete(steps):
                with suppress(NotRecorded):
                    return await episode.play(Playback(steps)), has_diverged(steps, attempts[:number])
        if not attempts and not self._setup.task.has_episodes():
            with suppress(NotRecorded):
                return await episode.play_without_log(), False
        open_environment = await self._serve()
        try:
            async with self._open_episodes, open_environment(episode.sample.row) as environment:
                prediction = await episode.play(Recording(environment, log, self.files))
        except Stop:
            raise
        except UserError as error:
            raise Failed(str(error)) from None  # Only this row's environment may be broken.
        return prediction, has_diverged(log.steps, attempts)

    async def _serve(self) -> OpenEnvironment:
        """Nothing is started for a dataset whose episodes are all played back."""
        async with self._serving:
            if not self._open:
                self._open = await self._stack.enter_async_context(self._setup.kind.serve(self._setup.task))
            return self._open


@asynccontextmanager
async def open_episodes(setup: Setup, model: Model, user: UserModel | None, shard: int = 0) -> AsyncIterator[Episodes]:
    files = await FilesRead.read(model, setup.dataset, setup.version, shard, setup.shards, setup.outputs)
    async with AsyncExitStack() as stack:
        yield Episodes(setup, user, files, stack)


class _Episode:
    """One sample and repeat. It may be played more than once, as when its log turns out not to fit."""

    def __init__(self, setup: Setup, sample: Sample, request: Request, model: Model, user: UserModel | None) -> None:
        self.sample = sample
        self._setup = setup
        self._request = request
        self._store = model
        self._model = _remembering(model)
        self._user = user and UserModel(_remembering(user.model), user.blank, user.system)

    async def play(self, environment: Environment, run_call: RunCall | None = None) -> Prediction:
        agent = Agent(self._setup.task, self._model, self._setup.price, environment, run_call)
        return await agent.play(self.sample, self._request, self._make_user if self._user else None)

    async def play_without_log(self) -> Prediction:
        """evalmake 0.1.0 kept no logs. It stored the result of each of `functions` under the whole conversation."""
        task = self._setup.task

        async def stored_result(call: ToolCall, request: Request) -> Observation:
            reference = next((each for each in task.functions if usercode.name_of(each) == call.name), "")
            version = reference and usercode.version(reference)
            try:
                return Observation((await self._store(replace(request, call=call, call_version=version))).text)
            except Failed:
                raise NotRecorded from None

        return await self.play(_SchemasOnly(self._setup.function_schemas), stored_result)

    def _make_user(self, brief: str) -> SimulatedUser:
        assert self._user and self._setup.task.user
        first = self._request
        blank = self._user.blank
        origin = Origin(first.origin.dataset, first.origin.id, repeat=first.origin.repeat)
        request = replace(blank, episode=digest(blank.episode, key_of(first)), origin=origin)
        return SimulatedUser(self._setup.task.user, self._user, request, brief)


class _SchemasOnly(Environment):
    """Offers a dataset's `functions`, and runs none."""

    def __init__(self, schemas: list[dict[str, Any]]) -> None:
        self._schemas = schemas

    async def start(self) -> Opening:
        return Opening(tools=self._schemas, brief="unknown")


def _remembering(model: Model) -> Model:
    """When an episode is played again, equal requests are answered here, so that their usage is counted only once."""
    replies: dict[int, tuple[Request, Reply]] = {}

    async def ask(request: Request) -> Reply:
        known = replies.get(len(request.messages))
        if not known or known[0] != request:
            known = replies[len(request.messages)] = (request, await model(request))
        return known[1]

    return ask
