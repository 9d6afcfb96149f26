"""A server that the job starts for itself."""

from evalmake.models.backends.serve.backend import BACKEND

__all__ = ["BACKEND"]
