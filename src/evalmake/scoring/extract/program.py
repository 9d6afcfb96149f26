"""The program that a reply's code makes up. It is parsed here, and never run."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum

from evalmake.sandbox.interface import PROGRAM_MODULES
from evalmake.sandbox.parsing import (
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    Function,
    assigned_names,
    is_future_import,
    parse,
    parse_stub,
    walk,
    walk_scope,
)
from evalmake.scoring.extract.blocks import Block, find_code, find_inline_code

_READS_INPUT = re.compile(
    r"stdin|argv|fileinput|parse_args|urlopen|listdir|loadtxt|genfromtxt|read_(text|bytes|csv|json)"
)


class _Rank(IntEnum):
    """How likely a block is to be the solution."""

    NONE = 0
    DEFINES_OTHER = 1
    MAYBE_BODY = 2
    BODY = 3
    DEFINES_WANTED = 4


def take_program(reply: str, tests: str, stub: str = "") -> str | None:
    """The stub and the reply's last solution, with what that needs from other blocks and without examples of use."""
    given = parse_stub(stub)
    tested = _tested_names(tests)
    blocks, longest = find_code(reply)
    blocks = _without_variants(blocks, tests)
    with suppress(RecursionError, ValueError):  # Too deep, or a number too long, to be written out again.
        program = _assemble(blocks, given, tested)
        # Beside code that does not parse, inline code is only a quotation of it.
        if not program and (blocks or not longest.strip()):
            program = _assemble(blocks + find_inline_code(reply), given, tested)
        if program:
            return ast.unparse(ast.Module(program, []))
    # What was meant as code and cannot be read is a wrong answer, not a missing one.
    return f"{stub}\n{longest}" if longest.strip() else None


def _tested_names(tests: str) -> set[str]:
    """The names that the tests take from the program, directly or by importing it."""
    statements = parse(tests)
    names = _reads(ast.Module(statements, []))
    if any(module in tests for module in PROGRAM_MODULES):
        for node in walk(statements):
            match node:
                case ast.ImportFrom(module, aliases) if module in PROGRAM_MODULES:
                    names.update(alias.name for alias in aliases)
                case ast.Attribute(ast.Name(module), name) if module in PROGRAM_MODULES:
                    names.add(name)
    return names


def _without_variants(blocks: list[Block], tests: str) -> list[Block]:
    """A function that the tests can call is not replaced by a later one that takes other arguments."""
    functions = [node for block in blocks for node in block.statements if isinstance(node, FUNCTIONS)]
    if len({function.name for function in functions}) == len(functions):
        return blocks
    calls = [node for node in walk(parse(tests)) if isinstance(node, ast.Call)]
    callable_names = set()
    variants = set()
    for function in filter(_defined_name, functions):
        own_calls = [call for call in calls if isinstance(call.func, ast.Name) and call.func.id == function.name]
        if any(_accepts(function, call) for call in own_calls):
            callable_names.add(function.name)
        elif function.name in callable_names:
            variants.add(function)
    return [block._replace(statements=[node for node in block.statements if node not in variants]) for block in blocks]


def _accepts(function: Function, call: ast.Call) -> bool:
    """False only if the number of arguments is plainly wrong."""
    if function.decorator_list or call.keywords or any(isinstance(node, ast.Starred) for node in call.args):
        return True
    parameters = function.args.posonlyargs + function.args.args
    if len(call.args) < len(parameters) - len(function.args.defaults):
        return False
    return len(call.args) <= len(parameters) or function.args.vararg is not None


def _without_counterexamples(blocks: list[Block]) -> Iterator[Block]:
    """A version that the reply calls wrong does not replace an earlier one."""
    defined: set[str] = set()
    has_body = False
    for block in blocks:
        is_body = _is_body(block)
        if is_body and has_body and block.counterexamples:
            continue
        has_body = has_body or is_body
        kept = []
        for statement in block.statements:
            names = assigned_names(statement)
            replaces = bool(names & defined) or (has_body and not is_body)
            if not (statement in block.counterexamples and replaces):
                kept.append(statement)
            if _defined_name(statement) and statement not in block.counterexamples:
                defined |= names
        yield block._replace(statements=kept)


