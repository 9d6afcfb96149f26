import numpy as np
import pytest
from pytest import approx
from scipy import stats

from evalmake.stats import paired


def alone(n):
    return np.arange(n)


@pytest.mark.parametrize(("only_a", "only_b"), [(10, 1), (0, 7), (1, 0), (5, 5), (5, 6), (40, 61), (50_000, 50_900)])
def test_mcnemar_agrees_with_scipy(only_a, only_b):
    assert paired.mcnemar(only_a, only_b) == approx(stats.binomtest(only_a, only_a + only_b).pvalue, rel=1e-8)


def test_models_that_never_differ_have_a_p_value_of_one():
    assert paired.mcnemar(0, 0) == paired.permutation(np.zeros(30), alone(30)) == 1


@pytest.mark.parametrize(("n", "tolerance"), [(3, 1e-12), (12, 1e-12), (60, 0.02), (400, 0.02)])
def test_the_permutation_test_and_its_interval_agree_with_scipy(n, tolerance):
    rng = np.random.default_rng(n)
    a, b = rng.random(n).round(1), (rng.random(n) + 0.5 / n**0.5).round(1)  # Rounded, so that there are ties.
    verdict = paired.of_means(a, b, alone(n))
    expected = stats.permutation_test((b - a,), np.mean, permutation_type="samples", n_resamples=4999, random_state=0)
    assert verdict.p_value == approx(expected.pvalue, abs=tolerance)
    assert (verdict.difference.low, verdict.difference.high) == approx(stats.ttest_rel(b, a).confidence_interval())


def test_a_wide_gap_is_not_held_up_by_the_number_of_random_swaps():
    a, b = np.r_[np.ones(20), np.zeros(180)], np.r_[np.zeros(20), np.ones(180)]
    assert paired.mcnemar(20, 180) <= paired.permutation(b - a, alone(200)) < 1e-20


def right_or_wrong(rng, shift):
    chances = rng.uniform(0.2, 0.8, 600)
    return paired.of_means(1.0 * (rng.random(600) < chances), 1.0 * (rng.random(600) < chances + shift), alone(600))


def fractions(rng, shift):
    return paired.of_means(rng.beta(1, 3, 40), rng.beta(1, 3, 40) + shift, alone(40))


def clustered(rng, shift):
    clusters = np.repeat(alone(30), 8)
    a, b = (1.0 * (rng.random(240) < rng.uniform(0, 0.9, 30)[clusters] + each) for each in (0, shift))
    return paired.of_means(a, b, clusters)


def macro(rng, shift):
    subsets = np.repeat([0, 1, 2], [40, 20, 15])
    return paired.of_means(rng.random(75), rng.random(75) + shift, alone(75), subsets)


@pytest.mark.parametrize("trial", [right_or_wrong, fractions, clustered, macro])
def test_one_in_twenty_equal_models_differ_and_intervals_hold_the_truth(trial):
    rng = np.random.default_rng(1)
    assert 0.03 < np.mean([trial(rng, 0).p_value < 0.05 for _ in range(700)]) < 0.07
    intervals = [trial(rng, 0.1).difference for _ in range(700)]
    assert 0.92 < np.mean([each.low <= 0.1 <= each.high for each in intervals]) < 0.98


def test_a_corpus_metric_is_tested_by_swapping_its_counts():
    rng = np.random.default_rng(0)
    a, b = (np.c_[rng.integers(1, top, 12), rng.integers(20, 30, 12)].astype(float) for top in (12, 18))

    def gap(in_a, in_b):
        both = np.vstack([a, b])
        return np.divide(*both[in_b].sum(0)) - np.divide(*both[in_a].sum(0))

    expected = stats.permutation_test((alone(12), alone(12) + 12), gap, permutation_type="samples")
    verdict = paired.of_corpora(a, b, lambda sums: sums[0] / sums[1], alone(12))
    assert (verdict.difference.value, verdict.p_value) == approx((expected.statistic, expected.pvalue), abs=0.002)
    assert paired.of_corpora(a, a, lambda sums: sums[0] / sums[1], alone(12)).difference.low is None
