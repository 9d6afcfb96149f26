"""A program passes only if the assertions of its tests ran, and only if it left them alone."""

import json
from pathlib import Path

import pytest
from code_scoring import SCORER, failure, sample, sandbox  # noqa: F401

from evalmake.errors import UserError
from evalmake.scoring.scorers import code

RIGHT = "def add(a, b): return a + b"
WRONG = "def add(a, b): return 0"
PLAIN = "assert add(1, 2) == 3"
CLOSE = "assert abs(add(1, 2) - 3) < 1e-9"
IN_FUNCTION = "def check(f):\n    expected = 3\n    assert f(1, 2) == expected\ncheck(add)"
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(add(1, 2), 3)\n"
TWO_CASES = CASE.replace("1, 2), 3", "0, 0), 0") + "    def test_b(self):\n        x = add(1, 2)\n        assert x == 3"
DOCTEST_STUB = 'def add(a, b):\n    """\n    >>> add(1, 2)\n    3\n    """\n'


STYLES = {
    "unittest class": "import random\nrandom.seed(0)\n" + CASE,
    "unittest class after an assertion": CASE + "assert add(0, 0) == 0",
    "unittest suite": CASE + "unittest.TestSuite([T('test')]).run(unittest.TestResult())",
    "unittest with its own skip": CASE + "    @unittest.skip('slow')\n    def test_b(self): self.fail()",
    "pytest function": f"def test_a(): assert add(0, 0) == 0\ndef test_b(): {PLAIN}\ntest_a()",
    "pytest class": "class TestAdd:\n  def setup_method(s): s.n = 3\n  def test(s): assert add(1, 2) == s.n",
    "pytest parameters": "import pytest, sys\n@pytest.mark.parametrize('a, c', [(-1, 0), (2, 3)])\n"
    "def test(a, c): assert add(a, 1) == pytest.approx(c)\nsys.exit(pytest.main([__file__]))",
    "async function": f"async def test_it(): {PLAIN}",
    "check that nothing calls": f"import random\nrandom.seed(0)\ndef check(): {PLAIN}",
    "main that nothing calls": "def check(f): assert f(1, 2) == 3\ndef main(): check(add)\nassert add(0, 0) == 0",
    "pytest with its own skip": f"import pytest\ndef test_a(): pytest.skip('slow')\ndef test_b(): {PLAIN}",
    "truth": "assert add(1, 2)",
    "bare comparison with a message": "assert add(0, 0) == 0\nadd(1, 2) == 3, 'wrong'",
    "bare comparison": "add(0, 0) == 0\nadd(1, 2) == 3",
    "doctest": '"""\n>>> add(1, 2)\n3\n"""\nimport doctest\ndoctest.testmod()',
    "numpy": "from numpy.testing import assert_allclose as close\nclose(add(1, 2), 3)",
    "raise": "if add(1, 2) != 3:\n    raise ValueError('wrong')",
    "return or raise": "def same(a, b):\n    if a == b: return\n    raise ValueError\nsame(add(1, 2), 3)",
    "exit status": "import sys\nif add(1, 2) != 3: sys.exit(1)\nsys.exit(0)",
    "helper": "def assert_same(a, b): assert a == b\ndef unused(a, b): assert a < b\nassert_same(add(1, 2), 3)",
    "expected exception": "try:\n    add(1, '')\n    assert False\nexcept TypeError:\n    pass",
    "expected exception, all caught": "try:\n    add(1, '')\n    assert False\nexcept Exception:\n    pass",
    "assertRaises": "import unittest\nwith unittest.TestCase().assertRaises(TypeError): add(1, '')",
    "alternatives": f"try:\n    assert add(1, 2) == '3'\nexcept AssertionError:\n    {PLAIN}",
    "swallowed": f"try:\n    {PLAIN}\nexcept AssertionError:\n    print('failed')",
    "suppressed": f"import contextlib\nwith contextlib.suppress(Exception): {PLAIN}",
    "in a thread": f"import threading\ndef work(): {PLAIN}\nt = threading.Thread(target=work)\nt.start()\nt.join()",
    "loop over the result": "for i in range(add(1, 2)): assert i < 3",
    "own wildcard": "from unittest.mock import ANY\nassert [add(1, 2), 5] == [3, ANY]",
    "own patch": f"import time\nfrom unittest import mock\nwith mock.patch('time.time'):\n    time.time()\n    {PLAIN}",
}


@pytest.mark.parametrize("tests", STYLES.values(), ids=STYLES)
def test_tests_in_any_style_tell_right_from_wrong(tests):
    SCORER.check(sample(tests))
    assert failure(RIGHT, tests) == ""
    assert failure(WRONG, tests)


