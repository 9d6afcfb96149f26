"""From what a config says under `environment:` to its kind."""

from pathlib import Path

from evalmake import plugins
from evalmake.config.settings import parse
from evalmake.config.task import Task
from evalmake.environments.base import EnvironmentKind
from evalmake.environments.functions import Functions
from evalmake.files import digest

ENVIRONMENTS = plugins.Kind(
    "environment", EnvironmentKind, "evalmake.environments.kinds", "ENVIRONMENT", "evalmake.environments"
)


def parse_environment(task: Task, folder: Path, where: str) -> EnvironmentKind:
    """`environment` is a name, `file.py:Class`, or a dict of `name` and options. Without it there are `functions`."""
    choice = task.environment
    if not choice:
        return Functions(functions=task.functions)
    options = dict(choice) if isinstance(choice, dict) else {"name": choice}
    name = options.pop("name", "python")
    if ".py" in str(name):
        options = {"class": name, **options}
        name = "python"
    return parse(ENVIRONMENTS.find(name, where), options, where).resolve(task, folder, where)


def environment_version(kind: EnvironmentKind) -> str:
    """A digest of its options and its code."""
    plugin = plugins.plugin_of(kind)
    return digest(type(kind).__name__, kind, kind.version(), plugin and plugin.version)
