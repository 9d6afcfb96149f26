"""The `tests` option that the scorers `code` and `hidden_tests` share."""

from collections.abc import Iterator
from contextlib import contextmanager

from evalmake.errors import UserError


@contextmanager
def errors_naming_tests() -> Iterator[None]:
    """Report a mistake that is found inside the block as one in the scorer's `tests`."""
    try:
        yield
    except SyntaxError as error:
        raise UserError(f"the scorer's `tests` is not Python: {error.msg}, in line {error.lineno}.") from None
    except UserError as error:
        raise UserError(f"the scorer's `tests` {error}") from None
