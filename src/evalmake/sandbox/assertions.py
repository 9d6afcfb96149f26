"""Which statements of a dataset's tests are assertions, and which look like checks but cannot fail."""

import ast
import re

from evalmake.errors import UserError
from evalmake.sandbox.names import Names
from evalmake.sandbox.parsing import last_name, names_in, package_of, strings_in, walk

_PREDICATE = re.compile(r"isclose|allclose|array_equal|array_equiv|equals|isinstance|issubclass")
_CHECKING_HELPER = re.compile(r"test|check|verify|expect|equal|close|same|^eq$", re.IGNORECASE)
_FAILURE_WORD = re.compile(r"fail|wrong|incorrect|mismatch|should have|✗|❌", re.IGNORECASE)
_VERDICT_WORD = re.compile(rf"{_FAILURE_WORD.pattern}|\b(pass(ed)?|ok|correct|error|expected|bad)\b", re.IGNORECASE)
_EXIT_FUNCTIONS = {"exit", "quit", "sys.exit", "os._exit"}
_PRINTING_FUNCTIONS = {"print", "pprint", "info", "warn", "warning", "error"}


def is_exit(node: ast.AST, names: Names) -> bool:
    return isinstance(node, ast.Call) and names.origin(node.func) in _EXIT_FUNCTIONS


def always_fails(statement: ast.stmt) -> bool:
    """True for `raise`, `assert False`, `self.fail()` and `sys.exit(1)`."""
    match statement:
        case ast.Raise(ast.Call(ast.Name("SystemExit"), status)):
            return any(isinstance(part, ast.Constant) and part.value for part in status)
        case ast.Raise(exception):
            return exception is None or "Skip" not in last_name(exception)
        case ast.Assert(ast.Constant(value)):
            return not value
        case ast.Expr(ast.Call(function, [ast.Constant(code)])) if ast.unparse(function) in _EXIT_FUNCTIONS:
            return bool(code)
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


def is_condition(value: ast.expr) -> bool:
    """True for an expression that is plainly True or False, such as `x == 1` or `math.isclose(x, 1)`."""
    match value:
        case ast.Compare():
            return True
        case ast.UnaryOp(ast.Not(), operand):
            return can_vary(operand)
        case ast.BoolOp(values=parts):
            return all(map(is_condition, parts))
        case ast.Call(ast.Name("all" | "any"), [ast.GeneratorExp(item) | ast.ListComp(item)]):
            return is_condition(item)
        case ast.Call(ast.Attribute(array, "all" | "any"), arguments):
            return any(map(is_condition, [array, *arguments]))
        case ast.Call():
            return bool(_PREDICATE.fullmatch(last_name(value)))
    return False


def is_unused_check(value: ast.expr, names: Names) -> bool:
    """True if this expression, written as a statement, is a check that lacks its `assert`."""
    if isinstance(value, ast.Call) and isinstance(value.func, ast.Name):
        if value.func.id in names.functions:
            return bool(_CHECKING_HELPER.search(value.func.id))
        if value.func.id in names.from_program:
            return False
    return is_condition(value)


def can_vary(condition: ast.expr) -> bool:
    """False for a condition that no program can change, such as `1 == 1` or `(x == 1, "message")`."""
    return not _is_always_true(condition) and bool(names_in(condition) - {"__name__"})


def _is_always_true(condition: ast.expr) -> bool:
    match condition:
        case ast.Tuple([_, *_]) | ast.Lambda() | ast.GeneratorExp() | ast.JoinedStr() | ast.List([ast.Compare(), *_]):
            return True
        case ast.ListComp(item, [ast.comprehension(ifs=[])]):
            return is_condition(item)
        case ast.BoolOp(ast.Or(), [*_, ast.Constant(value)]):
            return bool(value)
    return False


