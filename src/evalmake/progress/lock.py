"""The lock that keeps a second run out of a results folder. It never has to be removed by hand."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from evalmake.errors import UserError
from evalmake.files import read_json
from evalmake.liveness import Process, beating, beats_within
from evalmake.plan.paths import ResultPaths

_BEAT_SECONDS = 1
_TIMEOUT_SECONDS = 10


@contextmanager
def locked(results: ResultPaths) -> Iterator[None]:
    results.work.mkdir(parents=True, exist_ok=True)
    busy = UserError(f"Another run is using {results.root}. Wait for it, or set another results_dir.")
    with (results.work / "lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # The kernel frees it, however this process ends.
            has_flock = True
        except BlockingIOError:
            raise busy from None
        except OSError:
            has_flock = False  # As on Lustre mounted without the `flock` option.
        if has_flock:
            yield
        else:
            with _owner_file(results.work / "owners", busy):
                yield


@contextmanager
def _owner_file(folder: Path, busy: UserError) -> Iterator[None]:
    """Each run announces itself in a file, and then gives way to any other live run that it finds there."""
    folder.mkdir(exist_ok=True)
    ours = folder / os.urandom(6).hex()

    def beat() -> None:
        with suppress(OSError):
            ours.write_bytes(msgspec.json.encode((Process.this(), time.time())))

    beat()
    try:
        with beating(beat, _BEAT_SECONDS):
            for other in set(folder.iterdir()) - {ours}:
                if _is_alive(other):
                    raise busy
                other.unlink(missing_ok=True)
            yield
    finally:
        ours.unlink(missing_ok=True)


def _is_alive(owner_file: Path) -> bool:
    owner = read_json(owner_file, tuple[Process, float])
    if owner and owner[0].is_local:
        return not owner[0].known_dead()
    return owner_file.exists() and beats_within(_TIMEOUT_SECONDS, lambda: read_json(owner_file, tuple[Process, float]))
