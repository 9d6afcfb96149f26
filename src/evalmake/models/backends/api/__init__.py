"""Models behind an HTTP API."""

from evalmake.models.backends.api.backend import BACKEND

__all__ = ["BACKEND"]