def _without_fragments(blocks: Iterable[Block]) -> Iterator[Block]:
    """A function is not replaced by a quotation of its first lines, nor by a version that breaks off."""
    known: dict[str, list[str]] = {}

    def is_fragment(function: Function) -> bool:
        steps = list(map(ast.dump, _body_statements(function)))
        if before := known.get(function.name):
            match function.body[-1]:
                case ast.Assign([ast.Name()]) | ast.Expr(ast.Name()):
                    return True
            if len(steps) < len(before) and steps == before[: len(steps)]:
                return True
        known[function.name] = steps
        return False

    for block in blocks:
        whole = [node for node in block.statements if not (isinstance(node, FUNCTIONS) and is_fragment(node))]
        if whole:
            yield block._replace(statements=whole)


def _is_body(block: Block) -> bool:
    return any(isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) for node in walk_scope(block.statements))


def _rank(block: Block, signature: Function | None, wanted: set[str], tested: set[str]) -> _Rank:
    if _is_body(block):
        return _Rank.BODY if signature else _Rank.NONE
    if any(_defined_name(statement) in wanted for statement in block.statements):
        return _Rank.DEFINES_WANTED
    reads = _reads(ast.Module(block.statements, []))
    assigned = assigned_names(*block.statements)
    if signature and not wanted & reads and not tested & assigned:
        parameters = {node.arg for node in ast.walk(signature.args) if isinstance(node, ast.arg)}
        if block.indented or parameters & reads:
            return _Rank.MAYBE_BODY
    if assigned & tested or any(map(_defined_name, block.statements)):
        return _Rank.DEFINES_OTHER
    return _Rank.NONE


def _assemble(blocks: list[Block], given: list[ast.stmt], tested: set[str]) -> list[ast.stmt]:
    """Choose the block that is the solution, and join it to the stub (`given`)."""
    blocks = list(_without_fragments(_without_counterexamples(blocks)))
    unfinished = given[-1] if given and isinstance(given[-1], DEFINITIONS) else None
    wanted = {unfinished.name} if unfinished else tested
    last = unfinished.body[-1] if isinstance(unfinished, ast.ClassDef) else unfinished
    signature = last if isinstance(last, FUNCTIONS) else None

    ranked = [(_rank(block, signature, wanted, tested), block.fenced, i) for i, block in enumerate(blocks)]
    nothing = (_Rank.NONE, False, 0)
    # After a body, the same name is another problem's, unless a new fence says that it is a correction.
    best, _, chosen = max((entry for entry in ranked if not blocks[entry[2]].after_body), default=nothing)
    if best <= _Rank.DEFINES_OTHER:
        best, _, chosen = max(ranked, default=nothing)
    if best == _Rank.NONE:
        return []
    own = blocks[chosen].statements
    if signature and best in (_Rank.MAYBE_BODY, _Rank.BODY):
        signature.body = [statement for statement in signature.body if not isinstance(statement, ast.Raise)] + own
        own = given[-1:]
        given = given[:-1]
    elif unfinished and best == _Rank.DEFINES_WANTED:
        given = given[:-1]
    return _needed(blocks[:chosen], given, own, blocks[chosen + 1 :], tested)


