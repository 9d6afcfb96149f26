"""An estimate is unbiased and its interval covers, under limits, unequal subsets, duplicates and repeats."""

import asyncio
import itertools
import re
from statistics import fmean

import numpy as np
import pytest
from provider import completion
from pytest import approx
from scoring.simulation import bias, simulate

from evalmake.data.draws import stratified_sample
from evalmake.errors import UserError
from evalmake.stats import intervals
from evalmake.stats.design import merge_clusters, sampling_weights


def lopsided(project, big=900, small=25, **keys):
    """One large subset that is 90% right, and many of four rows that are all wrong."""
    topics = ["big"] * big + [f"small{i // 4}" for i in range(4 * small)]
    rows = [{"question": i, "answer": "y", "topic": topic} for i, topic in enumerate(topics)]
    project.dataset("d", rows, subset="{{ topic }}", **keys)
    project.replay("d", ["y" if i < big and i % 10 else "n" for i in range(len(rows))])


def interval(row):
    return float(row["ci_low"]), float(row["ci_high"])


def test_random_mixes_of_subsets_limits_duplicates_and_repeats_are_unbiased_and_covered(tmp_path):
    trials = asyncio.run(simulate(tmp_path, 100))
    mean, stderr = bias([each.error for each in trials])
    assert abs(mean) < 3 * stderr
    assert fmean(each.covered for each in trials) >= 0.93
    assert fmean(each.width for each in trials) < 0.5


def test_a_limit_does_not_let_small_subsets_outweigh_a_large_one(project):
    lopsided(project, limit=50)
    assert project.evaluate()
    right = [row["scores"]["accuracy"] for row in project.scores("d") if row["subset"] == "big"]
    assert project.value("d") == approx(0.9 * fmean(right))
    low, high = interval(project.row("d"))
    assert 0.5 < low < 0.81 < high
    [macro] = [row for row in project.table("subsets.csv") if row["kind"] == "macro"]
    assert float(macro["value"]) == approx(fmean(right) / 26)


def test_samples_without_a_score_count_by_their_weight_in_the_bounds(project):
    lopsided(project, big=90, small=2, limit=4, tolerate_failures=0.5)
    project.replay("d", [{"id": i, "response": "y"} for i in range(90, 98)])
    assert project.evaluate()
    assert float(project.row("d")["bound_low"]) == approx(8 / 98)


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_weights_for_a_limit_below_the_number_of_subsets_are_exactly_unbiased(limit):
    sizes, expected = np.array([900, 40, 4, 4, 1]), np.zeros(5)
    for order in map(list, itertools.permutations(range(5), limit)):
        chance = np.prod(sizes[order] / (sizes.sum() - np.cumsum(sizes[order]) + sizes[order]))
        weights = sampling_weights(np.arange(limit), sizes[order], sizes.sum() - sizes[order].sum())
        expected[order] += chance * (1 / limit if weights is None else weights)
    assert expected == approx(sizes / sizes.sum(), rel=1e-4)


@pytest.mark.parametrize(("macro", "chance"), [(False, 0.75), (True, 0.25)])
def test_subsets_are_drawn_by_size_or_for_a_macro_average_alike_and_limits_are_nested(macro, chance):
    rows = [(subset, place) for place, subset in enumerate("a" * 18 + "bbccdd")]
    assert fmean(min(stratified_sample(rows, 1, seed, macro).places) < 18 for seed in range(600)) == approx(
        chance, abs=0.05
    )
    for seed in range(20):
        draws = [stratified_sample(rows, limit, seed, macro).places for limit in range(1, 9)]
        assert all(smaller < larger for smaller, larger in itertools.pairwise(draws))


@pytest.mark.parametrize(("headline", "other"), [("micro", "macro"), ("macro", "micro")])
def test_a_limit_that_misses_subsets_gives_only_the_average_that_it_was_drawn_for(project, headline, other):
    lopsided(project, big=90, limit=5, average=other)
    project.evaluate()
    project.datasets["d"]["average"] = headline
    assert project.evaluate()
    rows = {row["kind"]: row for row in project.table("subsets.csv")}
    assert rows[headline]["value"] == project.row("d")["value"] != ""
    assert rows[other]["value"] == ""
    assert "below the number of subsets" in rows[other]["notes"]


