"""Inside the sandbox: runs a program on test cases, each an input with its expected output."""

import builtins
import marshal
import os
import site
import sys
import time

from evalmake.sandbox.guards import hide_tests, refuse_wildcards
from evalmake.sandbox.interface import BROKEN_CASES, CASE_NUMBER, PROGRAM_FILE, SECONDS, TESTS_FILE, CaseTests
from evalmake.sandbox.runner import describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

REFERENCE_SECONDS = 120
"""What the reference solution may take for one case."""
LOADING_SECONDS = 10
"""Loading a program, with its imports, may take at least this long."""
SLOWDOWN = 4
"""A program may always take this many times as long as the reference solution."""


class CaseFailed(Exception):
    """Its text is the reason."""


def run(program: str, tests: CaseTests, progress: "memoryview[float]") -> str:
    """Why the program fails, or nothing if it passes. `progress` tells the supervisor which case is running."""
    site.setquit()
    del sys.argv[1:]
    timeout = progress[SECONDS]
    progress[SECONDS] = max(timeout, LOADING_SECONDS)
    try:
        if "random" in program:
            __import__("random").seed(0)
        if tests["function"]:
            _test_function(program, tests, timeout, progress)
        else:
            _test_script(program, tests, timeout, progress)
    except CaseFailed as failure:
        return str(failure)
    except BaseException as error:
        return describe(error)
    return ""


def _load(name: str, *parts: "CodeType") -> "dict[str, Any]":
    """Run some code as a new module, and give its names."""
    module = sys.modules[name] = type(sys)(name)
    vars(module)["__builtins__"] = builtins
    for part in parts:
        exec(part, vars(module))
    return vars(module)


def _test_function(program: str, tests: CaseTests, timeout: float, progress: "memoryview[float]") -> None:
    prelude = compile(tests["prelude"], PROGRAM_FILE, "exec")
    _trusted("prelude", _load, "program", prelude)
    accepts = _checker(tests, _same_value)
    reference = None
    if tests["reference"]:
        names = _trusted("reference", _load, "reference", prelude, compile(tests["reference"], TESTS_FILE, "exec"))
        reference = _trusted("reference", eval, tests["function"], names)
    hide_tests()
    function = eval(tests["function"], _load("program", prelude, compile(program, PROGRAM_FILE, "exec")))
    for number, (packed, expected) in enumerate(tests["cases"], 1):
        seconds = timeout
        # Each use unpacks the arguments anew, since a function may change them.
        if reference:
            progress[SECONDS] = REFERENCE_SECONDS
            progress[CASE_NUMBER] = -number
            start = time.process_time()
            expected = _trusted("reference", reference, *marshal.loads(packed))
            seconds = max(timeout, SLOWDOWN * (time.process_time() - start))
        progress[CASE_NUMBER] = number
        progress[SECONDS] = seconds
        result = function(*marshal.loads(packed))
        progress[SECONDS] = REFERENCE_SECONDS if reference else timeout  # A large result takes long to compare.
        _judge(accepts, marshal.loads(packed), result, expected)
        refuse_wildcards(result, deep=True)


def _test_script(program: str, tests: CaseTests, timeout: float, progress: "memoryview[float]") -> None:
    prelude = compile(tests["prelude"], PROGRAM_FILE, "exec")
    code = compile(program, PROGRAM_FILE, "exec")
    accepts = _checker(tests, _same_output)
    _trusted("prelude", _load, "program", prelude)  # Its imports are then done once, and not for each case.
    hide_tests()
    for number, (given, expected) in enumerate(tests["cases"], 1):
        progress[CASE_NUMBER] = number
        progress[SECONDS] = timeout
        _judge(accepts, given, _output_of(prelude, code, given), expected)


def _output_of(prelude: "CodeType", code: "CodeType", given: str) -> str:
    """What the script prints. It gets a new process, and real files as its standard input and output."""
    with open("/dev/shm/.input", "w") as file:
        file.write(given)
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.write(writer, _run_script(prelude, code).encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(writer)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.set_blocking(reader, False)  # A process that the script started may still hold the pipe.
    with open(reader, "rb", buffering=0) as pipe:
        error = pipe.read(1000)
    if error:
        raise CaseFailed(error.decode(errors="replace"))
    if status:
        raise CaseFailed(f"crashed with signal {-status}" if status < 0 else f"exited with status {status}")
    with open("/tmp/.output", errors="replace") as file:
        return file.read()


def _run_script(prelude: "CodeType", code: "CodeType") -> str:
    """Run it as `python script.py` would. Gives its error, if it has one."""
    os.dup2(os.open("/dev/shm/.input", os.O_RDONLY), 0)
    os.dup2(os.open("/tmp/.output", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600), 1)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = stdout = open(1, "w", closefd=False)  # noqa: SIM115
    vars(sys).update(__stdin__=sys.stdin, __stdout__=stdout)
    try:
        _load("__main__", prelude, code)
    except SystemExit as error:
        if error.code:
            return describe(error)
    except BaseException as error:
        return describe(error)
    # Python's own steps at exit. Solutions often run in a thread, for its larger stack, and print through a buffer.
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    if "atexit" in sys.modules:
        sys.modules["atexit"]._run_exitfuncs()
    for stream in (sys.stdout, stdout):
        if not getattr(stream, "closed", False):
            stream.flush()
    vars(sys.modules["__main__"]).clear()  # This closes the files that the script opened.
    return ""


def _checker(tests: CaseTests, default: "Callable[[Any, Any, Any], object]") -> "Any":
    if not tests["checker"]:
        return default
    names = {"__builtins__": dict(vars(builtins))}  # A copy, which the program cannot change.
    _trusted("checker", exec, compile(tests["checker"], TESTS_FILE, "exec"), names)
    return _trusted("checker", eval, "accepts", names)


def _trusted(option: str, function: "Any", *arguments: object) -> "Any":
    """Call the dataset's own code. Its errors are not the program's."""
    try:
        return function(*arguments)
    except Exception as error:
        raise CaseFailed(f"{BROKEN_CASES}`{option}` raised {describe(error)}") from None


def _judge(accepts: "Any", given: object, result: object, expected: object) -> None:
    try:
        if accepts(given, result, expected):
            return
    except Exception:
        # A result of the wrong type may break a checker. The expected output may not.
        _trusted("checker", accepts, given, expected, expected)
    raise CaseFailed(f"expected {_shown(expected)}, got {_shown(result)}")


def _shown(value: object) -> str:
    try:
        return repr(value)[:70]
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        return "a very long number"


def _same_value(arguments: object, result: object, expected: object) -> object:
    """JSON has no tuples, so a tuple may stand for a list."""
    if isinstance(result, tuple) and isinstance(expected, list):
        result = list(result)
    return result == expected


def _same_output(given: str, output: str, expected: str) -> bool:
    """Line by line, without the white space around each line and around the whole."""
    lines = output.strip().split("\n")
    expected_lines = expected.strip().split("\n")
    if lines == expected_lines:
        return True
    return len(lines) == len(expected_lines) and all(map(_same_line, lines, expected_lines))


def _same_line(line: str, expected: str) -> bool:
    """A line of numbers is compared by value, so that 0.50 equals 0.5. There is no tolerance."""
    if line.strip() == expected.strip():
        return True
    from decimal import Decimal, InvalidOperation

    try:
        return list(map(Decimal, line.split())) == list(map(Decimal, expected.split()))
    except InvalidOperation:
        return False
