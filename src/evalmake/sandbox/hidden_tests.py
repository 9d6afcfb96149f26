"""Prepares tests that import a workspace's modules.

They are run as the code scorer's are, and not by pytest. So no file of the agent's, such as conftest.py, has a say in
what runs, and the tests are never on disk.
"""

import ast
import re
from pathlib import PurePosixPath

from evalmake.sandbox import bubblewrap
from evalmake.sandbox.compiler import compile_tests
from evalmake.sandbox.interface import PROGRAM_MODULES, SOURCE_FOLDERS, WORKSPACE, Files
from evalmake.sandbox.parsing import package_of, parse, walk
from evalmake.sandbox.workspace import Sandbox

_DYNAMIC_IMPORT = re.compile(r"\b(importlib|runpy|__import__|exec)\b")


async def run(sandbox: Sandbox, source: str, start: Files, seconds: float) -> str:
    """Why the sandbox's files fail the tests, or nothing if they pass. `start` are the files that the agent got."""
    imported = imported_packages(source)
    given = _modules_in(start)
    own = given | {name for name in imported if not bubblewrap.is_installed(name)}
    tests = compile_tests(source)
    tests["program_modules"] = set()
    # Libraries are imported before the guards are set up, so the agent's modules must not be among them.
    tests["library_paths"] = [path for path in tests["library_paths"] if package_of(path) not in own]
    program = ""
    # If the tests only read files and run programs, no code of the agent's gets into their process.
    if own & imported or _DYNAMIC_IMPORT.search(source):
        # They come last, so a new file of the agent's cannot take the place of a library.
        program = f"__import__('sys').path += {SOURCE_FOLDERS!r}\n"
    # The compiler drops these imports, and has the tests look the names up in the program.
    for node in walk(parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module in PROGRAM_MODULES and node.names[0].name == "*":
            program += f"from {node.module} import *\n"
    reason = await sandbox.ask("run_tests", program, tests, given, seconds)
    return bubblewrap.with_test_lines(reason, source)


def imported_packages(source: str) -> set[str]:
    modules = []
    for node in walk(parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    return {package_of(module) for module in modules} - {"__main__"}


def _modules_in(files: Files) -> set[str]:
    """The top-level modules and packages among the files."""
    modules = set()
    for name in files:
        if name.endswith(".py"):
            path = PurePosixPath(WORKSPACE, name)
            module = path.parent if path.name == "__init__.py" else path.with_suffix("")
            if str(module.parent) in SOURCE_FOLDERS:
                modules.add(module.name)
    return modules
