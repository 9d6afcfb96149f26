"""What a reader should know about where a score's replies came from."""

import time
from collections.abc import Iterable
from itertools import accumulate

from evalmake.progress.usage import UsageMeter
from evalmake.store.suspect import likely_cause

_FINGERPRINTS_SHOWN = 4


def dates(times: Iterable[int]) -> str:
    """The first and last day, in UTC. A time of 0 is unknown."""
    known = sorted(filter(None, times))
    days = dict.fromkeys(time.strftime("%Y-%m-%d", time.gmtime(seconds)) for seconds in known[:1] + known[-1:])
    return " to ".join(days)


def server_notes(meter: UsageMeter, judge: str) -> list[str]:
    """Signs that the server was broken, or changed its model during the run. `judge` is empty for the model itself."""
    notes = [_fingerprint_note(meter)]
    if not judge:
        notes.append(likely_cause(meter.symptom, meter.replies))
    return [f"judge {judge}: {note}" if judge else note for note in notes if note]


def _fingerprint_note(meter: UsageMeter) -> str:
    """Fingerprints that overlap in time suggest replicas. One that follows all the others suggests a new model."""
    if len(meter.fingerprints) < 2:
        return ""
    periods = sorted(meter.fingerprints.items(), key=lambda pair: pair[1].first)
    latest_ends = accumulate((period.last for _, period in periods), max)
    switched = any(end < later.first for end, (_, later) in zip(latest_ends, periods[1:], strict=False))
    listed = [f"{name}: {period.replies} from {dates([period.first, period.last])}" for name, period in periods]
    if len(listed) > _FINGERPRINTS_SHOWN:
        listed[_FINGERPRINTS_SHOWN:] = ["..."]
    if switched:
        return f"may blend two models: the server's system_fingerprint changed ({'; '.join(listed)})"
    return f"replies have more than one system_fingerprint ({'; '.join(listed)})"