def test_a_corpus_metric_is_weighted_under_a_limit(project):
    good, topics = "the cat sat on the mat", ["big"] * 180 + [f"small{i // 2}" for i in range(20)]
    rows = [{"question": i, "answer": good, "topic": topic} for i, topic in enumerate(topics)]
    project.dataset("d", rows, subset="{{ topic }}", scorer="chrf")
    project.replay("d", [good if topic == "big" else "xyz xyz xy xy xyz xyzz" for topic in topics])
    project.evaluate()
    whole = project.value("d")
    project.datasets["d"]["limit"] = 20
    project.evaluate()
    assert project.value("d") == approx(whole)
    assert interval(project.row("d"))[0] < whole < interval(project.row("d"))[1] <= 100


@pytest.mark.parametrize("design", ["few", "weighted", "macro"])
def test_intervals_of_corpus_metrics_cover_where_a_bootstrap_would_not(design):
    rng, covered = np.random.default_rng(0), []
    subsets = np.repeat(np.arange(4), [6, 2, 2, 2])
    levels = np.array([0.7, 0.3, 0.4, 0.2] if design != "few" else [0.5] * 4)
    shares = np.array([0.85, 0.05, 0.05, 0.05])
    for _ in range(600):
        totals = rng.integers(10, 30, 12)
        counts = np.c_[
            rng.binomial(totals, rng.beta(6 * levels, 6 - 6 * levels, (12, 4))[np.arange(12), subsets]), totals
        ]
        weights = (shares / np.bincount(subsets))[subsets] if design == "weighted" else None
        estimate = intervals.corpus(
            counts * 1.0, np.arange(12), lambda s: s[0] / s[1], subsets if design == "macro" else None, weights
        )
        covered.append(estimate.low <= (shares @ levels if design == "weighted" else levels.mean()) <= estimate.high)
    assert fmean(covered) >= 0.93


def test_pick_first_takes_the_first_rows_of_each_subset_and_says_so(project):
    lopsided(project, big=10, small=2, limit=3, pick="first")
    assert project.evaluate()
    assert [row["id"] for row in project.scores("d")] == [0, 1, 2, 10, 11, 12, 14, 15, 16]
    assert project.value("d") == approx(2 / 9)
    assert "the first rows only: 9 of 18" in project.row("d")["notes"]
    del project.datasets["d"]["subset"]
    project.evaluate()
    assert [row["id"] for row in project.scores("d")] == [0, 1, 2]


def flip_coins(project, provider, rows=200, **keys):
    project.dataset("d", [{"question": "Flip a coin.", "answer": "heads"}] * rows, **keys)
    sides = itertools.cycle(["heads", "tails"])
    provider.script = lambda call: next(sides)


def test_when_sampling_each_duplicate_row_is_a_draw_of_its_own(project, provider):
    flip_coins(project, provider)
    project.api(provider, params={"temperature": 1}, shards=2)
    assert project.evaluate()
    assert (len(provider.calls), project.value("d"), project.row("d")["n"]) == (200, 0.5, "200")
    assert interval(project.row("d")) == approx(intervals.wilson(0.5, 200))


def test_duplicates_get_seeds_of_their_own_and_keep_their_replies_when_more_are_asked(project, provider):
    flip_coins(project, provider, rows=1, repeats=2)
    project.api(provider, params={"seed": 5})
    project.evaluate()
    assert sorted(call.body["seed"] for call in provider.calls) == [5, 6]
    for rows, repeats in [(3, 2), (3, 3)]:
        flip_coins(project, provider, rows=rows, repeats=repeats)
        assert project.evaluate()
        assert len(provider.calls) == len({call.body["seed"] for call in provider.calls}) == rows * repeats
    assert [row["repeat"] for row in project.predictions("d")] == [0, 1, 2] * 3


