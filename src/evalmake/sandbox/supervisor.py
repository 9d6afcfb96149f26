"""Process 1 of a sandbox: runs one program in a child, holds it to its limits, and prints why it failed.

When this process ends, the kernel kills every other in the sandbox. A status other than 0 means that the
sandbox broke. It starts once for each program, so it imports little.
"""

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, which takes as long as most programs.
import ctypes
import mmap
import os
import resource
import select
import struct
import sys
import time

from evalmake.sandbox.case_runner import run as run_cases
from evalmake.sandbox.interface import BROKEN_CASES, CASE_NUMBER, IMAGE, SECONDS
from evalmake.sandbox.runner import run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_PROCESSES = 64
NOBODY = 65534
POLL_SECONDS = 0.05

CLONE_NEWUSER = 0x10000000
CAPABILITY_VERSION_3 = 0x20080522
PR_SET_SECCOMP = 22
SECCOMP_MODE_FILTER = 2
AF_INET6 = 10

# BPF opcodes.
LOAD = 0x20
JUMP_IF_EQUAL = 0x15
JUMP_IF_ABOVE = 0x25
RETURN = 0x06
# Where the fields of the kernel's `seccomp_data` are.
CALL_NUMBER = 0
ARCHITECTURE = 4
FIRST_ARGUMENT = 16

# For each architecture: its audit number, the number of socket(), and the calls that get past namespaces or limits:
# memfd_create, shmget, semget, msgget, add_key, request_key, keyctl, io_uring_setup and memfd_secret.
SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 41, [319, 29, 64, 68, 248, 249, 250, 425, 447]),
    "aarch64": (0xC00000B7, 198, [279, 194, 190, 186, 217, 218, 219, 425, 447]),
}


def main(program: str, tests: "Any", seconds: float, memory: int) -> None:
    """`tests` are CompiledTests or CaseTests."""
    set_up_process_1()
    progress = memoryview(mmap.mmap(-1, 16)).cast("d")
    progress[SECONDS] = seconds
    reason = supervise(program, tests, progress, memory)
    os.write(1, with_case_number(reason, progress[CASE_NUMBER]).encode())
    os._exit(0)


def set_up_process_1() -> None:
    # Standard input becomes the pipe or socket that closes when evalmake ends.
    connection = int(sys.argv[1])
    os.dup2(connection, 0)
    os.close(connection)
    # Without a handler, process 1 cannot be signalled from inside.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)


def with_case_number(reason: str, number: float) -> str:
    if not number and reason.startswith("case "):
        return f"while loading: {reason}"  # Otherwise the program's error would claim that earlier cases passed.
    if not reason or not number:
        return reason
    if reason.startswith(BROKEN_CASES):
        return f"{reason}, in case {abs(number):.0f}"
    if number < 0:
        return f"{BROKEN_CASES}`reference` failed in case {-number:.0f}: {reason}"
    return f"case {number:.0f}: {reason}"


def supervise(program: str, tests: "Any", progress: "memoryview[float]", memory: int) -> str:
    """Why the program fails, or nothing if it passes."""
    # The child reports a pass with a random token, since a program could imitate an exit status or a fixed word.
    pass_token = os.urandom(16).hex()
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        os.close(reader)
        run_child(program, tests, progress, memory, writer, pass_token)
    os.close(writer)
    if not os.read(reader, 1):
        sys.exit(1)
    ending = wait_within_limits(child, progress, memory)
    if isinstance(ending, str):
        return ending
    if ending < 0:
        return f"crashed: {_signal.strsignal(-ending)}"
    report = ""
    if select.select([reader], [], [], 0)[0]:
        report = os.read(reader, 1000).decode(errors="replace")
    if report == pass_token:
        return ""
    return report[:200] or f"exited with status {ending} before the tests ended"


def run_child(
    program: str, tests: "Any", progress: "memoryview[float]", memory: int, writer: int, pass_token: str
) -> None:
    """Writes one byte once it is confined, and then its report."""
    standard_error = os.dup(2) if "cases" in tests else -1
    confine(memory)
    # These are taken now, since the program can replace them in `os`.
    write = os.write
    getpid = os.getpid
    exit_now = os._exit
    pid = getpid()
    write(writer, b"+")
    try:
        reason = run_cases(program, tests, progress, standard_error) if "cases" in tests else run(program, tests)
        if getpid() == pid:  # A process that the program forked gets here too.
            write(writer, (reason or pass_token).encode(errors="replace"))
    finally:
        exit_now(0)


def give_up_root() -> None:
    """RLIMIT_NPROC does not apply to root."""
    if os.getuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)


