"""The formula of a corpus metric, for results that are compared without their config."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from evalmake import plugins
from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.scoring.lookup import parse_scorer
from evalmake.scoring.scorer_set import ScorerSet


def corpus_formula(metric: str, dataset: str, *provenances: dict[str, Any]) -> Callable[[list[float]], float]:
    """From the first of the results whose scorers are still at hand. A baseline's plug-in files may be gone."""
    problem = ""
    for provenance in provenances:
        try:
            return _scorers(provenance, dataset).corpus(metric)
        except UserError as error:
            problem = str(error)
    raise UserError(f"`{metric}` of {dataset} can be compared only with the code of its scorer, but {problem}")


def _scorers(provenance: dict[str, Any], dataset: str) -> ScorerSet:
    """Without judges and users' functions. They have no corpus metrics, and may need files that are gone."""
    plugins.restore(msgspec.convert(provenance.get("plugins", []), list[plugins.Plugin]))
    task = msgspec.convert(provenance["task"], Task)
    choices = [
        choice
        for choice in provenance["scorers"]
        if choice["name"] != "judge" and ".py:" not in str(choice.get("function"))
    ]
    return ScorerSet(task, [parse_scorer(choice, task, Path(), dataset) for choice in choices])
