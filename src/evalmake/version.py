"""The version of evalmake."""

__version__ = "0.1.0"
