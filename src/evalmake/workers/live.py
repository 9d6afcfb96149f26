"""Objects of the calling process that a config names, such as a notebook's functions. They cannot go to a process."""

from collections.abc import Callable
from typing import Any

FUNCTIONS: dict[str, dict[str, Callable[..., Any]]] = {}
"""By the path of the file that stands in for it, each function under its name."""
MODELS: dict[str, tuple[Any, Any]] = {}
"""By a handle, each loaded transformers model with its tokenizer."""
