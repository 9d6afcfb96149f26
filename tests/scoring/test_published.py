"""Published model outputs, replayed. docs/validation.md explains each disagreement with a published verdict."""

import gzip
import json
import zipfile
from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest
from project import read_lines
from scoring.replayed import replayed, verdicts

AFTER = {"name": "exact", "after": "the answer is"}
SQUAD = {"name": "exact", "normalize": "squad"}


def unzipped(path):
    with gzip.open(path) as file:
        return [json.loads(line) for line in file]


@pytest.mark.parametrize("scorer", ["number", "choice", "math"])
def test_reported_cases(project, scorer):
    cases = [case for case in read_lines(Path(__file__).parent / "cases/answers.jsonl") if case["scorer"] == scorer]
    rows = [{"answer": case["gold"]} | ({"options": case["choices"]} if "choices" in case else {}) for case in cases]
    found = verdicts(project, scorer, [case["response"] for case in cases], rows)
    assert [case for case, right in zip(cases, found, strict=True) if right != case["correct"]] == []


def test_gsm8k_gives_all_5276_published_verdicts(project, data):
    rows, solutions = [], []
    for item in read_lines(data / "gsm8k/example_model_solutions.jsonl"):
        for model in "6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification":
            rows.append({"question": item["question"], "answer": item["ground_truth"].rpartition("A: ")[2]})
            solutions.append(item[model])
    found = verdicts(project, "number", [solution["solution"] for solution in solutions], rows)
    assert found == [solution["is_correct"] for solution in solutions]
    assert [sum(found[model::4]) for model in range(4)] == [286, 515, 458, 742]


def test_bbh_gives_each_tasks_published_accuracy(project, data):
    outputs, published = [], {}
    for path in (data / "bbh/cot-outputs").glob("*.json.gz"):
        outputs += [(path, output) for output in json.loads(gzip.decompress(path.read_bytes()))["outputs"]]
        [metrics] = read_lines(str(path).replace(".json.gz", "_eval_metrics.jsonl"))
        published[path] = metrics["accuracy"]
    found = verdicts(project, AFTER, [o["prediction"] for _, o in outputs], [o["target"] for _, o in outputs])
    right = Counter(path for (path, _), ok in zip(outputs, found, strict=True) if ok)
    total = Counter(path for path, _ in outputs)
    ours = {path: 100 * right[path] / total[path] for path in total}
    assert ours == pytest.approx(published)
    assert (len(ours), round(fmean(ours.values()), 2)) == (27, 73.71)


def test_math_gives_the_published_verdicts_but_for_a_thousands_comma_and_a_clock_time(project, data):
    items = unzipped(data / "math_outputs/math_cot_100.jsonl.gz")
    cases = [(item, *pair) for item in items for pair in zip(item["response"], item["score"], strict=True)]
    found = verdicts(project, "math", [reply for _, reply, _ in cases], [item["answer"] for item, _, _ in cases])
    differing = [(item["answer"], ours) for (item, _, theirs), ours in zip(cases, found, strict=True) if ours != theirs]
    assert (sum(found), Counter(differing)) == (737, {("10{,}000", True): 1, (r"\text{4:30 p.m.}", True): 8})


def test_mmlu_pro_gives_the_published_choice_in_all_but_29_of_12032(project, data):
    with zipfile.ZipFile(data / "mmlu_pro/model_outputs_Meta-Llama-3-70B_5shots.zip") as archive:
        items = json.loads(archive.read(archive.namelist()[0]))
    rows = [{"answer": item["answer"], "options": item["options"]} for item in items]
    scored = replayed(project, "choice", [item["generated_text"] for item in items], rows, as_published=True)
    pairs = [(item["pred"], row["answer"]) for item, row in zip(items, scored, strict=True)]
    kinds = Counter(
        "theirs only" if not ours else "other" if theirs else "ours only" for theirs, ours in pairs if ours != theirs
    )
    assert kinds == {"theirs only": 15, "ours only": 12, "other": 2}
    assert (sum(row["scores"]["accuracy"] for row in scored), project.row("d")["no_answer"]) == (6257, "817")


@pytest.mark.parametrize(("model", "right"), [("DPR", 1477), ("FiD", 1677)])
def test_nq_open_gives_the_published_exact_match_less_one_empty_reply(project, data, model, right):
    items = read_lines(data / f"nq_open_outputs/NQ_{model}.jsonl")
    rows = [{"answer": item["answer"]} for item in items]
    assert sum(verdicts(project, SQUAD, [item["prediction"] for item in items], rows)) == right


