import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import beta, norm, rankdata, t
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_curve

import roe
from roe import metrics
from roe.metrics import binomial

from support import linux_only, normal, python

tied = st.lists(st.integers(0, 8) | st.floats(-3, 9, width=32), min_size=1, max_size=60)


def roc(mated, non_mated):
    labels = [1] * len(mated) + [0] * len(non_mated)
    return roc_curve(labels, [*mated, *non_mated], drop_intermediate=False)[:2]


@given(tied, tied, st.sampled_from([0, 0.01, 0.1, 0.29, 0.5]))
def test_figures_agree_with_scikit_learn(mated, non_mated, rate):
    assume(len(mated) != len(non_mated))  # or they could be labels and their scores
    fmr, tmr = roc(mated, non_mated)
    assert metrics.eer(mated, non_mated) == pytest.approx(np.interp(1, fmr + tmr, fmr))
    assert metrics.eer(mated[::-1], sorted(non_mated)) == metrics.eer(mated, non_mated)
    rate = rate if rate * len(non_mated) >= 1 else 0
    assert metrics.tmr_at_fmr(mated, non_mated, rate) == pytest.approx(tmr[fmr <= rate].max())
    costs = (2 * 0.1 * (1 - tmr) + 3 * 0.9 * fmr) / 0.2
    found = metrics.min_dcf(mated, non_mated, p_target=0.1, c_miss=2, c_fa=3)
    assert found == pytest.approx(costs.min())


@given(tied, st.floats(0, 0.99), st.sampled_from([np.float16, np.float32, np.float64]))
def test_the_threshold_is_the_lowest_that_holds_the_fmr(scores, fmr, dtype):
    scores, fmr = np.array(scores, dtype), fmr if fmr >= 1 / len(scores) else 0
    threshold = metrics.threshold_at_fmr(scores, fmr)
    assert np.mean(scores >= threshold) <= fmr < np.mean(scores >= scores[scores < threshold].max())


def test_known_values():
    assert metrics.eer([1, 1], [1, 1, 1]) == 0.5
    assert (metrics.eer([2], [1]), metrics.eer([1], [2])) == (0, 1)
    assert metrics.d_prime([1, 3], [-1, 1]) == 2
    assert (metrics.d_prime([1], [0]), metrics.d_prime([1], [1])) == (np.inf, 0)
    assert metrics.eer(2 + normal(10**5), normal(10**5, seed=1)) == pytest.approx(
        norm.cdf(-1), 0.02
    )


@pytest.mark.parametrize("bad", [[], [np.nan, 1], [np.inf], ["a"], None])
def test_empty_or_non_finite_scores_are_errors(bad):
    for metric in (metrics.eer, metrics.tmr_at_fmr, metrics.min_dcf, metrics.d_prime):
        for arguments in ((bad, [1.0]), ([1.0], bad)):
            with pytest.raises(roe.RoeError):
                metric(*arguments)


@pytest.mark.parametrize("kinds", [(0, 1), (False, True), (-1.0, 1.0)])
def test_labels_are_not_taken_for_scores(kinds):
    labels, scores = np.resize(kinds, 2000), normal(2000)
    for metric in (metrics.eer, metrics.tmr_at_fmr, metrics.min_dcf, metrics.d_prime):
        for arguments in ((scores, labels), (labels, scores)):
            with pytest.raises(roe.RoeError, match="their labels"):
                metric(*arguments)
    assert metrics.eer(np.ones(2000), scores / 9) == 0
    assert metrics.eer(labels, labels) == metrics.eer(scores, scores) == 0.5


def test_a_rate_needs_enough_scores_to_show_it():
    assert metrics.tmr_at_fmr([9], normal(50), 0.02) == metrics.tmr_at_fmr([9], normal(1000)) == 1
    with pytest.raises(roe.RoeError, match="999 non-mated scores cannot show.*1,000"):
        metrics.tmr_at_fmr([9], normal(999))
    with pytest.raises(roe.RoeError, match="cannot show"):
        metrics.threshold_at_fmr(normal(50), 0.01)


def test_a_percentage_is_not_taken_for_a_rate():
    with pytest.raises(roe.RoeError, match="between 0 and 1"):
        metrics.threshold_at_fmr([1, 2], fmr=1)


def test_intervals_cover_the_truth_when_speakers_differ():
    """Each speaker's mated scores share an offset, which resampling trials would overlook."""
    truth, covered = norm.cdf(-3 / (1 + np.sqrt(2))), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        own, pairs = np.repeat(np.arange(50), 60), rng.integers(50, size=(4000, 2))
        mated = 3 + rng.normal(size=50)[own] + rng.normal(size=3000)
        non_mated = rng.normal(size=4000)
        found = metrics.confidence_intervals(mated, non_mated, own, pairs, fmr=0.01)
        covered.append(found.eer[0] < truth < found.eer[1])
        assert found.tmr[0] < metrics.tmr_at_fmr(mated, non_mated, 0.01) < found.tmr[1]
        assert found.min_dcf[0] < metrics.min_dcf(mated, non_mated) < found.min_dcf[1]
        assert found.eer[1] - found.eer[0] < 0.12
    assert np.mean(covered) >= 0.9


