"""From a model's block of the config to its back end."""

import inspect
from typing import Any

from evalmake import plugins
from evalmake.config.settings import parse
from evalmake.errors import UserError
from evalmake.models.base import Backend

BACKENDS = plugins.Kind("back end", Backend, "evalmake.models.backends", "BACKEND", "evalmake.backends")

_DEFAULT = "api"


def parse_backend(block: dict[str, Any], where: str) -> Backend:
    """The back end is named by `backend: NAME`, or by an option that has its name, as in `local: PATH`."""
    options = dict(block)
    name = options.pop("backend") if "backend" in options else _name_among_keys(block, where)
    # A class comes from `evalmake.evaluate`, for a model that no config file can name.
    found = name if isinstance(name, type) and issubclass(name, Backend) else BACKENDS.find(name, f"{where}.backend")
    if name in options and name not in found.__struct_encode_fields__:
        raise UserError(f"{where}.{name}: the back end `{name}` has no such option. Write `backend: {name}`.")
    defines_ask = found.ask is not Backend.ask and inspect.iscoroutinefunction(found.ask)
    if not defines_ask and found.open is Backend.open:
        raise UserError(f"{where}: the back end `{name}` must define `async def ask(self, request)`.")
    return parse(found, options, where, also=[*_selecting_keys(), "backend"])


def _selecting_keys() -> list[str]:
    # Plug-ins come first, since one may have an option such as `local`.
    return [name for name in (*BACKENDS.registered_names(), *BACKENDS.builtin_names()) if name != _DEFAULT]


def _name_among_keys(block: dict[str, Any], where: str) -> str:
    name = next((name for name in _selecting_keys() if name in block), _DEFAULT)
    known_keys = BACKENDS.find(name, where).__struct_encode_fields__
    unknown_keys = [key for key in block if key not in known_keys]
    if not unknown_keys:
        return name
    return next((installed for installed in BACKENDS.installed_names() if installed in unknown_keys), name)