def _needed(
    earlier: list[Block], given: list[ast.stmt], own: list[ast.stmt], later: list[Block], tested: set[str]
) -> list[ast.stmt]:
    """The stub, the solution (`own`) without its examples, and what they or the tests need from other blocks."""
    setters: dict[str, list[ast.stmt]] = {}
    for block in earlier:
        setters |= _setters(block.statements)
    setters |= _setters(given + own)
    for block in later:
        corrected = set(map(_defined_name, block.statements)) if block.fenced and not block.after_body else set()
        for name, statements in _setters(block.statements).items():
            if name in corrected or not (name in setters or hasattr(builtins, name)):
                setters[name] = statements

    before = [statement for block in earlier for statement in block.statements]
    kept = {
        *given,
        *_without_examples(own, tested),
        *(statement for statement in before if "*" in assigned_names(statement)),
    }
    names = [*tested, *(name for statement in kept for name in _reads(statement))]
    while names:
        for statement in setters.pop(names.pop(), []):
            if statement not in kept:
                kept.add(statement)
                names += _reads(statement)
    ordered = given + before + own + [statement for block in later for statement in block.statements]
    return sorted(filter(kept.__contains__, ordered), key=lambda node: not is_future_import(node))


def _without_examples(statements: list[ast.stmt], tested: set[str]) -> Iterator[ast.stmt]:
    """An example calls what is to be tested, reads input, or uses what another example made."""
    solutions = tested & set(map(_defined_name, statements))
    example_names = solutions | {"input", "unittest", "doctest"}
    for statement in statements:
        is_example = not example_names.isdisjoint(_reads(statement))
        if solutions and not isinstance(statement, IMPORTS):
            is_example = is_example or any(map(_reads_input, ast.walk(statement)))
        if is_example:
            example_names |= assigned_names(statement)
        if (not is_example or isinstance(statement, DEFINITIONS)) and not _is_check_or_prose(statement):
            yield statement


def _reads_input(node: ast.AST) -> bool:
    """True for a use of standard input, the command line or a file to read. The sandbox provides none of them."""
    match node:
        case ast.Call(ast.Name("open") | ast.Attribute(attr="open"), arguments, keywords):
            modes = [*arguments[1:2], *(keyword.value for keyword in keywords if keyword.arg == "mode")]
            return all("r" in ast.unparse(mode) for mode in modes)
        case ast.Name(name) | ast.Attribute(attr=name):
            return bool(_READS_INPUT.fullmatch(name))
    return False


def _is_check_or_prose(statement: ast.stmt) -> bool:
    """The model's own checks, and prose that happens to be Python, such as `[DONE]` or `Complexity: O(n)`."""
    match statement:
        case ast.Assert() | ast.AnnAssign(value=None) | ast.Expr(ast.Call(ast.Name("print"))):
            return True
        case ast.Expr(value):
            return not isinstance(value, ast.Call | ast.ListComp)
        case ast.ClassDef(bases=[base]):
            return ast.unparse(base).endswith("TestCase")
    return False


def _setters(statements: list[ast.stmt]) -> dict[str, list[ast.stmt]]:
    """For each name, the statements that assign it."""
    found: dict[str, list[ast.stmt]] = {}
    for statement in statements:
        for name in assigned_names(statement):
            # An example's `sum = 0` is not the `sum` that the solution calls.
            if isinstance(statement, DEFINITIONS + IMPORTS) or not hasattr(builtins, name):
                found.setdefault(name, []).append(statement)
    return found


def _defined_name(statement: ast.stmt) -> str:
    """The name of a class, or of a function that is more than a signature quoted with `pass` or `...`."""
    if isinstance(statement, FUNCTIONS):
        return statement.name if _body_statements(statement) else ""
    return statement.name if isinstance(statement, ast.ClassDef) else ""


def _body_statements(function: Function) -> list[ast.AST]:
    """Its body, less the docstring, `pass` and `...`."""
    values = (part.value if isinstance(part, ast.Expr) else part for part in function.body)
    return [value for value in values if not isinstance(value, ast.Pass | ast.Constant)]


def _reads(tree: ast.AST) -> set[str]:
    """The names that a statement or a module takes from outside itself."""
    read: set[str] = set()
    bound: set[str] = set()
    declared_global: set[str] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Load()):
                read.add(name)
            case ast.Name(name) | ast.arg(name):
                bound.add(name)
            case ast.Global(names):
                declared_global.update(names)
    return (read - bound) | declared_global
