"""Each task file here is run by lm-eval itself too, and the two must agree."""

import json
import os
import random
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from project import Project
from tiny_models import TEMPLATE, save_tiny

from evalmake.errors import UserError
from evalmake.lmeval import catalogue, worker
from evalmake.plan.parse import parse_config
from evalmake.report.gate import Side, compare
from evalmake.workers import live

pytestmark = pytest.mark.skipif(not find_spec("lm_eval"), reason="needs the lm-eval extra")

CODE = """
import random
from unittest.mock import patch

def shuffled(doc):
    return random.choice("abcdef") + " " + doc["question"]

def worst(items):
    return min(items)

def lengths(doc, results):
    import os, sys
    with patch.object(sys, "path", [*sys.path, os.path.dirname(__file__)]):
        import sibling
    shortest = len(results[0]) + sibling.VALUE + int(open("weight.txt").read())
    return {"shortest": shortest, "same": float(results[0].strip() == doc["answer"])}
"""
NUMBER = {"function": "regex", "regex_pattern": r"is (\d+)"}
LAST = {"function": "regex", "regex_pattern": r"(\d+)", "group_select": -1}
FIRST = {"function": "take_first"}
MEAN = {"aggregation": "mean", "higher_is_better": True}
CHOICE = {
    "output_type": "multiple_choice",
    "doc_to_choice": "choices",
    "doc_to_target": "label",
    "metric_list": [{"metric": name} for name in ("acc", "acc_norm", "acc_mutual_info", "f1", "mcc", "brier_score")],
}
GENERATION = {
    "generation_kwargs": {"until": ["\n\n", "x"], "max_gen_toks": 6},
    "metric_list": [{"metric": "exact_match", **MEAN}, {"metric": "chrf"}, {"metric": "bleu"}, {"metric": "ter"}],
}
TASKS = {
    "choice": CHOICE | {"doc_to_text": "!function code.shuffled", "description": "Pick.\n"},
    "choice_short": CHOICE | {"dataset_kwargs": {"data_files": {"test": "short.jsonl", "train": "rows.jsonl"}}},
    "word": {"output_type": "loglikelihood", "doc_to_target": " {{answer}}"},
    "word_short": {
        "output_type": "loglikelihood",
        "doc_to_target": " {{question}}",
        "dataset_kwargs": {"data_files": {"test": "short.jsonl", "train": "rows.jsonl"}},
    },
    "document": {"output_type": "loglikelihood_rolling", "doc_to_target": "{{question * 20}}", "num_fewshot": 0},
    "free": GENERATION | {"gen_prefix": "So"},
    "filtered": {
        "metric_list": [{"metric": "exact_match", **MEAN}],
        "filter_list": [{"name": "strict", "filter": [NUMBER, FIRST]}, {"name": "last", "filter": [LAST, FIRST]}],
    },
    "own": {
        "process_results": "!function code.lengths",
        "metric_list": [{"metric": "shortest", "aggregation": "!function code.worst", "higher_is_better": True}],
    },
}


def group(name, members, metrics=(), weighted=True):
    aggregates = [{"metric": metric, "weight_by_size": weighted} for metric in metrics]
    return {"group": name, "task": members, "aggregate_metric_list": aggregates}


GROUPS = [
    group("weighted", ["choice", "choice_short"], ["acc", "acc_norm", "f1"]),
    group("unweighted", ["word", "word_short"], ["perplexity", "acc"], weighted=False),
    group("everything", ["weighted", "unweighted", "document", "free"]),
    group("written", ["filtered", "free", "own"]),
]


def write_yaml(path, keys):
    lines = yaml.safe_dump(keys, width=1000).splitlines()
    path.write_text("\n".join(line.replace("'", "") if "!function" in line else line for line in lines))


def write_tasks(project):
    """Tasks with all four output types, in the folder `tasks`."""
    rng = random.Random(0)
    rows = [
        {"question": f"{i} and {rng.choice(['sun', 'it', 'Q'])}?", "answer": str(i), "choices": ["no", "sunset"]}
        | {"label": rng.randrange(2)}
        for i in range(12)
    ]
    project.write("rows.jsonl", rows)
    project.write("short.jsonl", rows[:5])
    folder = project.folder / "tasks"
    folder.mkdir()
    (folder / "code.py").write_text(CODE)
    (folder / "sibling.py").write_text("VALUE = 1")
    (project.folder / "weight.txt").write_text("10")
    common = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "rows.jsonl", "train": "rows.jsonl"}},
        "test_split": "test",
        "fewshot_split": "train",
        "doc_to_text": "{{question}}",
        "doc_to_target": "{{answer}}",
    }
    for name, keys in TASKS.items():
        write_yaml(folder / f"{name}.yaml", {"task": name} | common | keys)
    for keys in GROUPS:
        write_yaml(folder / f"{keys['group']}.yaml", keys)


