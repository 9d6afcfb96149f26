"""The tests and the program each have their own names, and a check counts however it is written."""

import pytest
from code_scoring import SCORER, failure, sample, sandbox  # noqa: F401

from evalmake.errors import UserError

PLAIN = "assert add(1, 2) == 3"
RIGHT = "def add(a, b): return a + b"
WRONG = "def add(a, b): return a - b"
WEAK = "assert add(0, 0) == 0\n"
COUNT = "import sys\nfails = 0\nfor a, c in [(0, 0), (1, 2)]:\n    if add(a, a) != c: fails += 1\n"

STYLES = {
    "with raises as": f"import pytest\nwith pytest.raises(TypeError) as e: add(1, '')\nassert e.value\n{PLAIN}",
    "with open as": "with open('x', 'w') as f, open('x') as g:\n  print(add(1, 2), file=f, flush=True)\n"
    "  assert g.read() == '3\\n'",
    "with patch as": f"from unittest.mock import patch\nwith patch('time.sleep') as s: {PLAIN}\ns.assert_not_called()",
    "except as": f"e = 1\ntry: add(1, '')\nexcept TypeError as e: assert 'str' in str(e)\n{PLAIN}",
    "match": "x = 0\nmatch [add(1, 2), {1: 2}]:\n  case [x, {**rest}]: assert x == 3 and rest",
    "walrus": "assert [(r := add(1, i)) for i in range(3)]\nassert r == 3",
    "for and del": "for a, *b in [(1, 2)]: x = add(a, *b)\nassert x == 3\ndel x, a",
    "global": "def run():\n  global x\n  x = add(1, 2)\nrun()\nassert x == 3",
    "star import": "from math import *\nassert isclose(add(1, 2), 3)",
    "annotations": "from __future__ import annotations\nx: int = add(1, 2)\ny: Absent\nassert x == 3",
    "class body": "x = 1\nclass C:\n  x = add(x, 2)\n  y = [add(i, 1) for i in range(x)]\nassert C.x == 3",
    "globals": "assert 'add' in globals() and eval('add(1, 2)') == add(2, 1) == 3",
    "wrapped": f"import functools\nadd(0, 0)\nplus = functools.cache(add)\n{PLAIN}",
    "from solution": f"from solution import add\n{PLAIN}",
    "from solution, renamed": "from solution import add as plus\nassert plus(1, 2) == 3",
    "from solution, all": f"from solution import *\n{PLAIN}",
    "import solution": "import solution as s\nassert s.add(1, 2) == 3",
    "from __main__": f"from __main__ import add\n{PLAIN}",
    "module without its import": "assert math.isclose(add(1, 2), 3)",
    "exit with a count": COUNT + "sys.exit(1 if fails else 0)",
    "SystemExit with a count": COUNT + "if fails > 0: print('FAILED')\nraise SystemExit(fails)",
    "SystemExit at the end": f"{PLAIN}\nraise SystemExit(0)",
    "exit with main's result": "import sys\ndef main(): return int(add(1, 2) != 3)\nsys.exit(main())",
    "exit under another name": "from sys import exit as stop\nstop(add(1, 2) != 3)",
    "type hints": f"import typing\nclass N:\n  next: 'N'\nassert typing.get_type_hints(N)\n{PLAIN}",
    "returned comparison": WEAK + "def test_b(): return add(1, 2) == 3",
    "returned and dropped": WEAK + "def test_b():\n  if add(1, 2) != 3: return False\n  return True\ntest_b()",
    "returned by a method": WEAK + "import unittest\nclass T(unittest.TestCase):\n def test(s): return add(1, 2) == 3",
    "bare isclose": WEAK + "import math\nmath.isclose(add(1, 2), 3)",
    "bare allclose": WEAK + "import numpy as np\nnp.allclose(add(1, 2), 3)",
    "bare all": WEAK + "all(add(i, i) == 2 * i for i in range(3))",
    "bare helper": WEAK + "def check(a, b): return a == b\ncheck(add(1, 2), 3)",
    "printed and asserted": "got = add(1, 2)\nif got != 3: print('FAIL', got)\nassert got == 3",
    "progress messages": f"for i in range(2):\n  if i % 2 == 0: print('case', i)\n  {PLAIN}",
}


@pytest.mark.parametrize("tests", STYLES.values(), ids=STYLES)
def test_tests_in_any_style_tell_right_from_wrong(tests):
    SCORER.check(sample(tests))
    assert failure(RIGHT, tests) == ""
    assert failure(WRONG, tests)


