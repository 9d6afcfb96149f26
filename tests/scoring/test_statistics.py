import itertools
import random

import numpy as np
import pytest

from evalmake.stats import intervals
from evalmake.stats.pass_at import pass_at


def right_or_wrong(project, name, subsets, **keys):
    """`subsets` gives how many are right, and of how many."""
    verdicts = [(subset, i < right) for subset, (right, total) in subsets.items() for i in range(total)]
    rows = [{"question": f"{name}{i}", "answer": "y", "topic": subset} for i, (subset, _) in enumerate(verdicts)]
    project.dataset(name, rows, subset="{{ topic }}", **keys)
    return [{"dataset": name, "id": i, "response": "y" if right else "n"} for i, (_, right) in enumerate(verdicts)]


def test_micro_and_macro_averages_are_labelled(project):
    project.replay("d", right_or_wrong(project, "d", {"small": (9, 10), "=big": (45, 90)}))
    project.evaluate()
    rows = {
        row["subset"]: (row["kind"], round(float(row["value"]), 3), round(float(row["stderr"]), 3))
        for row in project.table("subsets.csv")
    }
    assert rows == {
        "small": ("subset", 0.9, 0.1),
        "'=big": ("subset", 0.5, 0.053),
        "micro": ("micro", 0.54, 0.05),
        "macro": ("macro", 0.7, 0.057),
    }
    assert project.value("d") == 0.54
    project.datasets["d"]["average"] = "macro"
    project.evaluate()
    assert (project.value("d"), project.row("d")["notes"]) == (0.7, "macro average")


def test_an_empty_subset_is_flagged_and_not_averaged_as_zero(project):
    replies = right_or_wrong(project, "d", {"a": (8, 10), "b": (0, 2)}, average="macro", tolerate_failures=0.2)
    project.replay("d", replies[:10])
    assert project.evaluate()
    assert project.value("d") == 0.8
    assert (project.row("d")["bound_low"], project.row("d")["bound_high"]) == ("0.4", "0.9")
    assert "1 of 2 subsets have no scored sample" in project.row("d")["notes"]
    assert [row["status"] for row in project.table("subsets.csv")][:2] == ["done", "incomplete"]


def test_a_group_is_never_computed_from_missing_parts(project):
    replies = right_or_wrong(project, "a", {"all": (9, 10)}) + right_or_wrong(project, "b", {"all": (45, 90)})
    project.config["groups"] = {"both": ["a", "b"]}
    project.replay("a", replies)
    project.replay("a", replies[:-1], "partial")
    project.evaluate()
    whole, partial = project.table("subsets.csv")
    assert (float(whole["value"]), round(float(whole["stderr"]), 3), whole["kind"]) == (0.7, 0.057, "group")
    assert (partial["value"], partial["status"], partial["notes"]) == ("", "incomplete", "lacks b")


def test_repeats_give_mean_pass_at_k_and_majority_for_each_question(project):
    project.sums(count=3, start=1, repeats=4, pass_at=[2, 4])
    tries = [["1", "1.0", "7", "8"], ["2", "9", "9", "none"], ["3", "3", "5", "5"]]
    project.replay(
        "sums", [{"id": i, "repeat": r, "response": t} for i, each in enumerate(tries) for r, t in enumerate(each)]
    )
    project.evaluate()
    values = {row["metric"]: float(row["value"]) for row in project.table()}
    assert values == pytest.approx(
        {"accuracy": 5 / 12, "pass@2": (5 / 6 + 1 / 2 + 5 / 6) / 3, "pass@4": 1, "maj@4": 0.5}
    )
    assert project.row()["n"] == "3"
    assert float(project.row()["stderr"]) == pytest.approx(np.std([0.5, 0.25, 0.5], ddof=1) / 3**0.5)


def test_with_rotated_choices_an_item_must_be_right_in_every_order(project, provider):
    rows = [{"question": kind, "options": ["x", "y", "z"], "answer": "A"} for kind in ("known", "guessed")]
    project.dataset("d", rows, choices="options", choice_order="rotate")
    project.api(provider)
    provider.script = lambda call: "A" if "guessed" in call.prompt else call.prompt[call.prompt.index(". x") - 1]
    project.evaluate()
    assert (project.value("d"), project.row("d")["n"], provider.paid) == (0.5, "2", 6)


def test_several_scorers_each_keep_their_metric_and_answer(project):
    project.sums(count=1, scorer=["number", "exact", "f1"])
    project.replay("sums", ["About 1000"])
    project.evaluate()
    [row] = project.scores()
    assert row["scores"] == pytest.approx({"accuracy": 1, "exact_accuracy": 0, "f1": 2 / 3})
    assert (row["answer"], len(row["other_answers"])) == ("1000", 2)


