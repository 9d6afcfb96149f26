"""Running a program on test cases, without doing again what an earlier run has shown."""

import hashlib
import marshal
import platform
import re
import sys
import threading
from contextlib import suppress
from pathlib import Path

from evalmake.files import atomic_write, cache_folder, digest
from evalmake.sandbox import bubblewrap
from evalmake.sandbox.interface import CaseTests

_MAX_RECENT_RUNS = 256
_HASH_BYTES = 16

_recent_runs: dict[str, tuple[bytes, str]] = {}
"""By a digest of the program and its options: the hashes of the cases that it ran on, and why it failed."""
_recent_runs_lock = threading.Lock()


def run_cases(program: str, tests: CaseTests, seconds: float, memory_mb: int) -> str:
    """Why the program fails, or nothing if it passes. `seconds` is the limit for each case."""
    key = digest(program, tests | {"cases": []}, seconds, memory_mb)
    hashes = b"".join(map(_hash_of, tests["cases"]))
    reason = _known_verdict(key, hashes)
    if reason is not None:
        return reason
    reason = _run_with_kept_outputs(program, tests, hashes, seconds, memory_mb)
    with _recent_runs_lock:
        _recent_runs[key] = (hashes, reason)
        if len(_recent_runs) > _MAX_RECENT_RUNS:
            del _recent_runs[next(iter(_recent_runs))]
    return reason


def _hash_of(case: tuple[object, object]) -> bytes:
    # Later versions of marshal's format depend on reference counts.
    return hashlib.sha256(marshal.dumps(case, 2)).digest()[:_HASH_BYTES]  # type: ignore[arg-type]


def _known_verdict(key: str, hashes: bytes) -> str | None:
    """The verdict, if the program has just run on a list of cases that starts with these. Otherwise None.

    Cases run in order, so EvalPlus's base tests need no run of their own after the run on all tests.
    """
    ran_on, reason = _recent_runs.get(key, (b"", ""))
    if not ran_on.startswith(hashes):
        return None
    if not reason:
        return ""
    failed_case = re.match(r"case (\d+): ", reason)
    if not failed_case:
        return None
    return reason if int(failed_case[1]) * _HASH_BYTES <= len(hashes) else ""


def _run_with_kept_outputs(program: str, tests: CaseTests, hashes: bytes, seconds: float, memory_mb: int) -> str:
    """A slow reference solution runs only once. Its times set the program's limits, so each machine keeps its own."""
    if not tests["reference"]:
        return bubblewrap.run_cases(program, tests, seconds, memory_mb).reason
    key = digest(tests["reference"], tests["prelude"], tests["function"], hashes, sys.executable, platform.node())
    file = cache_folder() / "reference_outputs" / key
    result = bubblewrap.run_cases(program, tests | {"reference_outputs": _kept(file)}, seconds, memory_mb)
    if _is_whole(result.reference_outputs):
        with suppress(OSError), atomic_write(file) as output:
            output.write(result.reference_outputs)
    return result.reason


def _kept(file: Path) -> bytes:
    try:
        outputs = file.read_bytes()
    except OSError:
        return b""
    return outputs if _is_whole(outputs) else b""


def _is_whole(outputs: bytes) -> bool:
    """False if the outputs were cut off. They are a list of pickles, which only the sandbox loads."""
    try:
        return isinstance(marshal.loads(outputs), list)
    except (EOFError, ValueError, TypeError):
        return False
