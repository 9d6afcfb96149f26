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
    from typing import Any, BinaryIO

REFERENCE_SECONDS = 120
"""What the reference solution may take for one case."""
LOADING_SECONDS = 10
"""Loading a program, with its imports, may take at least this long."""
SLOWDOWN = 4
"""A program may always take this many times as long as the reference solution."""
MAX_KEPT_BYTES = 8 << 20
MIN_KEPT_SECONDS = 0.02
"""The outputs of a reference solution are kept up to that size, if it took this long."""


class CaseFailed(Exception):
    """Its text is the reason."""


def run(program: str, tests: CaseTests, progress: "memoryview[float]", standard_error: int) -> str:
    """Why the program fails, or nothing if it passes. `progress` tells the supervisor which case is running.

    `standard_error` takes the reference solution's outputs. It is closed before any of the program has run.
    """
    site.setquit()
    del sys.argv[1:]
    timeout = progress[SECONDS]
    progress[SECONDS] = max(timeout, LOADING_SECONDS)
    try:
        with open(standard_error, "wb") as file:
            reference = _Reference(tests, progress, file) if tests["reference"] else None
        progress[CASE_NUMBER] = 0
        progress[SECONDS] = max(timeout, LOADING_SECONDS)
        if "random" in program:
            __import__("random").seed(0)
        if tests["function"]:
            _test_function(program, tests, reference, timeout, progress)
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


class _Reference:
    """The reference solution. It runs ahead of the program, which therefore cannot touch the outputs that are kept."""

    def __init__(self, tests: CaseTests, progress: "memoryview[float]", file: "BinaryIO") -> None:
        import _pickle  # `pickle` is slow to import.

        self._pickled = _pickle.dumps
        self._unpickled = _pickle.loads
        self._cases = tests["cases"]
        self._progress = progress
        prelude = compile(tests["prelude"], PROGRAM_FILE, "exec")
        _trusted("prelude", _load, "reference", prelude)
        names = _trusted("reference", _load, "reference", prelude, compile(tests["reference"], TESTS_FILE, "exec"))
        self._function = _trusted("reference", eval, tests["function"], names)
        self._outputs: list[tuple[bytes, float]] = []
        """For the first cases, the pickled output and the seconds that it took."""
        if tests["reference_outputs"]:
            self._outputs = marshal.loads(tests["reference_outputs"])
            return
        self._run_ahead()
        if sum(seconds for _, seconds in self._outputs) >= MIN_KEPT_SECONDS:
            file.write(marshal.dumps(self._outputs))

    def _run_ahead(self) -> None:
        """Stops at the first output that is too large or is changed by pickling, and at the first error."""
        size = 0
        for number in range(1, len(self._cases) + 1):
            try:
                output, seconds = self._run(number)
                pickled = self._pickled(output)
                size += len(pickled)
                if size > MAX_KEPT_BYTES or self._unpickled(pickled) != output:
                    return
            except Exception:
                return
            self._outputs.append((pickled, seconds))

    def output(self, number: int) -> "tuple[Any, float]":
        """The output for the case with this number, from 1, and the seconds that it took."""
        if number > len(self._outputs):
            return self._run(number)
        pickled, seconds = self._outputs[number - 1]
        return self._unpickled(pickled), seconds

    def _run(self, number: int) -> "tuple[Any, float]":
        self._progress[SECONDS] = REFERENCE_SECONDS
        self._progress[CASE_NUMBER] = -number
        start = time.process_time()
        output = _trusted("reference", self._function, *marshal.loads(self._cases[number - 1][0]))
        return output, time.process_time() - start


def _test_function(
    program: str, tests: CaseTests, reference: _Reference | None, timeout: float, progress: "memoryview[float]"
) -> None:
    prelude = compile(tests["prelude"], PROGRAM_FILE, "exec")
    _trusted("prelude", _load, "program", prelude)
    accepts = _checker(tests, _same_value)
    hide_tests()
    function = eval(tests["function"], _load("program", prelude, compile(program, PROGRAM_FILE, "exec")))
    for number, (packed, expected) in enumerate(tests["cases"], 1):
        seconds = timeout
        # Each use unpacks the arguments anew, since a function may change them.
        if reference:
            expected, reference_seconds = reference.output(number)
            seconds = max(timeout, SLOWDOWN * reference_seconds)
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
