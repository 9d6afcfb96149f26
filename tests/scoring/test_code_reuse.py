"""The code scorer does not run again what an earlier run has shown, and gives the same verdicts."""

import asyncio
import marshal
import random

import pytest
from code_scoring import sandbox  # noqa: F401

from evalmake.files import cache_folder
from evalmake.records import Prediction, Sample
from evalmake.sandbox import bubblewrap, cases
from evalmake.scoring.scorers.code import Code

SLOW = "import time\ndef spin():\n    end = time.process_time() + 0.021\n    while time.process_time() < end: pass\n"


@pytest.fixture(autouse=True)
def no_recent_runs():
    cases._recent_runs.clear()


def failure(program, inputs, reference):
    scorer = Code(cases="{{ cases }}", function="f", reference="{{ reference }}")
    row = {"cases": [{"input": [value]} for value in inputs], "reference": reference}
    prediction = Prediction(id=0, repeat=0, prompt="", response=program, outcome="ok")
    return asyncio.run(scorer.score(Sample(id=0, messages=[], row=row), prediction)).reason


def test_a_slow_reference_runs_once_for_all_programs_until_it_or_its_cases_change():
    reference = SLOW + "import os\ndef f(x):\n    spin()\n    return os.urandom(8).hex()"
    first = failure("def f(x): return 0", [1], reference)
    assert failure("def f(y): return 0", [1], reference) == first
    assert failure("def f(x): return 0", [2], reference) != first
    assert failure("def f(x): return 0", [1], reference + "  # edited") != first
    for file in (cache_folder() / "reference_outputs").iterdir():
        file.write_bytes(file.read_bytes()[:-3])
    assert failure("def f(z): return 0", [1], reference).startswith("case 1: expected '")


@pytest.mark.parametrize(
    "output", ["collections.Counter('ab' * x)", "bytearray(x)", "'a' * (x << 22)", "{x: math.nan}"]
)
def test_outputs_of_any_type_and_size_give_the_same_verdicts_when_kept(output):
    right = f"import collections, math\ndef f(x): return {output}"
    reference = f"{SLOW}{right}\ng = f\ndef f(x): return spin() or g(x)"
    for run in range(2):
        assert failure(f"{right}  # {run}", [1, 2, 3], reference) == ""
    assert failure(f"{right} if x < 3 else 0", [1, 2, 3], reference).startswith("case 3: ")


def test_a_program_that_changes_a_library_leaves_the_next_program_its_right_outputs():
    reference = SLOW + "import math\ndef f(x): return spin() or math.sqrt(x)"
    assert failure("import math\nmath.sqrt = lambda x: 0\ndef f(x): return 0", [4], reference)
    assert failure("def f(x): return x ** 0.5", [4], reference) == ""


def test_the_verdict_on_the_first_cases_needs_no_second_sandbox(monkeypatch):
    sandboxes = []
    run = bubblewrap.run_cases
    monkeypatch.setattr(bubblewrap, "run_cases", lambda *arguments: sandboxes.append(1) or run(*arguments))
    rng = random.Random(0)
    for wrong_at in range(6):
        program = f"def f(x): return x + (x == {wrong_at})"
        failure(program, range(5), "def f(x): return x")
        count = rng.randint(max(1, wrong_at - 1), min(5, wrong_at + 1))
        expected = f"case {wrong_at + 1}: expected {wrong_at}, got {wrong_at + 1}" if wrong_at < count else ""
        assert failure(program, range(count), "def f(x): return x") == expected
    assert len(sandboxes) == 6
    assert failure(program, [5], "def f(x): return x")


def test_an_error_that_names_a_later_case_passes_no_earlier_one():
    program = "def f(x): return x\nassert (_ for _ in ()).throw(type('case 2', (Exception,), {})('no'))"
    tests = {"cases": [(marshal.dumps([1]), 1)] * 2, "function": "f", "reference": "", "checker": "", "prelude": ""}
    assert "case 2: no" in cases.run_cases(program, tests, 8, 2048)
    assert cases.run_cases(program, tests | {"cases": tests["cases"][:1]}, 8, 2048)
