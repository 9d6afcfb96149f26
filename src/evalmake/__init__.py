"""make for language-model evaluations."""

from evalmake.errors import UserError
from evalmake.library import evaluate, load_samples, load_summary, snakefile
from evalmake.version import __version__

__all__ = ["UserError", "__version__", "evaluate", "load_samples", "load_summary", "snakefile"]