def test_a_users_scorer_rescores_when_edited_and_fails_only_its_dataset(project, provider):
    project.sums(scorer="mine.py:near")
    project.sums("other")
    project.api(provider)
    for body, metric, value in [
        ("return target in response", "accuracy", "0.75"),
        ("return row['answer'] * 0 + 2.5", "near", "2.5"),
        ("return {'loud': True, 'answer': 'x'}", "loud", "1.0"),
        ("return target in response or 0", "near", ""),
        ("return {'f1': 0.5} if target in response else False", "near", ""),
        ("return {'odd' if row['answer'] % 2 else 'even': 1}", "near", ""),
        ("return {'even': None if row['answer'] % 2 else 1}", "even", "1.0"),
        ("return 1 / 0", "near", ""),
        ("return float('nan')", "near", ""),
        ("return", "near", ""),
    ]:
        (project.folder / "mine.py").write_text(f"def near(response, target, row):\n    {body}\n")
        assert project.evaluate() == bool(value)
        assert (project.row()["metric"], project.row()["value"], project.value("other")) == (metric, value, 0.75)
    assert provider.paid == 16


def test_repeats_without_an_accuracy_have_no_vote(project):
    (project.folder / "mine.py").write_text("def f(response):\n    return {'x': 1, 'accuracy': {'a': 1}.get(response)}")
    project.sums(count=1, repeats=2, scorer="mine.py:f")
    project.replay("sums", [{"id": 0, "repeat": repeat, "response": text} for repeat, text in enumerate("ab")])
    assert project.evaluate() and project.value(metric="maj@2") == 1


def test_a_pass_at_k_that_no_scorer_can_give_is_an_error(project, provider):
    project.sums(count=1, scorer="f1", repeats=2, pass_at=[2])
    project.api(provider)
    assert not project.evaluate()
    assert "`pass_at` needs a scorer that says right or wrong" in project.row()["notes"]


def test_each_result_records_what_made_it_and_that_it_is_of_a_subset(project, provider):
    project.sums(limit=4, version=3)
    project.api(provider, params={"top_p": 0.5})
    project.evaluate()
    text = (project.results / "metrics/m/sums.json").read_text()
    for part in (
        '"version":3',
        '"data_hash"',
        "{{ question }}",
        '"top_p":0.5',
        '"temperature":0',
        '"name":"number"',
        '"evalmake"',
    ):
        assert part in text
    assert "a subset: 4 of 8" in project.row()["notes"]


def test_pass_at_k_is_the_share_of_draws_that_hold_a_right_try():
    rng = random.Random(0)
    for _ in range(50):
        tries = [rng.random() < 0.4 for _ in range(rng.randint(1, 8))]
        k = rng.randint(1, len(tries))
        assert pass_at(k, sum(tries), len(tries)) == pytest.approx(
            np.mean([any(c) for c in itertools.combinations(tries, k)])
        )


def test_intervals_agree_with_scipy():
    from scipy import stats

    rng = np.random.default_rng(0)
    for n in rng.integers(2, 200, 40):
        flips, ratings = (rng.random(n) < rng.random()).astype(float), rng.normal(5, 2, n)
        share, rating = intervals.mean(flips, np.arange(n)), intervals.mean(ratings, np.arange(n))
        assert (share.low, share.high) == pytest.approx(
            stats.binomtest(int(flips.sum()), n).proportion_ci(method="wilson")
        )
        assert (rating.low, rating.high) == pytest.approx(stats.ttest_1samp(ratings, 0).confidence_interval())


def coin(rng, chances):
    return (rng.random(np.shape(chances)) < chances).astype(float)


DESIGNS = {
    "share": lambda rng: (intervals.mean(coin(rng, [0.8] * 100), np.arange(100)), 0.8),
    "repeats": lambda rng: (intervals.mean(rng.binomial(8, rng.beta(1, 2, 30)) / 8, np.arange(30)), 1 / 3),
    "clusters": lambda rng: (intervals.mean(coin(rng, rng.beta(1.4, 0.6, 30).repeat(8)), np.arange(240) // 8), 0.7),
    "macro": lambda rng: (
        intervals.mean(coin(rng, [0.8] * 20 + [0.4] * 180), np.arange(200), np.arange(200) >= 20),
        0.6,
    ),
    "rating": lambda rng: (intervals.mean(rng.integers(1, 11, 40).astype(float), np.arange(40)), 5.5),
    "group": lambda rng: (
        intervals.average([intervals.mean(coin(rng, [p] * 60), np.arange(60)) for p in (0.3, 0.9)]),
        0.6,
    ),
    "corpus": lambda rng: (
        intervals.corpus(
            np.c_[rng.binomial(n := rng.integers(5, 30, 150), rng.beta(2, 2, 150)), n],
            np.arange(150),
            lambda s: s[0] / s[1],
        ),
        0.5,
    ),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_the_truth_about_95_times_in_100(design):
    rng = np.random.default_rng(1)
    draws = [DESIGNS[design](rng) for _ in range(200 if design == "corpus" else 1000)]
    assert 0.92 <= np.mean([estimate.low <= truth <= estimate.high for estimate, truth in draws]) <= 0.98
