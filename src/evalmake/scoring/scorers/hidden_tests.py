"""The final files of a workspace, judged by tests that the agent never saw."""

import asyncio
from pathlib import Path
from typing import ClassVar, Self

import msgspec
from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.data.templates import render
from evalmake.environments.base import Row
from evalmake.environments.files import Changes
from evalmake.environments.kinds.workspace import Workspace
from evalmake.environments.lookup import parse_environment
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.sandbox import bubblewrap, hidden_tests
from evalmake.scoring.base import Needs, Scorer, TextSpan, verdict
from evalmake.scoring.sandboxed import NEEDS_SANDBOX, Timeout, checked_tests, in_pool, read_option


class HiddenTests(Scorer, frozen=True, kw_only=True):
    """The final files of `environment: workspace` pass tests, in a new sandbox. See docs/workspace.md."""

    needs_target: ClassVar[bool] = False
    needs_row: ClassVar[bool] = True

    tests: str
    """A template of Python that imports, reads or runs the final files, and asserts that they are right."""
    timeout: Timeout = 60
    """Seconds that the tests may compute or sleep. Waiting for a busy machine is not counted."""
    workspace: Workspace | None = None
    """Leave it out. It is filled in from the dataset's `environment`."""

    def needs(self) -> Needs:
        return NEEDS_SANDBOX

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        workspace = parse_environment(task, folder, f"{where.rpartition('.scorer')[0]}.environment")
        if not isinstance(workspace, Workspace):
            raise UserError(f"{where}: `hidden_tests` needs the dataset to have `environment: workspace`.")
        if self.each_turn:
            raise UserError(f"{where}: only the final files are saved, so remove `each_turn`.")
        return replace(self, workspace=workspace)

    def check(self, sample: Sample) -> None:
        bubblewrap.require()
        tests, _ = read_option("tests", self.tests, sample)
        self._require_packages(checked_tests(tests), sample)

    def _require_packages(self, tests: str, sample: Sample) -> None:
        """A module that is not installed must be one that the agent is given, or is asked to write."""
        assert self.workspace
        for name in sorted(hidden_tests.imported_packages(tests)):
            if bubblewrap.is_installed(name):
                continue
            if name == "pytest":
                raise UserError("the scorer's `tests` import pytest. Install it.")
            if name.lower() in str([sample.messages, sample.turns, sample.brief]).lower():
                continue
            files = self.workspace.starting_files(sample.row)
            if not any(name in path or name.encode() in content for path, (_, content) in files.items()):
                raise UserError(
                    f"the scorer's `tests` import '{name}', which neither the prompt nor the starting files name. "
                    "If it is a package, install it. If the agent is to write it, say so in the prompt."
                )

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        return []  # The answer is the list of changed files.

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        assert prediction.episode
        changes = msgspec.convert(prediction.episode.state, Changes)
        reason = changes.problem or await in_pool(self._failure, sample.row, changes)
        changed = sorted([*changes.files, *changes.binary_files, *changes.links, *changes.deleted])
        return verdict(", ".join(changed)[:200] or "no changes", not reason, reason=reason)

    def _failure(self, row: Row, changes: Changes) -> str:
        """Why the files fail, or nothing if they pass."""
        return asyncio.run(self._run_tests(row, changes))

    async def _run_tests(self, row: Row, changes: Changes) -> str:
        assert self.workspace
        start = self.workspace.starting_files(row)
        async with self.workspace.sandbox(row) as sandbox:
            if problem := await sandbox.ask("create", changes.applied_to(start)):
                return f"the files cannot be written again: {problem}"
            return await hidden_tests.run(sandbox, render(self.tests, row), start, self.timeout)


SCORER = HiddenTests
