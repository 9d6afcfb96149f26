"""The cores and GPUs that a job may use."""

import fcntl
import os
import socket
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from evalmake.files import cache_folder


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def gpus() -> int:
    """The NVIDIA GPUs in sight, counted without importing torch."""
    return len(gpu_names())


def gpu_names() -> list[str]:
    """What CUDA_VISIBLE_DEVICES calls each GPU in sight, in CUDA's order."""
    present = len(list(Path("/dev").glob("nvidia[0-9]*")))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or not present:
        return list(map(str, range(present)))
    return [name.strip() for name in visible.split(",") if name.strip() not in ("", "-1")]


def server_environment(count: int | None, held: ExitStack) -> dict[str, str]:
    """The environment for a server that takes `count` GPUs. Without a count it sees them all, a free one first."""
    if not (names := gpu_names()):
        return dict(os.environ)
    ours = claim(names, 1 if count is None else count, held)
    others = [name for name in names if name not in ours] if count is None else []
    return os.environ | {"CUDA_VISIBLE_DEVICES": ",".join(ours + others)}


def prepare_threads(default: int) -> int:
    """How many threads to compute with. Call it before torch is imported, which reads these variables once."""
    if "OMP_WAIT_POLICY" not in os.environ:
        # By default a thread spins for milliseconds between steps, which starves its partner where cores are shared.
        # This is some tens of microseconds: enough to bridge most gaps on an idle machine.
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
        os.environ.setdefault("KMP_BLOCKTIME", "0")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Large tensors get large pages, and far fewer page faults.
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        if os.environ.get(name) == "0":  # What Snakemake gives the watcher, where judges run.
            del os.environ[name]
    given = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(given) if given.isdigit() else default, cores())


def claim(names: Iterable[str], count: int, held: ExitStack) -> list[str]:
    """`count` of these GPUs, first those that no other job holds.

    Snakemake limits how many are in use, but does not say which is whose. A judge shares one and does not wait, since
    the job that holds it may be what the judge is waiting for.
    """
    names, ours = list(names), list[str]()
    (folder := cache_folder() / "gpus" / socket.gethostname()).mkdir(parents=True, exist_ok=True)
    for name in names:
        if len(ours) < count:
            with suppress(OSError):
                fcntl.flock(held.enter_context((folder / name).open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                ours.append(name)
    return [*ours, *(name for name in names if name not in ours)][:count]
