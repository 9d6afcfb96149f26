"""What the statements of a dataset's tests mean: which are assertions, and which names they take from the program."""

import ast
import builtins
import re
import symtable
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeGuard

from evalmake.scoring.extract.blocks import PARSER_LOCK, parse
from evalmake.scoring.extract.program import DEFINITIONS, IMPORTS, assigned_names

# `super` works only under its own name.
BUILTINS = {name for name in vars(builtins) if not name.startswith("_")} - {"super"}

_ASSERTION = re.compile(r"_?assert|(raises|warns|validate)$")


def last_name(node: ast.AST) -> str:
    """`c` for `c`, `a.b.c` and `a.b.c()`."""
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
        case ast.Call(function):
            return last_name(function)
    return ""


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield from ast.walk(node)


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def is_exit(node: ast.AST) -> TypeGuard[ast.Call]:
    match node:
        case ast.Call(ast.Name("exit" | "quit") | ast.Attribute(ast.Name("sys"), "exit")):
            return True
    return False


def always_fails(statement: ast.stmt) -> bool:
    """True for `raise`, `assert False`, `self.fail()` and `sys.exit(1)`."""
    match statement:
        case ast.Raise(exception):
            return exception is None or "Skip" not in last_name(exception)
        case ast.Assert(ast.Constant(value)):
            return not value
        case ast.Expr(ast.Call(args=[ast.Constant(status)]) as call) if is_exit(call):
            return bool(status)
        case ast.Expr(ast.Call() as call):
            return last_name(call) == "fail"
    return False


def bare_comparison(statement: ast.stmt) -> ast.expr | None:
    """The condition of an assertion that lacks its `assert`."""
    match statement:
        case ast.Expr(ast.Compare() as condition) | ast.Expr(ast.Tuple([ast.Compare() as condition, *_])):
            return condition
        case ast.Expr(ast.BoolOp(values=parts) as either) if all(isinstance(part, ast.Compare) for part in parts):
            return either
    return None


def can_vary(condition: ast.expr) -> bool:
    """False for a condition that no program can change, such as `1 == 1` or `(x == 1, "message")`."""
    match condition:
        case ast.Tuple() | ast.Lambda() | ast.GeneratorExp() | ast.JoinedStr():
            return False
        case ast.ListComp(ast.Compare(), [ast.comprehension(ifs=[])]):
            return False
        case ast.BoolOp(ast.Or(), [*_, ast.Constant(value)]) if value:
            return False
    return any(isinstance(part, ast.Name) and part.id != "__name__" for part in ast.walk(condition))


