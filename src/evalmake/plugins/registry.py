"""The plug-ins that this process knows.

The main process registers them while it reads the config. A job registers the same ones from the frozen plan.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Struct

from evalmake.errors import UserError, suggest
from evalmake.plugins import builtin
from evalmake.plugins.importing import forget_files, import_file, importing
from evalmake.plugins.versions import code_version, package_version
from evalmake.usercode import file_version

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

T = TypeVar("T")


class Plugin(Struct, frozen=True, kw_only=True):
    """A class from outside the package, with what another process needs in order to import it."""

    group: str
    """The entry point group of its kind."""
    name: str
    """What users write in the config."""
    file: str = ""
    """Its file, if that is named under `plugins:`."""
    module: str = ""
    """Its module, if it is in an installed package."""
    attribute: str
    version: str
    """Changes with any edit of its files."""
    code_version: str
    """Changes with those edits that may change what it does."""


_plugins: dict[type, Plugin] = {}
_in_use: dict[tuple[str, str], type] = {}
"""The classes of the current config, by group and name."""


@dataclass(frozen=True)
class Kind(Generic[T]):
    """One kind of plug-in, such as scorers."""

    noun: str
    base: type[T]
    package: str
    """The package that has a module for each built-in one."""
    attribute: str
    """The name under which such a module holds its class."""
    group: str
    """The entry point group."""

    def builtin_names(self) -> list[str]:
        return builtin.names(import_module(self.package))

    def registered_names(self) -> list[str]:
        return [name for group, name in _in_use if group == self.group]

    def installed_names(self) -> list[str]:
        return installed_names(self.group)

    def find(self, name: object, where: str) -> type[T]:
        """The class that a config names. Entry points are looked up only for a name that is not built in."""
        if name in self.builtin_names():
            found: type[T] = getattr(import_module(f"{self.package}.{name}"), self.attribute)
            return found
        if name in self.registered_names():
            return _in_use[self.group, str(name)]
        if entry := entry_point(self.group, name):
            return self._register_installed(entry)
        known = [*self.builtin_names(), *self.registered_names(), *self.installed_names()]
        raise UserError(f"{where}: '{name}' is not known. {suggest(name, known)}")

    def _register_installed(self, entry: "EntryPoint") -> type[T]:
        with importing(f"'{entry.name}' ({entry.value})"):
            found = entry.load()
        if not (isinstance(found, type) and issubclass(found, self.base)):
            raise UserError(
                f"the entry point '{entry.name}' ({entry.value}) must name a subclass of evalmake.{self.base.__name__}."
            )
        version = package_version(entry.module)
        plugin = Plugin(
            group=self.group,
            name=entry.name,
            module=entry.module,
            attribute=entry.attr,
            version=version,
            code_version=version,
        )
        _register(found, plugin)
        return found

    def refuse_if_taken(self, name: str, file: Path) -> None:
        if name in self.builtin_names():
            other = "evalmake itself"
        elif name in self.registered_names():
            other = _plugins[_in_use[self.group, name]].file
        elif entry := entry_point(self.group, name):
            other = f"an installed package ({entry.value})"
        else:
            return
        raise UserError(f"two {self.noun}s are named '{name}': one in {file} and one in {other}. Rename the class.")


def installed_names(group: str) -> list[str]:
    """This reads the metadata of every installed package, which is slow."""
    return sorted({entry.name for entry in _entry_points(group)})


def entry_point(group: str, name: object) -> "EntryPoint | None":
    """The installed entry point with this name, if there is one."""
    entries = {entry.value: entry for entry in _entry_points(group) if entry.name == name}
    if len(entries) > 1:
        raise UserError(
            f"two installed packages give a plug-in named '{name}': {' and '.join(sorted(entries))}. Uninstall one."
        )
    return next(iter(entries.values()), None)


def _entry_points(group: str) -> Iterable["EntryPoint"]:
    from importlib.metadata import entry_points  # Slow to import, and most runs do not need it.

    return entry_points(group=group)


def use_files(files: Iterable[Path], kinds: list[Kind[Any]]) -> None:
    """Start a config: import the files under its `plugins:`, and register their classes."""
    _in_use.clear()
    forget_files()
    for file in dict.fromkeys(files):
        _register_file(file, kinds)


def _register_file(file: Path, kinds: list[Kind[Any]]) -> None:
    version = file_version(file)  # Before the import, so that an edit in between is noticed.
    module = import_file(file)
    classes = [
        value
        for name, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__ and value.__name__ == name
    ]
    found = [(each, kind) for each in classes for kind in kinds if issubclass(each, kind.base)]
    public = [(each, kind) for each, kind in found if not each.__name__.startswith("_")]
    if not public:
        bases = " or ".join(f"evalmake.{kind.base.__name__}" for kind in kinds)
        raise UserError(f"{file} defines no subclass of {bases}. Name the file that does.")
    for each, kind in public:
        name = _snake_case(each.__name__)
        kind.refuse_if_taken(name, file)
        unrelated = [other.__name__ for other, its_kind in found if its_kind is not kind]
        plugin = Plugin(
            group=kind.group,
            name=name,
            file=str(file),
            attribute=each.__name__,
            version=version,
            code_version=code_version(file, unrelated),
        )
        _register(each, plugin)


def _snake_case(name: str) -> str:
    """`WordCount` gives `word_count`, and `HTTPService` gives `http_service`."""
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _register(found: type, plugin: Plugin) -> None:
    _plugins[found] = plugin
    _in_use[plugin.group, plugin.name] = found


def plugin_of(settings: object) -> Plugin | None:
    """Where a scorer's or a back end's class comes from. None if it is built in."""
    return next((_plugins[base] for base in type(settings).__mro__ if base in _plugins), None)


def in_use() -> list[Plugin]:
    return [_plugins[each] for each in _in_use.values()]


def restore(plugins: Iterable[Plugin]) -> None:
    """Register plug-ins that another process has found. Their code must be as it was then."""
    for plugin in plugins:
        changed = UserError(
            f"the plug-in '{plugin.name}' ({plugin.file or plugin.module}) has changed or is gone since the run began. "
            "Run again."
        )
        if plugin.file:
            file = Path(plugin.file)
            if not file.is_file() or file_version(file) != plugin.version:
                raise changed
            module = import_file(file)
        else:
            with importing(f"'{plugin.name}' ({plugin.module})"):
                module = import_module(plugin.module)
            if package_version(plugin.module) != plugin.version:
                raise changed
        found: Any = reduce(getattr, plugin.attribute.split("."), module)
        _register(found, plugin)
