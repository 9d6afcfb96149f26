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
    """The number of visible NVIDIA GPUs, counted without importing torch."""
    return len(gpu_names())


def gpu_names() -> list[str]:
    """What CUDA_VISIBLE_DEVICES calls each visible GPU, in CUDA's order."""
    present = len(list(Path("/dev").glob("nvidia[0-9]*")))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or not present:
        return list(map(str, range(present)))
    return [name.strip() for name in visible.split(",") if name.strip() not in ("", "-1")]


def server_environment(count: int | None, gpu_locks: ExitStack) -> dict[str, str]:
    """The environment for a server that takes `count` GPUs. Without a count it sees them all, a free one first."""
    if not (names := gpu_names()):
        return dict(os.environ)
    ours = claim_gpus(names, 1 if count is None else count, gpu_locks)
    others = [name for name in names if name not in ours] if count is None else []
    return os.environ | {"CUDA_VISIBLE_DEVICES": ",".join(ours + others)}


def prepare_threads(default: int) -> int:
    """How many threads to compute with. Call it before torch is imported, which reads these variables once."""
    if "OMP_WAIT_POLICY" not in os.environ:
        # By default an idle OpenMP thread spins for milliseconds, which starves the others when cores are shared.
        # This spins for tens of microseconds, which covers most gaps between operations.
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
        os.environ.setdefault("KMP_BLOCKTIME", "0")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Large tensors get large pages, and far fewer page faults.
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        if os.environ.get(name) == "0":  # Snakemake sets 0 for the watcher, which runs the judges.
            del os.environ[name]
    given = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(given) if given.isdigit() else default, cores())


def claim_gpus(names: Iterable[str], count: int, gpu_locks: ExitStack) -> list[str]:
    """Pick `count` of these GPUs, preferring those that no other job has locked.

    Snakemake limits how many are in use, but does not assign them. If too few are free, a GPU is shared. Waiting could
    deadlock, because a judge may be waiting for the job that holds the GPU.
    """
    names = list(names)
    ours: list[str] = []
    folder = cache_folder() / "gpus" / socket.gethostname()
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        if len(ours) < count:
            with suppress(OSError):
                lock_file = gpu_locks.enter_context((folder / name).open("w"))
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                ours.append(name)
    return [*ours, *(name for name in names if name not in ours)][:count]
