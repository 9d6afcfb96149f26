"""Rewrites a dataset's tests so that they report each assertion to an `Observer` as they run."""

import ast
import re

from evalmake.errors import UserError
from evalmake.sandbox.assertions import always_fails, bare_comparison, can_vary, is_condition, is_exit, is_unused_check
from evalmake.sandbox.interface import OBSERVER, PROGRAM_MODULES
from evalmake.sandbox.names import Names
from evalmake.sandbox.parsing import FUNCTIONS, Function, last_name, names_in, walk, walk_scope

_COMPARING_FUNCTION = re.compile(r"equal|close|^eq$", re.IGNORECASE)
_CATCH_ALL = {"AssertionError", "Exception", "BaseException"}


def _observer(attribute: str) -> ast.Attribute:
    return ast.Attribute(ast.Name(OBSERVER, ast.Load()), attribute, ast.Load())


def _call(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(_observer(method), list(arguments), [])


def _normalized(statement: ast.stmt) -> ast.stmt:
    """The usual form of a statement that can be written in several ways."""
    if condition := bare_comparison(statement):
        return ast.Assert(condition)
    match statement:
        case ast.ImportFrom(module, [ast.alias("*")]) if module in PROGRAM_MODULES:
            return ast.Pass()  # The tests see the program's names already, and must not get its `abs` for Python's.
        case ast.Raise(ast.expr() as error) if last_name(error) == "SystemExit":
            return ast.Expr(ast.Call(ast.Name("exit", ast.Load()), getattr(error, "args", []), []))
    return statement


def _watched(statement: ast.stmt, counts: bool) -> ast.stmt:
    """`with observer.assertion(counts): statement`."""
    item = ast.withitem(_call("assertion", ast.Constant(counts)))
    return ast.copy_location(ast.With([item], [statement]), statement)


class Instrumenter(ast.NodeTransformer):
    def __init__(self, names: Names, shared_variables: set[str], has_doctests: bool) -> None:
        self.names = names
        self.shared_variables = shared_variables
        self.has_doctests = has_doctests
        self.assertions = 0
        self.definitions: list[str] = []
        self.asserting_functions: set[str] = set()
        self.depth = 0

    # Statements

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        ends_in_failure = bool(statements) and always_fails(statements[-1])
        block = []
        for statement in statements:
            block.append(self.statement(statement, ends_in_failure))
            if isinstance(statement, ast.Assign) and (not self.depth or names_in(statement) & self.shared_variables):
                block.append(ast.Expr(_call("update_program")))
        return block

    def statement(self, node: ast.stmt, before_failure: bool) -> ast.stmt:
        node = ast.copy_location(_normalized(node), node)
        if isinstance(node, ast.Expr) and is_unused_check(node.value, self.names):
            self.assertions += is_condition(node.value)
            node.value = ast.copy_location(_call("verdict", node.value), node)
        counts = self.is_assertion(node, before_failure)
        self.assertions += counts
        watch = counts or self.can_fail(node)
        is_branch = isinstance(node, ast.If | ast.For | ast.While | ast.Match | ast.Try)
        node = self.visit(node)
        if counts and is_branch:
            # Counted first, since the branch may be left by `return` or `continue`.
            count = ast.Expr(_call("count"))
            return ast.copy_location(ast.If(ast.Constant(True), [count, node], []), node)
        return _watched(node, counts) if watch else node

    def is_assertion(self, node: ast.stmt, before_failure: bool) -> bool:
        """True for an `assert`, and for a branch that decides whether the tests raise."""
        match node:
            case ast.Assert(condition):
                return can_vary(condition)
            case ast.With(items):
                return any(self.names.is_assertion_call(item.context_expr) for item in items)
            case ast.If(condition, body, orelse):
                return can_vary(condition) and (before_failure or any(map(always_fails, body + orelse)))
            case ast.For(orelse=orelse) | ast.While(orelse=orelse):
                return any(map(always_fails, orelse))
            case ast.Match(cases=cases):
                return any(always_fails(statement) for case in cases for statement in case.body)
            case ast.Try(body, handlers, orelse) if handlers:
                own_errors = [part for one in handlers for part in one.body if getattr(part, "exc", True)]
                return before_failure or any(map(always_fails, body + orelse + own_errors))
        return False

    def can_fail(self, node: ast.stmt) -> bool:
        """True for the other statements whose failure must count even if something catches it."""
        match node:
            case ast.Assert():
                return True
            case ast.Raise(ast.expr() as exception):
                return last_name(exception) == "AssertionError"
            case ast.Expr(value):
                return self.names.is_assertion_call(value) or always_fails(node)
        return False

    def generic_visit(self, node: ast.AST) -> ast.AST:
        """Like NodeTransformer's, but each list of statements goes through `block`."""
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.pattern):
                continue
            if isinstance(value, ast.AST):
                setattr(node, field, self.visit(value))
            elif isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                setattr(node, field, self.block(value))
            elif isinstance(value, list):
                setattr(node, field, [self.visit(item) if isinstance(item, ast.AST) else item for item in value])
        return node

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """A handler expects an exception if it names a particular one, or if the tests go on to assert something."""
        expecting = []
        for handler in node.handlers:
            catches_all = handler.type is None or bool(names_in(handler.type) & _CATCH_ALL)
            parts = walk(handler.body + node.orelse)
            if not catches_all or any(isinstance(part, ast.Assert | ast.Raise) for part in parts):
                expecting.append(handler)
        self.generic_visit(node)
        for handler in expecting:
            handler.body.insert(0, ast.Expr(_call("expect_exception")))
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        if not self.depth:
            self.definitions.append(node.name)
        is_test = node.name.startswith("Test") and not node.bases
        if is_test and node.name not in self.names.read:
            for method in node.body:
                if isinstance(method, FUNCTIONS) and method.name.startswith("test"):
                    _require_no_arguments(method, is_method=True)
        return self.visit_scope(node)

    def visit_FunctionDef(self, node: Function) -> ast.AST:
        decorators = set(map(last_name, node.decorator_list))
        if decorators & {"expectedFailure", "xfail"}:
            return node
        is_unused = not self.depth and node.name not in self.names.read and "fixture" not in decorators
        is_test = node.name.startswith("test") or _checks_a_candidate(node)
        calls_assertions = bool(names_in(node) & self.asserting_functions)
        before = self.assertions
        if self.returns_a_verdict(node, decorators):
            self.assert_returned_values(node)
        self.visit_scope(node)
        has_assertions = self.assertions > before or calls_assertions
        if has_assertions:
            self.asserting_functions.add(node.name)
        if is_unused and is_test and has_assertions:
            _require_no_arguments(node)
        if not self.depth and (is_test or (is_unused and has_assertions)):
            self.definitions.append(node.name)
        if is_test or is_unused:
            start = 0 if ast.get_docstring(node) is None else 1
            node.body.insert(start, ast.Expr(_call("enter")))
        return node

    def returns_a_verdict(self, function: Function, decorators: set[str]) -> bool:
        """True for a test, and False for a helper with a similar name, such as `test_bit(n)`."""
        if function.name == "check":
            return not self.depth and "check" not in self.names.read
        if not function.name.startswith("test") or decorators & {"fixture", "property"}:
            return False
        parameters = function.args.args[1:] if self.depth else function.args.args
        return not parameters or bool(decorators & {"parametrize", "patch"})

    def assert_returned_values(self, test: Function) -> None:
        """A test that returns False has failed, though unittest and pytest would pass it."""
        for node in walk_scope(test.body):
            if isinstance(node, ast.Return) and node.value:
                self.assertions += is_condition(node.value)
                node.value = ast.copy_location(_call("verdict", node.value), node)

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return self.visit_FunctionDef(node)

    def visit_scope(self, node: ast.AST) -> ast.AST:
        self.depth += 1
        self.generic_visit(node)
        self.depth -= 1
        return node

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        """`with raises(...)` counts when its block ends, and not when it is called."""
        node.context_expr = self.visit(node.context_expr)
        match node.context_expr:
            case ast.Call(ast.Attribute(ast.Name(name), "count"), [call]) if name == OBSERVER:
                node.context_expr = call
        return node

    # Expressions

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        """Tests can hold very many constants, and the inherited method is slow."""
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return _observer("any") if self.names.origin(node).endswith("mock.ANY") else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return _observer("any") if self.names.origin(node).endswith("mock.ANY") else self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        operator = type(node.ops[0]).__name__
        if len(node.ops) == 1 and operator in ("Eq", "NotEq", "In", "NotIn"):
            return ast.copy_location(_call("compare", ast.Constant(operator), node.left, node.comparators[0]), node)
        if operator not in ("Is", "IsNot"):
            deep = ast.Constant(operator == "Eq")
            node.left = _call("operand", node.left, deep)
            node.comparators = [_call("operand", side, deep) for side in node.comparators]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        origin = self.names.origin(node.func)
        if origin == "pytest.main":
            return ast.Constant(0)  # The runner runs these tests afterwards.
        if origin == "doctest.testmod":
            if not self.has_doctests:
                raise UserError("call doctest, but neither they nor the `stub` hold an example. Add the examples.")
            flags = [keyword.value for keyword in node.keywords if keyword.arg == "optionflags"]
            return ast.copy_location(_call("run_doctests", *flags), node)
        if is_exit(node, self.names):
            return self.exit_call(node)
        counts = self.names.is_assertion_call(node) and any(map(can_vary, [*node.args, *_receivers(node)]))
        compares = counts or bool(_COMPARING_FUNCTION.search(last_name(node)))
        measures = last_name(node) in ("abs", "fabs")
        self.generic_visit(node)
        if compares:
            node.args = [_checked(argument) for argument in node.args]
            for keyword in node.keywords:
                keyword.value = _checked(keyword.value)
        if measures and node.args and isinstance(difference := node.args[0], ast.BinOp):
            difference.left = _call("number", difference.left)
            difference.right = _call("number", difference.right)
        self.assertions += counts
        return ast.copy_location(_call("count", node), node) if counts else node

    def exit_call(self, node: ast.Call) -> ast.AST:
        """An exit with a computed status, such as `sys.exit(1 if failures else 0)`, is an assertion."""
        status = [self.visit(argument) for argument in node.args]
        counts = any(map(can_vary, status))
        self.assertions += counts
        return ast.copy_location(_call("exit", ast.Constant(counts), *status), node)


