"""Which names a dataset's tests take from the program, and which they give to it."""

import ast
import builtins
import re
from functools import lru_cache
from typing import TypeGuard

from evalmake.sandbox.interface import PROGRAM_MODULES
from evalmake.sandbox.parsing import (
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    Function,
    assigned_names,
    imported_names,
    is_future_import,
    last_name,
    names_in,
    package_of,
    parse,
    parse_stub,
    strings_in,
    symbols,
    walk,
)

BUILTINS = {name for name in vars(builtins) if not name.startswith("_")}

_LIBRARY_ASSERTION = re.compile(r"_?assert|(raises|warns|validate)$")


class Names:
    """The names in a dataset's tests, by where their values come from."""

    def __init__(self, source: str) -> None:
        self.statements = parse(source)
        self.nodes = list(walk(self.statements))
        self.read, self.globals, self.locals = symbols(source)
        self.builtins = (self.read & BUILTINS) - self.globals
        self.functions = {node.name for node in self.nodes if isinstance(node, DEFINITIONS)}
        self.imports = imported_names(self.nodes)

        attributes = [node for node in self.nodes if isinstance(node, ast.Attribute)]
        self.dotted_names = {*self.imports.values(), *map(self.origin, attributes)}
        self.patched = {node.attr for node in attributes if not isinstance(node.ctx, ast.Load)}
        """The attributes that the tests replace themselves."""
        if "patch" in source or "setattr" in source:
            self.patched.update(text.rpartition(".")[2] for text in strings_in(self.statements))

        imported_packages = set(map(package_of, self.imports.values()))
        self.libraries = imported_packages - PROGRAM_MODULES - {"__main__"}
        self.from_program = self.read - self.globals - set(vars(builtins)) - {"__file__"}
        for dotted_name in self.dotted_names:
            package, *parts = dotted_name.split(".")
            if package in imported_packages - self.libraries and parts and parts[0] != "*":
                self.from_program.add(parts[0])

        self._assertion_aliases = self._find_assertion_aliases()

    def _find_assertion_aliases(self) -> set[str]:
        """`close` after `from numpy.testing import assert_allclose as close`, or `eq` after `eq = self.assertEqual`."""
        aliases = set()
        for name, origin in self.imports.items():
            if package_of(origin) in self.libraries and _LIBRARY_ASSERTION.match(origin.split(".")[-1]):
                aliases.add(name)
        for node in self.nodes:
            match node:
                case ast.Assign([ast.Name(name)], ast.Attribute(attr=method)) if method.startswith("assert"):
                    aliases.add(name)
        return aliases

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
        name = last_name(node)
        if name.startswith("assert"):
            return True
        if isinstance(node.func, ast.Name):
            return name in self._assertion_aliases
        return package_of(self.origin(node.func)) in self.libraries and bool(_LIBRARY_ASSERTION.match(name))

    def under_test(self, candidates: set[str]) -> set[str]:
        """The candidates that are in an assertion with no other way to reach the program: `assert sum(1, 2) == 3`."""
        own_names = (self.globals | self.locals) - set(self.imports) - {"self"}
        other_ways = (self.from_program - candidates) | own_names
        found = set()
        for node in self.nodes:
            if isinstance(node, ast.Assert) or self.is_assertion_call(node):
                names = names_in(node)
                if names.isdisjoint(other_ways):
                    found |= names & candidates
        return found

    def only_wraps(self, name: str, others: set[str]) -> bool:
        """True if every call of `name` is given a result of one of the others, as `abs` is in `abs(pow(2, 3) - 8)`."""
        calls = [node for node in self.nodes if isinstance(node, ast.Call) and self.origin(node.func) == name]
        return bool(calls) and all(names_in(call) & (others - {name}) for call in calls)


@lru_cache(maxsize=256)
def names_of(tests: str) -> Names:
    return Names(tests)


