"""What the page and `export` may show of a dataset's settings. Both leave the user's machine."""

from typing import Any

from evalmake.report.summary import SummaryEntry

_SAFE_KEYS = ("name", "task", "version", "title", "paper", "license", "shots", "choice_order", "average", "params")
"""Settings that a private dataset may show. Any other text, such as a template or a rubric, may quote an item."""


def shareable_provenance(entry: SummaryEntry) -> dict[str, Any]:
    provenance = entry.provenance
    if not entry.private or not provenance:
        return provenance
    scorers = [_without_texts(scorer) for scorer in provenance["scorers"]]
    return provenance | {"task": _without_texts(provenance["task"]), "scorers": scorers}


def _without_texts(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_texts(value) if key == "shots" else value
        for key, value in settings.items()
        if key in _SAFE_KEYS or isinstance(value, int | float)
    }