def refuse_checks_that_cannot_fail(names: Names) -> None:
    """Raise a UserError for a check that a wrong program would pass, even if other assertions are sound."""
    for node in names.nodes:
        match node:
            case ast.Assert(condition) | ast.Call(ast.Attribute(attr="assertTrue"), [condition, *_]):
                if _is_always_true(condition):
                    raise UserError(
                        f"assert something that is always true: `{ast.unparse(condition):.80}`. "
                        "Write `assert condition, message` with no brackets around the two, and use all() for several."
                    )
            case ast.If() | ast.Expr() | ast.Try():
                checked = _printed_check(node, names)
                if checked and not _is_asserted(checked, names):
                    raise UserError(
                        f"only print the result of `{ast.unparse(checked):.80}`, so a wrong program would pass. "
                        "Use `assert`."
                    )


def _is_print(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Attribute(attr="stdout" | "stderr"), "write"))):
            return True
        case ast.Expr(ast.Call() as call):
            return last_name(call) in _PRINTING_FUNCTIONS
    return False


def _only_reports(branch: list[ast.stmt], names: Names) -> bool:
    """True if a branch prints, and does nothing that could make the tests fail."""
    prints = list(filter(_is_print, branch))
    reports_failure = any(map(_FAILURE_WORD.search, strings_in(prints)))
    for statement in branch:
        match statement:
            case ast.Return(None) | ast.Continue() if reports_failure:
                continue
            case ast.AugAssign(ast.Name(counter)) if prints and _is_only_printed(counter, names):
                continue
        if statement not in prints:
            return False
    return True


def _is_only_printed(variable: str, names: Names) -> bool:
    printed = set(walk(node for node in names.nodes if isinstance(node, ast.Expr) and _is_print(node)))
    uses = [node for node in names.nodes if isinstance(node, ast.Name) and node.id == variable]
    return all(node in printed for node in uses if isinstance(node.ctx, ast.Load))


def _printed_check(statement: ast.stmt, names: Names) -> ast.AST | None:
    """What the statement checks, if all that it does with the outcome is to print it."""
    match statement:
        case ast.If(condition, body, orelse) if _only_reports(body + orelse, names):
            if _is_check(condition, statement, names):
                return condition
        case ast.Expr(ast.Call(args=arguments)) if _is_print(statement):
            for part in walk(arguments):
                if isinstance(part, ast.IfExp) and _is_check(part.test, part, names):
                    return part.test
            for argument in arguments:
                if is_condition(argument) and _is_check(argument, statement, names):
                    return argument
        case ast.Try([*_, ast.Expr() as call, last]) if _is_print(last) and not _is_print(call):
            # As in `try: f(-1); print("FAIL: no error")`.
            if any(map(_FAILURE_WORD.search, strings_in([last]))):
                return call.value
    return None


def _is_check(condition: ast.expr, report: ast.AST, names: Names) -> bool:
    """False for a condition that only controls progress messages, such as `verbose` or `i % 100 == 0`."""
    calls = [node for node in ast.walk(condition) if isinstance(node, ast.Call)]
    called = {package_of(names.origin(call.func)) for call in calls}
    if called & names.from_program:
        return True
    return is_condition(condition) and can_vary(condition) and any(map(_VERDICT_WORD.search, strings_in([report])))


def _is_asserted(checked: ast.AST, names: Names) -> bool:
    """True if the tests also assert what they print, as in `if got != want: print(got)` and `assert got == want`."""
    operands = [checked, *ast.iter_child_nodes(checked)] if not isinstance(checked, ast.Call) else [checked]
    subjects = {ast.dump(operand) for operand in operands if names_in(operand)}
    deciding: list[ast.AST] = []
    for node in names.nodes:
        ends_tests = isinstance(node, ast.Return | ast.Raise) or is_exit(node, names)
        if ends_tests or isinstance(node, ast.Assert) or names.is_assertion_call(node):
            deciding.append(node)
        elif isinstance(node, ast.If) and not _only_reports(node.body + node.orelse, names):
            deciding.append(node.test)
        elif isinstance(node, ast.AugAssign | ast.Assign) and is_condition(node.value):
            deciding.append(node.value)
    return any(ast.dump(node) in subjects for node in walk(deciding) if isinstance(node, ast.expr) and names_in(node))
