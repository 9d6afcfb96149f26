"""Metrics with a name of the user's choice, metrics of the whole dataset, and partial credit for several choices."""

import random
import shutil

import numpy as np
import pytest

from evalmake.errors import UserError
from evalmake.report.gate import Side, compare
from evalmake.stats import resampling

MINE = """
def errors(response):
    return response.count("x")

def short(response):
    return len(response) < 3

def pair(response, target):
    if response != "?":
        return {"score": float(response), "label": int(target), "length": len(response)}

def auc(score, label):
    ones, zeros = score[label == 1][:, None], score[label == 0]
    return ((ones > zeros).sum() + (ones == zeros).sum() / 2) / (len(ones) * len(zeros))

def highest(score, label):
    return score.max()
"""


def rows(targets):
    return [{"question": f"Q{i}", "answer": target, "part": i % 3 > 0} for i, target in enumerate(targets)]


def values(project, model="m"):
    return {row["metric"]: float(row["value"]) for row in project.table() if row["model"] == model}


@pytest.fixture(autouse=True)
def mine(project):
    (project.folder / "mine.py").write_text(MINE)


def test_two_scorers_of_one_kind_are_told_apart_and_pass_at_follows_the_first(project):
    scorers = [{"name": "contains", "metric": "cites"}, {"name": "contains", "after": "So:", "metric": "ends"}, "exact"]
    project.dataset("d", rows(["yes"]), scorer=scorers, repeats=2)
    for model, first in (("a", "yes. So: no"), ("b", "no")):
        project.replay("d", [{"id": 0, "repeat": i, "response": text} for i, text in enumerate([first, "no"])], model)
    assert project.evaluate()
    found = values(project, "a")
    assert [found[name] for name in ("cites", "ends", "accuracy", "pass@2")] == [0.5, 0, 0, 1]
    assert "of cites" in project.row("d", "a", "pass@2")["notes"]
    differences = {row["metric"]: float(row["difference"]) for row in project.table("comparisons.csv")}
    assert (differences["cites"], differences["pass@2"]) == (-0.5, -1)


@pytest.mark.parametrize("listed", ["errors", "slips"])
def test_a_functions_named_metric_keeps_its_direction_in_groups_and_comparisons(project, listed):
    scorers = [{"name": "mine.py:errors", "metric": "slips", "lower_is_better": [listed]}]
    project.dataset("d", rows(["a"] * 10), scorer=[*scorers, {"name": "mine.py:short", "metric": "brief"}])
    project.config["groups"] = {"all": ["d"]}
    project.replay("d", ["xxx"] * 10, "a")
    project.replay("d", ["x"] * 10, "b")
    assert project.evaluate()
    assert values(project, "b") == {"slips": 1, "brief": 1}
    assert {row["metric"]: row["better"] for row in project.table("comparisons.csv")} == {"slips": "b", "brief": "b"}
    assert {row["metric"] for row in project.table("subsets.csv")} == {"slips", "brief"}


def test_a_named_scorers_other_metrics_get_the_name_in_front(project):
    project.dataset("d", rows(["cat", "dog"]), scorer={"name": "classify", "metric": "pet"}, primary="pet_macro_f1")
    project.replay("d", ["cat", "cat"], "a")
    project.replay("d", ["cat", "dog"], "b")
    assert project.evaluate()
    assert [row["metric"] for row in project.table("comparisons.csv")[:3]] == ["pet_macro_f1", "pet", "precision_cat"]


@pytest.mark.parametrize(("names", "message"), [(["a", "a"], "two scorers"), (["pass@2"], "write a name")])
def test_a_name_that_would_be_confused_is_refused(project, names, message):
    project.dataset("d", rows(["a"]), scorer=[{"name": "exact", "metric": name} for name in names])
    project.replay("d", ["a"])
    with pytest.raises(UserError, match=message):
        project.evaluate()


def test_a_plug_ins_own_option_called_metric_renames_nothing(project):
    (project.folder / "near.py").write_text(
        "from evalmake import Scorer, verdict\n"
        "class Near(Scorer):\n"
        "    metric: str = 'cosine'\n"
        "    async def score(self, sample, prediction):\n"
        "        return verdict('a', self.metric == 'dot product')\n"
    )
    project.config["plugins"] = ["near.py"]
    project.dataset("d", rows(["a"]), scorer={"name": "near", "metric": "dot product"})
    project.replay("d", ["a"])
    assert project.evaluate()
    assert values(project) == {"accuracy": 1}