@linux_only
@pytest.mark.slow
def test_ten_million_scores_take_under_a_gigabyte():
    code = """
import numpy as np, roe
a, b = np.random.default_rng(0).standard_normal((2, 5_000_000))
print(roe.metrics.eer(a + 2, b), roe.metrics.tmr_at_fmr(a, b), roe.metrics.min_dcf(a, b))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    eer, _, _, kilobytes = map(float, python("-c", code).split())
    assert eer == pytest.approx(norm.cdf(-1), 0.01)
    assert kilobytes < 1e6


def test_cllr_of_true_likelihood_ratios_is_its_minimum():
    mated, non_mated = 2 + 2 * normal(50_000), -2 + 2 * normal(80_000, seed=1)
    least = metrics.min_cllr(mated, non_mated)
    assert least <= metrics.cllr(mated, non_mated) < least + 0.003
    assert metrics.cllr(mated + 3, non_mated + 3) > least + 0.2
    assert metrics.min_cllr(mated**3, non_mated**3) == pytest.approx(least)
    assert (metrics.min_cllr([1, 1], [1]), metrics.min_cllr([2], [1])) == (1, 0)
    assert metrics.cllr([-1000], [-1000]) == pytest.approx(500 / np.log(2))


@given(tied, tied)
def test_min_cllr_agrees_with_scikit_learns_isotonic_regression(mated, non_mated):
    assume(len(mated) != len(non_mated))
    ranks, counts = rankdata([*mated, *non_mated]), [len(mated), len(non_mated)]
    labels, weights = np.repeat([1, 0], counts), np.repeat(0.5 / np.array(counts), counts)
    posterior = IsotonicRegression().fit_transform(ranks, labels, sample_weight=weights)
    expected = -weights @ np.log2(np.where(labels, posterior, 1 - posterior))
    assert metrics.min_cllr(mated, non_mated) == pytest.approx(expected, abs=1e-9)


def test_zebra():
    found = metrics.zebra([1, 3, 5, 6, 7], [0, 0.5, 2, 4])
    assert (found.expected, found.worst_case) == pytest.approx((0.399419, 0.574031), abs=1e-6)
    assert metrics.zebra([1] * 9, [1] * 400) == metrics.Zebra(0, 0, "0")
    apart = metrics.zebra([1] * 1000, [0] * 1000)
    assert (apart.expected, apart.tag) == (pytest.approx(1 / np.log(4)), "C")
    mated, non_mated = np.round(normal(500) + 1), np.round(normal(900, seed=1))
    assert metrics.zebra(mated, non_mated) == metrics.zebra(
        np.sort(mated) ** 3, non_mated[::-1] ** 3
    )


def test_limits_follow_the_jackknife_over_speakers(monkeypatch):
    monkeypatch.setattr(binomial, "blocks", lambda count, _: map(slice, range(count), range(1, 9)))
    pairs = np.transpose(np.triu_indices(12, 1)).repeat(9, axis=0)
    scores, thresholds = normal(12)[pairs].sum(axis=1) + normal(len(pairs), seed=1), [0.0, 1, 2.5]
    found = binomial.Scores.of(scores, pairs).fmr(np.array(thresholds), unseen=0)
    for place, threshold in enumerate(thresholds):
        p = np.mean(scores >= threshold)
        without = [np.mean(scores[(pairs != s).all(axis=1)] >= threshold) for s in range(12)]
        n = p * (1 - p) / (11 * np.var(without)) * (norm.ppf(0.975) / t.ppf(0.975, 11)) ** 2
        limits = beta.ppf([0.025, 0.975], [n * p, n * p + 1], [n - n * p + 1, n - n * p])
        assert found.interval(place) == pytest.approx(limits)


@pytest.mark.parametrize(
    "speakers", [[0, 1, 2, np.nan], ["a", "b", "c", np.nan], ["a", "b", "c", None]]
)
def test_intervals_refuse_a_missing_speaker(speakers):
    mated, non_mated = normal(4) + 1, normal(4, seed=1)
    pairs = [[speakers[0], other] for other in speakers]
    with pytest.raises(roe.errors.ParameterError, match="mated_speakers has a missing value"):
        metrics.confidence_intervals(mated, non_mated, speakers, [[0, 1]] * 4)
    with pytest.raises(roe.errors.ParameterError, match="speakers has a missing value"):
        metrics.threshold_intervals(non_mated, pairs, fmr=0.5)
