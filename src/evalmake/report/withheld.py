"""What may be shown of a private dataset in the page and by `export`. Both leave the user's machine.

It is built from a list of what is safe, so a new field stays out until it is named here. Numbers are safe. Any text,
such as a template, a stop string or a rubric, may quote an item. Error messages never reach the summary at all: see
`make_summary.py`.
"""

from typing import Any

from evalmake.progress.usage import UsageMeter
from evalmake.report.summary import Spending, SummaryEntry

_ENTRY_FIELDS = (
    *("model", "dataset", "variant", "series", "step", "deleted", "method", "shards", "private", "metrics", "subsets"),
    *("error", "asking", "scoring", "unlisted", "inferred", "stopping", "diverged", "episode_limits"),
)
_PROVENANCE_KEYS = (
    *("evalmake", "code_hash", "data_hash", "source", "questions", "of", "scorer_hashes", "plugins"),
    *("model", "system", "judges", "accuracy_metric"),
)
_TEXT_SETTINGS = ("name", "task", "version", "title", "paper", "license", "choice_order", "average", "pick")
_NESTED_SETTINGS = ("shots", "params")
_TEXT_SCORER_SETTINGS = ("name", "baseline")
_TEXT_REPLY_SETTINGS = ("model", "reasoning_effort")


def shareable(entry: SummaryEntry) -> SummaryEntry:
    """The entry with nothing that could quote a private item."""
    if not entry.private:
        return entry
    return SummaryEntry(
        **{name: getattr(entry, name) for name in _ENTRY_FIELDS},
        spending=[Spending(spent.judge, _meter(spent.meter), spent.cost) for spent in entry.spending],
        provenance=_provenance(entry.provenance) if entry.provenance else {},
    )


def _meter(meter: UsageMeter) -> UsageMeter:
    return UsageMeter(
        replies=meter.replies,
        usage=meter.usage,
        settings=[_safe_settings(settings, _TEXT_REPLY_SETTINGS) for settings in meter.settings],
        period=meter.period,
        fingerprints=meter.fingerprints,
        symptom=meter.symptom.partition(" ")[0],  # Its kind, without the hash of the reply.
    )


def _provenance(provenance: dict[str, Any]) -> dict[str, Any]:
    safe = {key: provenance[key] for key in _PROVENANCE_KEYS if key in provenance}
    safe["task"] = _safe_settings(provenance["task"], _TEXT_SETTINGS)
    safe["scorers"] = [_safe_settings(scorer, _TEXT_SCORER_SETTINGS) for scorer in provenance["scorers"]]
    return safe


def _safe_settings(settings: dict[str, Any], texts: tuple[str, ...]) -> dict[str, Any]:
    """The settings that are numbers, and those that `texts` names."""
    safe: dict[str, Any] = {}
    for key, value in settings.items():
        if key in _NESTED_SETTINGS and isinstance(value, dict):
            safe[key] = _safe_settings(value, ("reasoning_effort",))
        elif isinstance(value, int | float) or key in texts:
            safe[key] = value
    return safe
