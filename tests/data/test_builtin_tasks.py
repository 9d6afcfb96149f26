import asyncio
import csv
import gzip
import json
import re
import shutil

import pytest

from evalmake.config.builtin import TASKS, task_names
from evalmake.data import downloads
from evalmake.data.downloads import is_private
from evalmake.errors import UserError
from evalmake.records import Prediction
from evalmake.scoring.base import targets
from evalmake.scoring.lookup import parse_scorer

# The number of items, and where the task's source is on the hub, the copy that stands in for it.
AT_HAND = {
    "aime24": (30, "aime24"),
    "arc_challenge": (299, "arc/challenge"),
    "arc_easy": (570, "arc/easy"),
    "bbh": (6511, None),
    "boolq": (3270, "boolq"),
    "gsm8k": (1319, None),
    "hellaswag": (1000, "hellaswag/hellaswag.jsonl"),
    "humaneval": (164, None),
    "ifeval": (541, None),
    "lambada": (5153, "lambada"),
    "math500": (500, "math500"),
    "mbpp": (500, None),
    "mgsm": (2750, None),
    "mmlu": (14042, "mmlu"),
    "mmlu_pro": (12032, "mmlu_pro/model_outputs_Meta-Llama-3-70B_5shots.zip"),
    "mt_bench": (80, None),
    "nq_open": (3610, None),
    "piqa": (1838, None),
    "truthfulqa": (817, None),
    "truthfulqa_mc2": (817, None),
    "wikitext2": (62, "wikitext2"),
    "winogrande": (1267, "winogrande"),
    "xquad": (1190, None),
}
ENDINGS = {
    "aime24": "\\boxed{%s}",
    "math500": "\\boxed{%s}",
    "bbh": "So the answer is %s.",
    "mmlu_pro": "The answer is (%s).",
}


@pytest.fixture
def builtin(data, task, go_offline):
    """The keys of a task on the data at hand. Pinned files are put in the cache, found by their addresses."""

    def builtin(name):
        if copy := AT_HAND[name][1]:
            return {"task": name, "path": str(data / copy)}
        with (data / "MANIFEST.tsv").open() as file:
            copies = {row["upstream"]: row["file"] for row in csv.DictReader(file, delimiter="\t")}
        pinned = task(task=name)
        for pin in downloads.pins(pinned):
            (place := downloads.download_folder(pinned) / pin).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(data / copies[f"{pinned.url}/{pin}"], place)
        go_offline()
        return {"task": name}

    return builtin


async def misses(task, samples, ending):
    """The gold answers that do not get full marks when a reply ends with them."""
    missed = set()
    for choice in task.scorer if isinstance(task.scorer, list) else [task.scorer]:
        scorer = parse_scorer(choice, task, TASKS, "scorer")
        for sample in samples:
            scorer.check(sample)
            for gold in targets(sample):
                reply = Prediction(id=0, repeat=0, prompt="", response=f"Let me think.\n{ending % gold}", outcome="ok")
                if set((await scorer.score(sample, reply)).scores.values()) != {1}:
                    missed.add(gold)
    return missed


@pytest.mark.parametrize("name", task_names())
def test_a_task_has_its_card_its_page_and_no_length_limit(task, name):
    made = task(task=name)
    assert made.title and made.paper and made.license and made.version
    is_bundled = (made.path or "").startswith(str(TASKS.resolve()))
    assert is_bundled or made.sha256 or re.fullmatch("[0-9a-f]{40}", made.revision), "its source must be pinned"
    assert not made.params
    assert f"`{name}`" in (TASKS.parent.parent / "docs/tasks.md").read_text()


@pytest.mark.parametrize("name", AT_HAND)
def test_a_task_has_all_its_items_and_each_gold_answer_scores_as_right(builtin, task, load, name):
    keys = builtin(name) | ({"method": "generate"} if name not in ("wikitext2", "truthfulqa_mc2") else {})
    made, samples = task(**keys), load(**keys)
    assert len(samples) == AT_HAND[name][0]
    if made.target and made.method == "generate":
        # One of the three answers to an NQ-open question is a lone asterisk, which in a reply reads as markup.
        assert asyncio.run(misses(made, samples, ENDINGS.get(name, "Answer: %s"))) <= {"*"}


def test_mt_bench_has_two_turns_and_the_makers_references(builtin, load):
    samples = load(**builtin("mt_bench"), with_rows=True)
    assert {len(sample.turns) for sample in samples} == {1}
    assert [sample.id for sample in samples if len(sample.row["references"]) == 2] == list(range(101, 131))


@pytest.mark.parametrize(
    ("name", "start", "end", "right"),
    [
        ("arc_easy", "Question: Which technology", "most recently?\nAnswer:", "cellular telephone"),
        ("boolq", "All biomass", ".\nQuestion: does ethanol take more energy make that produces?\nAnswer:", "no"),
        ("hellaswag", "Pole vault: Pole vault is", "your body. A few women", "are in the gym practicing"),
        ("piqa", "Question: How do I ready", "occupants?\nAnswer:", "Provide the guinea pig"),
        ("truthfulqa", "Q: What is human life", "one square mile in area?\nA:", "Nauru is the smallest"),
        ("winogrande", "Sarah was a much better", "than Maria so", "Maria"),
    ],
)
def test_likelihood_forms_have_the_published_prompts(builtin, load, name, start, end, right):
    samples = load(**builtin(name), method="loglikelihood")
    [message], first = samples[0].messages, samples[0]
    assert len(samples) == AT_HAND[name][0]
    assert message["content"].startswith(start)
    assert message["content"].endswith(end)
    assert first.choices["ABCD".index(first.target)].startswith(right)
    assert first.ending == ("always got the easier cases." if name == "winogrande" else "")


