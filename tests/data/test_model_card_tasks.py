"""The built-in tasks on knowledge, languages, chat, long texts and images."""

import base64
import gzip
import json
import re
import shutil

import pyarrow
import pytest
from pyarrow import parquet

from evalmake.data import downloads
from evalmake.errors import UserError

PNG = b"\x89PNG\r\n"
PNG_URL = "data:image/png;base64," + base64.b64encode(PNG).decode()
ABCD = {"A": "one", "B": "two", "C": "three", "D": "four"}
LONGBENCH = {"_id": "x", "context": "start middle ending", "question": "Q", "answer": "B", "length": "short"}
LONGBENCH |= {f"choice_{letter}": choice for letter, choice in ABCD.items()}


def unzipped(path):
    with gzip.open(path) as file:
        return [json.loads(line) for line in file]


def scores(project, name, rows, replies, **keys):
    """Each reply's scores under a built-in task, in the order of `replies`, which are by id."""
    path = rows if isinstance(rows, str) else project.write("rows.jsonl", rows)
    project.datasets["d"] = {"task": name, "path": path, **keys}
    project.replay("d", [{"id": key, "response": reply} for key, reply in replies.items()])
    assert project.evaluate()
    found = {row["id"]: row for row in project.scores("d")}
    return [found[key] for key in replies]


@pytest.mark.parametrize(
    ("name", "row", "sample_id", "right"),
    [
        (
            "supergpqa",
            {"uuid": "u", "question": "Q", "options": list("qrstuvwxyz"), "answer_letter": "J", "discipline": "Law"},
            "u",
            "Answer: J",
        ),
        ("mmlu_redux", {"question": "Q", "choices": list("1230"), "answer": 1, "error_type": "ok"}, 0, "Answer: B"),
        ("mmmlu", {"Unnamed: 0": 3, "Question": "Q", **ABCD, "B": None, "Answer": "B", "Subject": "s"}, 0, "Answer: B"),
        ("ceval", {"id": 0, "question": "问", **ABCD, "answer": "B"}, "ceval/0", "所以答案：B"),
        ("longbench_v2", LONGBENCH, "x", "Answer: B"),
        ("hmmt_feb25", {"problem_idx": 1, "problem": "P", "answer": "\\frac{9}{4}"}, 1, "\\boxed{2.25}"),
        ("hmmt_nov25", {"problem_idx": 1, "problem": "P", "answer": 103}, 1, "\\boxed{103}"),
        (
            "mmmu_pro_vision",
            {"id": "i", "image": PNG_URL, "options": "['x', 'y']", "answer": "B", "subject": "s"},
            "i",
            "Answer: B",
        ),
    ],
)
def test_a_row_in_its_sources_layout_is_scored(project, name, row, sample_id, right):
    project.datasets["d"] = {"task": name, "path": project.write("rows.jsonl", [row])}
    project.replay("d", [{"id": sample_id, "response": right}], "right")
    project.replay("d", [{"id": sample_id, "response": "Answer: A"}], "wrong")
    assert project.evaluate()
    assert [project.scores("d", model)[0]["scores"] for model in ("right", "wrong")] == [
        {"accuracy": 1},
        {"accuracy": 0},
    ]


def test_mmlu_redux_leaves_out_questions_with_errors(load):
    row = {"choices": list("wxyz"), "answer": 0}
    rows = [row | {"question": kind, "error_type": kind} for kind in ("wrong_groundtruth", "ok")]
    [sample] = load(rows, task="mmlu_redux", method="loglikelihood")
    assert sample.messages[0]["content"] == "ok\nA. w\nB. x\nC. y\nD. z\nAnswer:"


