"""The sandbox from outside: what a program may see, and starting one."""

import marshal
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from evalmake.errors import UserError
from evalmake.sandbox.case_runner import REFERENCE_SECONDS
from evalmake.sandbox.compiler import compile_tests
from evalmake.sandbox.interface import LINE, SANDBOX_FILE, CaseTests, CompiledTests
from evalmake.sandbox.parsing import PARSER_LOCK

SCRATCH_BYTES = 64 << 20
_MAX_TOTAL_SECONDS = 7200

_STDLIB = os.path.realpath(sysconfig.get_path("stdlib"))

# Not the whole of /usr, since projects are often put in /usr/src.
_SYSTEM_PATHS = ["/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"]
_SYSTEM_PATHS += ["/usr/share/zoneinfo", "/etc/ld.so.cache", "/etc/alternatives"]

# If any of this fails, right programs would be scored as wrong.
_SELF_TEST = "import numpy, threading; open('file', 'w'); threading.Thread().start()"


class SandboxError(Exception):
    """The sandbox failed, which says nothing about the program."""


class RunResult(NamedTuple):
    reason: str
    """Why the program fails, or nothing if it passes."""
    reference_outputs: bytes


def run(program: str, tests: str, seconds: float, memory_mb: int, stub: str = "") -> str:
    """Why the program fails its tests, or nothing if it passes. Blocks until all its processes are gone."""
    require()
    reason = _run(program, compile_tests(tests, program, stub), seconds, memory_mb, seconds).reason
    return with_test_lines(reason, tests)


def with_test_lines(reason: str, tests: str) -> str:
    """A reason from the sandbox, with the text of each line of the tests that it refers to."""
    lines = dict(enumerate(tests.split("\n"), 1))
    return re.sub(LINE + r"(\d+)", lambda match: lines.get(int(match[1]), "").strip(), reason)[:200]


def run_cases(program: str, tests: CaseTests, seconds: float, memory_mb: int) -> RunResult:
    """Like `run`, but `seconds` is the limit for each case."""
    require()
    total_seconds = seconds * (len(tests["cases"]) + 1) + REFERENCE_SECONDS
    return _run(program, tests, seconds, memory_mb, min(total_seconds, _MAX_TOTAL_SECONDS))


@cache
def require() -> None:
    """Raise a UserError unless programs can be run here."""
    try:
        problem = _run(_SELF_TEST, compile_tests(""), 60, 2048, 60).reason
    except SandboxError as error:
        problem = str(error)
    if problem:
        raise UserError(
            f"the sandbox cannot start ({problem}). It needs Linux 5.14 with user namespaces, and "
            "bubblewrap 0.8: `conda install -c conda-forge bubblewrap` or `apt install bubblewrap`."
        )


def import_path() -> list[str]:
    """The standard library and installed packages, without the user's own folders and editable installs."""
    packages = [os.path.realpath(path) for path in sys.path if path.endswith(("/site-packages", "/dist-packages"))]
    return [_STDLIB, f"{_STDLIB}/lib-dynload", *packages]


def is_installed(package: str) -> bool:
    """Whether a program in the sandbox can import it."""
    return package in sys.stdlib_module_names or bool(PathFinder.find_spec(package, import_path()))


@cache
def compiled_modules(*more: str) -> bytes:
    """The modules that run inside the sandbox, each after those that it imports."""
    modules = {}
    for name in ("interface", "guards", "namespace", "observer", "runner", "case_runner", "supervisor", *more):
        source = Path(__file__).with_name(f"{name}.py").read_bytes()
        with PARSER_LOCK:
            modules[f"{__package__}.{name}"] = compile(source, SANDBOX_FILE, "exec")
    return marshal.dumps(modules)


def _run(
    program: str, tests: CompiledTests | CaseTests, seconds: float, memory_mb: int, total_seconds: float
) -> RunResult:
    job = (program, tests, seconds, memory_mb << 20)
    payload = marshal.dumps((compiled_modules(), job))  # type: ignore[arg-type]
    timeout = 60 + 30 * total_seconds
    # The supervisor ends everything when this pipe closes, and the kernel closes it however this process ends.
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb"):
        arguments = [*command(), str(reader)]
        try:
            done = subprocess.run(
                arguments, input=payload, capture_output=True, env={}, pass_fds=[reader], timeout=timeout
            )
        except subprocess.TimeoutExpired:
            raise SandboxError(f"no verdict after {timeout:g} s: the machine is overloaded") from None
    if done.returncode:
        raise SandboxError(last_line(done.stderr) or f"the sandbox ended with status {done.returncode}")
    return RunResult(done.stdout.decode(errors="replace"), done.stderr)


def last_line(errors: bytes) -> str:
    return errors.decode(errors="replace").strip().rpartition("\n")[2]


def python_executable() -> str:
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def scratch_mount(path: str, size: int = SCRATCH_BYTES) -> list[str]:
    """The arguments that make a writable folder in memory."""
    return ["--size", str(size), "--perms", "1777", "--tmpfs", path]


def command(mounts: Sequence[str] = ()) -> list[str]:
    """The command that starts a sandbox. `mounts` are further arguments for bubblewrap."""
    bwrap = shutil.which("bwrap") or shutil.which("bwrap", path=Path(sys.executable).parent)
    if not bwrap:
        raise SandboxError("bwrap was not found")
    python = python_executable()
    arguments = [bwrap, "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--hostname", "sandbox"]
    arguments += ["--as-pid-1", "--new-session", "--die-with-parent", "--cap-drop", "ALL"]
    # Root needs another user's id to give to the program, and a user namespace would hold only its own.
    arguments += ["--unshare-user"] if os.getuid() else ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    arguments += ["--proc", "/proc", "--dev", "/dev"]
    for scratch in ("/tmp", "/dev/shm"):
        arguments += scratch_mount(scratch)
    # Of Python's prefix only the libraries: the rest may be a home or a project, or hold keys in an activation script.
    for path in [*_SYSTEM_PATHS, python, os.path.realpath(f"{sys.base_prefix}/lib"), *import_path()]:
        arguments += ["--dir", os.path.dirname(path), "--ro-bind-try", path, path]
    arguments += ["--ro-bind", str(Path(__file__).with_name("bootstrap.py")), "/bootstrap.py", *mounts]
    arguments += ["--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]
    environment = {
        "PATH": "/usr/bin:/bin",
        "HOME": "/tmp",
        "PYTHONPATH": ":".join(import_path()),
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",
        # Threads and their heaps count against the limits, so their number must not follow the machine's cores.
        "OMP_NUM_THREADS": "1",
        "MALLOC_ARENA_MAX": "1",
    }
    for name, value in environment.items():
        arguments += ["--setenv", name, value]
    return [*arguments, python, "-S", "/bootstrap.py"]