def _checks_a_candidate(function: Function) -> bool:
    """True for `check()`, and for a function like HumanEval's `check(candidate)` under any name."""
    parameters = [argument.arg for argument in function.args.args]
    if len(parameters) > 1 or function.args.vararg:
        return False
    called = {last_name(node) for node in ast.walk(function) if isinstance(node, ast.Call) and node.args}
    return function.name == "check" or not called.isdisjoint(parameters)


def _checked(argument: ast.expr) -> ast.expr:
    """The argument, with a check that its value does not equal everything."""
    if isinstance(argument, ast.Starred):
        return ast.Starred(_checked(argument.value), ast.Load())
    return _call("operand", argument, ast.Constant(True))


def _receivers(call: ast.Call) -> list[ast.expr]:
    """What an assertion examines besides its positional arguments, such as the mock in `mock.assert_called()`."""
    found = [keyword.value for keyword in call.keywords]
    if isinstance(call.func, ast.Attribute) and last_name(call.func.value) not in ("self", "testing"):
        found.append(call.func.value)
    return found


def _require_no_arguments(test: Function, is_method: bool = False) -> None:
    """Nothing calls this test, so the runner must. It can supply only what a decorator gives."""
    parameters = [argument.arg for argument in test.args.args[: len(test.args.args) - len(test.args.defaults)]]
    if any("patch" in ast.unparse(decorator) for decorator in test.decorator_list):
        return
    supplied = set(parameters[:1] if is_method else [])
    for decorator in test.decorator_list:
        if isinstance(decorator, ast.Call) and last_name(decorator) == "parametrize" and decorator.args:
            supplied.update(re.findall(r"\w+", ast.unparse(decorator.args[0])))
    if missing := [name for name in parameters if name not in supplied]:
        raise UserError(f"never call '{test.name}', which needs the argument '{missing[0]}'. Add the call.")