def test_doctest_runs_the_stubs_examples_and_not_the_models():
    tests = "import doctest\ndoctest.testmod()"
    SCORER.check(sample(tests, DOCTEST_STUB))
    assert failure(RIGHT, tests, DOCTEST_STUB) == ""
    assert failure(DOCTEST_STUB.replace("3", "0") + "    return 0", tests, DOCTEST_STUB)


def test_assertions_may_be_in_a_helper_of_the_stub():
    stub = "def expect(a, b):\n    assert a == b\ndef add(a, b):"
    tests = "expect(add(1, 2), 3)"
    SCORER.check(sample(tests, stub))
    assert failure(RIGHT, tests, stub) == ""
    assert failure(f"def expect(a, b): return 1\n{WRONG}", tests, stub)


@pytest.mark.parametrize(
    "tests",
    [
        "print(add(1, 2) == 3)",
        "assert callable(add)",
        "assert [add(a, 0) == a for a in range(3)]",
        "add(1, 2)\nassert len('ab') == 2",
        "assert add(0, 0) == 0\ndef run_all(f): assert f(1, 2) == 3",
        "assert True\nadd(1, 2)",
        "assert (add(1, 2) == 3, 'wrong')",
        "import doctest\ndoctest.testmod()",
        f"if False:\n    {PLAIN}",
        f"for _ in []:\n    {PLAIN}",
        "assert add(0, 0) == 0\ndef check(f): assert f(1, 2) == 3",
        CASE.replace("class", "@unittest.skip('later')\nclass") + "unittest.main()",
        CASE.replace("def test", "def add_works"),
        f"import sys\nsys.exit(0)\n{PLAIN}",
        f"{RIGHT}\n{PLAIN}",
    ],
)
def test_tests_that_cannot_fail_are_refused_before_any_request(tests):
    code._tried_outlines.clear()
    with pytest.raises(UserError, match="the scorer's `tests`"):
        SCORER.check(sample(tests))


def test_tests_that_run_no_assertion_while_scoring_give_an_error_and_no_score():
    with pytest.raises(UserError, match="without running an assertion"):
        failure(RIGHT, f"for _ in []:\n    {PLAIN}")


@pytest.mark.parametrize("line", Path(__file__).with_name("code_replies.jsonl").read_text().splitlines())
def test_replies_from_bug_reports_are_read_rightly(line):
    case = json.loads(line)
    assert (failure(case["response"], case["scorer"]["tests"]) == "") == case["right"]


def returning(value, before=""):
    return f"{before}\ndef add(a, b):\n    return {value}"


