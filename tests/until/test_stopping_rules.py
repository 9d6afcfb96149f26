"""The statistics of `until`, on arrays."""

import numpy as np
import pytest

from evalmake.stats import power, sequential, stopping
from evalmake.stats.paired import mcnemar
from evalmake.stats.sequential import Scores


def known(values):
    values = np.asarray(values, float)
    return Scores(values, np.where(np.isnan(values), 0.0, 1.0))


def play(rule, scores, weights=None, clusters=None):
    """Feeds the rule as the watcher does. Returns the questions that each model was asked."""
    size = len(next(iter(scores.values())))
    weights = np.ones(size) if weights is None else weights
    clusters = np.arange(size) if clusters is None else clusters
    active = [model for model in scores if model != stopping.BASELINE]
    stops, start = {}, 0
    for look in stopping.looks(clusters[-1] + 1):
        end = np.searchsorted(clusters, look)
        block = {model: known(values[start:end]) for model, values in scores.items() if model not in stops}
        rule.add(block, weights[start:end], clusters[start:end] - clusters[start])
        stops |= dict.fromkeys(rule.settled(active), end)
        active = [model for model in active if model not in stops]
        start = end
        if not active:
            break
    return stops | dict.fromkeys(active, size)


def two_models(rng, gap):
    """Clusters of 1 to 4 questions in three unequal subsets, under a macro average.

    Each model is better on some subsets and on some whole clusters, and their averages differ by `gap`.
    """
    sizes = rng.integers(1, 5, 320)
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    shares = np.array([0.5, 0.3, 0.2])
    subsets = rng.choice(3, len(sizes), p=shares)[clusters]
    weights = shares.min() / shares[subsets] / 4
    scores = {}
    for model in range(2):
        by_subset = np.roll([0.3, 0.5, 0.7], model)[subsets] + gap * model
        by_cluster = rng.choice([-0.3, 0.3], len(sizes))[clusters]
        scores[f"m{model}"] = (rng.random(len(clusters)) < by_subset + by_cluster).astype(float)
    return scores, weights, clusters


def test_among_equal_models_a_winner_is_declared_in_at_most_5_percent_of_2000_trials():
    rng = np.random.default_rng(0)
    wrong = wrong_if_unweighted = 0
    for trial in range(2000):
        scores, weights, clusters = two_models(rng, gap=0)
        rule = stopping.Best(list(scores), margin=0)
        play(rule, scores, weights, clusters)
        wrong += any(map(rule.worse_than, scores))
        if trial < 100:
            careless = stopping.Best(list(scores), margin=0)
            play(careless, scores)
            wrong_if_unweighted += any(map(careless.worse_than, scores))
    assert wrong <= 0.05 * 2000
    assert wrong_if_unweighted > 20  # So these data do punish a rule that ignores weights and clusters.


def test_on_the_same_data_a_real_gap_is_found():
    rng = np.random.default_rng(0)
    found = 0
    for _ in range(50):
        scores, weights, clusters = two_models(rng, gap=0.25)
        rule = stopping.Best(list(scores), margin=0)
        play(rule, scores, weights, clusters)
        found += bool(rule.worse_than("m0"))
    assert found >= 45


def test_ranking_four_equal_models_keeps_the_error_rate():
    rng = np.random.default_rng(4)
    wrong = 0
    for _ in range(100):
        scores = {f"m{model}": rng.integers(2, size=600).astype(float) for model in range(4)}
        rule = stopping.Ranked(list(scores), margin=0)
        play(rule, scores)
        wrong += any(map(rule.worse_than, scores))
    assert wrong <= 5


def test_an_interval_covers_the_mean_when_stopping_chases_a_high_score():
    rng = np.random.default_rng(1)
    missed = 0
    for _ in range(200):
        ratings = rng.choice([0, 0.25, 1], 400, p=[0.2, 0.4, 0.4])
        z = np.cumsum(ratings - 0.5) / np.sqrt(np.arange(1, 401))
        stop = 16 + int(np.argmax(z[15:]))
        low, high = sequential.interval(ratings[:stop], np.ones(stop), np.arange(stop))
        missed += not low <= 0.5 <= high
    assert missed <= 10


def test_best_drops_the_weak_first_and_ranked_goes_on_until_they_are_ordered():
    rng = np.random.default_rng(2)
    scores = {name: (rng.random(6000) < p).astype(float) for name, p in (("top", 0.9), ("mid", 0.4), ("low", 0.3))}
    best = stopping.Best(list(scores), margin=0)
    stops = play(best, scores)
    assert max(stops.values()) < 100
    assert not best.worse_than("top")
    ranked = stopping.Ranked(list(scores), margin=0)
    stops = play(ranked, scores)
    assert stops["top"] < 100 < stops["mid"] == stops["low"] < 6000
    assert ranked.worse_than("low") == ["top", "mid"]


def test_equal_models_stop_only_with_a_margin():
    same = np.tile([1.0, 0, 1], 1000)
    scores = {"a": same, "b": same}
    assert play(stopping.Best(["a", "b"], margin=0), scores) == {"a": 3000, "b": 3000}
    rule = stopping.Best(["a", "b"], margin=0.01)
    assert 370 < play(rule, scores)["a"] < 700  # Fewer could not rule out a flip on one question in a hundred.
    assert rule.equivalent_to("a") == ["b"]


def test_a_model_cannot_win_by_failing_on_the_questions_that_it_would_get_wrong():
    rng = np.random.default_rng(3)
    honest, hiding = rng.integers(2, size=(2, 2000)).astype(float)
    hiding[(hiding == 0) & (rng.random(2000) < 0.5)] = np.nan
    rule = stopping.Best(["honest", "hiding"], margin=0)
    play(rule, {"honest": honest, "hiding": hiding})
    assert not rule.worse_than("honest")


@pytest.mark.parametrize(("drop", "finding"), [(0, "equivalent_to"), (0.1, "worse_than")])
def test_a_baseline_is_held_against_the_margin(drop, finding):
    rng = np.random.default_rng(4)
    stored = np.ones(5000)
    ours = (rng.random(5000) >= drop).astype(float)
    rule = stopping.Baseline("m", margin=0.02)
    assert play(rule, {"m": ours, stopping.BASELINE: stored})["m"] < 400
    assert getattr(rule, finding)("m") == [stopping.BASELINE]


def test_the_planned_number_of_questions_finds_the_difference_in_four_runs_of_five():
    difference = power.detectable_difference(500, deviation=0.5)
    only_a, only_b = (0.25 - difference) / 2, (0.25 + difference) / 2
    flips = np.random.default_rng(5).multinomial(500, [only_a, only_b, 0.75], 1000)
    found = np.mean([mcnemar(int(a), int(b)) < 0.05 for a, b, _ in flips])
    assert 0.74 < found < 0.86
    assert power.questions_needed(125, difference, standard_error=0.5 / 125**0.5) in (500, 501)
