"""Inside the sandbox: runs a program and then its tests, and says why it failed."""

import builtins
import site
import sys

from evalmake.sandbox.guards import hide_tests
from evalmake.sandbox.interface import LINE, NO_ASSERTIONS, OBSERVER, PROGRAM_FILE, TESTS_FILE, CompiledTests
from evalmake.sandbox.namespace import Namespace
from evalmake.sandbox.observer import Observer, came_from_program, failed_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


def run(program: str, tests: CompiledTests) -> str:
    """Why the program fails, or nothing if it passes."""
    site.setquit()
    del sys.argv[1:]
    # The program is imported, so its `__main__` block is skipped. The tests run as a script.
    module = sys.modules["program"] = type(sys)("program")
    vars(module)["__builtins__"] = builtins  # Or it would share this module's private copy.
    try:
        if tests["uses_random"] or "random" in program:
            __import__("random").seed(0)
        observer = _prepare(module, tests)
        exec(compile(program, PROGRAM_FILE, "exec"), vars(module))
        observer.libraries.verify_all()
        observer.namespace.connect()
        try:
            exec(tests["code"], observer.namespace.globals)
        except BaseException as error:
            if error is not observer.own_exit and not _is_own_skip(error):
                raise
        _run_uncalled_tests(tests, observer)
        observer.libraries.verify_all()
    except BaseException as error:
        return describe(error)
    if observer.failures:
        return describe(observer.failures[0])
    return NO_ASSERTIONS if tests["has_assertions"] and not observer.assertions else ""


def _prepare(program: "ModuleType", tests: CompiledTests) -> Observer:
    """Import the tests' libraries before the program can change them."""
    for path in tests["library_paths"]:
        name = ""
        for part in path.split("."):
            name = f"{name}.{part}" if name else part
            try:
                __import__(name)
            except ImportError:  # It is an attribute, or else the tests' own import will report it.
                break
    namespace = Namespace(program, tests)
    observer = Observer(namespace, tests["docstrings"])
    namespace[OBSERVER] = observer
    if "unittest" in sys.modules:
        observer.watch_unittest(tests["may_skip"])
    if "doctest" in sys.modules:
        observer.watch_doctest()
    observer.libraries.take(tests["library_paths"], tests["patched"])
    hide_tests()
    return observer


def _is_own_skip(error: BaseException) -> bool:
    return type(error).__name__ in ("SkipTest", "Skipped") and not came_from_program(error)


def describe(error: BaseException) -> str:
    line = failed_line(error)
    detail = str(error) or (f"{LINE}{line}" if line else "")
    return f"{type(error).__name__}: {detail}"[:200].removesuffix(": ")


def _run_uncalled_tests(tests: CompiledTests, observer: Observer) -> None:
    """Run the tests that were only defined, as unittest or pytest would."""
    namespace = observer.namespace.globals
    unittest = sys.modules.get("unittest")
    cases = []
    for name in dict.fromkeys(tests["definitions"]):
        value = namespace.get(name)
        if not isinstance(value, type):
            _run_test(value, observer, namespace.get, "function")
        elif unittest and issubclass(value, unittest.TestCase):
            cases.append(unittest.defaultTestLoader.loadTestsFromTestCase(value))
        elif name.startswith("Test") and "__init__" not in vars(value):
            methods = [key for owner in reversed(value.__mro__) for key in vars(owner) if key.startswith("test")]
            _run_class(value, list(dict.fromkeys(methods)), observer)
    if unittest and cases and not observer.ran_unittest:
        unittest.TestSuite(cases).run(unittest.TestResult())


def _run_class(kind: type, methods: list[str], observer: Observer) -> None:
    pending = [name for name in methods if _is_pending(getattr(kind, name), observer)]
    if pending:
        _call_hook(getattr(kind, "setup_class", None), kind)
    for name in pending:
        instance = kind()
        hooks = {hook: getattr(instance, hook, None) for hook in ("setup_method", "teardown_method")}
        _run_test(getattr(instance, name), observer, hooks.get, "method")


def _is_pending(test: "Any", observer: Observer) -> bool:
    """True for a function of the tests that has not run, and is not marked to be skipped or to fail."""
    for mark in getattr(test, "pytestmark", []):
        if mark.name in ("skip", "xfail") or (mark.name == "skipif" and any(mark.args)):
            return False
    code = getattr(getattr(test, "__wrapped__", test), "__code__", None)
    return code is not None and code.co_filename == TESTS_FILE and code not in observer.entered


def _run_test(test: "Any", observer: Observer, find_hook: "Callable[[str], Any]", level: str) -> None:
    if not _is_pending(test, observer):
        return
    for arguments in _parameter_sets(test):
        if len(arguments) < _required_arguments(test):
            return  # A helper, which this run of the tests did not need.
        _call_hook(find_hook(f"setup_{level}"), test)
        try:
            result = test(**arguments)
            if hasattr(result, "__await__"):
                __import__("asyncio").run(result)
        except BaseException as error:
            if not _is_own_skip(error):
                raise
        _call_hook(find_hook(f"teardown_{level}"), test)


def _call_hook(hook: "Any", subject: object) -> None:
    """As in pytest, a setup or teardown function may leave out its parameter."""
    if not hook:
        return
    if _required_arguments(hook):
        hook(subject)
    else:
        hook()


def _required_arguments(function: "Any") -> int:
    count: int = function.__code__.co_argcount - len(function.__defaults__ or ())
    is_bound_method = hasattr(function, "__self__")
    return count - 1 if is_bound_method else count


def _parameter_sets(test: object) -> list[dict[str, object]]:
    """The keyword arguments of each call that `pytest.mark.parametrize` asks for."""
    calls: list[dict[str, object]] = [{}]
    for mark in getattr(test, "pytestmark", []):
        if mark.name == "parametrize":
            names, rows = mark.args[:2]
            if isinstance(names, str):
                names = names.replace(",", " ").split()
                rows = [row if len(names) > 1 or hasattr(row, "marks") else [row] for row in rows]
            rows = [row.values if hasattr(row, "marks") else row for row in rows]
            calls = [call | dict(zip(names, row, strict=True)) for call in calls for row in rows]
    return calls
