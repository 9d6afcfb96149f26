"""A Python program, judged by its tests."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated, ClassVar, Self

from msgspec import Meta

from evalmake.config.task import Task
from evalmake.data.templates import render, render_value
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.sandbox import bubblewrap
from evalmake.sandbox.assertions import can_vary
from evalmake.sandbox.cases import run_cases
from evalmake.sandbox.interface import BROKEN_CASES, NO_ASSERTIONS, PROGRAM_MODULES, CaseTests
from evalmake.sandbox.names import BUILTINS, names_of, with_stub_helpers
from evalmake.sandbox.parsing import assigned_names, imported_names, last_name, package_of, parse
from evalmake.scoring.base import Needs, Scorer, verdict
from evalmake.scoring.code_cases import read_cases
from evalmake.scoring.extract.blocks import take_script
from evalmake.scoring.extract.program import take_program
from evalmake.scoring.sandboxed import NEEDS_SANDBOX, Timeout, checked_tests, in_pool, read_option

# Wrong programs to try tests on. The first gives objects that equal nothing. The others are for tests that pass it,
# such as `assert is_prime(2)`: one gives objects that cannot be examined, and one gives None.
_STAND_IN = """
class StandIn:
    def __call__(self, *args, **kwargs): return StandIn()
    def __getattr__(self, name): return StandIn()
    {change}
globals().update(dict.fromkeys({names!r}, StandIn()))
"""
_STAND_IN_CHANGES = [
    "",
    "__eq__ = __ne__ = __repr__ = __getattr__ = None",
    "def __call__(self, *args, **kwargs): return None",
]
_tried_outlines: set[frozenset[str]] = set()
_tried_cases: set[tuple[str, str, str, bool]] = set()


class Code(Scorer, frozen=True, kw_only=True):
    """The Python program in the reply passes its tests, in a sandbox. See docs/code.md."""

    needs_target: ClassVar[bool] = False
    needs_row: ClassVar[bool] = True

    tests: str = ""
    """A template of Python that runs after the program, can use its names, and asserts that it is right."""
    cases: str | list[str] = ""
    """In place of `tests`: a template, or several, of a list of test cases, each with `input` and `output`."""
    function: str = ""
    """A template of the function that `cases` call, such as `add` or `Solution().add`. Without it, the program reads
    standard input and prints its output."""
    reference: str = ""
    """A template of a right program, whose `function` gives the expected output of each of the `cases`."""
    checker: str = ""
    """A template of Python that defines `accepts(input, result, expected)`, for `cases` with several right outputs."""
    prelude: str = ""
    """A template of Python, such as imports, that runs before a program that is tested on `cases`."""
    stub: str = ""
    """A template of the code that the model was given: imports, helpers and a signature for a body to complete."""
    timeout: Timeout = 8
    """Seconds that a program and its tests may compute or sleep; with `cases`, for each case. Waiting for a busy
    machine is not counted."""
    memory_mb: Annotated[int, Meta(ge=64, le=1 << 30)] = 2048
    """Megabytes that a program may use."""

    def needs(self) -> Needs:
        return NEEDS_SANDBOX

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if not self.tests and not self.cases:
            raise UserError(f"{where}: any program would pass. Give `tests` in Python, or `cases` of input and output.")
        if self.tests and self.cases:
            raise UserError(f"{where}: give `tests` or `cases`, not both. For both, list the scorer twice.")
        if self.tests and (self.function or self.reference or self.checker or self.prelude):
            raise UserError(f"{where}: `function`, `reference`, `checker` and `prelude` apply only to `cases`.")
        return self

    def check(self, sample: Sample) -> None:
        bubblewrap.require()
        if self.cases:
            self._check_cases(sample)
        else:
            self._check_tests(sample)

    def _check_cases(self, sample: Sample) -> None:
        for option in ("stub", "reference", "checker", "prelude"):
            _require_packages(read_option(option, getattr(self, option), sample)[1])
        function, statements = read_option("function", self.function, sample)
        if [type(node) for node in statements] not in ([], [ast.Expr]):
            raise UserError(f"the scorer's `function` must be a name such as `add`, not {function!r:.60}.")
        tests = self._case_tests(sample)
        # A trial costs as much as scoring a program, so only the first row of each kind has one.
        kind = (self.reference, self.prelude, tests["checker"], bool(tests["function"]))
        if kind not in _tried_cases:
            self._try_cases(tests)
            _tried_cases.add(kind)

    def _case_tests(self, sample: Sample) -> CaseTests:
        function = render(self.function, sample.row).strip()
        reference = render(self.reference, sample.row)
        if reference and not function:
            raise UserError("the scorer's `reference` needs a `function` to call.")
        cases = []
        try:
            for template in [self.cases] if isinstance(self.cases, str) else self.cases:
                cases += read_cases(render_value(template, sample.row), bool(function), bool(reference))
        except UserError as error:
            raise UserError(f"the scorer's `cases`: {error}") from None
        if not cases:
            raise UserError("the scorer's `cases` are empty, so any program would pass.")
        checker = render(self.checker, sample.row)
        prelude = render(self.prelude, sample.row)
        return CaseTests(
            cases=cases, function=function, reference=reference, checker=checker, prelude=prelude, reference_outputs=b""
        )

    def _try_cases(self, tests: CaseTests) -> None:
        """Refuse a prelude, reference or checker that breaks, and a checker that accepts nonsense."""
        program = "print('not an answer')"
        if tests["function"]:
            program = _STAND_IN.format(names=sorted(names_of(tests["function"]).from_program), change="")
        reason = run_cases(program, tests, self.timeout, self.memory_mb)
        if reason.startswith(BROKEN_CASES):
            raise UserError(f"{reason}.")
        if not reason:
            raise UserError("the scorer's `checker` accepts a meaningless result, so any program would pass.")

    def _check_tests(self, sample: Sample) -> None:
        stub, given = read_option("stub", self.stub, sample)
        tests, statements = read_option("tests", self.tests, sample)
        _require_packages(given + statements)
        tests = checked_tests(tests, stub)
        # A trial costs as much as scoring a program, so rows whose tests have the same outline share one.
        outline = frozenset([self.tests, *_outline(statements)])
        if outline not in _tried_outlines:
            self._refuse_if_cannot_fail(tests, stub)
            _tried_outlines.add(outline)
        if self._passes_without_program(tests, stub):
            words_of_task = set(re.findall(r"\w+", f"{stub} {' '.join(map(str, sample.messages))}"))
            if not names_of(tests).builtins & words_of_task:
                raise UserError("the scorer's `tests` use nothing from the program, so any program would pass.")

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        score = self._score_on_cases if self.cases else self._score_on_tests
        return await in_pool(score, sample, prediction.response or "")

    def _score_on_cases(self, sample: Sample, reply: str) -> Score:
        tests = self._case_tests(sample)
        if tests["function"]:
            program = take_program(reply, f"{tests['function']}(*[])", render(self.stub, sample.row))
        else:
            program = take_script(reply)
        reason = run_cases(program, tests, self.timeout, self.memory_mb) if program else "no program"
        if reason.startswith(BROKEN_CASES) and not self._reference_passes(tests):
            raise UserError(f"id {sample.id}: {reason}.")
        return verdict(program, not reason, reason=reason)

    def _reference_passes(self, tests: CaseTests) -> bool:
        """The program shares a process with the reference solution. If that passes alone, the program broke it."""
        return bool(tests["reference"]) and not run_cases(tests["reference"], tests, self.timeout, self.memory_mb)

    def _score_on_tests(self, sample: Sample, reply: str) -> Score:
        stub = render(self.stub, sample.row)
        tests = render(self.tests, sample.row)
        program = take_program(reply, tests, stub)
        reason = self._failure(program, with_stub_helpers(tests, stub), stub) if program else "no program"
        return verdict(program, not reason, reason=reason)

    def _failure(self, program: str, tests: str, stub: str) -> str:
        reason = bubblewrap.run(program, tests, self.timeout, self.memory_mb, stub)
        if reason == NO_ASSERTIONS:
            # The program is to blame only if another program does reach an assertion.
            self._refuse_if_cannot_fail(tests, stub)
        if reason:
            return reason
        if self._passes_without_program(tests, stub) and not names_of(tests).builtins & assigned_names(*parse(program)):
            return "the program defines nothing that the tests use"
        return ""

    def _refuse_if_cannot_fail(self, tests: str, stub: str) -> None:
        names = sorted(names_of(tests).from_program - sys.stdlib_module_names)
        for change in _STAND_IN_CHANGES:
            reason = _trial(_STAND_IN.format(names=names, change=change), tests, stub, self.timeout, self.memory_mb)
            if reason == NO_ASSERTIONS and not change:
                raise UserError(
                    "the scorer's `tests` end without running an assertion, so any program would pass. "
                    "Call the function that holds the assertions, and do not skip them or catch their errors."
                )
            if reason or not names:
                return
        raise UserError("the scorer's `tests` assert nothing about the program's results, so any program would pass.")

    def _passes_without_program(self, tests: str, stub: str) -> bool:
        """True if the tests ignore the program, or if it is to define a function like one of Python's own."""
        return not names_of(tests).from_program and not _trial("", tests, stub, self.timeout, self.memory_mb)


