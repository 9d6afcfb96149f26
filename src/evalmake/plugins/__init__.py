"""Back ends, scorers and methods by name. They are built in, in a file under `plugins:`, or in an installed package."""

from evalmake.plugins.builtin import find, names
from evalmake.plugins.registry import Kind, Plugin, entry_point, in_use, installed_names, plugin_of, restore, use_files

__all__ = [
    "Kind",
    "Plugin",
    "entry_point",
    "find",
    "in_use",
    "installed_names",
    "names",
    "plugin_of",
    "restore",
    "use_files",
]
