"""What is built in is found by its file's name, and imported only when a config uses it."""

import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType

from evalmake.errors import UserError, suggest


@cache
def names(package: ModuleType) -> list[str]:
    return [module.name for module in pkgutil.iter_modules(package.__path__)]


def find(package: ModuleType, name: object, where: str) -> ModuleType:
    if name not in names(package):
        raise UserError(f"{where}: '{name}' is not known. {suggest(name, names(package))}")
    return import_module(f"{package.__name__}.{name}")
