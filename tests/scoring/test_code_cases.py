"""The code scorer on inputs and expected outputs, and the python_value scorer, in the real sandbox."""

import asyncio
import base64
import json
import os
import pickle
import random
import zlib

import pytest
from code_scoring import sandbox  # noqa: F401

from evalmake.errors import UserError
from evalmake.records import Prediction, Sample
from evalmake.scoring.scorers.code import Code
from evalmake.scoring.scorers.python_value import PythonValue

SUMS = [{"input": "1 2\n", "output": "3\n"}, {"input": "10 -4\n", "output": "6\n"}]
ADD = [{"input": [1, 2], "output": 3}, {"input": [10, -4], "output": 6}]
SCRIPT = "print(sum(map(int, input().split())))"


def scored(scorer, reply, **keys):
    sample = Sample(id=0, messages=[], **keys)
    scorer.check(sample)
    return asyncio.run(scorer.score(sample, Prediction(id=0, repeat=0, prompt="", response=reply, outcome="ok")))


def failure(reply, cases=SUMS, **options):
    score = scored(Code(cases="{{ cases }}", **options), reply, row={"cases": cases})
    assert score.scores == {"accuracy": float(not score.reason)}
    return score.reason


def packed(value):
    return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


@pytest.mark.parametrize(
    "reply",
    [
        SCRIPT,
        "import sys\nsys.stdout.buffer.write(b'%d' % sum(map(int, sys.stdin.buffer.read().split())))",
        "print(sum(map(int, open(0).read().split())))",
        "print(sum(map(int, open('/dev/stdin').read().split())))",
        "out = open(1, 'w')\nout.write(str(sum(map(int, input().split()))))",
        "out = open(1, 'w')\ndef main(): out.write(str(sum(map(int, input().split()))))\nmain()",
        "import io, os\ntext = os.read(0, os.fstat(0).st_size)\nprint(sum(map(int, text.split())))",
        f"if __name__ == '__main__':\n    {SCRIPT}\n    exit()",
        f"import threading\nthreading.Timer(0.05, lambda: {SCRIPT}).start()",
        f"import atexit\natexit.register(lambda: {SCRIPT})",
        f"import math\nassert not hasattr(math, 'seen')\nmath.seen = 1\n{SCRIPT}",
        "import sys\nprint('debug', file=sys.stderr)\nprint('', float(sum(map(int, input().split()))), '\\n')",
        f"```python\nprint(input())\n```\nThat was wrong. Fixed:\n```python\n{SCRIPT}\n```\nIt prints:\n```\n3\n```",
        f"```python\nprint(input())\n```\nThis would fail, so:\n```python\n{SCRIPT}\n```",
        "Sure!\n\nA, B = map(int, input().split())\nprint(A + B)\n\nDone.",
        f"```python\n{SCRIPT}\n```\nThen `print` shows it, as in\n```python\nprint(total)\n```",
        f"1. The program:\n   ```python\n   {SCRIPT}\n   ```",
        f"Here is the program.\n\nimport sys\n{SCRIPT}\n\nIt adds the two numbers.",
    ],
)
def test_a_right_script_passes_however_it_reads_and_writes(reply):
    assert failure(reply) == ""


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("print(3)", r"case 2: expected '6\n', got '3\n'"),
        (f"{SCRIPT}\nprint(0)", "case 1: expected"),
        ("print(3.0000001)", "case 1: expected"),
        (f"{SCRIPT}\n1 / 0", "case 1: ZeroDivisionError"),
        (f"{SCRIPT}\nexit(1)", "case 1: SystemExit: 1"),
        ("import os\nos._exit(0)", "case 1: expected"),
        ("import os\nprint(3, flush=True)\nos.abort()", "case 1: crashed"),
        ("print(3)\nprint(", "SyntaxError"),
        ("I cannot solve this.", "no program"),
    ],
)
def test_a_wrong_script_fails_and_the_reason_names_the_case(reply, reason):
    assert reason in failure(reply)


