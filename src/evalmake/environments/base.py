"""The interface between an episode and its environment."""

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from evalmake.config.settings import Settings
from evalmake.config.task import Task
from evalmake.data.values import Row as Row
from evalmake.errors import suggest
from evalmake.models.protocol import Failed
from evalmake.records import ToolCall


class Opening(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an environment provides before the first step."""

    tools: list[dict[str, Any]] = []
    """Schemas in the form of OpenAI's chat API."""
    system: str = ""
    """The agent's system prompt. The dataset's `system` follows it."""
    brief: str = ""
    """The simulated user's system prompt, unless the dataset gives a `brief`."""


class Observation(Struct, frozen=True, omit_defaults=True):
    """The environment's answer to a step."""

    text: str = ""
    is_error: bool = False
    """The model's call was bad. `text` tells it why."""
    done: bool = False
    """The episode ends here."""


def unknown_tool_error(name: str, tools: Iterable[str]) -> Observation:
    return Observation(f"Error: there is no tool named {name}. {suggest(name, tools)}", is_error=True)


class EnvironmentLost(Failed):
    """The environment is gone, perhaps through another episode's fault. The episode is started once more."""


class Environment:
    """The environment of one episode. Its methods are called one at a time. If it is broken, they raise `Failed`."""

    async def start(self) -> Opening:
        raise NotImplementedError

    async def call(self, call: ToolCall) -> Observation:
        """Run a tool. The name may be unknown, and the arguments may not be JSON."""
        raise NotImplementedError

    async def hear(self, text: str) -> Observation:
        """The agent has replied without a call. Any text that is returned is the user's answer."""
        return Observation()

    async def state(self) -> Any:
        """The final state as JSON types. It is asked for once, after the last step."""
        return None

    async def files_read(self) -> dict[str, str]:
        """The hash of each file that the episode has read, by path. It is called after `state`."""
        return {}


OpenEnvironment = Callable[[Row], AbstractAsyncContextManager[Environment]]
"""Makes a fresh environment from a row, and cleans up after it."""


class EnvironmentKind(Settings, frozen=True, kw_only=True):
    """The options under `environment:`."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        """Check the options, and make their paths absolute."""
        return self

    def version(self) -> str:
        """A digest of the files that decide how it behaves. The options and the row are hashed elsewhere."""
        return ""

    def row_inputs(self, row: Row) -> Any:
        """What it takes from a row, as JSON types. An edit to the rest of the row runs no episode again."""
        return row

    def check_setup(self, task: Task) -> None:
        """Like `check`, but once for the dataset."""

    def check(self, row: Row, task: Task) -> None:
        """Raise `UserError` for a row that cannot be run. `evalmake check` calls this, so it must change nothing."""

    def max_open(self) -> int | None:
        """The most episodes that a job may have open at once."""
        return None

    def serve(self, task: Task) -> AbstractAsyncContextManager[OpenEnvironment]:
        """Holds what a job's episodes share. It is entered once for each dataset, before its first live episode."""
        raise NotImplementedError
