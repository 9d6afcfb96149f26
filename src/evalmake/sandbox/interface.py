"""What the code outside the sandbox and the code inside it must agree on."""

# The file names in tracebacks, which tell whose code a frame runs.
PROGRAM_FILE = "<program>"
TESTS_FILE = "<tests>"
SANDBOX_FILE = "<sandbox>"

# Paths in a workspace's sandbox.
WORKSPACE = "/workspace"
SOURCE_FOLDERS = [WORKSPACE, f"{WORKSPACE}/src"]
"""Where hidden tests look for modules."""
IMAGE = "/image"
"""If the sandbox has this folder, it becomes the root of the model's processes."""
HOST_PYTHON = "/.python"
"""Where those processes find the libraries of the interpreter that runs the tests."""

CACHE_FOLDERS = ("__pycache__", ".pytest_cache")
"""These are no part of a workspace's starting or final files."""

PROGRAM_MODULES = {"solution", "program", "submission", "main"}
"""The tests may import the program under these names."""
OBSERVER = "__observer__"
"""The name by which the instrumented tests call the Observer."""
NO_ASSERTIONS = "no assertion of the tests ran"
LINE = "\0line "
"""Followed by a number, it stands for that line of the tests. Their text is never sent into the sandbox."""
BROKEN_CASES = "the scorer's "
"""A reason that starts with this blames the dataset's reference solution or checker, and not the program."""

# The places in `progress`, which is memory that a program's process shares with the supervisor.
CASE_NUMBER = 0
"""The case that is running, from 1. It is negative while the reference solution runs. A change restarts the clock."""
SECONDS = 1
"""The time limit of that case."""

TYPE_CHECKING = False  # `typing` is slow to import.
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, TypedDict

    Files = dict[str, tuple[int, bytes]]
    """For each relative path, its `st_mode` and its content. A link's content is its target."""

    class CompiledTests(TypedDict):
        code: CodeType
        has_assertions: bool
        definitions: list[str]
        """The classes and functions that may be tests which nothing calls."""
        docstrings: list[str]
        """The texts in the tests and the stub that hold doctest examples."""
        library_paths: list[str]
        """What the tests use from libraries, as dotted names."""
        program_modules: set[str]
        """The names under which the tests can import the program."""
        own_globals: set[str]
        """The global names that the tests define."""
        from_program: set[str]
        """The names that the tests expect the program to define."""
        builtins_from_program: set[str]
        """The builtins for which the tests take the program's definition."""
        shared_variables: set[str]
        """The names whose assignment in the tests changes the program's variable, if it has one."""
        names_for_program: set[str]
        """The tests' names that the program uses."""
        lists_globals: bool
        """The tests call `globals()` or the like, and expect the program's names in it."""
        patched: set[str]
        """The attributes that the tests replace themselves."""
        may_skip: bool
        uses_random: bool

    class CaseTests(TypedDict):
        """The code scorer's options of the same names, filled in for one row."""

        cases: list[tuple[Any, Any]]
        function: str
        reference: str
        checker: str
        prelude: str
        reference_outputs: bytes
        """No option, but what an earlier sandbox wrote to its standard error, if anything."""
else:
    CompiledTests = CaseTests = Files = dict