def test_nq_open_gives_one_more_against_the_makers_golds_whose_characters_are_not_garbled(project, data):
    items = read_lines(data / "nq_open_outputs/NQ_DPR.jsonl")
    project.datasets["d"] = {"task": "nq_open", "path": str(data / "nq_open/NQ-open.dev.jsonl")}
    project.replay("d", [item["prediction"] for item in items])
    assert project.evaluate()
    assert round(project.value("d", metric="accuracy") * len(items)) == 1478


def test_ifeval_gives_the_papers_figures_for_gpt4(project, data):
    replies = read_lines(data / "ifeval/input_response_data_gpt4_20231107_145030.jsonl")
    replies = {reply["prompt"]: reply["response"] for reply in replies}
    rows = [row for row in read_lines(data / "ifeval/input_data.jsonl") if row["prompt"] in replies]
    replayed(project, "ifeval", [replies[row["prompt"]] for row in rows], rows, target=None)
    paper = {"prompt_strict": 0.7689, "instruction_strict": 0.8357, "prompt_loose": 0.7930, "instruction_loose": 0.8537}
    ours = {name: project.value("d", metric=name) for name in paper}
    assert ours == pytest.approx(paper, abs=0.015)
    assert [round(value * total) for value, total in zip(ours.values(), [540, 832] * 2, strict=True)] == [
        422,
        702,
        436,
        719,
    ]


def test_ifeval_gives_the_published_verdicts_for_gpt4o_but_for_four_in_each_reading(project, data):
    rows = read_lines(data / "ifeval_verdicts/en_input_data.jsonl")
    for row in rows:
        row["instruction_id_list"] = [name.removeprefix("en:") for name in row["instruction_id_list"]]
    published = {way: unzipped(data / f"ifeval_verdicts/eval_results_{way}.jsonl.gz") for way in ("strict", "loose")}
    scored = replayed(project, "ifeval", [item["response"] for item in published["strict"]], rows, target=None)
    for way, keys in ("strict", {202, 1122, 1813, 3456}), ("loose", {202, 1813, 2266, 3456}):
        differing = {
            row["key"]
            for row, ours, theirs in zip(rows, scored, published[way], strict=True)
            if ours["scores"][f"instruction_{way}"] != pytest.approx(fmean(theirs["follow_instruction_list"]))
        }
        assert differing == keys


def golds(data, name):
    """Pairs of a reply made from a gold answer, and that answer."""
    if name == "gsm8k":
        return [(row["answer"], row["answer"].rpartition("#### ")[2]) for row in read_lines(data / "gsm8k/test.jsonl")]
    if name in ("math500", "aime24"):
        rows = read_lines(data / name / "test.jsonl")
        forms = ["{answer}", r"\boxed{{{answer}}}", "The answer is ${answer}$.", *["{solution}"] * (name == "math500")]
        return [(form.format(**row), row["answer"]) for row in rows for form in forms]
    if name == "mgsm":
        found = {line.rpartition("\t")[2] for path in data.glob("mgsm/*.tsv") for line in path.read_text().split("\n")}
    elif name == "bbh":
        tasks = [json.loads(path.read_bytes()) for path in data.glob("bbh/tasks/*.json")]
        return [
            (f"So the answer is {gold}.", gold) for gold in sorted({e["target"] for t in tasks for e in t["examples"]})
        ]
    elif name == "nq_open":
        found = {gold for row in read_lines(data / "nq_open/NQ-open.dev.jsonl") for gold in row["answer"]}
    else:
        articles = [article for path in data.glob("xquad/*.json") for article in json.loads(path.read_bytes())["data"]]
        found = {
            a["text"] for article in articles for p in article["paragraphs"] for q in p["qas"] for a in q["answers"]
        }
    return [(gold, gold) for gold in sorted(found) if gold.strip()]


@pytest.mark.parametrize(
    ("name", "scorer"),
    [
        ("gsm8k", "number"),
        ("mgsm", "number"),
        ("math500", "math"),
        ("aime24", "math"),
        ("aime24", "number"),
        ("bbh", AFTER),
        ("nq_open", SQUAD),
        ("xquad", [SQUAD, "f1"]),
    ],
)
def test_every_gold_is_right_against_itself(project, data, name, scorer):
    pairs = golds(data, name)
    rows = replayed(project, scorer, *zip(*pairs, strict=True))
    assert [pair for pair, row in zip(pairs, rows, strict=True) if set(row["scores"].values()) != {1}] == []
