"""The replies here are the tests' own, so their programs are run directly."""

import ast
import random
import sys
import textwrap

import pytest

from evalmake.scoring.extract.program import take_program

STUB = 'import math\n\ndef double(x: int) -> int:\n    """Twice x."""\n'
TESTS = "assert double(2) == 4 and double(5) == 10"
RIGHT = "def double(x):\n    y = 2 * x\n    return y\n"
HELPED = "def add(a, b):\n    c = a + b\n    return c\n\ndef double(x):\n    return add(x, x)\n"
WRONG = "def double(x):\n    return 3 * x\n"


def fenced(code, label="python"):
    return f"```{label}\n{code}\n```\n"


def passes(reply, stub=STUB, tests=TESTS):
    try:
        exec(f"{take_program(reply, tests, stub)}\n{tests}", {"__name__": "program"})
    except (AssertionError, SyntaxError, NameError):
        return False
    return True


FUNCTIONS = {
    "bare": RIGHT,
    "prose around a fence": f"Here's how:\n{fenced(RIGHT)}It doesn't (need more.",
    "prose and no fence": f"Sure! Here's how:\n\n{RIGHT}\nThat's all. It's short (very.",
    "prose, then a constant": "It's so:\nK=2\ndef double(x): return K * x",
    "unclosed fence": f"Here it is.\n```python\n{RIGHT}",
    "unclosed fence, then prose": f"```python\n{RIGHT}\nThis doubles it.",
    "closing fence alone": f"{RIGHT}```\nFor example:\n{fenced('print(double(int(input())))')}",
    "fences on the lines of text": f"Try: ```python\n{RIGHT.strip()}```",
    "code on the fence's line": f"```{RIGHT}```",
    "tildes": f"~~~py\n{RIGHT}~~~",
    "windows lines": fenced(RIGHT).replace("\n", "\r\n"),
    "in a list": "1. Write:\n    ```python\n    def double(x):\n        return 2 * x\n    ```\n2. Run it.",
    "fence in a docstring": fenced('def double(x):\n    """\n    ```\n    4\n    ```\n    """\n    return 2 * x'),
    "fence in a bare docstring": 'def double(x):\n    """\n    ```\n    4\n    ```\n    """\n    return 2 * x',
    "other languages": fenced("pip install x", "bash") + fenced(RIGHT) + fenced("4", "text"),
    "usage block": fenced(RIGHT) + fenced("from solution import double\nassert double(1) == 3"),
    "own tests": fenced(RIGHT) + fenced("import absent\ndef test_it():\n    assert double(1) == 3\ntest_it()"),
    "usage in the block": fenced(RIGHT + "n = int(input())\nr = double(n)\nprint(r)\nassert double(1) == 3"),
    "main is called": fenced(RIGHT + "def main():\n    print(double(int(input())))\nmain()"),
    "main block": fenced(RIGHT + "if __name__ == '__main__':\n    raise SystemExit"),
    "interactive usage": fenced(RIGHT + "\n>>> double(2)\n4"),
    "correction": fenced(WRONG) + "Wait, that's wrong.\n" + fenced(RIGHT),
    "variant with other arguments": fenced(RIGHT) + "For two:\n" + fenced("def double(x, y): return 2 * x, 2 * y"),
    "correction without fences": f"{WRONG}\nWait, that's wrong.\n\n{RIGHT}",
    "corrected helper": fenced("def k(): return 3\ndef double(x): return k() * x") + fenced("def k(): return 2"),
    "signature quoted after": fenced(RIGHT) + fenced("def double(x): ..."),
    "line quoted after": fenced(RIGHT) + "The last line is\n" + fenced("return y"),
    "alternative cut short": fenced(RIGHT) + "Or:\n```python\ndef double(x):\n    y = (x +",
    "alternative cut at a line's end": fenced(RIGHT) + "Or:\n```python\ndef double(x):\n    y = x + x\n",
    "repeated until it is cut": RIGHT + RIGHT + "def double(x):\n    y",
    "first lines quoted after": fenced(RIGHT) + "1. First:\n" + fenced("def double(x):\n    y = 2 * x"),
    "helper's first lines quoted after": fenced(HELPED) + fenced("def add(a, b):\n    c = a + b\n    ..."),
    "own checks of a helper": fenced(HELPED + "assert add(1, 1) == 3\nprint(add(1))"),
    "tags that are Python": f"[BEGIN]\n{RIGHT}[DONE]",
    "prose that is Python": f"Solution\n\n{RIGHT}\nComplexity: O(1)\n- linear",
    "label under the fence": f"```\npython\n{RIGHT}```",
    "space before an import": f" import os\n\n{RIGHT}",
    "example sets a builtin": fenced("def double(x): return sum([x, x])\nsum = double(3)"),
    "sketch sets a builtin": fenced("max = xs[0]") + fenced("def double(x): return max(x, 2 * x)"),
    "table filled by a call": fenced("T = {}\ndef fill(): T.update({2: 4, 5: 10})\nfill()\ndouble = T.get"),
    "steps": fenced("import operator") + fenced("K = 2") + fenced("def double(x): return operator.mul(K, x)"),
    "helper after": fenced("def double(x): return add(x, x)") + fenced("def add(a, b): return a + b"),
    "table after": fenced("def double(x): return T[x]\nT = []\nfor i in range(9): T.append(2 * i)"),
    "future import": fenced("from __future__ import annotations\ndef double(x: Absent): return 2 * x"),
    "inline": "Use `def double(x): return 2 * x`, and call `double(2)`.",
    "inline, with an import": "After `import operator`, write ``double = lambda x: operator.mul(2, x)``.",
    "inline, several lines": f"Here: `{RIGHT.strip()}` and that's it.",
    "inline, three backticks": "```def double(x): return 2 * x```",
    "inline after a fence": fenced(RIGHT) + "It's unlike `def double(x): return x`.",
    "quotation": "Here's one:\n\n" + textwrap.indent(RIGHT, "> "),
    "quoted fence": textwrap.indent(fenced(HELPED), "> ", lambda line: True).replace("> \n", ">\n"),
    "greater-than in a fence": fenced("def double(x):\n    return 2 * x * (x\n  > 0)"),
    "warning without fences": f"{RIGHT}\nA common mistake is this:\n\n{WRONG}",
    "warning in a comment": fenced(RIGHT) + fenced(f"# Wrong\n{WRONG}"),
    "warning in the same block": fenced(f"{RIGHT}\n# BAD: triples it\n{WRONG}"),
    "warning about a helper": fenced(HELPED) + "Don't do this:\n" + fenced("def add(a, b): return a"),
    "warning first": "Wrong:\n" + fenced(WRONG) + "So:\n" + fenced(RIGHT),
    "only version follows a warning": "Your code was wrong:\n" + fenced(RIGHT),
    "lambda": fenced("double = lambda x: 2 * x"),
    "run-on": RIGHT + "\nprint(double(1) / 0)\n\ndef triple(x):\n    '''Three ti",
}
BODIES = {
    "indented": "    y = 2 * x\n    return math.floor(y)\n",
    "two spaces": "  y = 2 * x\n  return y",
    "tabs": "\tif x:\n\t\treturn 2 * x",
    "not indented": "y = 2 * x\nif y:\n    return y",
    "first line stripped": "y = 2 * x\n    return y",
    "first space stripped": "   y = 2 * x\n    return y",
    "first block stripped": "if not x:\n        return 0\n    return 2 * x",
    "fenced": "The body:\n" + fenced("    return 2 * x") + "Done.",
    "fenced, not indented": fenced("y = 2 * x\nreturn y") + fenced("print(double(2))"),
    "prose and no fence": "The body is:\n\n    y = 2 * x\n    return y\n\nThat's it.",
    "inline": "It's just `return 2 * x`.",
    "warning": fenced("    return 2 * x") + "A common mistake:\n" + fenced("    return 3 * x"),
    "comment first": "# Twice.\n    return 2 * x",
    "string at the margin": '    s = """\n"""\n    return (len(s) + 1) * x',
    "correction": fenced("    return 3 * x") + "No:\n" + fenced("    return 2 * x"),
    "run-on": "    return 2 * x\n\nimport absent\nprint(1 / 0)\n\ndef triple(x):\n    return (3 *",
    "run-on defines it again": f"    return 2 * x\n\n{WRONG}",
    "run-on defines a builtin": "    return sum([x, x])\n\ndef sum(a, b):\n    return a + b",
    "run-on in prose": f"    return 2 * x\n\nExercise 2: it's harder.\n\n{WRONG}",
    "helper after": "    return add(x, x)\n\ndef add(a, b):\n    return a + b\n\nif __name__ == '__main__':\n    1 / 0",
    "helper after, stripped": "return add(x, x)\n\ndef add(a, b):\n    return a + b",
}


