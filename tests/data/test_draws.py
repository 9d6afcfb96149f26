import json
import os
import random
import subprocess
import sys
from collections import Counter

import pytest

from evalmake.data.samples import render_samples
from evalmake.errors import UserError


def quiz(**sizes):
    names = [(topic, i) for topic, size in sizes.items() for i in range(size)]
    return [{"question": f"<{topic}{i}>", "answer": f"{topic}{i}!", "topic": topic} for topic, i in names]


def prompts(samples):
    return [sample.messages[-1]["content"] for sample in samples]


def test_a_limit_is_a_spread_in_the_datasets_order_and_tells_the_whole_size(task, load):
    rows = quiz(a=25, b=25, c=25, d=25)
    samples = load(rows, limit=20, subset="{{ topic }}")
    assert Counter(sample.subset for sample in samples) == dict.fromkeys("abcd", 5)
    assert [sample.id for sample in samples] == sorted(sample.id for sample in samples)
    assert prompts(samples) == [rows[sample.id]["question"] for sample in samples]
    assert {sample.id // 25 for sample in load(rows, limit=20)} == {0, 1, 2, 3}
    assert load(rows, limit=20, seed=1) != load(rows, limit=20)
    stream = render_samples(task(rows, limit=1))
    next(stream)
    with pytest.raises(StopIteration, match="100"):
        next(stream)


def test_a_larger_limit_contains_a_smaller_and_follows_the_subsets_sizes(load):
    rng = random.Random(0)
    for seed in range(10):
        sizes = {topic: rng.randint(1, 60) for topic in "abcde"[: rng.randint(1, 5)]}
        rows, smaller = quiz(**sizes), set()
        for limit in sorted(rng.sample(range(1, len(rows) + 9), 6)):
            samples = load(rows, limit=limit, seed=seed, subset="{{ topic }}")
            counts = Counter(sample.subset for sample in samples)
            assert len(samples) == min(limit, len(rows))
            assert len(counts) == min(limit, len(sizes))
            assert all(abs(counts[topic] - len(samples) * size / len(rows)) < 3 for topic, size in sizes.items())
            assert smaller <= (smaller := {sample.id for sample in samples})


def test_a_limit_picks_the_same_items_under_another_prompt_and_after_an_edit(load):
    rows = quiz(a=200)
    ids = [sample.id for sample in load(rows, limit=30)]
    rows[ids[0]] |= {"question": "Edited", "answer": "too"}
    assert [sample.id for sample in load(rows, limit=30, prompt="{{ topic }}: {{ question }}")] == ids
    assert len({sample.id for sample in load(rows + quiz(b=1), limit=30)} - set(ids)) <= 1


def test_shots_alone_come_from_the_same_file_and_never_hold_the_item_or_its_copy(load):
    rows = quiz(a=6) * 2
    for seed in range(5):
        for row, prompt in zip(rows, prompts(load(rows, shots=3, seed=seed)), strict=True):
            *shots, question = prompt.split("\n\n")
            assert question == row["question"]
            assert len(set(shots)) == 3
            assert set(shots) <= {f"{other['question']}\n{other['answer']}" for other in rows if other != row}


def test_a_copy_with_other_spacing_case_or_wrong_choices_is_no_shot_either(load):
    asked = [("Capital of France?", "Paris", "Rome"), ("capital of  France?", "Paris", "Oslo"), ("Odd?", "1", "2")]
    rows = [{"question": question, "options": options, "answer": "A"} for question, *options in asked]
    keys = {"choices": "options", "shots": {"count": 1, "pick": "first"}}
    assert [prompt[:4] for prompt in prompts(load(rows, **keys))] == ["Odd?", "Odd?", "Capi"]
    assert prompts(load(rows, **keys, prompt="Pick one."))[0].startswith("Pick one.\nA. 1")


def test_the_first_rows_of_a_file_of_shots_stand_even_if_one_is_repeated(project, load):
    shots = {"count": 2, "pick": "first", "path": project.write("dev.jsonl", quiz(a=1) * 2)}
    assert prompts(load(quiz(b=1), shots=shots)) == ["<a0>\na0!\n\n<a0>\na0!\n\n<b0>"]


def test_too_few_shots_are_refused(load):
    with pytest.raises(UserError, match="3 shots are asked for, but there are 2 other questions"):
        load(quiz(a=3), shots=3)


def test_shots_from_another_file_are_matched_by_subset_as_text_or_turns(project, load):
    shots = {"count": 2, "path": project.write("dev.jsonl", quiz(a=3, b=2)), "by_subset": True, "pick": "first"}
    keys = {"subset": "{{ topic }}", "prompt": "{{ question }} A:", "intro": "On {{ topic }}."}
    rows = quiz(b=10)
    texts = prompts(load(rows, shots=shots, **keys))
    assert texts[9] == "On b.\n\n<b0> A: b0!\n\n<b1> A: b1!\n\n<b9> A:"
    assert texts[0] == "On b.\n\n<b1> A: b1!\n\n<b0> A:"
    chat = shots | {"count": 1, "format": "chat", "answer": "So {{ answer }}"}
    assert [tuple(message.values()) for message in load(rows, shots=chat, system="Hi", **keys)[9].messages] == [
        ("system", "Hi"),
        ("user", "On b.\n\n<b0> A:"),
        ("assistant", "So b0!"),
        ("user", "<b9> A:"),
    ]
    with pytest.raises(UserError, match="0 other questions of the subset 'c'"):
        load(quiz(c=1), shots=shots, **keys)


def test_a_change_to_rows_that_are_not_shots_changes_no_other_prompt(load):
    rows = quiz(a=200)
    before = prompts(load(rows, shots=3))
    assert len({prompt.rpartition("\n\n")[0] for prompt in before}) == 4
    assert set(prompts(load(rows, shots=3, limit=20))) <= set(before)
    assert all(row["answer"] not in before[-1] for row in rows[:2])
    changed = [rows[1] | {"answer": "fixed"}, *rows[2:], *quiz(b=1)]
    assert prompts(load([row | {"note": "new column"} for row in changed], shots=3))[:-1] == before[1:]


def test_a_seed_gives_the_same_samples_after_other_seeds_and_in_another_process(tmp_path, load):
    rows = [row | {"options": [row["answer"], "x", "y", "z"]} for row in quiz(a=20, b=20)]
    keys = {"choices": "options", "choice_order": "shuffle", "shots": 2, "limit": 10, "subset": "{{ topic }}"}
    zero, one, two = (load(rows, seed=seed, **keys) for seed in range(3))
    assert prompts(zero) != prompts(one) != prompts(two)
    keys |= {"path": "rows.jsonl", "prompt": "{{ question }}", "target": "{{ answer }}", "seed": 2}
    code = (
        "import json, pathlib; from evalmake.config.parse_task import parse_task; from evalmake.data.samples import *\n"
        f"samples = render_samples(parse_task({keys}, pathlib.Path.cwd(), ''))\n"
        "print(json.dumps([[sample.messages, sample.target] for sample in samples]))"
    )
    alone = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "1"}
    )
    assert json.loads(alone) == [[sample.messages, sample.target] for sample in two]


def test_editing_one_row_and_raising_the_limit_pay_only_for_what_is_new(project, provider):
    project.api(provider)
    rows = [{"id": i, "question": f"What is {i} + 1?", "answer": i + 1} for i in range(100)]
    project.dataset("sums", rows, shots=2, limit=20)
    assert project.evaluate()
    edited = rows[project.scores()[-1]["id"]]
    assert edited["question"] not in json.dumps(project.predictions()[0]["prompt"]), "it must not be a shot"
    edited["question"] += " Be brief."
    project.dataset("sums", rows, shots=2, limit=30)
    assert project.evaluate()
    assert len(provider.calls) == 20 + 1 + 10