def ranked(project, n=80, aggregate="auc", **keys):
    """Model b separates the two classes far better than model a."""
    rng = random.Random(0)
    labels = [i % 2 for i in range(n)]
    project.dataset("d", rows(labels), scorer={"name": "mine.py:pair", "aggregate": f"mine.py:{aggregate}"}, **keys)
    scores = {model: [round(rng.gauss(gap * label, 1), 3) for label in labels] for model, gap in (("a", 0), ("b", 2))}
    for model, own in scores.items():
        project.replay("d", list(map(str, own)), model)
    return labels, scores


def test_a_metric_of_the_whole_dataset_has_an_interval_and_a_paired_test(project):
    from sklearn.metrics import roc_auc_score

    labels, scores = ranked(project)
    assert project.evaluate()
    row = project.row("d", "b")
    assert list(values(project, "b")) == ["auc", "length"]
    assert float(row["ci_low"]) < float(row["value"]) == pytest.approx(roc_auc_score(labels, scores["b"]))
    test = project.table("comparisons.csv")[0]
    assert (test["metric"], test["test"], test["better"]) == ("auc", "bootstrap", "b")

    shutil.copytree(project.results, project.folder / "before")
    project.replay("d", ["?", *map(str, scores["b"][1:])], "b")
    assert project.evaluate()
    assert "1 left out by the scorer" in project.row("d", "b")["notes"]
    [test, *_], skipped = compare(Side(project.folder / "before", "b"), Side(project.results, "b"))
    assert (test.n, test.difference, test.p_value) == (79, 0, 1)
    assert "could hide a drop" in skipped["d"].reason


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"n": 12}, "too few independent questions"),
        ({"aggregate": "highest"}, "on one side"),
        ({"subset": "{{ part }}", "limit": 50}, "only the rows asked"),
        ({"subset": "{{ part }}", "average": "macro"}, "macro average"),
    ],
)
def test_where_a_bootstrap_is_unsound_there_is_no_interval_no_test_and_no_pass(project, keys, why):
    ranked(project, **keys)
    assert project.evaluate()
    row = project.row("d", "b")
    assert row["value"] and not row["ci_low"] and why in row["notes"]
    assert [test["metric"] for test in project.table("comparisons.csv")] == ["length"]
    assert "no sound paired test" in compare(Side(project.results, "a"), Side(project.results, "b"))[1]["d"].reason


def test_the_paired_bootstrap_seldom_finds_a_difference_between_equal_models():
    rng = np.random.default_rng(0)
    draws = np.array(list(resampling.resampled_rows(np.arange(40), range(400))))

    def correlation(x, y):
        return ((x * y).mean(-1) - x.mean(-1) * y.mean(-1)) / (x.std(-1) * y.std(-1))

    found = 0
    for _ in range(400):
        truth = rng.normal(size=40)
        a, b = truth + rng.normal(size=(2, 40))
        differences = correlation(b[draws], truth[draws]) - correlation(a[draws], truth[draws])
        found += resampling.p_value(differences, correlation(b, truth) - correlation(a, truth), 40) < 0.05
    assert 0.01 < found / 400 < 0.07


@pytest.mark.parametrize("target", [["A", "C"], "A, C", "a;c", '["red", "blue"]', "[0, 2]"])
def test_several_right_choices_may_be_listed_in_a_cell_and_earn_partial_credit(project, target):
    questions = [row | {"options": ["red", "green", "blue"]} for row in rows([target] * 4)]
    project.dataset("d", questions, choices="options", scorer={"name": "choice", "multiple": True})
    project.replay("d", ["C and A", "A", "A, B, C", "A or C"])
    assert project.evaluate()
    scores = [[row["scores"][name] for name in ("accuracy", "recall", "f1")] for row in project.scores("d")]
    assert scores == [[1, 1, 1], [0, 0.5, 2 / 3], [0, 1, 0.8], [0, 0, 0]]
