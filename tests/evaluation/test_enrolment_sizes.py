"""Sizes of enrolment are compared on the same speakers and probes."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import roe
from roe.evaluation import difference

from support import SHARED, needs_shared, population

SCHEME = roe.DenseRoE()
FULL = population(speakers=12, each=12, spread=2)
# Speaker 0 has two recordings in each group, and speaker 1 has one group.
DATA = FULL[np.r_[4:8, 12:18, 24 : len(FULL)]]


@pytest.fixture(scope="module")
def result():
    return roe.evaluate(DATA, SCHEME, n_enroll=[5, 1, 2], n_keys=1)


def test_each_smaller_enrolment_lies_in_the_larger_with_the_same_probes(result):
    assert [row.n_enroll for row in result] == [1, 2, 5] * 2
    one, two, five = (result[SCHEME, size].trials for size in (1, 2, 5))
    assert np.array_equal(one.enroll, five.enroll[:, 0])
    assert np.array_equal(two.enroll, five.enroll[:, :2])
    assert np.array_equal(one.probe, five.probe)
    groups = FULL.groups
    enrolled, probes = five.enroll.astype(int), five.probe.astype(int)[:, None]
    assert (groups[enrolled] != groups[probes]).all()
    assert ((FULL.speakers[enrolled] == FULL.speakers[probes]) == five.labels[:, None]).all()


def test_a_score_is_that_of_an_enrolment_from_those_recordings(result):
    row = result[result.baseline.name, 2]
    x = FULL.embeddings / np.linalg.norm(FULL.embeddings, axis=1, keepdims=True)
    mean = x[row.trials.enroll[:50].astype(int)].mean(axis=1)
    expected = np.vecdot(mean, x[row.trials.probe[:50].astype(int)]) / np.linalg.norm(mean, axis=1)
    assert row.scores[0, :50] == pytest.approx(expected, abs=1e-5)


def test_who_is_left_out_is_named(result):
    assert "2 of 12 speakers are left out" in str(result)
    assert "further group: 0, 1." in str(result)
    for report in (result, result.grid(columns="n_enroll")):
        assert "tested on the 10 speakers" in report.to_latex().split("bottomrule")[1]
    assert not {"0", "1"} & set(result.baseline.trials.speakers)
    assert "left out" in str(roe.evaluate(DATA, [], roe.datasets.make_trials(DATA, n_enroll=5)))
    assert "left out" not in str(roe.evaluate(FULL, [], n_enroll=5))


def test_the_size_is_a_setting_like_any_other(result, tmp_path):
    eers = [100 * result[SCHEME, size].eer for size in (1, 2, 5)]
    assert result.grid(columns="n_enroll").tables[0].rows[1] == ["Dense RoE", *eers]
    baseline, line = result.plot_sweep("n_enroll").lines
    assert line.get_xydata().T.tolist() == [[1, 2, 5], eers]
    assert (baseline.get_color(), len(baseline.get_xdata())) == ("black", 3)
    assert len(result.plot_det().lines) == 6
    assert difference(result[SCHEME, 5], result[SCHEME, 1]).interval[1] < 0
    assert list(result.to_pandas().n_enroll) == [1, 2, 5] * 2
    result.save(tmp_path / "r")
    assert str(roe.evaluation.load(tmp_path / "r")) == str(result)
    with pytest.raises(roe.RoeError, match="several rows"):
        result[SCHEME]
    plt.close("all")


def test_one_recording_is_the_default():
    default, one = (roe.evaluate(DATA, [], **more).baseline for more in ({}, {"n_enroll": 1}))
    assert (default.eer, default.n_enroll) == (one.eer, 1)


def test_repeated_draws_do_not_pass_for_more_pairs():
    assert np.isnan(roe.evaluate(FULL[:48], [], n_enroll=[1, 2]).baseline.tmr)  # 864 pairs


@pytest.mark.parametrize("sizes", [[], 0, [1, 2.5], "12", [1, 7], np.array(0)])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(roe.RoeError, match="n_enroll"):
        roe.evaluate(DATA, [], n_enroll=sizes)


def test_sizes_do_not_go_with_given_trials():
    with pytest.raises(roe.RoeError, match="either"):
        roe.evaluate(DATA, [], roe.datasets.make_trials(DATA), n_enroll=[1, 2])


@needs_shared
@pytest.mark.slow
def test_five_recordings_beat_one_whatever_the_seed():
    data = roe.datasets.load_embeddings(SHARED / "embeddings" / "librispeech-campp.npz")
    eers = [[r.eer for r in roe.evaluate(data, [], n_enroll=[1, 5], seed=i)] for i in range(10)]
    one, five = np.transpose(eers)
    assert five.max() < one.min()


def test_a_scheme_in_rows_stands_for_all_its_sizes(result):
    (line,) = result.plot_sweep("n_enroll", rows=[SCHEME]).lines
    assert list(line.get_xdata()) == [1, 2, 5]
    assert len(result.plot_det(rows=[SCHEME, (result.baseline.name, 5)]).lines) == 4
    with pytest.raises(roe.RoeError, match="several rows"):
        result.differences(against=SCHEME)
    plt.close("all")


@pytest.mark.parametrize("rows", [[], 3])
def test_bad_rows_are_refused(result, rows):
    with pytest.raises(roe.RoeError, match="row"):
        result.plot_scores(rows=rows)


def test_a_line_over_sizes_keeps_the_name_that_its_scheme_was_given():
    result = roe.evaluate(FULL, {"Mine": roe.BioHash()}, n_enroll=[1, 2], n_keys=1)
    assert result.plot_sweep("n_enroll").lines[1].get_label() == "Mine"
    plt.close("all")


def test_a_note_says_that_the_counts_of_trials_include_repeats(result):
    assert "a trial can recur" in str(result)
    assert "recur" not in str(roe.evaluate(DATA, [], n_enroll=1))