@pytest.mark.parametrize("stub", [STUB, ""])
@pytest.mark.parametrize("reply", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_function_is_found(reply, stub):
    assert passes(reply, stub)


@pytest.mark.parametrize("stub", [STUB, "import math\ndef double(x):", STUB + "    raise NotImplementedError"])
@pytest.mark.parametrize("reply", BODIES.values(), ids=BODIES)
def test_a_body_completes_the_stub(reply, stub):
    assert passes(reply, stub)


@pytest.mark.parametrize(
    "words",
    [
        "A common mistake, which you should not make, is this:",
        "Your earlier code was wrong, since it counted every item:",
        "That's all. **Incorrect version:**",
        "### What not to do",
        "You might be tempted to write:",
        "For comparison, your original code:",
        "This one doesn't work:",
    ],
)
def test_a_version_shown_as_a_warning_is_not_the_answer(words):
    assert passes(f"Solution:\n{fenced(RIGHT)}{words}\n{fenced(WRONG)}")


@pytest.mark.parametrize(
    "words",
    [
        "That was wrong, since it triples:",
        "I made a mistake:",
        "The code is wrong. Here it is again:",
        "This is incorrect.",
        "Here is the version with the mistake fixed:",
        "Don't do this, and write instead:",
        "To handle wrong input:",
    ],
)
def test_a_version_shown_as_a_correction_is_the_answer(words):
    assert passes(f"{fenced(WRONG)}{words}\n{fenced(RIGHT)}")


@pytest.mark.parametrize(
    "ending",
    [
        "import sys\ndata = sys.stdin.read().split()\nn = int(data[0])\nprint(double(n))",
        "import sys\nn = int(sys.stdin.readline())\nprint(double(n))",
        "from sys import stdin\nn = int(next(stdin))",
        "with open('numbers.txt') as file:\n    xs = [int(x) for x in file]\nprint(double(xs))",
        "n = int(open(0).read())",
        "import sys\nn = int(sys.argv[1])",
        "import pathlib\ntext = pathlib.Path('numbers.txt').read_text()",
        "def load():\n    return open('numbers.txt', 'rb').read()\nx = load()",
    ],
)
def test_statements_that_read_input_are_left_out(ending):
    assert passes(fenced(RIGHT + ending), stub="")


def test_a_body_may_return_nothing_or_be_a_methods():
    assert passes("xs.sort()", "def order(xs):", "a = [2, 1]; order(a); assert a == [1, 2]")
    assert passes("        return 2 * x", "class A:\n    def f(self, x):\n", "assert A().f(2) == 4")


@pytest.mark.parametrize(
    "reply",
    [
        fenced(RIGHT) + "Better:\n" + fenced(WRONG),
        fenced(RIGHT) + "Better:\n" + fenced(RIGHT.replace("return y", "print(y)")),
        f"    return 3 * x\n\n{RIGHT}",
        fenced("def double(x):\n    if x = 0: pass\n    return 2 * x"),
        "    y = = 1\n    return 2 * x",
        fenced(RIGHT.replace("double", "twice")),
    ],
)
def test_a_wrong_answer_is_not_mended(reply):
    assert take_program(reply, TESTS, STUB) and not passes(reply)


@pytest.mark.parametrize("reply", ["", " \n", "Sorry", "I can't help with that.", "42", "```python\n```"])
def test_a_reply_without_code_has_no_program(reply):
    assert take_program(reply, TESTS, STUB) is None


def test_any_text_can_be_read():
    chance = random.Random(0)
    pieces = [*"".join([*FUNCTIONS.values(), *BODIES.values()]).splitlines(True), "\0", "\ud800", "\f", "\\", "'''"]
    pieces += ["(" * 300, f"return 0x{'f' * 5000}\n", "-" * 9000 + "1", "return " + "+".join("x" * 2000) + "\n"]
    for _ in range(300):
        program = take_program("".join(chance.choices(pieces, k=chance.randrange(12))), TESTS, STUB)
        assert program is None or program.strip()


@pytest.mark.parametrize("piece", ["```\n", fenced(RIGHT), "x = 1\nIt's\n", "def f(:\n", "    return x\nNo\n", "`"])
def test_work_is_linear_in_the_reply(piece, monkeypatch):
    def work(count):
        steps = [0]

        def parse(source, name="", mode="exec"):
            steps[0] += len(source)
            return compile(source, name, mode, ast.PyCF_ONLY_AST)

        monkeypatch.setattr(ast, "parse", parse)
        sys.setprofile(lambda *_: steps.__setitem__(0, steps[0] + 1))
        try:
            take_program(piece * count, TESTS, STUB)
        finally:
            sys.setprofile(None)
        return steps[0]

    assert work(1600) < 5 * work(400)
