"""Many paired tests at once."""

import numpy as np
import pytest
from benchmarks.coverage import family_wise_error

import roe
from roe.evaluation import compare, difference, from_scores
from roe.evaluation.differences import holm

from support import population

DATA = population(spread=1.5)


@pytest.fixture(scope="module")
def result():
    return roe.evaluate(DATA, [roe.RoE(k=32), roe.DenseRoE(), roe.BioHash()], n_keys=2)


def test_holms_correction():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm(np.array([0.7, 0.6])).tolist() == [1, 1]


def test_each_line_is_the_paired_test_against_the_baseline(result):
    lines = result.differences().tables[0].records()
    for row, line in zip(result.rows[1:], lines, strict=True):
        gap = difference(row, result.baseline)
        assert (line["Scheme"], line["p"]) == (row.name, gap.p_value)
        assert (line["EER difference"], line["High"]) == (100 * gap.eer, 100 * gap.interval[1])
    assert lines[0]["Holm p"] == 3 * lines[0]["p"]
    assert (lines[0]["Finding"], lines[1]["Finding"]) == ("worse", "not significant")
    assert r"{\times}10^{-" in result.differences().to_latex()


def test_another_row_can_be_the_reference(result):
    for against in (roe.RoE(k=32), result.rows[1], result.rows[1].name):
        assert [line["Finding"] for line in result.differences(against).tables[0]] == ["better"] * 3


def test_each_row_meets_its_own_baseline(result):
    sizes = roe.evaluate(DATA, roe.DenseRoE(), n_enroll=[1, 3], n_keys=1).differences()
    assert [line["Against"][-1] for line in sizes.tables[0]] == ["1", "1", "3"]
    other = roe.evaluate(population(speakers=20), roe.BioHash(), n_keys=1)
    both = compare({"A": result, "B": other}).differences()
    assert [line["Against"][0] for line in both.tables[0]] == [*"AAAB"]
    assert both.notes == ["B: Unprotected cosine is left out, because it has other trials."]


def test_a_test_needs_something_to_compare_with(result):
    with pytest.raises(roe.RoeError, match="two rows"):
        roe.evaluate(DATA, []).differences()
    with pytest.raises(roe.RoeError, match="against="):
        from_scores(result.baseline.trials, {"A": result.baseline.scores[0]}).differences()


@pytest.mark.slow
def test_the_chance_of_any_false_finding_is_held():
    uncorrected, corrected = family_wise_error(roe.datasets.builtin("campp"), [8] * 20, runs=100)
    assert corrected < 0.1 < uncorrected  # 5 %, with two standard errors


def test_a_larger_enrolment_meets_the_smallest_of_its_own_source(result):
    sizes = roe.evaluate(population(speakers=8), [], n_enroll=[1, 2])
    *_, line = compare({"A": result, "B": sizes}).differences().tables[0]
    assert line["Scheme"] == "B: Unprotected cosine, n_enroll=2"
    assert line["Against"] == "B: Unprotected cosine, n_enroll=1"