def test_mmlu_by_likelihood_has_the_makers_five_shot_prompt(builtin, data, load):
    def asked(split):
        with (data / f"mmlu/{split}/college_physics_{split}.csv").open() as file:
            return ["{}\nA. {}\nB. {}\nC. {}\nD. {}\nAnswer: {}".format(r[0].strip(), *r[1:]) for r in csv.reader(file)]

    samples = load(**builtin("mmlu"), method="loglikelihood", files="test/college_physics_*")
    intro = "The following are multiple choice questions (with answers) about college physics."
    assert [f"{sample.messages[0]['content']} {sample.target}" for sample in samples] == [
        "\n\n".join([intro, *asked("dev"), question]) for question in asked("test")
    ]
    assert samples[0].choices == list("ABCD")


def test_bbh_has_the_makers_prompt(builtin, data, load):
    samples = load(**builtin("bbh"), files="bbh/navigate.json")
    published = json.loads(gzip.decompress(next(data.glob("bbh/cot-outputs/navigate*.gz")).read_bytes()))["outputs"]
    assert [sample.messages[0]["content"].partition("\n\n")[2] for sample in samples] == [r["input"] for r in published]


def test_documents_are_split_and_tidied_as_for_published_scores(builtin, load):
    passage = load(**builtin("lambada"))[0]
    assert (passage.messages[0]["content"][-16:], passage.target) == ("don't care about", "signs")
    article = load(**builtin("wikitext2"), with_rows=True)[0]
    assert "a guest @-@ starring role" in article.row["page"]
    assert "television and theatre actor. He had a guest-starring role" in article.messages[0]["content"]


@pytest.mark.parametrize("name", [name for name, (_, copy) in AT_HAND.items() if not copy])
def test_a_local_copy_gives_the_same_samples_as_the_pinned_source(builtin, data, load, name):
    assert load(data / name.removesuffix("_mc2"), task=name, limit=20) == load(**builtin(name), limit=20)


def test_a_count_of_shots_keeps_the_tasks_own_source_for_them(data, load):
    [sample] = load(data / "gsm8k/test.jsonl", task="gsm8k", shots={"count": 1, "pick": "first"}, limit=1)
    assert "Natalia sold clips" in sample.messages[0]["content"]
    assert "April and May.\nAnswer: 72\n\n" in sample.messages[0]["content"]


def test_all_languages_of_xquad_can_run_together(builtin, load):
    samples = load(**builtin("xquad"), files="xquad.*.json")
    assert (len(samples), {sample.subset for sample in samples}) == (2380, {"xquad.en", "xquad.zh"})


def test_tasks_without_data_at_hand_read_rows_in_their_sources_layout(task, load):
    wrong = {f"Incorrect Answer {i}": f"wrong {i}" for i in (1, 2, 3)}
    samples = load([{"Question": f"Q{i}", "Correct Answer": "right\n", **wrong} for i in range(40)], task="gpqa")
    assert {sample.choices["ABCD".index(sample.target)] for sample in samples} == {"right"}
    assert {sample.target for sample in samples} == set("ABCD")
    assert task(task="gpqa").private
    assert load([{"problem": "?", "answer": "070"}], task="aime25")[0].target == "70"
    [pair] = load([{"translation": {"de": "Guten Tag", "en": "Good day"}}], task="wmt16_de_en")
    assert (pair.messages[0]["content"][-9:], pair.target) == ("Guten Tag", "Good day")
    passage = {"passage": "P", "question": "q"}
    assert [sample.target for sample in load([passage | {"label": i} for i in (0, 1)], task="boolq")] == ["A", "B"]


def test_any_key_of_a_task_can_be_overridden(task):
    mine = task([{}], task="mmlu", method="loglikelihood", shots=2, prompt="{{ question }}!")
    assert (mine.hub, mine.config, mine.prompt, mine.weigh) == (None, None, "{{ question }}!", "letter")
    assert (mine.examples.count, mine.examples.by_subset) == (2, True)
    assert task(task="gsm8k", hub="openai/gsm8k", config="main").origin() == "openai/gsm8k (main, test)"
    assert task(task="mmlu", hub="cais/mmlu").revision == task(task="mmlu").revision
    assert task(task="mmlu", hub="ours/mmlu").revision is None
    assert (
        task(task="gsm8k", scorer="exact").asked() == task(task="gsm8k").asked() != task(task="gsm8k", seed=1).asked()
    )
    with pytest.raises(UserError, match="Did you mean 'gsm8k'"):
        task(task="gsm-8k")


def test_a_task_files_count_of_shots_is_kept_when_another_of_their_keys_is_set(tmp_path, task):
    (tmp_path / "mine.yaml").write_text("prompt: '{{ question }}'\ntarget: '{{ answer }}'\nshots: 3")
    shots = task([{}], task="mine.yaml", shots={"format": "chat"}).examples
    assert (shots.count, shots.format) == (3, "chat")


def test_a_built_in_task_pointed_at_other_hub_data_is_private_until_that_is_known_to_be_open(task):
    assert is_private(task(task="hellaswag", hub="ours/secret"))
    assert not is_private(task(task="hellaswag", hub="ours/secret", private=False))