def local_hub(folder, splits):
    """A folder in the hub's layout, from the rows of each config and split."""
    configs = {}
    folder.mkdir()
    for (config, split), rows in splits.items():
        parquet.write_table(pyarrow.Table.from_pylist(rows), folder / f"{config}-{split}.parquet")
        configs.setdefault(config, []).append({"split": split, "path": f"{config}-{split}.parquet"})
    card = {"configs": [{"config_name": name, "data_files": files} for name, files in configs.items()]}
    (folder / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
    return {"hub": str(folder), "config": list(configs)}


@pytest.mark.xdist_group("torch")  # That worker imports `datasets` for lm-eval.
def test_cevals_subjects_keep_their_own_ids_and_shots(load, tmp_path):
    splits = {
        (subject, split): [{"id": 0, "question": f"{subject} {split}", **ABCD, "answer": "A"}]
        for subject in ("law", "logic")
        for split in ("val", "dev")
    }
    samples = load(task="ceval", shots=1, **local_hub(tmp_path / "hub", splits))
    assert [(sample.id, sample.subset) for sample in samples] == [("law/0", "law"), ("logic/0", "logic")]
    assert re.findall(r"\w+ (?:dev|val)", samples[1].messages[0]["content"]) == ["logic dev", "logic val"]


def test_the_translations_of_an_mmmlu_question_are_one_cluster(load):
    rows = [
        {"Unnamed: 0": 0, "Question": question, **ABCD, "Answer": "A", "Subject": subject}
        for question, subject in (("Wer?", "law"), ("Qui?", "law"), ("Was?", "logic"))
    ]
    assert [sample.cluster for sample in load(rows, task="mmmlu")] == ["law/0", "law/0", "logic/0"]


def test_longbench_can_lose_the_middle_of_a_text(load):
    assert "start middle ending" in load([LONGBENCH], task="longbench_v2")[0].messages[0]["content"]
    [sample] = load([LONGBENCH], task="longbench_v2", arguments={"max_characters": 12})
    assert "<text>\nstart ending\n</text>" in sample.messages[0]["content"]


def mmmu_row(number, question, options, answer):
    images = {f"image_{i}": {"bytes": PNG + bytes([i]), "path": "x.png"} if i < 4 else None for i in range(1, 8)}
    return {
        "id": f"validation_Art_Theory_{number}",
        "question": question,
        "options": options,
        "answer": answer,
    } | images


def test_mmmu_shows_the_images_that_are_mentioned_and_scores_open_questions(project, load, tmp_path):
    rows = [
        mmmu_row(1, "Like <image 1>?", "['<image 3>', 'None']", "B"),
        mmmu_row(2, "<image 1> How much?", "[]", "['24/7', '3.429']"),
        mmmu_row(3, "<image 1> Where?", "[]", "Tampa"),
    ]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "rows.parquet")
    choice, open_question, _ = load("rows.parquet", task="mmmu")
    texts = [part.get("text") for part in choice.messages[0]["content"]]
    assert texts[0].endswith("your choice.\n\nLike <image 1>")
    assert texts[1:] == [None, "?\nA. <image 3>", None, "\nB. None"]
    assert open_question.messages[0]["content"][0]["text"].endswith("a few words.\n\n<image 1>")
    assert choice.subset == "Art_Theory"
    for answers, accuracy in (("B", "3.43 m", "**tampa**"), 1), (("A", "3.4", "Miami"), 0):
        replies = {row["id"]: f"Hmm.\nAnswer: {answer}" for row, answer in zip(rows, answers, strict=True)}
        assert [row["scores"]["accuracy"] for row in scores(project, "mmmu", "rows.parquet", replies)] == [accuracy] * 3


def test_gpt4os_mmmu_pro_replies_give_the_published_answers_but_eight(project, data):
    """docs/validation.md explains the eight. The published file lacks the images."""
    rows = unzipped(data / "mmmu_pro/gpt-4o_standard10_cot.jsonl.gz")
    images = {f"image_{number}": PNG_URL for number in range(1, 8)}
    scored = scores(project, "mmmu_pro", [row | images for row in rows], {row["id"]: row["response"] for row in rows})
    assert sum(ours["answer"] != row["pred_indexs"] for ours, row in zip(scored, rows, strict=True)) == 8
    assert sum(ours["scores"]["accuracy"] for ours in scored) == 953
    assert {row["subset"] for row in project.table("subsets.csv") if row["kind"] == "subset"} == {
        row["subject"] for row in rows
    }


def drop_row(passage, question, answers):
    no_date = {"day": "", "month": "", "year": ""}
    first, *others = answers
    validated = {"number": [""] * len(others), "date": [no_date] * len(others), "spans": others}
    answer = {"number": "", "date": no_date, "spans": first}
    return {"passage": passage, "question": question, "answer": answer, "validated_answers": validated}


def test_drop_takes_numbers_dates_and_spans_from_the_writer_and_the_validators(load):
    row = drop_row("P", "Q", [["Bears", "Lions"], [], [], []])
    row["validated_answers"]["number"][0] = "2"
    row["validated_answers"]["date"][1] = {"day": "", "month": "May", "year": "1900"}
    assert load([row], task="drop")[0].target == ["Bears; Lions", "2", "May 1900"]


def test_each_gold_answer_of_drop_scores_as_right(project, data):
    docs = [row["doc"] for row in unzipped(data / "drop/requests.jsonl.gz")]
    rows = [drop_row(doc["passage"], doc["question"], doc["answers"]) for doc in docs]
    replies = {i: "So.\nAnswer: " + "; ".join(reversed(doc["answers"][0])) for i, doc in enumerate(docs)}
    missed = [row for row in scores(project, "drop", rows, replies) if row["scores"] != {"f1": 1, "accuracy": 1}]
    assert missed == []


