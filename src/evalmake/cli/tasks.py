"""List the tasks that are built in or installed, or show one's definition. A config can override any of its keys."""

from argparse import ArgumentParser
from pathlib import Path

from evalmake import plugins
from evalmake.config.builtin import ENTRY_POINT_GROUP, task_file, task_names
from evalmake.config.suites import suite_file, suite_names
from evalmake.config.yaml_file import read_yaml
from evalmake.terminal_text import aligned


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("name", nargs="?")
    name = parser.parse_args(words).name
    if name in suite_names():
        print(suite_file(name).read_text(encoding="utf-8"), end="")
        return
    if name:
        print(task_file(name, Path(), "task").read_text(encoding="utf-8"), end="")
        return
    names = dict.fromkeys([*task_names(), *plugins.installed_names(ENTRY_POINT_GROUP)])
    print("\n".join(aligned([["task", "methods", "what it is"], *map(_row, names)])))
    suites = [[suite, read_yaml(suite_file(suite))["title"]] for suite in suite_names()]
    print("\n".join(["", *aligned([["suite", "what it is"], *suites])]))


def _row(name: str) -> list[str]:
    task = read_yaml(task_file(name, Path(), "task"))
    methods = dict.fromkeys([task.get("method", "generate"), *task.get("with_method", ())])
    about = str(task.get("title", ""))
    if "paper" in task:
        about += f" ({task['paper']})"
    return [name, ", ".join(methods), about]
