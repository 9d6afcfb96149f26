"""Weights run inside the job, with transformers."""

from evalmake.models.backends.local.backend import BACKEND

__all__ = ["BACKEND"]
