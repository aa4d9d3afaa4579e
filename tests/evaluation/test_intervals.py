"""Intervals cover, and are only given where the speakers are known."""

import numpy as np
import pytest
from benchmarks import coverage

import roe
from roe.datasets import Embeddings, Trials, make_trials
from roe.evaluation import difference, from_scores

from support import normal, population


@pytest.mark.parametrize("design", [[8] * 10, [8] * 2 + [3] * 12], ids=["balanced", "unbalanced"])
@pytest.mark.slow
def test_intervals_cover_with_few_real_speakers(design):
    found = coverage.simulate(roe.datasets.builtin("campp"), design, runs=30)
    assert found.pop("Rejected") <= 0.07
    assert found.pop("EER high") < 0.25
    assert min(found.values()) >= 0.9


def test_no_observed_error_is_no_proof_of_none():
    data = population(spread=0.1)
    row, point = roe.evaluate(data, []).baseline, roe.calibrate(data)
    rates = point.rates(population(speakers=5, each=2, spread=0.1, seed=3))
    assert row.eer == row.min_dcf == 1 - row.tmr == point.fnmr == rates.fmr == 0
    assert min(row.intervals.eer[1], row.intervals.min_dcf[1], 1 - row.intervals.tmr[0]) > 0.25 / 30
    assert point.fnmr_interval == (0, pytest.approx(1 / 30))
    assert rates.fmr_interval[1] > 3 / 40  # the rule of three, for 40 different pairs


def test_a_sparse_list_needs_its_speakers():
    data = population(speakers=40, each=30, spread=1.5)
    known = make_trials(data, max_mated=300, max_non_mated=2000)
    bare, scores = (
        Trials(known.labels, known.enroll, known.probe),
        {"a": known.labels + normal(2300)},
    )
    unknown = from_scores(bare, scores)
    assert np.isnan(unknown["a"].intervals.eer).all()
    assert "speakers=" in str(unknown)
    assert np.isnan(
        roe.evaluate(Embeddings(data.embeddings), [], bare).baseline.intervals.eer
    ).all()
    with pytest.raises(roe.RoeError, match="speakers="):
        difference(unknown["a"], unknown["a"])
    speakers = dict(zip(data.ids, data.speakers, strict=True))
    expected = from_scores(known, scores)["a"].intervals
    assert from_scores(bare, scores, speakers=speakers)["a"].intervals == expected
    assert (
        from_scores(roe.evaluate(data, [], bare).baseline.trials, scores)["a"].intervals == expected
    )
    with pytest.raises(roe.RoeError, match="speakers lacks"):
        from_scores(bare, scores, speakers={"0": "a"})
    with pytest.raises(roe.RoeError, match="different speakers"):
        from_scores(bare, scores, speakers={name: name for name in data.ids})


def test_accept_or_reject_gets_its_attainable_rates():
    trials = make_trials(population())
    cosines = trials.labels + 0.3 * normal(len(trials))
    decisions = cosines > 0.8
    scores = {
        "decision": decisions,
        "zero if rejected": cosines * decisions,
        "fine": cosines.round(1),
    }
    result = from_scores(trials, scores)
    for row, given in zip(result, scores.values(), strict=True):
        assert row.eer == roe.metrics.eer(given[trials.labels], given[~trials.labels])
        assert row.intervals.eer[0] < row.eer < row.intervals.eer[1]
    first, second = (note for note in result.notes if "scores tie" in note)
    rates = decisions[~trials.labels].mean(), 1 - decisions[trials.labels].mean()
    assert [note.split(":")[0] for note in (first, second)] == ["decision", "zero if rejected"]
    assert f"{100 * rates[0]:.2f} / {100 * rates[1]:.2f} %" in first
    assert result.to_latex(columns=["Scheme", "EER"]).count("toprule") == 1
    assert from_scores(trials, {"perfect": trials.labels})["perfect"].eer == 0
    gap = difference(result["decision"], result["fine"])
    assert gap.interval[0] < result["decision"].eer - result["fine"].eer < gap.interval[1]


def test_the_eer_of_decisions_is_within_its_interval_for_few_speakers():
    rng = np.random.default_rng(0)
    owners, pairs = np.repeat(np.arange(10), 20), np.repeat(np.argwhere(1 - np.eye(10)), 20, axis=0)
    truth = 0.08 / (1 + 0.08)  # a tenth of the speakers fail 80 % of the time; no impostor passes
    held = []
    for _ in range(100):
        mated = rng.random(200) >= 0.8 * (rng.random(10) < 0.1)[owners]
        low, high = roe.metrics.confidence_intervals(mated, np.zeros(1800), owners, pairs).eer
        held.append(low <= truth <= high)
    assert np.mean(held) >= 0.95
