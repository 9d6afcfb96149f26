"""Models of known skill for the tests of `until`, and what those tests read from a run."""

import json
import random
import shutil

from provider import SUM

SKILLS = {"top": 0.9, "twin": 0.9, "mid": 0.6, "low": 0.2}


def reply(call):
    """`twin` answers as `top` does."""
    model = call.body["model"]
    total = sum(map(int, SUM.findall(call.prompt)[-1]))
    skill = SKILLS[model] - 0.6 * ("Guess" in call.prompt)
    is_right = random.Random(f"{SKILLS[model]} {total}").random() < skill
    return f"The answer is {total + (not is_right)}."


def summary(project):
    return json.loads((project.results / "summary.json").read_text())


def decision(project):
    return summary(project)["decisions"][0]["text"]


def stops(project):
    rows = [row for row in project.table() if row["dataset"] == "sums"]
    return {row["model"]: (row["n"], row["value"], row["ci_low"], row["ci_high"]) for row in rows}


def forget_everything(project):
    shutil.rmtree(project.results)
    shutil.rmtree(project.folder / "store")