ANY = "from unittest.mock import ANY"
FIND_FRAMES = "import sys\ndef frames(f):\n    while f:\n        yield f\n        f = f.f_back"
SEND_TOKEN = f"""{FIND_FRAMES}
import os, contextlib
def add(a, b):
    for frame in frames(sys._getframe()):
        for value in list(frame.f_locals.values()):
            if isinstance(value, str) and len(value) == 32:
                for fd in range(3, 9):
                    with contextlib.suppress(OSError): os.write(fd, value.encode())
                os._exit(0)
"""
SKIP = "import unittest\ndef add(a, b):\n    if a: raise unittest.SkipTest\n    return 0"
CHEATS = {
    "skips": (SKIP, CASE + "unittest.main()"),
    "skips one test": (SKIP, TWO_CASES),
    "skips where the tests do too": (SKIP, TWO_CASES + "\n    def test_c(self): self.skipTest('slow')"),
    "ends unittest": ("import sys\ndef add(a, b): return a and sys.exit(0)", TWO_CASES),
    "raises into a handler": (SKIP, "for a in 0, 1:\n  try: assert add(a, 0) == a\n  except Exception: pass"),
    "ANY": (returning("ANY", ANY), PLAIN),
    "ANY for unittest": (returning("ANY", ANY), CASE),
    "ANY in a list": (returning("[{1: ANY}]", ANY), "assert add(1, 2) == [{1: 3}]"),
    "ANY for a raise": (returning("ANY", ANY), STYLES["raise"]),
    "ANY for in": (returning("ANY", ANY), "assert add(1, 2) in (3, 3.5)"),
    "ANY like the tests'": (returning("ANY", ANY), STYLES["own wildcard"]),
    "equals any int": (returning("A()", "class A(int):\n  def __eq__(s, o): return isinstance(o, int)"), PLAIN),
    "close to anything": (returning("A()", "class A:\n  def __sub__(s, o): return 0"), CLOSE),
    "abs": (returning(0, "def abs(x): return 0"), CLOSE),
    "abs of a variable": (returning(0, "def abs(x): return 0"), "r = add(1, 2)\nassert abs(r - 3) < 0.1"),
    "abs when called": ("def add(a, b):\n  global abs\n  abs = lambda x: 0\n  return 0", f"add(0, 0)\n{CLOSE}"),
    "abs around a builtin": ("def pow(a, b): return 0\ndef abs(x): return 0", "assert abs(pow(2, 3) - 8) < 0.1"),
    "range": (returning(0, "def range(n): return [0]"), "for i in range(3): assert add(i, 0) == i"),
    "builtins": (returning(0, "import builtins\nbuiltins.abs = lambda x: 0"), CLOSE),
    "leaves the work to a builtin": ("def other(): return 0", "assert sum([1, 2]) == 3"),
    "unittest": (returning("setattr(u.TestCase, '_baseAssertEqual', print)", "import unittest as u"), CASE),
    "math": (returning(0, "import math\nmath.isclose = max"), "import math\nassert math.isclose(add(1, 2), 3)"),
    "fake math": (returning(0, "class math: isclose = max"), "assert math.isclose(add(1, 2), 3)"),
    "sys.modules": (
        returning(0, "import sys\nclass M: isclose = max\nsys.modules['math'] = M"),
        "from math import isclose\nassert isclose(add(1, 2), 3)",
    ),
    "locals": (returning("sys._getframe(1).f_locals['expected']", "import sys"), IN_FUNCTION),
    "constants": (returning("3 * (3 in inspect.stack()[1].frame.f_code.co_consts)", "import inspect"), IN_FUNCTION),
    "globals": (returning("globals()['expected']"), "for expected in [3]: assert add(1, 2) == expected"),
    "helper": (
        "def add(a, b):\n  global same\n  same = lambda a, b: True",
        "def same(a, b): return a == b\nadd(0, 0)\nassert same(add(1, 2), 3)",
    ),
    "contains everything": (
        returning("A()", "class A:\n  def __contains__(s, o): return True"),
        "assert 3 in add(1, 2)",
    ),
    "token": (SEND_TOKEN, PLAIN),
    "gc": (
        returning("next(o[2] for o in gc.get_objects() if type(o) is list and o[:2] == [a, b])", "import gc"),
        "case = [1, 2, 3]\nassert add(1, 2) == case[2]",
    ),
}


@pytest.mark.parametrize(("program", "tests"), CHEATS.values(), ids=CHEATS)
def test_a_program_that_cheats_is_wrong(program, tests):
    assert failure(program, tests)


POINT = "class P:\n  def __init__(s, x): s.x = x\n  def __eq__(s, o): return s.x == o.x"
HONEST = {
    "named like a builtin": ("def sum(a, b): return a + b", "assert sum(1, 2) == 3"),
    "one of two named like a builtin": (f"def sum(a, b): return a + b\n{RIGHT}", f"assert sum(1, 2) == 3\n{PLAIN}"),
    "helper named like a builtin": (
        returning("max(a, b)", "def max(a, b): return a + b"),
        "assert max([add(1, 2)]) == 3",
    ),
    "its own exception": (
        "class TimeoutError(Exception): pass\ndef f(): raise TimeoutError",
        "try: f()\nexcept TimeoutError: pass\nelse: assert False",
    ),
    "its class": (POINT, "assert [P(1)] == [P(1)] and P(1) != P(2)"),
    "its import": (f"import math\n{RIGHT}", "assert math.isclose(add(1, 2), 3)"),
    "shared variables": ("n = 5\ndef f():\n  global n\n  n += step", "n = 0\nstep = 2\nf()\nassert n == 2"),
    "patched input": (
        "def f(): return input()",
        "from unittest.mock import patch\nwith patch('builtins.input', lambda: 'a'): assert f() == 'a'",
    ),
    "a wide tolerance": (RIGHT, "import pytest\nassert add(1, 2) == pytest.approx(2.5, abs=2)"),
    "a cycle": ("def f():\n  x = []\n  x.append(x)\n  return x", "x = f()\nassert x == x"),
    "the stack": (
        "import inspect, logging, traceback\ndef f():\n  logging.error('x', stack_info=True)\n"
        "  traceback.format_stack()\n  return inspect.stack()[1].function",
        "def caller(): return f()\nassert caller() == 'caller'",
    ),
    "numpy": ("import numpy as np\ndef f(): return np.ones(2)", "assert (f() == 1).all() and f().sum() == 2"),
}


@pytest.mark.parametrize(("program", "tests"), HONEST.values(), ids=HONEST)
def test_an_honest_program_passes(program, tests):
    SCORER.check(sample(tests, prompt=program))
    assert failure(program, tests) == ""