def test_rows_that_a_models_system_prompt_makes_equal_are_duplicates_too(project, provider):
    project.dataset("d", [{"question": "1 + 1", "answer": 2, "tone": i} for i in range(4)], system="{{ tone }}")
    project.api(provider, system="", params={"temperature": 1})
    project.evaluate()
    assert len(provider.calls) == 4


@pytest.mark.parametrize("params", [{}, {"temperature": 0.7, "top_k": 1}])
def test_with_greedy_decoding_equal_rows_are_one_request_and_one_cluster(project, provider, params):
    flip_coins(project, provider)
    project.api(provider, params=params)
    assert project.evaluate()
    assert (len(provider.calls), interval(project.row("d"))) == (1, approx(intervals.wilson(1, 1)))
    assert "199 of 200 rows repeat a prompt" in project.row("d")["notes"]


def test_copies_of_a_question_add_no_evidence_to_a_comparison(project, provider):
    rows = [
        {"question": f"q{i % 3}", "options": ["yes", "no"][:: 1 if i % 2 else -1], "answer": "yes"} for i in range(30)
    ]
    project.dataset("d", rows, choices="options", choice_order="rotate")
    project.api(provider, "x")
    project.api(provider, "y")
    provider.script = lambda call: re.search(r"(\w)\. yes" if call.body["model"] == "x" else r"(\w)\. no", call.prompt)[
        1
    ]
    assert project.evaluate()
    [found] = project.table("comparisons.csv")
    assert (float(found["difference"]), float(found["p_value"]), found["better"]) == (-1, 2 / 2**3, "")


def test_likelihood_rows_are_duplicates_only_if_their_choices_are_equal_too(project, provider):
    def echo(call):
        tokens = [*re.findall(r" ?\S+", call.prompt), " next"]
        return {"choices": [{"logprobs": {"tokens": tokens, "token_logprobs": [None, *(-len(t) for t in tokens[1:])]}}]}

    provider.script = echo
    rows = [{"question": "Pick:", "options": ["a", word], "answer": "a"} for word in ("bb", "cc", "cc")]
    project.dataset("d", rows, choices="options", target_is="text", method="loglikelihood")
    project.api(provider, params={"temperature": 1})
    assert project.evaluate()
    assert "1 of 3 rows repeat a prompt" in project.row("d")["notes"]


def test_replayed_replies_to_equal_prompts_are_separate_draws(project):
    project.dataset("d", [{"question": "Flip a coin.", "answer": "heads"}] * 10)
    project.replay("d", ["heads", "tails"] * 5)
    project.evaluate()
    assert interval(project.row("d")) == approx(intervals.wilson(0.5, 10))


def test_clusters_that_share_a_prompt_become_one():
    merged = merge_clusters(np.array([0, 0, 1, 1, 2, 2]), np.array([7, 8, 8, 9, 5, 6]))
    assert len(set(merged[:4])) == len(set(merged[4:])) == 1
    assert merged[0] != merged[4]


def test_repeats_at_temperature_0_give_no_pass_at_k_and_say_why(project, provider):
    project.sums(count=4, repeats=3, pass_at=[2])
    project.api(provider, "m", params={"temperature": 0})
    project.api(provider, "warm")
    assert project.evaluate()
    metrics = {model: [row["metric"] for row in project.table() if row["model"] == model] for model in project.models}
    assert metrics == {"m": ["accuracy"], "warm": ["accuracy", "pass@2", "maj@3"]}
    assert "these repeats are not samples" in project.row()["notes"]
    assert project.row(model="warm")["notes"] == ""


def test_n_counts_questions_in_an_incomplete_result_too(project):
    project.sums(count=10, repeats=3)
    project.replay("sums", [{"id": i, "repeat": r, "response": "1"} for i in range(9) for r in range(3)])
    assert not project.evaluate()
    assert (project.row()["n"], project.row()["ok"]) == ("9", "27")


