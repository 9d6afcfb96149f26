"""Status files: how far one shard of one dataset has come."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct, field

from evalmake.config.task import Task
from evalmake.files import is_intact, read_json
from evalmake.models.base import Model
from evalmake.plan.plan import Plan
from evalmake.records import Reply, Request, Usage
from evalmake.store.suspect import symptom

MAX_SHARE_LEFT_OUT = 0.02
"""A dataset is complete with up to this share of its samples unjudged, and as many rejected."""


_MOST_FINGERPRINTS = 32


class Period(Struct, frozen=True):
    """When some replies were stored, in seconds since 1970."""

    replies: int
    first: int
    last: int

    def __add__(self, other: "Period") -> "Period":
        return Period(self.replies + other.replies, min(self.first, other.first), max(self.last, other.last))


class UsageMeter(Struct, kw_only=True, omit_defaults=True):
    """What the replies behind a result used, and how they were made, in whichever run they were paid for."""

    replies: int = 0
    usage: Usage = Usage()
    settings: list[dict[str, Any]] = []
    """The first few distinct ones."""
    period: Period | None = None
    """None for replies that are not stored, such as replayed ones."""
    fingerprints: dict[str, Period] = {}
    """By the server's `system_fingerprint`."""
    symptom: str = ""
    """A sign of a broken server, if every reply shows the same one."""

    def around(self, model: Model) -> Model:
        async def metered(request: Request) -> Reply:
            reply = await model(request)
            if request.call:
                return reply
            if reply.time:
                self._note_origin(reply)
            self.replies += 1
            self.usage += reply.usage
            self._note(reply.settings | {"model": reply.model} if reply.model else reply.settings)
            return reply

        return metered

    def _note_origin(self, reply: Reply) -> None:
        if self.symptom or not self.replies:
            self._note_symptom(symptom(reply))
        period = Period(1, reply.time, reply.time)
        self._note_period(period)
        if fingerprint := reply.settings.get("system_fingerprint"):
            self._note_fingerprint(str(fingerprint), period)

    def _note_symptom(self, found: str) -> None:
        """Call it before the replies that show it are counted."""
        self.symptom = found if not self.replies or found == self.symptom else ""

    def _note_period(self, period: Period) -> None:
        self.period = self.period + period if self.period else period

    def _note_fingerprint(self, name: str, period: Period) -> None:
        if name in self.fingerprints:
            self.fingerprints[name] += period
        elif len(self.fingerprints) < _MOST_FINGERPRINTS:
            self.fingerprints[name] = period

    def _note(self, settings: dict[str, Any]) -> None:
        if settings and len(self.settings) < 8 and settings not in self.settings:
            self.settings.append(settings)

    @classmethod
    def total(cls, meters: Iterable["UsageMeter"]) -> "UsageMeter":
        total = cls()
        for meter in meters:
            if meter.period:
                total._note_symptom(meter.symptom)
                total._note_period(meter.period)
            for name, period in meter.fingerprints.items():
                total._note_fingerprint(name, period)
            total.replies += meter.replies
            total.usage += meter.usage
            for settings in meter.settings:
                total._note(settings)
        return total


class Status(Struct, kw_only=True, omit_defaults=True):
    status: Literal["pending", "running", "done", "fail"]
    total: int
    completed: int
    failed: int = 0
    error: str = ""
    outcomes: dict[str, int] = {}
    meter: UsageMeter = field(default_factory=UsageMeter)
    digest: str = ""
    """What was asked for."""
    sha256: str = ""
    """The hash of the prediction file. It shows whether the file is late, cut short or edited."""
    started: float = 0
    ended: float = 0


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