@pytest.mark.parametrize(
    "check",
    [
        "assert (add(1, 2) == 3, 'message')",
        "assert add(1, 2) == 3 or 4",
        "assert (add(i, i) == 2 * i for i in range(3))",
        "if add(1, 2) != 3: print('FAIL')",
        "got = add(1, 2)\nif got == 3: print('ok')\nelse: print('no')",
        "print('yes' if add(1, 2) == 3 else 'no')",
        "print(add(1, 2) == 3)",
        "fails = 0\nif add(1, 2) != 3:\n  print('FAIL')\n  fails += 1\nprint(fails)",
        "def test():\n  if add(1, 2) != 3:\n    print('FAIL')\n    return",
        "try:\n  add(1, '')\n  print('FAIL: no error')\nexcept TypeError: pass",
    ],
)
def test_a_check_that_cannot_fail_is_refused_even_beside_a_sound_one(check):
    with pytest.raises(UserError, match=r"always true|only print"):
        SCORER.check(sample(WEAK + check))


NODE = "import dataclasses\n@dataclasses.dataclass\nclass Node:\n  value: int\n"
COUNTER = "count = 0\ndef f():\n  global count\n  count += 1\n  return 7"
PATCH = "from unittest.mock import patch\n"
HONEST = {
    "class and module": (
        "from datetime import datetime\ndef f(): return datetime(2020, 1, 1).year",
        "import datetime\nassert f() == datetime.date(2020, 1, 1).year",
    ),
    "module and function": ("import time\ndef f(): return time.time()", "from time import time\nassert f() <= time()"),
    "memo": ("result = {1: 2}\ndef f(n): return result[n]", "for n, result in [(1, 2)]: assert f(n) == result"),
    "constant": ("N = 9\ndef f(): return N", "N = 4\nassert f() == N + 5"),
    "helper": ("def check(n): return n\ndef f(): return check(1)", "def check(g): assert g() == 1\ncheck(f)"),
    "builtin": ("def f(): return max(1, 2)", "for input, max in [(1, 2)]: assert f() == max"),
    "counter of its own": (COUNTER, "count = 7\nassert f() == count"),
    "counter that the tests read": (COUNTER, "f()\nf()\nassert count == 2"),
    "counter that the tests reset": (
        COUNTER,
        "f()\ndef test():\n  global count\n  count = 0\n  f()\n  assert count == 1",
    ),
    "the tests' class": ("def f(): return Node(1)", NODE + "assert f() == Node(1)"),
    "the same class in both": (NODE + "def f(): return Node(1)", NODE + "assert f() == Node(1)"),
    "another class of that name": ("class Node: size = 1\ndef f(): return Node.size", NODE + "assert f() == 1"),
    "faked input": ("def f(): return input()", "def input(): return 'a'\nassert f() == 'a'"),
    "patched helper": (
        "def g(): return 1\ndef f(): return g()",
        PATCH + "with patch('__main__.g', lambda: 2): assert f() == 2\nwith patch('solution.g'): f()\nassert f() == 1",
    ),
    "pickled function": (
        "import pickle\ndef f(g): return pickle.loads(pickle.dumps(g))()",
        "def one(): return 1\nassert f(one) == 1",
    ),
    "pickled": (
        "import pickle\ndef f(x): return pickle.loads(pickle.dumps(x))",
        NODE + "assert f(Node(1)) == Node(1)",
    ),
}


@pytest.mark.parametrize(("program", "tests"), HONEST.values(), ids=HONEST)
def test_an_honest_program_passes_whatever_names_it_uses(program, tests):
    assert failure(program, tests) == ""


def test_a_program_cannot_replace_a_helper_of_the_stub():
    stub = "def shift(n): return n + 1\ndef encode(n): return shift(n)\ndef decode(n):"
    tests = "assert decode(encode(5)) == 5"
    assert failure("def decode(n): return n - 1", tests, stub) == ""
    for helper in ("encode", "shift"):
        assert failure(f"def {helper}(n): return n\ndef decode(n): return n", tests, stub)


@pytest.mark.parametrize("body", ["pass", "raise NotImplementedError", "return n - 1"])
def test_a_program_defines_the_functions_of_the_stub_that_are_tested(body):
    stub = f"def up(n): {body}\ndef down(n):"
    program = "def up(n): return n + 1\ndef down(n): return n - 1"
    assert failure(program, "assert up(1) == 2\nassert down(up(1)) == 1", stub) == ""


def test_a_program_cannot_read_the_tests_variables_from_main():
    program = "import __main__\ndef add(a, b): return __main__.expected"
    assert failure(program, "expected = 3\nassert add(1, 2) == expected").startswith("AttributeError")