def test_the_time_limit_is_for_each_case():
    slow = f"import time\ntime.sleep(0.05)\n{SCRIPT}"
    assert failure(slow, SUMS * 4, timeout=0.25) == ""
    assert failure("n = len(input())\nwhile n > 3: pass\nprint(3)", timeout=0.1) == "case 2: out of time (0.1 s)"
    slow_import = "import time\ntime.sleep(0.25)\ndef add(a, b): return a + b"
    assert failure(slow_import, ADD, function="add", timeout=0.1) == ""
    assert failure("def add(a, b):\n    while True: pass", ADD, function="add", timeout=0.05).startswith(
        "case 1: out of"
    )


def test_a_function_is_called_with_each_cases_arguments():
    assert failure("def add(a, b): return a + b\nprint(add(input()))", ADD, function="add") == ""
    assert failure("def add(a, b): return 3", ADD, function="add") == "case 2: expected 6, got 3"
    assert "NameError" in failure("def plus(a, b): return a + b", ADD, function="add")
    assert "equals everything" in failure(
        "from unittest.mock import ANY\ndef add(a, b): return ANY", ADD, function="add"
    )
    as_lines = [{"input": '(1, 2)\n"a"', "output": '[true, "a"]'}]
    assert failure("def f(a, b): return isinstance(a, tuple), b", as_lines, function="f") == ""


def test_a_reference_gives_the_outputs_and_may_change_its_arguments():
    options = {"function": "last", "reference": "def last(items): return items.pop()"}
    cases = [{"input": [[1, 2, 3]]}, {"input": [[4]]}]
    assert failure("def last(items): return items[-1]", cases, **options) == ""
    assert failure("def last(items): return 3", cases, **options) == "case 2: expected 4, got 3"
    with pytest.raises(UserError, match=r"`reference` raised IndexError.*case 3"):
        failure("def last(items): return items[-1]", [*cases, {"input": [[]]}], **options)


def test_a_program_that_breaks_the_reference_is_wrong():
    """It can reach the reference only where an output is too large to be computed ahead."""
    options = {"function": "root", "reference": "import math\ndef root(x): return 'a' * int(math.sqrt(x))"}
    assert failure("import math\nmath.sqrt = None\ndef root(x): return 'a' * 10**7", [{"input": [1e14]}], **options)


def test_a_checker_accepts_any_right_output():
    checker = "def accepts(given, output, expected): return int(given) % int(output) == 0"
    cases = [{"input": "6", "output": "2"}]
    assert failure("print(3)", cases, checker=checker) == ""
    assert failure("print(4)", cases, checker=checker)
    assert failure("print('x')", cases, checker=checker)


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        ([], {}, "any program would pass"),
        ([{"input": "1"}], {}, "needs `input` and `output`"),
        (ADD, {}, "set `function`"),
        ([{"input": 1, "output": 1}], {"function": "f"}, "list of the function's arguments"),
        ("1 2", {}, "expected a list"),
        (SUMS, {"checker": "def accepts(*_): return True"}, "any program would pass"),
        (SUMS, {"checker": "def check(*_): return True"}, "'accepts' is not defined"),
        (SUMS, {"checker": "def accepts(a, b, c): return math.isclose(b, c)"}, "`checker` raised NameError"),
        (SUMS, {"prelude": "1 / 0"}, "`prelude` raised"),
        (SUMS, {"reference": SCRIPT}, "needs a `function`"),
        (ADD, {"function": "a = 1"}, "such as `add`"),
    ],
)
def test_cases_that_cannot_judge_a_program_are_refused_before_any_request(cases, options, message):
    with pytest.raises(UserError, match=message):
        Code(cases="{{ cases }}", **options).check(Sample(id=0, messages=[], row={"cases": cases}))


def test_a_pickle_that_would_run_code_is_refused_and_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UserError, match="not safe to load"):
        failure(SCRIPT, packed(MakesFolder()))
    assert not (tmp_path / "made").exists()


