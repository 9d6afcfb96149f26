"""examples/tickets compares two models by three prompts, and prints what its README shows."""

import re
import shutil

from project import ROOT
from test_tutorial import commands

EXAMPLE = ROOT / "examples/tickets"


def test_the_example_finds_the_best_prompt(project):
    assert len((EXAMPLE / "eval.yaml").read_text().splitlines()) < 25
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    # `project` writes an eval.yaml of its own.
    (project.folder / "eval.yaml").rename(project.folder / "example.yaml")
    for command, shown in commands((EXAMPLE / "README.md").read_text()):
        screen = project.evalmake(*command.replace("eval.yaml", "example.yaml").split()[1:])
        assert re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), screen, re.DOTALL), screen
    scores = {(row["model"], row["variant"]): row["value"] for row in project.table() if row["metric"] == "macro_f1"}
    assert len(scores) == 6
    assert max(scores, key=lambda key: float(scores[key])) == ("letters", "topics")
    assert re.search(r"words/examples +tickets +scored +30/30", project.evalmake("status"))
