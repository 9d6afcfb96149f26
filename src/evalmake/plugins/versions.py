"""Digests of a plug-in's code. They do not depend on the folder that it is in."""

import ast
import sys
from collections.abc import Collection
from pathlib import Path

from evalmake import usercode
from evalmake.files import digest, sha256_of
from evalmake.usercode import file_version


def package_version(module_name: str) -> str:
    """Changes with any edit of Python code in the top-level package of an imported module."""
    top = sys.modules[module_name.partition(".")[0]]
    if hasattr(top, "__path__"):
        return digest([sha256_of(file) for folder in top.__path__ for file in sorted(Path(folder).rglob("*.py"))])
    file = Path(str(top.__file__))
    if file.parent.name in ("site-packages", "dist-packages"):
        return sha256_of(file)  # What lies beside it is every other library.
    return file_version(file)


def code_version(file: Path, unrelated: Collection[str]) -> str:
    """Like `file_version`, for a back end, where a new version means that every reply is paid for again.

    So it ignores comments, layout, imports from evalmake, and those `unrelated` classes that no other code names.
    """
    statements = [statement for statement in ast.parse(file.read_bytes()).body if not _is_boilerplate(statement)]
    left_out = set(unrelated)
    while True:
        kept = [each for each in statements if not (isinstance(each, ast.ClassDef) and each.name in left_out)]
        named = {node.id for statement in kept for node in ast.walk(statement) if isinstance(node, ast.Name)}
        if left_out.isdisjoint(named):
            break
        left_out -= named
    imported = [_without_comments(each) for each in usercode.source_files(file)[1:]]
    return digest([ast.unparse(statement) for statement in kept], imported)


def _is_boilerplate(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return statement.module in ("evalmake", "typing") and not any(name.asname for name in statement.names)
    return isinstance(statement, ast.Assign) and ast.unparse(statement).startswith("SCORER = ")


def _without_comments(file: Path) -> str:
    try:
        return ast.unparse(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError):
        return sha256_of(file)  # A file of an imported package that is never imported itself.
