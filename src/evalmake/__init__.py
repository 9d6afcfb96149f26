"""make for language-model evaluations.

Every process imports this package, so each public name is imported only when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from evalmake.errors import UserError
from evalmake.version import __version__

if TYPE_CHECKING:
    from evalmake.library import evaluate, load_samples, load_summary, snakefile
    from evalmake.models.base import Backend, Failed, Model, Passing, Seat, Stop
    from evalmake.records import Prediction, Reply, Request, Sample, Score, Usage
    from evalmake.scoring.base import MetricSpec, Needs, Scorer, targets, verdict

__all__ = [
    "Backend",
    "Failed",
    "MetricSpec",
    "Model",
    "Needs",
    "Passing",
    "Prediction",
    "Reply",
    "Request",
    "Sample",
    "Score",
    "Scorer",
    "Seat",
    "Stop",
    "Usage",
    "UserError",
    "__version__",
    "evaluate",
    "load_samples",
    "load_summary",
    "snakefile",
    "targets",
    "verdict",
]

_NAMES_BY_MODULE = {
    "library": ("evaluate", "load_samples", "load_summary", "snakefile"),
    "models.base": ("Backend", "Failed", "Model", "Passing", "Seat", "Stop"),
    "records": ("Prediction", "Reply", "Request", "Sample", "Score", "Usage"),
    "scoring.base": ("MetricSpec", "Needs", "Scorer", "targets", "verdict"),
}


def __getattr__(name: str) -> object:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"evalmake.{module}"), name)
    raise AttributeError(f"module 'evalmake' has no attribute '{name}'")
