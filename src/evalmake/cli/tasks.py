"""List our tasks, or search ours and lm-eval's for a word. For the name of one of ours, its definition is shown
first. A config can override any of its keys."""

from argparse import ArgumentParser
from pathlib import Path

from evalmake.cli.task_names import own_task_names
from evalmake.config.builtin import task_file
from evalmake.config.lm_eval import is_task_file
from evalmake.config.suites import suite_file, suite_names
from evalmake.config.yaml_file import read_yaml
from evalmake.errors import UserError, suggest
from evalmake.lmeval import catalogue
from evalmake.terminal_text import aligned

_MAX_SHOWN = 40
"""Of lm-eval's matches. A word such as `mmlu` has thousands."""


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("word", nargs="?")
    parser.add_argument("--all", action="store_true", help=f"show all of lm-eval's matches, not the first {_MAX_SHOWN}")
    options = parser.parse_args(words)
    word = options.word
    if not word:
        print("\n".join(_own_tables("")), "`evalmake tasks WORD` searches lm-eval's tasks too.", sep="\n")
        return
    if is_task_file(word):
        print(task_file(word, Path(), "task").read_text(encoding="utf-8"), end="")
        return
    lines = _own_tables(word) + _lm_eval_table(word, options.all)
    if word in suite_names() or word in own_task_names():
        file = suite_file(word) if word in suite_names() else task_file(word, Path(), "task")
        # The matches follow as comments, so that the output can be saved as a task file.
        print(file.read_text(encoding="utf-8"))
        lines = [f"# {line}".rstrip() for line in lines]
    elif not lines:
        raise UserError(f"No task matches '{word}'. {suggest(word, own_task_names())}")
    print("\n".join(lines))


def _own_tables(word: str) -> list[str]:
    tasks = list(map(_row, own_task_names()))
    suites = [[suite, read_yaml(suite_file(suite))["title"]] for suite in suite_names()]
    lines = []
    for heading, rows in [(["task", "methods", "what it is"], tasks), (["suite", "what it is"], suites)]:
        if matches := [row for row in rows if word.lower() in f"{row[0]} {row[-1]}".lower()]:
            lines += [*aligned([heading, *matches]), ""]
    return lines


def _lm_eval_table(word: str, show_all: bool) -> list[str]:
    if not catalogue.is_installed():
        return [catalogue.NOT_INSTALLED]
    entries = catalogue.catalogue()
    # The shortest names come first, since those are the groups and the plain versions.
    names = sorted((name for name in entries if word.lower() in name.lower()), key=len)
    shown = names if show_all else names[:_MAX_SHOWN]
    rows = [[name, entries[name].kind, entries[name].refusal and f"refused: {entries[name].refusal}"] for name in shown]
    lines = aligned([["lm_eval", "kind", ""], *rows]) if rows else []
    if len(shown) < len(names):
        lines.append(f"... and {len(names) - len(shown):,} more. Add --all to see them.")
    return lines


def _row(name: str) -> list[str]:
    task = read_yaml(task_file(name, Path(), "task"))
    methods = dict.fromkeys([task.get("method", "generate"), *task.get("with_method", ())])
    about = str(task.get("title", ""))
    if "paper" in task:
        about += f" ({task['paper']})"
    return [name, ", ".join(methods), about]