def builtins_from_program(names: Names, program: list[ast.stmt], stub: list[ast.stmt]) -> set[str]:
    """The builtins for which the tests take the program's definition. For all others they take Python's."""
    redefined = names.builtins & assigned_names(*program)
    if not redefined:
        return set()
    candidates = names.under_test(redefined) if names.from_program else redefined
    tested = {name for name in candidates if not names.only_wraps(name, redefined)}
    given = {node.name for node in stub if isinstance(node, DEFINITIONS)}
    exceptions = {node.name for node in program if isinstance(node, ast.ClassDef) and node.name.endswith("Error")}
    return tested | (redefined & (given | exceptions))


def shared_variables(names: Names, stub: list[ast.stmt]) -> set[str]:
    """The program's variables that the tests set, as in `count = 0; increment(); assert count == 1`.

    The tests only set them to literals, and either the stub has them or the tests have no use of their own for them.
    """
    literal_targets = set()
    for node in names.nodes:
        match node:
            case ast.Assign([ast.Name() as target], value) if not names_in(value):
                literal_targets.add(target)
    variables = {target.id for target in literal_targets} - names.locals - BUILTINS
    if not variables:
        return set()

    used_alone: set[ast.AST] = set()
    for node in names.nodes:
        if isinstance(node, ast.Assert | ast.Expr) and len(names_in(node) - BUILTINS - {"self"}) == 1:
            used_alone.update(ast.walk(node))
    given = assigned_names(*stub)
    for node in names.nodes:
        if isinstance(node, ast.Name) and node not in literal_targets:
            is_harmless_read = isinstance(node.ctx, ast.Load) and (node in used_alone or node.id in given)
            if not is_harmless_read:
                variables.discard(node.id)
    return variables


def names_for_program(names: Names, program: str, statements: list[ast.stmt]) -> set[str]:
    """The tests' names that the program uses and does not define, and the classes that it merely repeats."""
    read, bound, _ = symbols(program)
    found = (read - bound) & names.globals
    # If both define `ListNode`, they must use the same class, or `isinstance` and `==` would fail.
    classes = {node.name: node for node in names.statements if isinstance(node, ast.ClassDef)}
    for node in statements:
        if isinstance(node, ast.ClassDef) and node.name in classes and _members(node) <= _members(classes[node.name]):
            found.add(node.name)
    return found


def _members(definition: ast.ClassDef) -> set[str]:
    attributes = [node for node in ast.walk(definition) if isinstance(node, ast.Attribute)]
    members = assigned_names(*definition.body) | {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    return members - {"__init__", "__repr__", "__str__"}


@lru_cache(maxsize=256)
def with_stub_helpers(tests: str, stub: str) -> str:
    """The tests, with their own copy of the stub's helpers and imports, so that a program cannot replace those."""
    given = parse_stub(stub)
    definitions = [node for node in given if isinstance(node, DEFINITIONS)]
    # The last definition is the task.
    helpers = {node.name: node for node in definitions[:-1] if isinstance(node, FUNCTIONS) and _is_helper(node)}
    imports = [node for node in given if isinstance(node, IMPORTS)]
    if not helpers and not imports:
        return tests

    names = names_of(tests)
    excluded = names.globals | names.patched | names.under_test(set(helpers)) | assigned_names(*definitions[-1:])
    needed = names.read - excluded
    for _ in helpers:  # A helper may call another.
        needed |= names_in(*(helpers[name] for name in needed & set(helpers))) - excluded
    copied = [node for node in [*imports, *helpers.values()] if assigned_names(node) & needed]
    if not copied:
        return tests
    future_imports = list(filter(is_future_import, given + names.statements))
    rest = [node for node in names.statements if not is_future_import(node)]
    return ast.unparse(ast.Module([*future_imports, *copied, *rest], []))


def _is_helper(function: Function) -> bool:
    """False for a placeholder that the model is to fill in, and for a function that changes the program's variables."""
    if any(isinstance(node, ast.Global) for node in ast.walk(function)):
        return False
    return bool(names_in(*function.body) - {"NotImplementedError", "NotImplemented"})
