"""The values in a row: how they are found, read from JSON and written as text."""

import ast
import json
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self, TypeVar

from evalmake.errors import UserError, suggest

T = TypeVar("T")
Row = dict[str, Any]

MAX_ROW = 64 << 20
"""The most characters in a row of a text file."""

_SURROGATE = re.compile("[\ud800-\udfff]")


class VerbatimFloat(float):
    """A number that prints as it was written in its file, such as 1.10."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number

    def __repr__(self) -> str:
        return self.spelling


JSON = json.JSONDecoder(
    parse_float=VerbatimFloat, parse_constant=lambda word: None if word == "NaN" else VerbatimFloat(word)
)


def normalize_column(name: object) -> str:
    """Names match whatever their case and separators: `Correct Answer` is `correct_answer`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


@lru_cache(maxsize=1024)
def _spellings(name: str, names: tuple[str, ...]) -> list[str]:
    return [other for other in names if normalize_column(other) == normalize_column(name)]


def column_name(name: str, row: Row) -> str | None:
    """How the row spells a column's name, if it has that column."""
    if name in row:
        return name
    found = _spellings(name, tuple(row))
    if len(found) > 1:
        raise UserError(f"'{name}' could be the column '{found[0]}' or '{found[1]}'. Spell it as one of them.")
    return found[0] if found else None


def column(name: str, row: Row) -> Any:
    spelling = column_name(name, row)
    if spelling is None:
        raise no_such_column(name, row)
    return row[spelling]


def no_such_column(name: str, row: Row) -> UserError:
    hint = suggest(name, map(str, row))
    suggested = [str(other) for other in row if other and str(other) in hint]
    needs_brackets = [other for other in suggested if not normalize_column(other).isidentifier()]
    if needs_brackets:
        hint += f" In a template, write {reference(max(needs_brackets, key=len))}."
    return UserError(f"there is no column '{name}'. {hint}")


def reference(name: str) -> str:
    """How a template reads a column: `{{ correct_answer }}`, or `{{ row['Cost (€)'] }}`."""
    normalized = normalize_column(name)
    expression = normalized if normalized.isidentifier() else f"row[{name!r}]"
    return "{{ " + expression + " }}"


def text(value: object) -> str:
    """The value as text. Null and NaN are empty, as they are in a table."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None or value != value else str(value)


def as_list(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]


def strings_in(value: object) -> Iterator[str]:
    """Every string in a nested value, but not the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def cleaned(value: Any) -> Any:
    """The value with lone surrogates replaced, since UTF-8 cannot encode them, and with each sequence as a list."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {cleaned(key) if isinstance(key, str) else key: cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Set | Iterator):
        return list(map(cleaned, sorted(value, key=str) if isinstance(value, Set) else value))
    # NumPy's and pandas's own types, as a user's function may give them.
    if hasattr(value, "tolist"):
        return cleaned(value.tolist())
    return None if type(value).__name__ == "NAType" else value


def to_json_types(value: Any) -> Any:
    """The value in JSON's own types. Binary data is left out."""
    if isinstance(value, dict):
        return {to_json_types(text(key)): to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_types(item) for item in value]
    if isinstance(value, float):
        return float(value) if value == value else None
    if isinstance(value, bytes):
        with suppress(UnicodeError):
            return value.decode()
        return None
    return value if value is None or isinstance(value, int) else cleaned(str(value))


def json_text(value: Any, indent: int | None = None) -> str:
    return json.dumps(to_json_types(value), ensure_ascii=False, indent=indent)


def nested(value: Any) -> Any:
    """Parse a cell that holds a list or an object, as JSON or as a Python literal. Any other value is unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return cleaned(JSON.decode(value))
        with suppress(ValueError, SyntaxError, TypeError):
            # It must print back the same, because Python would read NumPy's ['a' 'b'] as one item.
            if repr(parsed := ast.literal_eval(value)) == value:
                return cleaned(parsed)
    return value
