"""Templates over a row, rendered in Jinja's sandbox."""

import re
from collections.abc import Iterator, KeysView, ValuesView
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import jinja2
from jinja2 import filters, meta, nodes
from jinja2.environment import TemplateExpression
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evalmake.data.values import Row, column, column_name, json_text, nested, reference, text
from evalmake.errors import UserError, describe


class _Missing(str):
    """Empty text that replaces a null or NaN. Jinja's filters and `~` would write None as "None"."""


def _wrap_missing(value: Any) -> Any:
    return _Missing() if value is None or (isinstance(value, float) and value != value) else value


def _unwrap_missing(value: Any) -> Any:
    return None if isinstance(value, _Missing) else value


def _finalize(value: Any) -> Any:
    """Prepare an expression's value for output. A function or an iterator would print as a memory address."""
    if isinstance(value, jinja2.Undefined):
        str(value)  # Raises, and says what is undefined.
    if callable(value):
        raise UserError(f"'{getattr(value, '__name__', value)}' is a function here, and needs () to be called.")
    return list(value) if isinstance(value, Iterator | KeysView | ValuesView) else _unwrap_missing(value)


def _strict(lenient: Any) -> Any:
    """Make Jinja's `int` or `float` filter fail on text that is not a number. By default it gives 0."""

    def convert(value: Any, *default: Any, **options: Any) -> Any:
        if not default:
            options.setdefault("default", jinja2.StrictUndefined(f"{value!r:.60} is not a number."))
        return lenient(value, *default, **options)

    return convert


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` means the data's key, where there is one, and not the dict's method."""
        own = isinstance(obj, dict) and attribute in obj
        return _wrap_missing(obj[attribute] if own else super().getattr(obj, attribute))

    def getitem(self, obj: Any, argument: Any) -> Any:
        return _wrap_missing(super().getitem(obj, argument))


_JINJA = _Sandbox(undefined=jinja2.StrictUndefined, finalize=lambda value: text(_finalize(value)))
_JINJA.filters["tojson"] = lambda value, indent=None: json_text(_finalize(value), indent)  # Jinja's own escapes HTML.
_JINJA.filters |= {"fromjson": nested, "int": _strict(filters.do_int), "float": _strict(filters.do_float)}
_JINJA.tests["none"] = lambda value: _unwrap_missing(value) is None
_JINJA.globals = {"range": _JINJA.globals["range"], "namespace": _JINJA.globals["namespace"], "zip": zip}


class Template:
    """Text with nothing but `{{ column }}` in it is filled in directly, which is ten times as fast as Jinja."""

    def __init__(self, source: str) -> None:
        self._source = source
        tree, free_variables = _parse(source)
        variables = [name.name for name in tree.find_all(nodes.Name)]
        row_keys = _row_keys(tree)

        self._variables = set(variables)
        names = free_variables.union(row_keys)
        # In `row["Cost (€)"]`, `row` is the whole row, even if the file has a column of that name.
        if row_keys:
            self._variables.discard("row")
        if len(row_keys) == variables.count("row"):
            names.discard("row")
        self.names = sorted(names)
        """The columns that the template reads. `row` among them means that it may read any."""

        parts = _output_parts(tree)
        is_one_expression = len(parts) == 1 and not isinstance(parts[0], nodes.TemplateData)
        self._expression = parts[0] if is_one_expression else None
        self._pieces = _simple_pieces(parts)

    def text(self, row: Row) -> str:
        if not self._pieces:
            return str(self._run(self._jinja.render, row))
        filled = ""
        for literal, name in self._pieces:
            filled += literal or text(row[name] if name in row else column(name, row))
        return filled

    def value(self, row: Row) -> Any:
        """What a template of one `{{ expression }}` gives, which may be a list. Any other gives text."""
        if self._expression is None:
            return self.text(row)
        return column(self._pieces[0][1], row) if self._pieces else self._run(self._evaluate, row)

    @cached_property
    def _jinja(self) -> jinja2.Template:
        return _JINJA.from_string(self._source)

    @cached_property
    def _compiled_expression(self) -> TemplateExpression:
        assignment = nodes.Assign(nodes.Name("result", "store"), self._expression, lineno=1)
        return TemplateExpression(_JINJA.from_string(nodes.Template([assignment], lineno=1)), undefined_to_none=False)

    def _evaluate(self, variables: Row) -> Any:
        value = _finalize(self._compiled_expression(variables))
        return list(map(_finalize, value)) if isinstance(value, list | tuple) else value

    def _run(self, function: Any, row: Row) -> Any:
        variables = {"row": row}
        for name in self._variables:
            if (spelling := column_name(name, row)) is not None:
                variables[name] = _wrap_missing(row[spelling])
        try:
            return function(variables)
        except Exception as error:
            if missing := re.fullmatch(r"'(\w+)' is undefined", str(error)):
                column(missing[1], row)  # If the row has no such column, this raises a better message.
            raise UserError(f"the template {self._source!r:.80} failed: {describe(error)}") from None


def _parse(source: str) -> tuple[nodes.Template, set[str]]:
    """The template's syntax tree, and the variables that it reads but does not set."""
    try:
        tree = _JINJA.parse(source)
        return tree, meta.find_undeclared_variables(tree) | _columns_named_like_functions(tree)
    except jinja2.TemplateSyntaxError as error:
        # The usual cause is a column's name with a space or a sign in it, as in {{ Correct Answer }}.
        names = re.findall(r"{{\s*(\w[^{}|\[\n]{0,80}?)\s*}}", source)
        hint = next((f" Write {reference(name)} for that column." for name in names if not _parses(name)), "")
        raise UserError(f"the template {source!r:.80} has a mistake: {error.message}.{hint}") from None


def _columns_named_like_functions(tree: nodes.Template) -> set[str]:
    """`zip`, `range` and `namespace` are columns unless the template calls them or sets them."""
    called = {id(call.node) for call in tree.find_all(nodes.Call)}
    uses = [name for name in tree.find_all(nodes.Name) if name.name in _JINJA.globals and id(name) not in called]
    return {name.name for name in uses} - {name.name for name in uses if name.ctx != "load"}


def _row_keys(tree: nodes.Template) -> list[str]:
    """The columns that are read as `row["name"]`."""
    return [
        item.arg.value
        for item in tree.find_all(nodes.Getitem)
        if item.node == nodes.Name("row", "load") and isinstance(item.arg, nodes.Const)
        if isinstance(item.arg.value, str)
    ]


def _output_parts(tree: nodes.Template) -> list[nodes.Expr]:
    """The texts and expressions of a template that has no `{% statement %}`. For any other, none."""
    if len(tree.body) == 1 and isinstance(tree.body[0], nodes.Output):
        return tree.body[0].nodes
    return []


def _simple_pieces(parts: list[nodes.Expr]) -> list[tuple[str, str]]:
    """Each part as (text, "") or ("", column). Empty if any part needs Jinja."""
    pieces = []
    for part in parts:
        if isinstance(part, nodes.TemplateData):
            pieces.append((part.data, ""))
        elif isinstance(part, nodes.Name) and part.name != "row":
            pieces.append(("", part.name))
        else:
            return []
    return pieces


def _parses(expression: str) -> bool:
    with suppress(jinja2.TemplateSyntaxError):
        return bool(_JINJA.parse(f"{{{{ {expression} }}}}"))
    return False


template = cache(Template)


def render(source: str, row: Row) -> str:
    return template(source).text(row)


def render_value(source: str, row: Row) -> Any:
    return template(source).value(row)