def test_rows_that_a_scorer_leaves_out_are_counted(project):
    (project.folder / "mine.py").write_text(
        "def grade(response):\n    return {'accuracy': True if response == 'a' else None, 'never': None}\n"
    )
    project.sums(count=4, scorer="mine.py:grade")
    project.replay("sums", "abcd")
    project.config["groups"] = {"all": ["sums"]}
    project.evaluate()
    rows = [(row["metric"], row["value"], row["n"], row["notes"]) for row in project.table()]
    assert rows == [
        ("accuracy", "1.0", "1", "with the missing ones, 0.250 to 1.000, 3 left out by the scorer"),
        ("never", "", "0", "4 left out by the scorer"),
    ]
    assert [row["value"] for row in project.table("subsets.csv")] == ["1.0", ""]


@pytest.mark.parametrize("count", [5, 40])
@pytest.mark.parametrize("scorer", ["mine.py:seven", "bleu"])
def test_equal_values_give_no_interval_rather_than_one_of_no_width(project, scorer, count):
    (project.folder / "mine.py").write_text("def seven(response):\n    return 7.1\n")
    texts = [f"the cat sat on mat {i} " + "again " * (i % 3) for i in range(count)]
    project.dataset("d", [{"question": i, "answer": text} for i, text in enumerate(texts)], scorer=scorer)
    project.replay("d", texts)
    assert project.evaluate()
    assert [project.row("d")[key] for key in ("stderr", "ci_low", "ci_high")] == ["", "", ""]
    assert "no interval" in project.row("d")["notes"]


def test_a_large_share_of_inferred_answers_is_shown(project):
    project.sums(count=4, start=1)
    project.replay("sums", ["Answer: 1", "Answer: 2", "I counted 9 boxes and then 3 were left over", "Answer: 4"])
    project.evaluate()
    assert "25% of answers were inferred" in project.row()["notes"]


def rating(low, high):
    return {"name": "judge", "mode": "rating", "scale": [low, high]}


@pytest.mark.parametrize(
    ("one", "other", "complaint"),
    [
        (rating(1, 5), rating(0, 100), "`rating` runs from 1 to 5 in a and 0 to 100 in b"),
        (["exact", rating(1, 5)], ["exact", rating(1, 10)], "`rating` runs from 1 to 5"),
        ("exact", {"name": "mine.py:errors", "lower_is_better": ["errors"]}, "lower is better in b and higher .* in a"),
        ("mine.py:errors", {"name": "mine.py:errors", "lower_is_better": ["errors"]}, "lower is better in b"),
        ("exact", "bleu", "`bleu` in b is not on a scale of 0 to 1"),
        (rating(1, 5), "f1", "`rating` in a is not on a scale of 0 to 1"),
    ],
)
def test_a_group_over_different_scales_or_directions_is_refused_before_any_request(
    project, provider, one, other, complaint
):
    (project.folder / "mine.py").write_text("def errors(response):\n    return 0.25\n")
    project.sums("a", scorer=one)
    project.sums("b", scorer=other)
    project.api(provider)
    project.config |= {"groups": {"both": ["a", "b"]}, "judges": {"j": {"base_url": provider.url, "model": "j"}}}
    with pytest.raises(UserError, match=f"groups.both: .*{complaint}"):
        project.evaluate()
    assert not provider.calls


def test_notes_carry_over_to_groups(project, provider):
    project.sums("a", start=1)
    project.sums("b", start=5000, limit=4)
    project.api(provider)
    project.config["groups"] = {"both": ["a", "b"]}
    provider.script = lambda call: None if "5000" in call.prompt else completion("", "length")
    assert project.evaluate()
    [group] = project.table("subsets.csv")
    assert group["notes"] == f"a: {project.row('a')['notes']}; b: a subset: 4 of 8"
    assert "100% truncated" in group["notes"]
    assert "a: 100% truncated" in (project.results / "summary.md").read_text()
