"""What the replies behind a result used, and where they came from."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from evalmake.models.base import Model
from evalmake.records import Reply, Request, Usage
from evalmake.store.suspect import symptom

_MAX_SETTINGS = 8
_MAX_FINGERPRINTS = 32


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
    """The first few distinct settings that the replies were made with."""
    period: Period | None = None
    """None for replies that are not stored, such as replayed ones."""
    fingerprints: dict[str, Period] = {}
    """By the server's `system_fingerprint`."""
    symptom: str = ""
    """A sign of a broken server, if every reply shows the same one."""

    def around(self, model: Model) -> Model:
        """The model, with each of its replies counted here."""

        async def metered(request: Request) -> Reply:
            reply = await model(request)
            if request.call:
                return reply
            if reply.time:
                self._note_origin(reply)
            self.replies += 1
            self.usage += reply.usage
            self._note_settings(reply.settings | {"model": reply.model} if reply.model else reply.settings)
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
        """Keep the symptom only while all replies share it. Call this before adding the new replies to `replies`."""
        self.symptom = found if not self.replies or found == self.symptom else ""

    def _note_period(self, period: Period) -> None:
        self.period = self.period + period if self.period else period

    def _note_fingerprint(self, name: str, period: Period) -> None:
        if name in self.fingerprints:
            self.fingerprints[name] += period
        elif len(self.fingerprints) < _MAX_FINGERPRINTS:
            self.fingerprints[name] = period

    def _note_settings(self, settings: dict[str, Any]) -> None:
        if settings and len(self.settings) < _MAX_SETTINGS and settings not in self.settings:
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
                total._note_settings(settings)
        return total
