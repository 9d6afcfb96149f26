"""Compiles a dataset's tests, with all that the sandbox needs to know about them."""

import ast
import sys
from contextlib import suppress
from functools import lru_cache

from evalmake.sandbox.instrument import Instrumenter
from evalmake.sandbox.interface import PROGRAM_MODULES, TESTS_FILE, CompiledTests
from evalmake.sandbox.names import builtins_from_program, names_for_program, names_of, shared_variables
from evalmake.sandbox.parsing import PARSER_LOCK, package_of, parse, parse_stub, strings_in


def compile_tests(source: str, program: str = "", stub: str = "") -> CompiledTests:
    """Raises a UserError if the tests hold one that cannot be run."""
    tests = _compile(source, stub).copy()
    names = names_of(source)
    if any(name in program for name in names.builtins | names.globals):
        with suppress(SyntaxError, RecursionError):  # The sandbox reports it.
            statements = parse(program)
            tests["builtins_from_program"] = builtins_from_program(names, statements, parse_stub(stub))
            tests["names_for_program"] = names_for_program(names, program, statements)
    return tests


@lru_cache(maxsize=256)
def _compile(source: str, stub: str) -> CompiledTests:
    """The part that is the same for every program."""
    names = names_of(source)
    given = parse_stub(stub)
    docstrings = []
    if "doctest" in source:
        docstrings = [text for text in dict.fromkeys(strings_in(names.statements + given)) if ">>>" in text]
    shared = shared_variables(names, given)
    libraries = names.libraries | (names.from_program & sys.stdlib_module_names)

    instrumenter = Instrumenter(names, shared, has_doctests=bool(docstrings))
    tree = ast.Module(instrumenter.block(parse(source)), [])
    with PARSER_LOCK:
        code = compile(ast.fix_missing_locations(tree), TESTS_FILE, "exec", dont_inherit=True)
    return {
        "code": code,
        "has_assertions": instrumenter.assertions > 0 or bool(docstrings),
        "definitions": instrumenter.definitions,
        "docstrings": docstrings,
        "library_paths": sorted(name for name in names.dotted_names if package_of(name) in libraries),
        "program_modules": PROGRAM_MODULES,
        "own_globals": names.globals,
        "from_program": names.from_program,
        "builtins_from_program": set(),
        "shared_variables": shared,
        "names_for_program": set(),
        "lists_globals": not names.read.isdisjoint(["globals", "locals", "vars", "dir"]),
        "patched": names.patched,
        "may_skip": "skip" in source.lower(),
        "uses_random": "random" in source,
    }
