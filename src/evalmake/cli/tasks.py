"""List the built-in tasks, or show one's definition, any key of which a config can override."""

from argparse import ArgumentParser

from evalmake.config.builtin import TASKS, task_names
from evalmake.config.yaml_file import read_yaml
from evalmake.errors import UserError, suggest
from evalmake.terminal_text import aligned


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("name", nargs="?")
    if name := parser.parse_args(words).name:
        if name not in task_names():
            raise UserError(f"'{name}' is not a built-in task. {suggest(name, task_names())}")
        print((TASKS / f"{name}.yaml").read_text(encoding="utf-8"), end="")
        return
    rows = [["task", "methods", "what it is"]]
    for name in task_names():
        task = read_yaml(TASKS / f"{name}.yaml")
        methods = [task.get("method", "generate"), *task.get("with_method", ())]
        rows.append([name, ", ".join(dict.fromkeys(methods)), f"{task['title']} ({task['paper']})"])
    print("\n".join(aligned(rows)))