def test_livecodebench_runs_both_kinds_of_problem_within_its_date_window(project):
    def problem(name, day, public, private, method=None):
        return {
            "question_id": name,
            "question_content": f"Add, on {day}.",
            "contest_date": f"{day}T19:30:00",
            "difficulty": "easy",
            "starter_code": "class Solution:\n    def add(self, xs: List[int]) -> int:\n        " if method else "",
            "public_test_cases": json.dumps([public]),
            "private_test_cases": packed(json.dumps([private])),
            "metadata": json.dumps({"func_name": method} if method else {}),
        }

    calls = [{"input": "[1, 2]", "output": "3"}, {"input": "[5]", "output": "5"}]
    project.write("test.jsonl", [problem("old", "2024-07-31", *SUMS), problem("script", "2024-08-01", *SUMS)])
    project.write("test2.jsonl", [problem("call", "2024-09-01", *calls, "add"), problem("guess", "2024-09-30", *SUMS)])
    project.write("test3.jsonl", [problem("new", "2024-10-01", *SUMS)])
    window = {"start_date": "2024-08-01", "end_date": "2024-09-30"}
    project.datasets["d"] = {"task": "livecodebench", "path": ".", "arguments": window}
    replies = {
        "script": "stdout.write(str(reduce(add, map(int, stdin.read().split()))))",
        "call": "class Solution:\n    def add(self, xs: List[int]) -> int:\n        return reduce(add, xs)",
        "guess": "print(3)",
    }
    project.replay("d", [{"id": name, "response": reply} for name, reply in replies.items()])
    assert project.evaluate()
    assert {row["id"]: row["scores"]["accuracy"] for row in project.scores("d")} == {"script": 1, "call": 1, "guess": 0}


@pytest.mark.parametrize(
    ("reply", "target", "right"),
    [
        ('Thinking.\nAnswer: "a b"', "'a b'", True),
        ("**Answer:** `{'b': 2, 'a': 1}`", "{'a': 1, 'b': 2}", True),
        ("**Answer: [1, 2]**", "[1, 2]", True),
        ("The answer is 42.", "42", True),
        ("Answer: -1\nThat is all.", "-1", True),
        ("Answer:\n```python\n[1,\n 2]\n```", "[1, 2]", True),
        ("[ANSWER]\nassert f('x') == 'y'\n[/ANSWER]", "'y'", True),
        ("Answer: 'the answer is 5'", "'the answer is 5'", True),
        ("It returns:\n```python\n(1, 2)\n```", "(1, 2)", True),
        ("Answer: 1\nNo, wait.\nAnswer: 2", "1", False),
        ("Answer: 1\nNo, wait.\nAnswer: unknown", "1", False),
        ("Answer: 'A b'", "'a b'", False),
        ("Answer: '1'", "1", False),
        ("Answer: (1, 2)", "[1, 2]", False),
        ("Answer: f(1)", "1", False),
        ("Answer: ...", "1", False),
    ],
)
def test_a_python_value_is_compared_as_a_value(reply, target, right):
    assert scored(PythonValue(), reply, target=target).scores == {"accuracy": right}


def test_any_text_is_read_back_from_its_literal():
    rng = random.Random(0)
    pieces = ["`", "```", "*", "$", ".", "'", '"', "\n", "\\", " ", "Answer:", "==", "a", "assert "]
    for _ in range(300):
        value = "".join(rng.choices(pieces, k=rng.randrange(6)))
        assert scored(PythonValue(), f"So:\nAnswer: {value!r}", target=repr(value)).scores == {"accuracy": 1}, value


@pytest.mark.parametrize(
    ("reply", "right"),
    [("Answer: f(-2)", True), ("assert f(2) == 4", True), ("Answer: f(3)", False), ("Answer: 4 or f(0)", False)],
)
def test_any_call_that_returns_the_target_is_right(reply, right):
    assert scored(PythonValue(code="def f(x): return x * x"), reply, target="4").scores == {"accuracy": right}