@pytest.fixture(scope="module", autouse=True)
def offline(tmp_path_factory):
    """The variables are for workers. This process may have imported `datasets` already."""
    cache = tmp_path_factory.mktemp("datasets")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
        monkeypatch.setenv("HF_DATASETS_CACHE", str(cache))
        monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", cache)
        yield


def evaluate_in_threads(project):
    """lm-eval runs in threads of this process, since each worker process would take seconds to import it."""
    with patch.dict(live.FUNCTIONS, {worker.__file__: {"any": print}}), patch.dict(os.environ):
        return project.evaluate()


def by_lm_eval(project, model, name, **options):
    """lm-eval's own figures, by task or group and by our label."""
    from lm_eval import simple_evaluate
    from lm_eval.tasks import TaskManager

    # `add_env_info` runs `pip list`, which takes seconds.
    with chdir(project.folder), patch("lm_eval.evaluator.add_env_info"):
        manager = TaskManager(include_path="tasks", include_defaults=False)
        results = simple_evaluate(model, tasks=[name], task_manager=manager, bootstrap_iters=0, **options)
    return {
        (task, key.removesuffix(",none")): value
        for task, values in results["results"].items()
        for key, value in values.items()
        if "," in key and "_stderr" not in key
    }


def metrics_of(project, model, dataset="theirs"):
    summary = json.loads((project.results / "summary.json").read_text())
    [entry] = [each for each in summary["entries"] if (each["model"], each["dataset"]) == (model, dataset)]
    headlines = {tuple(metric["metric"].split("/")): metric for metric in entry["metrics"]}
    return headlines | {(metric["subset"], metric["metric"]): metric for metric in entry["subsets"]}


@pytest.fixture(scope="module")
def both(tmp_path_factory, offline):
    """A run of a model with and without its chat template, on the first rows of every kind of task."""
    project = Project(tmp_path_factory.mktemp("both"))
    write_tasks(project)
    save_tiny(project.folder / "tiny", template=TEMPLATE, max_position_embeddings=128)
    project.models["text"] = {"local": "tiny", "chat_template": False}
    project.models["chat"] = {"local": "tiny", "chat_template": True}
    project.datasets["theirs"] = {"lm_eval": {"task": "everything", "include_path": "tasks"}, "shots": 2}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("EVALMAKE_CACHE", str(project.folder / "cache"))
        assert evaluate_in_threads(project), project.table()
    return project


@pytest.fixture
def cached(both, monkeypatch):
    """The same project, where starting lm-eval to build anything is an error."""
    monkeypatch.setenv("EVALMAKE_CACHE", str(both.folder / "cache"))
    monkeypatch.setattr(catalogue, "start_worker", lambda: pytest.fail("lm-eval was started"))
    return both


@pytest.mark.parametrize("form", ["text", "chat"])
def test_every_figure_is_the_one_that_lm_eval_gives(both, form):
    from lm_eval.models.huggingface import HFLM

    model = HFLM(str(both.folder / "tiny"), device="cpu", dtype="float32")
    expected = by_lm_eval(both, model, "everything", num_fewshot=2, apply_chat_template=form == "chat")
    found = {key: metric["value"] for key, metric in metrics_of(both, form).items()}
    assert len(expected) == 28
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_metric_has_an_interval_and_a_paired_test_only_where_they_are_honest(both):
    metrics = metrics_of(both, "text")
    tested = {tuple(row["metric"].split("/")) for row in both.table("comparisons.csv")}
    for key in [("weighted", "acc"), ("unweighted", "perplexity"), ("document", "bits_per_byte")]:
        assert metrics[key]["ci_low"] <= metrics[key]["value"] <= metrics[key]["ci_high"]
        assert key in tested
    assert "ci_low" not in metrics["free", "ter"] and ("free", "ter") not in tested
    assert "no interval" in metrics["free", "ter"]["note"]
    # The F1 of all rows together is not the mean of the tasks' F1, so a test of it would be of another figure.
    assert ("weighted", "f1") not in tested
    comparisons, _ = compare(Side(both.results, "text"), Side(both.results, "chat"))
    for each in comparisons:
        assert each.value_a == pytest.approx(metrics[tuple(each.metric.split("/"))]["value"])


def test_a_rerun_with_nothing_to_do_does_not_start_lm_eval(cached):
    assert cached.evaluate()
    assert not cached.plan.jobs


def test_a_limit_selects_from_the_prompts_of_the_whole_dataset(cached):
    from evalmake.lmeval.samples import selected_samples

    def samples(**keys):
        config = parse_config(cached.config | {"datasets": {"d": cached.datasets["theirs"] | keys}}, cached.folder)
        selected = selected_samples(config.datasets["d"], config.builds["d"], lambda sample: None)
        return {sample.id: sample.prompts for sample in selected}

    whole = samples()
    drawn = samples(limit=20)
    assert len(drawn) == 20 and drawn == {name: whole[name] for name in drawn}
    assert {name.partition("/")[2] for name in samples(limit=2, pick="first")} == {"0", "1"}


