"""Published programs and tool calls, replayed through the built-in tasks. docs/validation.md has the figures.

The replays that run programs take a slice of their problems. With EVALMAKE_FULL_REPLAY=1 they take all.
"""

import ast
import gzip
import json
import os
import re

import pytest
from code_scoring import sandbox  # noqa: F401

from evalmake.scoring.extract.blocks import take_script
from evalmake.scoring.extract.program import take_program

FULL = bool(os.environ.get("EVALMAKE_FULL_REPLAY"))


def text_of(path):
    return gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()


def lines(folder, name):
    return [json.loads(line) for line in text_of(next(folder.glob(f"{name}.json*"))).splitlines()]


def replay(project, task, path, replies, **keys):
    project.datasets["d"] = {"task": task, "path": str(path), **keys}
    project.replay("d", replies)
    assert project.evaluate()
    return project.scores("d")


@pytest.mark.parametrize(
    ("task", "name", "some", "figures"),
    [
        ("humaneval_plus", "HumanEvalPlus", [1, 2, 22, 32], (105, 94)),
        ("mbpp_plus", "MbppPlus", [2, 7, 115, 124, 558, 581, 737, 793], (249, 211)),
    ],
)
def test_evalplus_gives_the_published_verdicts(project, data, task, name, some, figures):
    published = json.loads(text_of(data / task / "llama3-8b-instruct_eval_results.json.gz"))["eval"]
    problems = [row for row in lines(data / task, name) if FULL or int(row["task_id"].split("/")[1]) in some]
    replies = [{"id": task_id, "response": runs[0]["solution"]} for task_id, runs in published.items()]
    rows = replay(project, task, project.write("problems.jsonl", problems), replies)
    here = {row["id"]: (row["scores"]["base_accuracy"], row["scores"]["accuracy"]) for row in rows}
    there = {}
    for problem in problems:
        [run] = published[problem["task_id"]]
        there[run["task_id"]] = (run["base_status"] == "pass", run["base_status"] == run["plus_status"] == "pass")
    assert here == there
    if FULL:
        assert tuple(map(sum, zip(*here.values(), strict=True))) == figures


@pytest.mark.parametrize(("mode", "right", "pass_at_5"), [("input", 2876, 44.99), ("output", 2737, 40.29)])
def test_cruxeval_gives_the_published_verdicts(project, data, mode, right, pass_at_5):
    published = json.loads(text_of(data / f"cruxeval/scored_codellama-7b_{mode}.json.gz"))
    replies = [
        {"id": sample_id, "repeat": repeat, "response": answer}
        for sample_id, answers in published["raw_generations"].items()
        for repeat, answer in enumerate(answers)
    ]
    keys = {"repeats": 10, "pass_at": [5]} | ({} if FULL else {"limit": 8})
    rows = replay(project, f"cruxeval_{mode}", data / "cruxeval", replies, **keys)
    verdicts = published["raw_scored_generations"]
    assert [row for row in rows if row["scores"]["accuracy"] != verdicts[row["id"]][row["repeat"]]] == []
    assert len(rows) == (8000 if FULL else 80)
    if FULL:
        assert project.value("d") == pytest.approx(right / 8000)
        assert round(100 * project.value("d", metric="pass@5"), 2) == pass_at_5


def save_in_todays_layout(project, source, old, new):
    """Version 1 has a bare question, sometimes a bare function, and parallel calls as `name_1` and `name_2`."""
    questions = lines(source, old)
    for row in questions:
        row["question"] = [[{"role": "user", "content": row["question"]}]]
        row["function"] = row["function"] if isinstance(row["function"], list) else [row["function"]]
    project.write(f"BFCL_v4_{new}.json", questions)
    if new == "irrelevance":
        return questions
    answers = lines(source / "possible_answer", old)
    for question, answer in zip(questions, answers, strict=True):
        names = {function["name"] for function in question["function"]}
        # In one answer, an argument stands in place of a call. No reply can match it, there or here.
        answer["ground_truth"] = [
            {name if name in names else re.sub(r"[_ ]\d+$", "", name): allowed if isinstance(allowed, dict) else {}}
            for name, allowed in answer["ground_truth"].items()
        ]
    project.write(f"possible_answer/BFCL_v4_{new}.json", answers)
    return questions


def test_bfcl_gives_the_published_verdicts(project, data):
    categories = {
        "simple": "simple_python",
        "multiple_function": "multiple",
        "parallel_function": "parallel",
        "parallel_multiple_function": "parallel_multiple",
        "relevance": "irrelevance",
    }
    (project.folder / "possible_answer").mkdir()
    run = data / "bfcl/v1/gpt-4o-2024-08-06-FC"
    replies = []
    failures = set()
    for old, new in categories.items():
        questions = save_in_todays_layout(project, data / "bfcl/v1", old, new)
        failures |= {questions[row["id"] - 1]["id"] for row in lines(run, f"{old}_score")[1:]}
        for question, row in zip(questions, lines(run, f"{old}_result"), strict=True):
            if isinstance(row["result"], str):
                replies.append({"id": question["id"], "response": row["result"]})
            else:
                calls = [{"name": name, "arguments": text} for call in row["result"] for name, text in call.items()]
                replies.append({"id": question["id"], "tool_calls": calls})
    rows = replay(project, "bfcl", project.folder, replies)
    assert {row["id"] for row in rows if not row["scores"]["accuracy"]} == failures | {"relevance_68"}
    right = [sum(row["scores"]["accuracy"] for row in rows if row["subset"] == new) for new in categories.values()]
    assert right == [366, 181, 186, 169, 210]


def test_livecodebench_programs_are_extracted_as_published(data):
    published = json.loads(text_of(data / "livecodebench/o1-mini_eval_all.json.gz"))
    differing = []
    for row in published:
        [reply], [program] = row["output_list"], row["code_list"]
        if not row["starter_code"]:
            ours = take_script(reply) or ""
            same = ours.strip() == program.strip()
        else:
            ours = take_program(reply, "Solution().method(*[])") or ""
            same = ours == program or ours == ast.unparse(ast.parse(program))
        if not same:
            differing.append((row["question_id"], program))
    assert differing == [("3637", ""), ("abc384_g", "")]