class Names:
    """The names in a dataset's tests, by where their values come from."""

    def __init__(self, source: str) -> None:
        self.nodes = list(walk(parse(source)))
        self.read: set[str] = set()
        self.bound: set[str] = set()
        own_globals = set()
        own_locals = set()
        with PARSER_LOCK:
            tables = [symtable.symtable(source, "<tests>", "exec")]
        for table in tables:
            tables += table.get_children()
            for symbol in table.get_symbols():
                if symbol.is_referenced() and symbol.is_global():
                    self.read.add(symbol.get_name())
                if symbol.is_assigned() or symbol.is_imported() or symbol.is_parameter():
                    self.bound.add(symbol.get_name())
                    if symbol.is_global():
                        own_globals.add(symbol.get_name())
                    else:
                        own_locals.add(symbol.get_name())
        self.builtins = (self.read & BUILTINS) - self.bound
        self.from_program = self.read - own_globals - set(vars(builtins)) - {"__file__"}
        self.functions = {node.name for node in self.nodes if isinstance(node, DEFINITIONS)}
        self.imports = imported_names(self.nodes)
        self.bindings = Counter(name for node in self.nodes for name in _bound_by(node))
        self.variables = self._plain_variables() - own_locals
        """Global variables that the tests reach only by name, so that they can be kept elsewhere."""
        self._aliases = {name for name, origin in self.imports.items() if _ASSERTION.match(origin.split(".")[-1])}
        for node in self.nodes:
            match node:
                case ast.Assign([ast.Name(name)], ast.Attribute(attr=method)) if method.startswith("assert"):
                    self._aliases.add(name)

    def _plain_variables(self) -> set[str]:
        packages = {path.partition(".")[0] for path in self.imports.values()}
        if self.read & {"eval", "exec", "globals", "locals", "vars"} or packages & {"doctest", "timeit"}:
            return set()
        variables = {node.id for node in self.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        if not variables:
            return variables
        for node in self.nodes:
            match node:
                case ast.NamedExpr(ast.Name(name)) | ast.AnnAssign(ast.Name(name)) | ast.MatchClass(ast.Name(name)):
                    variables.discard(name)
                case ast.MatchValue():
                    variables -= names_in(node)
                case ast.Constant(str(text)) if text.startswith("__main__."):  # As in `patch("__main__.limit")`.
                    variables.discard(text.split(".")[1])
                case _ if not isinstance(node, ast.Name):
                    variables.difference_update(_bound_by(node))
        return {name for name in variables - BUILTINS if not name.startswith("__")}

    def origin(self, node: ast.AST) -> str:
        """The dotted name of what is imported: `numpy.testing` for `np.testing`."""
        match node:
            case ast.Name(name):
                return self.imports.get(name, name)
            case ast.Attribute(value, attribute):
                return f"{self.origin(value)}.{attribute}"
        return ""

    def is_assertion_call(self, node: ast.AST) -> TypeGuard[ast.Call]:
        """True for a library's assertion. A helper that the tests define has its own assertions counted instead."""
        if not isinstance(node, ast.Call) or last_name(node) in self.functions:
            return False
        if isinstance(node.func, ast.Name):
            return node.func.id in self._aliases or node.func.id.startswith("assert")
        name = last_name(node)
        is_imported = self.origin(node.func).partition(".")[0] in {path.split(".")[0] for path in self.imports.values()}
        return name.startswith("assert") or (is_imported and bool(_ASSERTION.match(name)))

    def builtins_under_test(self) -> set[str]:
        """Builtins that the task may ask the program to define, as with `assert sum(10, 15) == 6`.

        They are those in an assertion that has no other way to reach the program.
        """
        if not self.from_program:
            return self.builtins
        indirect = self.from_program | (self.bound - set(self.imports) - {"self"})
        found = set()
        for node in self.nodes:
            if isinstance(node, ast.Assert) or self.is_assertion_call(node):
                names = names_in(node)
                if names.isdisjoint(indirect):
                    found |= names & self.builtins
        return found

    def only_wraps(self, name: str, others: set[str]) -> bool:
        """True if every call of `name` is given a result of one of the others, as `abs` is in `abs(pow(2, 3) - 8)`."""
        calls = [node for node in self.nodes if isinstance(node, ast.Call) and self.origin(node.func) == name]
        return bool(calls) and all(names_in(call) & (others - {name}) for call in calls)


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    name = getattr(node, "asname", None) or getattr(node, "name", None) or getattr(node, "rest", None)
    return [name.partition(".")[0]] if isinstance(name, str) else []


@lru_cache(maxsize=256)
def names_of(tests: str) -> Names:
    return Names(tests)


def imported_names(nodes: Iterable[ast.AST]) -> dict[str, str]:
    """Each name that an import binds, and the dotted name of its value."""
    found = {}
    for node in nodes:
        if isinstance(node, IMPORTS):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                found[alias.asname or alias.name] = prefix + alias.name
    return found


def programs_builtins(names: Names, program: list[ast.stmt], stub: list[ast.stmt]) -> set[str]:
    """The builtins for which the tests take the program's definition. For all others they take Python's."""
    redefined = names.builtins & set().union(*map(assigned_names, program))
    if not redefined:
        return set()
    tested = {name for name in redefined & names.builtins_under_test() if not names.only_wraps(name, redefined)}
    given = {node.name for node in stub if isinstance(node, DEFINITIONS)}
    exceptions = {node.name for node in program if isinstance(node, ast.ClassDef) and node.name.endswith("Error")}
    return tested | (redefined & (given | exceptions))
