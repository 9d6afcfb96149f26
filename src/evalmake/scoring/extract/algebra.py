"""Whether two expressions are equal, decided by math-verify in worker processes.

SymPy can spend hours inside one C call, where no Python handler or thread gets a turn. So the kernel ends a worker:
by SIGPROF when its CPU time is up, and by SIGIO when the pipe that its parent holds is closed.
"""

import asyncio
import fcntl
import gc
import json
import os
import re
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

WORKERS = 2
_MEMORY_LIMIT = 2 << 30
_NAME = re.compile(r"\\(?:text\w*|mbox|begin|end)\{[^{}]*\}|\\[A-Za-z]+|[A-Za-z]")

_threads = ThreadPoolExecutor(WORKERS, thread_name_prefix="algebra")
_per_thread = threading.local()


async def equal(gold: str, answer: str, seconds: float) -> bool | None:
    """Whether the two are equal. None if deciding takes more than `seconds` of CPU time."""
    return await asyncio.get_running_loop().run_in_executor(_threads, _ask_worker, gold, answer, seconds)


@lru_cache(maxsize=4096)
def _ask_worker(gold: str, answer: str, seconds: float) -> bool | None:
    if not getattr(_per_thread, "worker", None):
        _start_worker()
    worker = _per_thread.worker
    with suppress(BrokenPipeError):
        worker.stdin.write(json.dumps([gold, answer, seconds]).encode() + b"\n")
    if line := worker.stdout.readline():
        return bool(json.loads(line))
    _per_thread.worker = None
    error = worker.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
    os.close(_per_thread.parent_pipe)
    if worker.returncode == -signal.SIGPROF:
        return None
    raise RuntimeError(f"the math-verify worker ended with code {worker.returncode}. {error}".strip())


def _start_worker() -> None:
    """Starts this thread's worker, which runs this file as a program."""
    parent_pipe, _per_thread.parent_pipe = os.pipe()
    _per_thread.worker = subprocess.Popen(
        [sys.executable, "-P", __file__, str(parent_pipe)],
        pass_fds=[parent_pipe],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONHASHSEED": "0"},
        process_group=0,  # Ctrl-C is for the parent.
        bufsize=0,
    )
    os.close(parent_pipe)


def _serve() -> None:
    """The worker's main loop: one comparison for each line of its input."""
    import logging
    import warnings

    logging.disable()
    warnings.simplefilter("ignore")
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_LIMIT, _MEMORY_LIMIT))
    parent_pipe = int(sys.argv[1])
    fcntl.fcntl(parent_pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(parent_pipe, fcntl.F_SETFL, os.O_ASYNC)
    gc.disable()  # Collecting garbage would take a quarter of the time that SymPy needs to load.
    # math-verify turns its own faults into "not equal". This also builds its parser outside the time limit.
    if not _verify(r"\frac{1}{\sqrt{2}}", r"\frac{\sqrt{2}}{2}"):
        sys.exit("math-verify cannot compare fractions. Reinstall it, with the antlr4 runtime that it asks for.")
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        gold, answer, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        verdict = _verify(gold, answer)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(verdict), flush=True)


def _verify(gold: str, answer: str) -> bool:
    from math_verify import LatexExtractionConfig, parse, verify

    # Its list of units would take the t from 2t.
    usual = LatexExtractionConfig()
    config = replace(usual, normalization_config=replace(usual.normalization_config, units=False))
    read = partial(parse, extraction_config=[config], extraction_mode="first_match", parsing_timeout=None)
    gold, answer = _with_distinct_letters(gold, answer)
    golds = [_with_imaginary_unit(form) for form in read(f"$\\boxed{{{gold}}}$")]
    answers = [_with_imaginary_unit(form) for form in read(f"$\\boxed{{{answer}}}$")]
    if not verify(golds, answers, allow_set_relation_comp=True, timeout_seconds=None):
        return False
    return "%" in gold + answer or not _differ_numerically(golds[0], answers[0])


def _with_distinct_letters(*texts: str) -> list[str]:
    """math-verify ignores letter case, so beside r, R is renamed to a letter that is not in use."""
    names = set(_NAME.findall(" ".join(texts)))
    capitals = sorted(name for name in names if name != name.lower() and name.lower() in names)
    spare = [f" {letter}" for letter in "uvwzqjkpsmnhgbcay" if not {letter, letter.upper()} & names]
    renamed = dict(zip(capitals, spare, strict=False))
    return [_NAME.sub(lambda name: renamed.get(name[0], name[0]), text) for text in texts]


def _with_imaginary_unit(parsed: Any) -> Any:
    """math-verify reads i as a variable, and not always as the same one."""
    from sympy import I

    letters = {symbol: I for symbol in getattr(parsed, "free_symbols", ()) if str(symbol) == "i"}
    return parsed.xreplace(letters) if letters else parsed


def _differ_numerically(gold: Any, answer: Any) -> bool:
    """math-verify rounds to six decimal places, which makes all very small numbers equal."""
    if not all(getattr(value, "is_number", False) and value.is_finite for value in (gold, answer)):
        return False
    return (gold - answer).is_zero is False and bool(abs((gold - answer).evalf()) > abs(gold.evalf()) / 10**12)


if __name__ == "__main__":
    _serve()
