"""Parses Python, and answers simple questions about syntax trees."""

import ast
import symtable
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)

PARSER_LOCK = threading.Lock()
"""Before Python 3.11.8, threads that parse at the same time can corrupt the parser's recursion depth."""
warnings.filterwarnings("ignore", module="<reply>|<tests>")


def parse(source: str) -> list[ast.stmt]:
    try:
        with PARSER_LOCK:
            return ast.parse(source, "<reply>").body
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def parse_stub(stub: str) -> list[ast.stmt]:
    """A stub may end in a signature with nothing under it."""
    with suppress(SyntaxError):
        return parse(stub)
    last_line = stub.rstrip().rpartition("\n")[2]
    return parse(f"{stub}\n{indentation(last_line)} pass")


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield from ast.walk(node)


def walk_scope(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Like `walk`, but it does not enter functions, classes or comprehensions."""
    nodes = list(statements)
    while nodes:
        node = nodes.pop()
        yield node
        if not isinstance(node, (*DEFINITIONS, ast.Lambda, ast.comprehension)):
            nodes += ast.iter_child_nodes(node)


def last_name(node: ast.AST) -> str:
    """`c` for `c`, `a.b.c` and `a.b.c()`."""
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
        case ast.Call(function):
            return last_name(function)
    return ""


def names_in(*nodes: ast.AST) -> set[str]:
    return {node.id for node in walk(nodes) if isinstance(node, ast.Name)}


def strings_in(nodes: Iterable[ast.AST]) -> list[str]:
    return [node.value for node in walk(nodes) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def assigned_names(*statements: ast.stmt) -> set[str]:
    """The global names that the statements bind, or whose items or attributes they set."""
    names = set()
    for node in walk_scope(statements):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.alias():
                names.add(getattr(node, "asname", None) or node.name.partition(".")[0])
            case ast.Name(name, ast.Store()):
                names.add(name)
            case ast.Subscript(ast.Name(name), ctx=ast.Store()) | ast.Attribute(ast.Name(name), ctx=ast.Store()):
                names.add(name)
    return names


def imported_names(nodes: Iterable[ast.AST]) -> dict[str, str]:
    """Each name that an import binds, and the dotted name of its value."""
    found = {}
    for node in nodes:
        if isinstance(node, IMPORTS):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                found[alias.asname or alias.name] = prefix + alias.name
    return found


def package_of(dotted_name: str) -> str:
    return dotted_name.partition(".")[0]


def is_future_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


class Symbols(NamedTuple):
    globals_read: set[str]
    globals_bound: set[str]
    locals_bound: set[str]


def symbols(source: str) -> Symbols:
    """The names in a module, as Python's own compiler sorts them."""
    found = Symbols(set(), set(), set())
    with PARSER_LOCK:
        tables = [symtable.symtable(source, "<tests>", "exec")]
    while tables:
        table = tables.pop()
        tables += table.get_children()
        for symbol in table.get_symbols():
            if symbol.is_referenced() and symbol.is_global():
                found.globals_read.add(symbol.get_name())
            if symbol.is_assigned() or symbol.is_imported() or symbol.is_parameter():
                bound = found.globals_bound if symbol.is_global() else found.locals_bound
                bound.add(symbol.get_name())
    return found
