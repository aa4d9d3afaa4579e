"""Paired tests, score normalisation and other systems' scores."""

import numpy as np
import pytest

import roe
from roe import metrics
from roe.datasets import Embeddings, Trials, make_trials, read_scores
from roe.evaluation import compare, difference, from_scores, normalisation
from roe.evaluation.verification import experiment_keys

from support import cosine, population

DATA = population(spread=1.5)


def simulate(seed, lead):
    """Two systems that find the same speakers hard, and each some speakers of its own."""
    rng, own = np.random.default_rng(seed), np.repeat(np.arange(20), 15)
    left = np.r_[own, rng.integers(20, size=900)]
    right = np.r_[own, (left[300:] + rng.integers(1, 20, 900)) % 20]
    trials = Trials(left == right, left, 20 + right)
    common = np.where(left == right, 2 + 0.7 * rng.normal(size=20)[left], 0) + rng.normal(size=1200)
    a, b = (
        common + (left == right) * 0.4 * rng.normal(size=20)[left] + 0.3 * rng.normal(size=1200)
        for _ in range(2)
    )
    scores = {"a": a + lead * (left == right), "b": b}
    return from_scores(trials, scores, speakers={i: i % 20 for i in range(40)}).rows


@pytest.mark.slow
def test_the_paired_test_holds_its_level():
    gaps = [difference(*simulate(seed, 0), resamples=100) for seed in range(200)]
    assert 0.005 <= np.mean([gap.p_value < 0.05 for gap in gaps]) <= 0.07
    assert all((g.p_value < 0.05) == (g.interval[0] > 0 or g.interval[1] < 0) for g in gaps)


def test_the_paired_test_sees_what_overlapping_intervals_hide():
    a, b = simulate(0, 0.7)
    gap, reverse = difference(a, b), difference(b, a)
    assert b.intervals.eer[0] < a.intervals.eer[1]
    assert gap.interval[0] < gap.eer == a.eer - b.eer < gap.interval[1] < 0
    assert (reverse.eer, reverse.p_value, difference(a, a).p_value) == (-gap.eer, gap.p_value, 1)
    with pytest.raises(roe.RoeError, match="same trials"):
        difference(a, simulate(1, 0)[0])


def test_as_norm_is_wespeakers_for_the_baseline_and_for_a_scheme(monkeypatch):
    monkeypatch.setattr(normalisation, "BLOCK_SCORES", 9000)
    scheme, (key,), cohort = roe.DenseRoE(), experiment_keys(0, 1), population(seed=8)
    options = {"cohort": cohort, "cohort_top": 40, "n_keys": 1, "scenarios": ["stolen", "per-user"]}
    *rows, per_user = roe.evaluate(DATA, scheme, **options)
    x, c = DATA.embeddings, cohort.embeddings
    e, p = (ids.astype(int) for ids in (per_user.trials.enroll, per_user.trials.probe))
    grids = (
        lambda a, b: cosine(a[:, None], b),
        lambda a, b: scheme.score_all(scheme.hash(a, key), b, key),
    )
    for row, grid in zip(rows, grids, strict=True):
        tops = np.sort(grid(x, c))[e, -40:], np.sort(grid(c, x).T)[p, -40:]
        expected = sum((grid(x, x)[e, p] - top.mean(1)) / top.std(1) for top in tops) / 2
        np.testing.assert_allclose(row.scores[0], expected, atol=1e-5)
    assert per_user.mated.mean() == pytest.approx(rows[1].mated.mean(), abs=0.1)


@pytest.mark.parametrize("n_enroll", [1, 2])
def test_scores_go_out_and_come_back_as_another_systems_row(n_enroll, tmp_path):
    data = Embeddings(DATA.embeddings, [f"my file {i}" for i in DATA.ids], DATA.speakers)
    trials = make_trials(data, n_enroll=n_enroll, max_non_mated=3000)
    result = roe.evaluate(data, roe.BioHash(), trials, n_keys=1, p_target=0.2)
    result["BioHash"].write_scores(path := tmp_path / "scores")
    path.write_text("".join(sorted(path.read_text().splitlines(keepends=True))))
    other = from_scores(trials, {"PLDA": read_scores(path, trials)}, p_target=0.2)
    both = compare({"": result, "Theirs": other})
    np.testing.assert_array_equal(both["Theirs: PLDA"].scores, both["BioHash"].scores)
    row = other["PLDA"]
    assert row.min_dcf == metrics.min_dcf(row.mated, row.non_mated, p_target=0.2)
    assert row.intervals.min_dcf[0] < row.min_dcf < row.intervals.min_dcf[1]
    assert difference(result["BioHash"], row).p_value == 1
