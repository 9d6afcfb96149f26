"""The files and folders that an environment's class depends on. This runs in its worker."""

import os
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

from evalmake.workers import audit

_reported: dict[str, str] = {}


def take_new() -> dict[str, str]:
    """The state of each path that was read, listed or not found, unless an earlier call has returned it.

    A path that the episodes have changed is returned as WRITTEN, even if an earlier call gave its state.
    """
    found = {}
    for path, state in audit.all_reads().items():
        if _reported.get(path) == audit.WRITTEN:
            continue
        if audit.is_changed_by_code(path):
            found[path] = audit.WRITTEN
        elif path not in _reported:
            found[path] = state
    _reported.update(found)
    return found


@cache
def observe_existence_checks() -> None:
    """These functions raise no audit event, so they are wrapped."""
    for owner, name in ((os.path, "exists"), (os.path, "isfile"), (Path, "exists"), (Path, "is_file")):
        setattr(owner, name, _recording_missing(getattr(owner, name)))


def _recording_missing(check: Callable[..., bool]) -> Callable[..., bool]:
    @wraps(check)
    def recording(path: Any, **options: Any) -> bool:
        found = check(path, **options)
        if not found and audit.state_of(path) == audit.MISSING:
            audit.record_access(path)
        return found

    return recording