@lru_cache(maxsize=256)
def _trial(program: str, tests: str, stub: str, seconds: float, memory_mb: int) -> str:
    try:
        return bubblewrap.run(program, tests, seconds, memory_mb, stub)
    except bubblewrap.SandboxError as error:
        raise UserError(f"the sandbox failed, so the tests cannot be checked: {error}") from None


def _outline(statements: list[ast.stmt], path: str = "") -> Iterator[str]:
    """The kinds of statement and how they are nested, such as `/FunctionDef/For/Assert`."""
    for node in statements:
        if isinstance(node, ast.Assert) and not can_vary(node.test):
            continue
        kind = f"{path}/{type(node).__name__}"
        if isinstance(node, ast.Expr):
            kind += f":{last_name(node.value)}"
        if isinstance(node, ast.Assert) and last_name(node.test) in BUILTINS:
            kind += f":{last_name(node.test)}"
        if isinstance(node, ast.If | ast.While):
            kind += f":{can_vary(node.test)}"
        yield " ".join([kind, *map(last_name, getattr(node, "decorator_list", []))])
        yield from _outline(getattr(node, "body", []), kind)


def _require_packages(statements: list[ast.stmt]) -> None:
    for name in map(package_of, imported_names(statements).values()):
        if name not in PROGRAM_MODULES and name != "__main__" and not bubblewrap.is_installed(name):
            raise UserError(
                f"the scorer's `tests` or other code import '{name}'. Install it, and not as editable. "
                "If it is the model's program, import it as `solution`."
            )


SCORER = Code
