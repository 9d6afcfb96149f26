"""What the scorers that run programs share: `code`, `hidden_tests` and `python_value`."""

import ast
import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from evalmake import machine
from evalmake.data.templates import render
from evalmake.errors import UserError
from evalmake.records import Sample
from evalmake.sandbox.assertions import refuse_checks_that_cannot_fail
from evalmake.sandbox.compiler import compile_tests
from evalmake.sandbox.names import names_of, with_stub_helpers
from evalmake.sandbox.parsing import parse, parse_stub
from evalmake.scoring.base import Needs

T = TypeVar("T")
Timeout = Annotated[float, Meta(gt=0, le=3600)]

_CORES = machine.cores()
_POOL = ThreadPoolExecutor(_CORES, "sandbox")
NEEDS_SANDBOX = Needs(sandbox=True, concurrency=16 * _CORES)
"""More samples are begun than the pool runs, so that one slow program leaves no core idle."""


async def in_pool(function: Callable[..., T], *arguments: Any) -> T:
    """All datasets share one pool, so that together they run one sandbox for each core."""
    return await asyncio.wrap_future(_POOL.submit(function, *arguments))


def read_option(option: str, template: str, sample: Sample) -> tuple[str, list[ast.stmt]]:
    """The Python that an option's template gives for this sample, as text and as statements."""
    try:
        source = render(template, sample.row)
        return source, parse_stub(source) if option == "stub" else parse(source)
    except SyntaxError as error:
        raise UserError(f"the scorer's `{option}` is not Python: {error.msg}, in {error.text!r:.80}.") from None
    except UserError as error:
        raise UserError(f"the scorer's `{option}`: {error}") from None


def checked_tests(tests: str, stub: str = "") -> str:
    """The tests with the stub's helpers, or a UserError if reading them shows that they cannot fail."""
    try:
        refuse_checks_that_cannot_fail(names_of(tests))
        tests = with_stub_helpers(tests, stub)
        has_assertions = compile_tests(tests, stub=stub)["has_assertions"]
    except SyntaxError as error:
        raise UserError(f"the scorer's `tests` is not Python: {error.msg}, in line {error.lineno}.") from None
    except UserError as error:
        raise UserError(f"the scorer's `tests` {error}") from None
    if not has_assertions:
        raise UserError("the scorer's `tests` assert nothing, so any program would pass. Use `assert`.")
    return tests
