"""A Python value, or a call that must return one."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import ClassVar

from evalmake.data.templates import render
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.sandbox import bubblewrap
from evalmake.sandbox.parsing import FUNCTIONS, parse
from evalmake.scoring.base import Needs, Scorer, targets, verdict
from evalmake.scoring.sandboxed import NEEDS_SANDBOX, Timeout, in_pool

_MARKER = re.compile(r"\[ANSWER\]|<answer>|\banswer(?: is:?|\**:)\**", re.IGNORECASE)
_END_TAG = re.compile(r"\[/ANSWER\]|</answer>", re.IGNORECASE)
_FENCE = re.compile(r"```(?:python3?|py|text)?")
_BACKTICKS = re.compile(r"`([^`]+)`")
_MEMORY_MB = 2048
_MAX_MARKERS = 4
"""How many of a reply's last markers are tried. The last one may be part of the answer's own text."""


class PythonValue(Scorer, frozen=True, kw_only=True):
    """The answer is a Python literal that equals the target. With `code`, it is a call that returns the target."""

    needs_row: ClassVar[bool] = True

    code: str = ""
    """A template of Python. The answer must call its last function, and that call is run in a sandbox."""
    timeout: Timeout = 3
    """Seconds that the call may compute or sleep."""

    def needs(self) -> Needs:
        return NEEDS_SANDBOX if self.code else Needs()

    def wanted_answer(self, sample: Sample) -> str:
        return "a call of the code's last function" if self.code else "a Python literal"

    def check(self, sample: Sample) -> None:
        for target in targets(sample):
            if not _is_literal(_expression(target)):
                raise UserError(f"the target {target!r:.80} is not a Python literal. Text needs its quotes.")
        if self.code:
            bubblewrap.require()
            _last_function(render(self.code, sample.row))

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        reply = prediction.response or ""
        expected = [_expression(target) for target in targets(sample)]
        if not self.code:
            answer = next(filter(_is_literal, _answers(reply)), None)
            if answer is None:
                return verdict(None, False)
            values = [ast.literal_eval(target) for target in expected if target]
            return verdict(ast.unparse(answer), ast.literal_eval(answer) in values)

        code = render(self.code, sample.row)
        function = _last_function(code)
        call = next((ast.unparse(node) for node in _answers(reply) if _calls(node, function)), None)
        if call is None:
            return verdict(None, False)
        program = f"{code}\ndef call_in_answer(): return {call}"
        tests = f"assert call_in_answer() in [{', '.join(ast.unparse(target) for target in expected if target)}]"
        reason = await in_pool(_failure, program, tests, self.timeout)
        return verdict(call, not reason, reason=reason)


@lru_cache(maxsize=1024)
def _failure(program: str, tests: str, seconds: float) -> str:
    """Repeats often give the same call."""
    return bubblewrap.run(program, tests, seconds, _MEMORY_MB)


def _last_function(code: str) -> str:
    try:
        names = [node.name for node in parse(code) if isinstance(node, FUNCTIONS)]
    except SyntaxError as error:
        raise UserError(f"the scorer's `code` is not Python: {error.msg}.") from None
    if not names:
        raise UserError("the scorer's `code` defines no function for the answer to call.")
    return names[-1]


def _answers(reply: str) -> Iterator[ast.expr]:
    """The expressions that may be the answer, the likeliest first. Of `f(1) == 2`, both sides are given."""
    for text in _answer_texts(reply):
        match _expression(text.strip().removeprefix("assert ")):
            case ast.Compare(left, [ast.Eq()], [right]):
                yield from (right, left)
            case ast.expr() as node:
                yield node


def _answer_texts(reply: str) -> Iterator[str]:
    """The whole reply, and then the line after its last marker. With no marker, its last line."""
    yield reply
    markers = list(_MARKER.finditer(reply))[-_MAX_MARKERS:]
    if not markers:
        yield from _without_markup(_FENCE.sub("", reply).strip().rpartition("\n")[2])
        return
    line_start = reply.rfind("\n", 0, markers[-1].start())
    for marker in reversed(markers):
        if marker.start() > line_start:
            rest = _END_TAG.split(reply[marker.end() :])[0].strip()
            if fence := _FENCE.match(rest):
                rest = rest[fence.end() :].partition("```")[0].strip()
            yield rest
            yield from _without_markup(rest.partition("\n")[0])


def _without_markup(line: str) -> Iterator[str]:
    # The full stop goes first, because Python reads `42.` as a float.
    yield line.strip().removesuffix(".").strip("*$ ")
    quoted = _BACKTICKS.findall(line)
    if len(quoted) == 1:
        yield quoted[0]


def _expression(text: str) -> ast.expr | None:
    with suppress(SyntaxError, RecursionError, ValueError):
        match parse(text):
            case [ast.Expr(value)]:
                ast.unparse(value)  # Raises if it is too deep, or a number too long, to be written out again.
                return value
    return None


def _is_literal(node: ast.expr | None) -> bool:
    if node is None:
        return False
    try:
        ast.literal_eval(node)
    except (ValueError, TypeError, OverflowError):
        return False
    return True


def _calls(node: ast.expr, function: str) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == function


SCORER = PythonValue
