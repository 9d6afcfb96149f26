"""Inside the sandbox: counts the assertions that the tests run, and remembers those that fail."""

import sys

from evalmake.sandbox.guards import (
    LibrarySnapshot,
    Wildcard,
    is_program_file,
    refuse_universal_container,
    refuse_wildcards,
)
from evalmake.sandbox.interface import TESTS_FILE
from evalmake.sandbox.namespace import Namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

_COMPARISONS: "dict[str, Callable[[Any, Any], object]]" = {
    "Eq": lambda left, right: left == right,
    "NotEq": lambda left, right: left != right,
    "In": lambda left, right: left in right,
    "NotIn": lambda left, right: left not in right,
}


class Observer:
    """The instrumented tests call these methods. The program has no name for this object."""

    def __init__(self, namespace: Namespace, docstrings: list[str]) -> None:
        self.namespace = namespace
        self.docstrings = docstrings
        self.any = Wildcard()
        self.libraries = LibrarySnapshot()
        self.assertions = 0
        self.failures: list[BaseException] = []
        self.entered: set[CodeType] = set()
        self.ran_unittest = False
        self.own_exit: SystemExit | None = None

    def assertion(self, counts: bool) -> "Assertion":
        return Assertion(self, counts)

    def count(self, result: object = None) -> object:
        self.assertions += 1
        return result

    def expect_exception(self) -> None:
        """The exception that is being handled is no failure."""
        if sys.exception() in self.failures:
            self.failures = [failure for failure in self.failures if failure is not sys.exception()]

    def verdict(self, result: object) -> object:
        """The result of a check that the tests do not assert. It counts as an assertion if it is True or False."""
        if type(result).__name__ in ("bool", "bool_"):  # Python's or NumPy's.
            with self.assertion(counts=True):
                if not result:
                    raise AssertionError
        return result

    def update_program(self) -> None:
        self.namespace.update_program()

    def enter(self) -> None:
        """A test function has started, so the runner need not call it."""
        self.entered.add(sys._getframe(1).f_code)

    def exit(self, counts: bool, status: "Any" = None) -> None:
        """The tests may end themselves with status 0. The program may not."""
        if counts and status is not None:
            self.assertions += 1
        error = SystemExit(status)
        if not status:
            self.own_exit = error
        raise error

    def compare(self, operator: str, left: object, right: object) -> object:
        result = _COMPARISONS[operator](left, right)
        # Only a match is examined, so this takes time in proportion to the comparison itself.
        mismatch = operator.startswith("Not")
        if result is not mismatch:
            refuse_wildcards(left, deep=True)
            refuse_wildcards(right, deep="Eq" in operator or isinstance(right, list | tuple))
            if operator.endswith("In"):
                refuse_universal_container(right)
        return result

    def operand(self, value: object, deep: bool) -> object:
        self.libraries.verify_used()
        refuse_wildcards(value, deep)
        return value

    def number(self, value: object) -> object:
        """An operand of `abs(a - b)`."""
        refuse_wildcards(value, deep=False, subtracted=True)
        return value

    def run_doctests(self, flags: int = 0) -> object:
        """Stands in for `doctest.testmod`, which would run the examples that the model wrote."""
        import doctest

        runner = doctest.DocTestRunner(verbose=False, optionflags=flags)
        for text in self.docstrings:
            runner.run(doctest.DocTestParser().get_doctest(text, self.namespace.globals, "tests", None, 0))
        return runner.summarize()

    def watch_doctest(self) -> None:
        import doctest

        original = doctest.DocTestRunner.run
        own_examples = "".join("".join(self.docstrings).split())

        def run(runner: doctest.DocTestRunner, test: doctest.DocTest, *args: "Any", **kwargs: "Any") -> object:
            result = original(runner, test, *args, **kwargs)
            if "".join((test.docstring or "").split()) in own_examples:
                self.assertions += result.attempted
                if result.failed:
                    self.failures.append(AssertionError("doctest failed"))
            return result

        doctest.DocTestRunner.run = run  # type: ignore[assignment, method-assign]

    def watch_unittest(self, tests_may_skip: bool) -> None:
        """By themselves, unittest's runners only print a failure, and take a skipped test for a success."""
        import unittest

        run_suite, run_case, run_main = unittest.TestSuite.run, unittest.TestCase.run, unittest.TestProgram.runTests

        def record_failure(result: "unittest.TestResult | None") -> "unittest.TestResult | None":
            if result and not result.wasSuccessful():
                self.failures.insert(0, AssertionError("unittest failed"))
            return result

        def start_test(result: unittest.TestResult, test: unittest.TestCase) -> None:
            self.ran_unittest = True
            original_start(result, test)

        def add_skip(result: unittest.TestResult, test: unittest.TestCase, reason: str) -> None:
            if not tests_may_skip or came_from_program(sys.exception()):
                self.failures.append(AssertionError("the program skipped a test"))

        def main_without_exit(main: unittest.TestProgram) -> None:
            main.exit = False  # type: ignore[attr-defined]
            run_main(main)

        original_start = unittest.TestResult.startTest
        replacements: list[tuple[type, str, Callable[..., object]]] = [
            (unittest.TestSuite, "run", lambda *args, **kwargs: record_failure(run_suite(*args, **kwargs))),
            (unittest.TestCase, "run", lambda *args, **kwargs: record_failure(run_case(*args, **kwargs))),
            (unittest.TestResult, "startTest", start_test),
            (unittest.TestResult, "addSkip", add_skip),
            (unittest.TestProgram, "runTests", main_without_exit),
        ]
        for owner, name, replacement in replacements:
            setattr(owner, name, replacement)


class Assertion:
    """The context in which one assertion runs. A failure is recorded here, before anything can swallow it."""

    def __init__(self, observer: Observer, counts: bool) -> None:
        self.observer = observer
        self.counts = counts

    def __enter__(self) -> None:
        self.observer.libraries.verify_used()
        self.observer.update_program()
        self.earlier_failures = len(self.observer.failures)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.observer.failures.append(error)
            return
        self.observer.assertions += self.counts
        # What failed inside an assertion that holds was expected to fail, as in `with raises(AssertionError)`.
        del self.observer.failures[self.earlier_failures :]


def _traceback_lines(error: BaseException | None) -> list[tuple[str, int]]:
    """The file and line of each frame that an exception passed through, outermost first."""
    lines = []
    traceback = error.__traceback__ if error else None
    while traceback:
        lines.append((traceback.tb_frame.f_code.co_filename, traceback.tb_lineno))
        traceback = traceback.tb_next
    return lines


def came_from_program(error: BaseException | None) -> bool:
    return any(is_program_file(name) for name, _ in _traceback_lines(error))


def failed_line(error: BaseException) -> int:
    """The innermost line of the tests that an exception passed through, or 0."""
    return next((line for name, line in reversed(_traceback_lines(error)) if name == TESTS_FILE), 0)