def test_replies_are_filtered_and_aggregated_by_the_task_and_an_edit_of_its_files_is_noticed(project):
    from lm_eval.api.model import LM

    def reply(number):
        return [f"It is {number}", f"It is 99, or {number}", str(number), "none"][number % 4]

    class Scripted(LM):
        loglikelihood = loglikelihood_rolling = None

        def generate_until(self, requests):
            return [reply(request.doc_id) for request in requests]

    write_tasks(project)
    project.datasets["theirs"] = {"lm_eval": {"task": "tasks/written.yaml", "include_path": "tasks"}}
    project.datasets["theirs"]["primary"] = "own/shortest"
    names = ("filtered", "free", "own")
    project.replay("theirs", [{"id": f"{name}/{i}", "response": reply(i)} for name in names for i in range(12)])
    assert project.evaluate()
    found = {key: metric["value"] for key, metric in metrics_of(project, "m").items()}
    assert found == pytest.approx(by_lm_eval(project, Scripted(), "written"))
    assert (found["filtered", "exact_match,strict"], found["filtered", "exact_match,last"]) == (0.25, 0.75)
    filtered = [metrics_of(project, "m")["filtered", f"exact_match,{name}"] for name in ("strict", "last")]
    assert [metric["outcomes"]["no_answer"] for metric in filtered] == [6, 3]
    chrf = metrics_of(project, "m")["free", "chrf"]
    assert chrf["ci_low"] < chrf["value"] < chrf["ci_high"]
    assert [row["answer"] for row in project.scores("theirs")[:4]] == ["0", "99", None, None]
    _, skipped = compare(Side(project.results, "m"), Side(project.results, "m"))
    assert "no sound paired test" in skipped["theirs"].reason

    result = json.loads((project.results / "metrics/m/theirs.json").read_text())
    assert {Path(path).name for path in result["files_read"]} == {"sibling.py", "weight.txt"}, "only scoring reads them"
    assert project.value("theirs", metric="own/shortest") == 12
    (project.folder / "tasks/sibling.py").write_text("VALUE = 2")
    assert project.evaluate()
    assert project.value("theirs", metric="own/shortest") == 13

    before = project.plan.data["theirs"]
    (project.folder / "tasks/code.py").write_text(CODE.replace("min(", "max("))
    assert parse_config(project.config, project.folder).builds["theirs"].fingerprint() != before


def test_stops_apply_outside_the_reasoning_and_a_model_can_override_the_settings(project, provider):
    write_tasks(project)
    provider.script = lambda call: "<think>It is 1.\n\nOr not.</think>\n\nIt is 2\n\nor 3"
    project.api(provider, "plain")
    project.api(provider, "patient", params={"max_tokens": 5000, "stop": None})
    project.datasets["theirs"] = {"lm_eval": "tasks/filtered.yaml", "shots": 1, "limit": 1, "system": "Be brief."}
    assert evaluate_in_threads(project)
    assert project.predictions("theirs", "plain")[0]["response"] == "It is 2"
    assert project.predictions("theirs", "patient")[0]["response"] == "It is 2\n\nor 3"
    bodies = {call.body["model"]: call.body for call in provider.calls}
    assert (bodies["plain"]["max_tokens"], bodies["patient"]["max_tokens"]) == (256, 5000)
    assert [message["role"] for message in bodies["plain"]["messages"]] == ["system", "user", "assistant", "user"]


def test_an_edited_data_file_is_noticed(cached):
    from evalmake.lmeval.build import _is_current

    built = parse_config(cached.config, cached.folder).builds["theirs"]
    path = cached.folder / "short.jsonl"
    original, stat = path.read_text(), path.stat()
    path.write_text(original.replace("sunset", "sunsit"))
    is_current = _is_current(built)
    path.write_text(original)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert not is_current and _is_current(built)


def test_a_task_that_executes_replies_is_refused_before_its_code_is_imported(project):
    original = Path(find_spec("lm_eval").origin).parent / "tasks/humaneval/humaneval.yaml"
    (project.folder / "marker.py").write_text("open('imported', 'w')\ntext = str")
    keys = {"include": str(original), "unsafe_code": False, "doc_to_text": "!function marker.text"}
    write_yaml(project.folder / "mine.yaml", keys)
    project.replay("theirs", ["pass"])
    project.datasets["theirs"] = {"lm_eval": "mine.yaml"}
    with pytest.raises(UserError, match=r"executes what the model writes.*`task: humaneval`"):
        evaluate_in_threads(project)
    assert not (project.folder / "imported").exists()


@pytest.mark.parametrize(
    "keys", [{"prompt": "{{ x }}"}, {"scorer": "exact"}, {"shots": {"count": 2}}, {"task": "mmlu"}]
)
def test_keys_that_lm_eval_would_ignore_are_refused(project, keys):
    project.replay("theirs", ["a"])
    project.datasets["theirs"] = {"lm_eval": "gsm8k", **keys}
    with pytest.raises(UserError, match=f"datasets.theirs.{next(iter(keys))}: "):
        project.evaluate()
