"""Status files: how far one shard of one dataset has come."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from evalmake.config.task import Task
from evalmake.files import is_intact, read_json
from evalmake.plan.plan import Plan
from evalmake.progress.usage import UsageMeter

MAX_SHARE_LEFT_OUT = 0.02
"""A dataset is complete with up to this share of its samples unjudged, and as many rejected."""


class Status(Struct, kw_only=True, omit_defaults=True):
    status: Literal["pending", "running", "done", "fail"]
    total: int
    completed: int
    failed: int = 0
    error: str = ""
    outcomes: dict[str, int] = {}
    meter: UsageMeter = field(default_factory=UsageMeter)
    digest: str = ""
    """The plan's digest of what was asked."""
    sha256: str = ""
    """The hash of the prediction file. It shows whether the file is late, cut short or edited."""
    started: float = 0
    ended: float = 0
    user_meter: UsageMeter | None = None
    """The simulated user's."""
    diverged: int = 0
    """Resumed episodes in which a tool gave another result than before."""
    files: dict[str, str] = {}
    """The hash of each file that the environment read."""

    def count(self, outcome: str) -> None:
        self.completed += 1
        self.outcomes[outcome] = self.outcomes.get(outcome, 0) + 1

    def fail_if_unfinished(self, reason: str) -> bool:
        if self.status not in ("pending", "running"):
            return False
        self.status = "fail"
        self.error = reason
        return True


def read_status(plan: Plan, model: str, dataset: str, shard: int) -> Status | None:
    """The shard's status, unless it is about other requests than the plan's."""
    status = read_json(plan.results.status(model, dataset, shard), Status)
    return status if status and status.digest == plan.predictions_digests[model, dataset] else None


def statuses_of(plan: Plan, model: str, dataset: str) -> list[Status]:
    return list(filter(None, (read_status(plan, model, dataset, shard) for shard in plan.shards(model))))


def finished(plan: Plan, model: str, dataset: str, shard: int) -> Status | None:
    """The shard's status, if its prediction file is whole and is what the plan asks for."""
    status = read_status(plan, model, dataset, shard)
    if status and status.status == "done" and is_intact(plan.results.predictions(model, dataset, shard), status.sha256):
        return status
    return None


def too_many_rejected(task: Task, rejected: int, failed: int, rows: int) -> bool:
    """A few rejected prompts are left out. More than that count as failures."""
    return rejected > MAX_SHARE_LEFT_OUT * rows and rejected + failed > tolerated_failures(task, rows)


def rejected_by_server(statuses: Iterable[Status]) -> int:
    return sum(status.outcomes.get("rejected", 0) for status in statuses)


def tolerated_failures(task: Task, rows: int) -> int:
    return min(int(task.tolerate_failures * rows + 1e-9), rows - 1)