def confine(memory: int) -> None:
    def call(name: str, *arguments: object) -> None:
        if getattr(libc, name)(*arguments):
            raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")

    libc = ctypes.CDLL(None, use_errno=True)
    give_up_root()
    # In a user namespace of its own, the program's processes are counted apart from all others, and cannot trace
    # this one. It maps no ids, so no further one can be made in it; and its capabilities are dropped.
    call("unshare", CLONE_NEWUSER)
    if os.path.isdir(IMAGE):
        os.chroot(IMAGE)
    call("capset", struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24))
    rules = seccomp_filter()
    filter_program = struct.pack("HP", len(rules) // 8, ctypes.addressof(rules))
    call("prctl", PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), filter_program)
    for kind, limit in [
        (resource.RLIMIT_AS, memory),
        (resource.RLIMIT_NPROC, MAX_PROCESSES),
        (resource.RLIMIT_NOFILE, 256),
        (resource.RLIMIT_CORE, 0),
    ]:
        resource.setrlimit(kind, (limit, limit))
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)


def seccomp_filter() -> "ctypes.Array[ctypes.c_char]":
    machine, socket, denied = SYSTEM_CALLS[os.uname().machine]
    allow = (RETURN, 0, 0, 0x7FFF0000)
    deny = (RETURN, 0, 0, 0x50001)  # EPERM.
    # A rule is: opcode, rules to skip if the condition holds, rules to skip if it does not, operand.
    rules = [(LOAD, 0, 0, ARCHITECTURE), (JUMP_IF_EQUAL, 1, 0, machine), deny]
    # The x32 ABI gives the same calls other numbers, so it is denied as a whole.
    rules += [(LOAD, 0, 0, CALL_NUMBER), (JUMP_IF_ABOVE, 0, 1, 0x3FFFFFFF), deny]
    for number in denied:
        rules += [(JUMP_IF_EQUAL, 0, 1, number), deny]
    # Some socket families after AF_INET6 can reach outside a network namespace.
    rules += [(JUMP_IF_EQUAL, 0, 3, socket), (LOAD, 0, 0, FIRST_ARGUMENT), (JUMP_IF_ABOVE, 0, 1, AF_INET6), deny, allow]
    code = b"".join(struct.pack("HBBI", *rule) for rule in rules)
    return ctypes.create_string_buffer(code, len(code))


def wait_within_limits(child: int, progress: "memoryview[float]", memory: int) -> int | str:
    """The child's exit code, or the limit that it broke. Time spent waiting for a core or a disk is not counted."""
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGCHLD])
    idle_seconds = 0.0
    case_number = 0.0
    case_start = 0.0
    last_poll = time.monotonic()
    while not select.select([0], [], [], 0)[0]:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == child:
            return os.waitstatus_to_exitcode(status)
        elapsed = time.monotonic() - last_poll
        if elapsed < POLL_SECONDS:
            if not ended:
                _signal.sigtimedwait([_signal.SIGCHLD], POLL_SECONDS - elapsed)
            continue
        last_poll += elapsed
        seconds = progress[SECONDS]
        current_case = progress[CASE_NUMBER]
        cpu_seconds, resident_bytes, busy = resource_usage()
        if not busy:
            idle_seconds += min(elapsed, 1)  # A longer gap means that the whole job was suspended.
        if resident_bytes > memory:
            return f"out of memory ({memory >> 20} MB)"
        if progress[CASE_NUMBER] != current_case:
            continue  # The reading may belong to either case.
        if current_case != case_number:
            case_number = current_case
            case_start = cpu_seconds + idle_seconds
        if cpu_seconds + idle_seconds - case_start > seconds:
            return f"out of time ({round(seconds, 3):g} s)"
    sys.exit(1)


def resource_usage() -> tuple[float, int, bool]:
    """CPU seconds and resident bytes of all the program's processes, and whether any thread runs or waits for disk."""

    def stat(folder: str) -> list[bytes]:
        with open(f"{folder}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()

    # The fields of /proc/PID/stat, counted after the name: 0 is the state, 11 and 12 are the process's CPU time,
    # 13 and 14 are that of its ended children, and 21 is its resident pages.
    ticks = sum(map(int, stat("/proc/1")[13:15]))  # Orphans that have ended.
    pages = 0
    busy = False
    for pid in os.listdir("/proc"):
        if pid.isdigit() and pid != "1":
            try:
                fields = stat(f"/proc/{pid}")
                ticks += sum(map(int, fields[11:15]))
                pages += int(fields[21])
                tasks = f"/proc/{pid}/task"
                busy = busy or any(stat(f"{tasks}/{task}")[0] in b"RD" for task in os.listdir(tasks))
            except (FileNotFoundError, ProcessLookupError):
                busy = True
    return ticks / os.sysconf("SC_CLK_TCK"), pages * resource.getpagesize(), busy
