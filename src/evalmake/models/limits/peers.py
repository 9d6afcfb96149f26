"""Counts the processes that share one rate limit, so that each can take an equal part of it."""

import asyncio
import math
import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from evalmake.liveness import HeartbeatAge

HEARTBEAT_SECONDS = 0.2
_IDLE_AFTER_SECONDS = 2
_REMOVE_AFTER_SECONDS = 60


class RateLimitPeers:
    """Each process keeps a heartbeat file in one shared folder, and updates it for as long as it sends requests."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._heartbeat_file = folder / os.urandom(6).hex()
        self._ages: dict[Path, HeartbeatAge] = defaultdict(HeartbeatAge)
        self._last_beat = -math.inf
        self._count = 1

    async def count(self) -> int:
        """The number of active processes, this one included."""
        silence = time.monotonic() - self._last_beat
        if silence >= HEARTBEAT_SECONDS:
            self._beat_and_recount()
            if silence > 5 * HEARTBEAT_SECONDS and self._count > 1:
                await asyncio.sleep(1.5 * HEARTBEAT_SECONDS)  # The others must see us and slow down before we start.
                self._beat_and_recount()
        return self._count

    def leave(self) -> None:
        self._heartbeat_file.unlink(missing_ok=True)

    def _beat_and_recount(self) -> None:
        self._last_beat = time.monotonic()
        self._heartbeat_file.write_text(repr(self._last_beat))
        self._count = 0
        for path in self._heartbeat_file.parent.iterdir():
            with suppress(FileNotFoundError):
                age = self._ages[path].update(path.read_text())
                if age < _IDLE_AFTER_SECONDS:
                    self._count += 1
                elif age > _REMOVE_AFTER_SECONDS:
                    path.unlink()
