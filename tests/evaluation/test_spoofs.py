"""Spoofed trials are a third kind, which no bona fide figure counts."""

import numpy as np
import pytest

import roe
from roe.datasets import Embeddings, Trials, read_scores, read_trials
from roe.evaluation import difference, from_scores
from roe.metrics import eer, min_a_dcf

from support import SHARED, needs_shared, normal, population

REAL = population(spread=1.5)
PLAIN = roe.datasets.make_trials(REAL)
FIGURES = ("eer", "tmr", "min_dcf", "d_prime", "min_cllr", "intervals")


def with_spoofs(labelled_as):
    """Return data and trials in which each recording's speaker is also imitated once."""
    fakes = REAL.embeddings + 2 * normal(*REAL.embeddings.shape, seed=9)
    names = np.char.add("fake", REAL.ids)
    data = Embeddings.concatenate([REAL, Embeddings(fakes, names, labelled_as)])
    victims = np.roll(REAL.ids.reshape(-1, 8), 4, axis=1).ravel()
    spoofed = np.arange(len(PLAIN) + len(REAL)) >= len(PLAIN)
    ends = np.r_[PLAIN.enroll, victims], np.r_[PLAIN.probe, names]
    return data, Trials(np.r_[PLAIN.labels, [0] * len(REAL)], *ends, spoofed=spoofed)


@pytest.mark.parametrize("labelled_as", [REAL.speakers, ["spoof"] * len(REAL)])
def test_spoofs_add_figures_and_change_no_other(labelled_as, tmp_path):
    data, trials = with_spoofs(labelled_as)
    options = {"scenarios": ["stolen", "per-user"], "n_keys": 1}
    result = roe.evaluate(data, roe.BioHash(), trials, **options)
    without = roe.evaluate(REAL, roe.BioHash(), PLAIN, **options)
    for row, plain in zip(result, without, strict=True):
        assert [getattr(row, name) for name in FIGURES] == [getattr(plain, n) for n in FIGURES]
        assert np.isnan([plain.spf_eer, plain.sasv_eer, plain.min_a_dcf]).all()
        mated, non_mated, spoofed = row.mated[0], row.non_mated[0], row.spoofed[0]
        assert row.spf_eer == eer(mated, spoofed)
        assert row.sasv_eer == eer(mated, [*non_mated, *spoofed])
        assert row.min_a_dcf == min_a_dcf(mated, non_mated, spoofed)
        threshold = roe.metrics.threshold_at_fmr(non_mated)
        assert row.spoofs_accepted == np.mean(spoofed >= threshold)
    stolen, own = result.rows[1:]
    assert own.spf_eer == pytest.approx(stolen.spf_eer, abs=0.08)  # a spoof has the victim's key
    assert difference(stolen, without.baseline) == difference(*without.rows[1::-1])
    groups = {speaker: int(speaker) % 2 for speaker in REAL.speakers}
    assert result.by(groups).tables[0].rows == without.by(groups).tables[0].rows
    assert "SPF-EER" in str(result)
    assert "SPF-EER" not in str(without)
    result.save(tmp_path / "r")
    assert roe.evaluation.load(tmp_path / "r").to_json() == result.to_json()


def test_the_a_dcf_is_the_least_cost_of_a_threshold_that_splits_no_tie():
    kinds = [np.round(normal(300, seed=i) + shift) for i, shift in enumerate((2, 0, 1))]
    costs = [
        0.9 * np.mean(kinds[0] < t) + 0.5 * np.mean(kinds[1] >= t) + np.mean(kinds[2] >= t)
        for t in np.arange(-9, 9)
    ]
    assert min_a_dcf(*kinds, (0.9, 0.05, 0.05), (1, 10, 20)) == pytest.approx(min(costs) / 0.9)
    assert min_a_dcf([1] * 5, [1] * 4, [1] * 3) == 1
    assert min_a_dcf([2], [0], [1]) == 0
    for bad in ({"priors": (0.9, 0.2, 0.1)}, {"costs": (1, 1)}, {"costs": (0, 1, 1)}):
        with pytest.raises(roe.RoeError):
            min_a_dcf(*kinds, **bad)


def test_a_list_keeps_its_spoofs_when_asked(tmp_path):
    path = tmp_path / "trials.txt"
    path.write_text("a x bonafide target\na y bonafide nontarget\na z A01 spoof\nb z A01 spoof\n")
    trials = read_trials(path, spoofs=True)
    assert repr(trials) == "Trials(1 mated, 1 non-mated, 2 spoofed)"
    assert trials.restricted_to([*"axyz"]).spoofed.tolist() == [False, False, True]
    assert trials.with_models({"a": ["1"], "b": ["2"]}).spoofed.sum() == 2
    assert trials.digest() != trials.replace(spoofed=np.zeros(4, bool)).digest()
    row = from_scores(trials, {"A": [3, 1, 2, 4]}, speakers={"a": 1, "y": 2}).rows[0]
    assert (row.eer, row.spf_eer) == (0, 0.5)
    with pytest.warns(UserWarning, match="spoofs=True"):
        assert len(read_trials(path)) == 2
    path.write_text(path.read_text() + "a z bonafide nontarget\n")
    with pytest.raises(roe.RoeError, match="both bona fide and spoofed"):
        read_trials(path, spoofs=True)


@pytest.mark.parametrize("mask", [[1, 0], [0], [0, 2]])
def test_a_bad_mask_is_refused(mask):
    with pytest.raises(roe.RoeError, match="spoofed"):
        Trials([1, 0], ["a", "a"], ["x", "y"], spoofed=mask)


def test_spoofs_are_no_stand_in_for_non_mated_trials():
    with pytest.raises(roe.RoeError, match="needs mated and non-mated"):
        from_scores(Trials([1, 0], ["a", "a"], ["x", "y"], spoofed=[0, 1]), {"A": [1, 0]})


@needs_shared
def test_asvspoof_2019_gives_the_reference_figures():
    trials = read_trials(SHARED / "spoofing" / "dev-trials.txt", spoofs=True)
    scores = read_scores(SHARED / "spoofing" / "dev-scores.txt", trials)
    (row,) = from_scores(trials, {"ASV": scores})
    found = row.eer, row.spf_eer, row.sasv_eer, row.min_a_dcf, row.spoofs_accepted
    assert found == pytest.approx((0.01855, 0.20283, 0.17371, 0.33364, 0.2996), abs=1e-5)
