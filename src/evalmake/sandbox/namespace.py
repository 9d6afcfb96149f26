"""Inside the sandbox: the tests' global names. They are apart from the program's, so neither overwrites the other's."""

import builtins
import sys

from evalmake.sandbox.guards import called_by_program
from evalmake.sandbox.interface import CompiledTests

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class Namespace(dict[str, object]):
    """Serves as the tests' `__builtins__`, so Python asks it for each name that the tests do not define."""

    def __init__(self, program: "ModuleType", tests: CompiledTests) -> None:
        super().__init__(vars(builtins))
        self.tests = tests
        self.program = vars(program)
        self.globals: dict[str, Any] = {"__name__": "__main__", "__builtins__": self}
        self.shared: set[str] = set()
        self.lent: set[str] = set()
        for name in tests["builtins_from_program"] | (tests["patched"] - {"__import__"}):
            self.pop(name, None)
        self._add_standard_modules()
        sys.modules["__main__"] = _main_module(self)

    def _add_standard_modules(self) -> None:
        """Tests may use `math.isclose` with no import. They get the real module, whatever the program calls `math`."""
        paths = [path.split(".") for path in self.tests["library_paths"] if "." in path]
        for name in self.tests["from_program"] & set(sys.modules):
            attributes = [path[1] for path in paths if path[0] == name]
            if attributes and all(hasattr(sys.modules[name], attribute) for attribute in attributes):
                self[name] = sys.modules[name]

    def connect(self) -> None:
        """Call this when the program has run, and its names are known."""
        sys.modules.update(dict.fromkeys(self.tests["program_modules"], sys.modules.pop("program")))
        self.shared = self.tests["shared_variables"] & set(self.program)
        for name in self.tests["names_for_program"]:
            if name not in self.program or isinstance(self.program[name], type):
                self.lent.add(name)
        if self.tests["lists_globals"]:
            for name, value in self.program.items():
                if name not in self and not name.startswith("__"):
                    self.globals[name] = value

    def __missing__(self, name: str) -> object:
        self.update_program()
        if name in vars(builtins) and name not in self.tests["builtins_from_program"]:
            return vars(builtins)[name]
        return self.program[name]

    def update_program(self) -> None:
        """Give the program the present values of the names that it takes from the tests."""
        for name in self.shared:
            if name in self.globals:
                self.program[name] = self.globals.pop(name)
        for name in self.lent:
            if name not in self.globals:
                continue
            value = self.globals[name]
            # Tests may fake input and output. But their variable named `max` or `input` is not for the program.
            if name not in vars(builtins) or (name in ("input", "print", "open") and callable(value)):
                self.program[name] = value


def _main_module(namespace: Namespace) -> "ModuleType":
    """A `__main__` with the names of both, for `unittest.main()`, `pickle` and `patch("__main__.helper")`."""

    own_names = namespace.tests["own_globals"] - namespace.tests["from_program"]

    def owner(name: str) -> "dict[str, Any]":
        # The program may pickle the tests' functions and classes, but it may not read their variables.
        is_visible = callable(namespace.globals.get(name)) or not called_by_program()
        if is_visible and name in own_names and name not in namespace.shared:
            return namespace.globals
        return namespace.program

    class Main(type(sys)):  # type: ignore[misc]
        @property
        def __dict__(self) -> "dict[str, Any]":  # type: ignore[override]
            """`typing` and `dataclasses` look annotations up here."""
            return {name: value for name, value in namespace.globals.items() if owner(name) is namespace.globals}

        def __getattr__(self, name: str) -> object:
            if name not in owner(name):
                raise AttributeError(f"module '__main__' has no attribute '{name}'")
            return owner(name)[name]

        def __setattr__(self, name: str, value: object) -> None:
            owner(name)[name] = value

        def __delattr__(self, name: str) -> None:
            del owner(name)[name]

        def __dir__(self) -> list[str]:
            return list(namespace.globals)

    return Main("__main__")