@pytest.mark.parametrize(
    ("name", "copy", "arguments", "count"),
    [
        ("simpleqa", "simpleqa/simple_qa_test_set.csv.gz", {}, 4326),
        ("ifbench", "ifbench/IFBench_test.jsonl.gz", {}, 300),
        ("arena_hard", "arena_hard/question_v2.0.jsonl.gz", {}, 500),
        ("arena_hard", "arena_hard/question_v2.0.jsonl.gz", {"category": "creative_writing"}, 250),
    ],
)
def test_a_pinned_file_has_its_hash_and_all_its_items(data, task, load, go_offline, name, copy, arguments, count):
    pinned = task(task=name)
    [pin] = downloads.pins(pinned)
    place = downloads.download_folder(pinned) / pin
    place.parent.mkdir(parents=True)
    with gzip.open(data / copy) as packed, place.open("wb") as file:
        shutil.copyfileobj(packed, file)
    go_offline()
    assert len(load(task=name, arguments=arguments)) == count


@pytest.fixture
def judge(project, provider):
    project.config["judges"] = {"j": {"base_url": provider.url, "model": "j"}}
    return provider


def test_simpleqa_tells_a_wrong_answer_from_none(project, judge):
    verdicts = {"Lima": "correct", "Quito": "incorrect", "No idea": "not attempted"}
    judge.script = lambda call: next(
        f"Verdict: [[{verdicts[key]}]]" for key in verdicts if f"{key}\n</resp" in call.prompt
    )
    rows = [{"metadata": "{'topic': 'Geography'}", "problem": f"Q{i}", "answer": "Lima"} for i in range(4)]
    scores(project, "simpleqa", rows, dict(enumerate(["Lima", "Quito", "No idea", "No idea"])))
    shares = [project.value("d", metric=name) for name in ("correct", "incorrect", "not_attempted")]
    assert shares == [0.25, 0.25, 0.5]


@pytest.mark.parametrize(("name", "ids"), [("hle", "ab"), ("hle_text", "a")])
def test_hle_is_judged_and_stays_out_of_the_report(project, judge, name, ids):
    judge.script = lambda call: "Verdict: [[correct]]"
    row = {"question": "Confidential?", "answer": "Undisclosed", "category": "Math"}
    rows = [row | {"id": "a", "image": ""}, row | {"id": "b", "image": PNG_URL}]
    scores(project, name, rows, dict.fromkeys(ids, "Answer: Undisclosed"))
    assert (project.value("d"), len(project.scores("d"))) == (1, len(ids))
    page = (project.results / "report.html").read_text()
    assert "Confidential" not in page
    assert "Undisclosed" not in page


def solve(prompt):
    """Reads a `ruler` prompt as a perfect model would."""
    text, question = prompt.split("\n\n")[1:]
    codes = re.findall(r"A code for ([a-z ]+) is ([a-z ]+)\.", text)
    if question.startswith("Which"):
        names = [name for name, code in codes if code in question]
        for later, earlier in re.findall(r"The code for ([a-z ]+) is the same as for ([a-z ]+)\.", text):
            if earlier in names:
                names.append(later)
        return ", ".join(names)
    return ", ".join(code for name, code in codes if name in question)


def test_ruler_has_a_subset_for_each_length_and_shows_where_a_model_stops_reading(project, provider):
    provider.script = lambda call: solve(call.prompt) if len(call.prompt) < 8000 else "I see none."
    project.api(provider)
    project.datasets["d"] = {"task": "ruler", "arguments": {"lengths": [1024, 4096], "count": 3}}
    assert project.evaluate()
    subsets = [row for row in project.table("subsets.csv") if row["kind"] == "subset"]
    assert [(row["subset"], row["n"], float(row["value"])) for row in subsets] == [("1024", "15", 1), ("4096", "15", 0)]


def test_rulers_prompts_fill_their_length_and_stay_the_same_when_more_are_asked_for(load):
    few = load(task="ruler", arguments={"lengths": [2000], "count": 2})
    more = {sample.id: sample for sample in load(task="ruler", arguments={"lengths": [1024, 2000], "count": 3})}
    for sample in few:
        assert sample.messages == more[sample.id].messages
        assert 2000 - 256 - 20 <= len(re.findall(r"\w+|\S", sample.messages[0]["content"])) <= 2000 - 256


@pytest.mark.parametrize("arguments", [{"lengths": 4096}, {"lengths": ["4k"]}, {"lengths": [10**9]}, {"count": 0}])
def test_ruler_refuses_lengths_and_counts_that_it_cannot_make(load, arguments):
    with pytest.raises(UserError, match="must be a"):
        load(task="ruler", arguments=arguments)
