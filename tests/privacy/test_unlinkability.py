import numpy as np
import pytest

import roe
from roe.privacy import link_without_keys, unlinkability

from support import KEY, normal


def test_identical_distributions_sit_at_the_floor():
    found = [unlinkability(normal(5000, seed=i), normal(9000, seed=99 + i)) for i in range(30)]
    assert not any(one.linkable for one in found)
    assert found[0].noise_floor < 0.025
    assert np.mean([one.d_sys for one in found]) == pytest.approx(found[0].noise_floor, rel=0.15)


def test_unit_normals_one_apart():
    found = unlinkability(1 + normal(100_000), normal(100_000, seed=1))
    assert found.d_sys == pytest.approx(0.2935, abs=0.006)  # ∫ φ(s − 1) tanh((s − ½) / 2) from ½
    assert found.max_leakage == pytest.approx(np.log2(2 * 0.69146), abs=0.005)  # 2 Φ(1/2)


@pytest.mark.parametrize("mated", [[20.0], 20 + normal(37), -20 + normal(5000), [0.99, 1] * 900])
def test_disjoint_distributions(mated):
    found = unlinkability(mated, np.clip(normal(3001), -5, 0.98))
    assert (found.d_sys, found.max_leakage, found.overlap) == pytest.approx((1, 1, 0))


def test_discrete_scores_get_a_bin_each_and_omega_counts():
    mated, non_mated = [0] * 100 + [1e-9] * 300, [0] * 300 + [1e-9] * 100
    assert unlinkability(mated, non_mated).d.tolist() == [0, 0.5]
    assert unlinkability(mated, non_mated).d_sys == 0.375
    assert unlinkability(mated, non_mated, omega=1 / 3).d_sys == 0
    assert unlinkability([1] * 50, [1] * 70).d_sys == 0


@pytest.mark.parametrize(
    ("scheme", "leaks"), [(roe.DenseRoE(), False), (roe.RoE(), True)], ids=repr
)
@pytest.mark.slow
def test_enrolled_templates_of_tied_embeddings(scheme, leaks):
    data, rows = roe.datasets.builtin(), np.tile(np.arange(416), 4)
    codes = [roe.enroll(x, KEY, scheme, context="a").codes for x in data.embeddings[rows]]
    links = link_without_keys(scheme, codes, data.speakers[rows], data.groups[rows])
    assert links["Histogram distance"].linkable == leaks
    assert any(one.linkable for one in links.values()) == leaks


def test_the_authors_figure_has_bins_of_equal_width_and_trapezoids():
    mated, non_mated = normal(600) + 1, normal(2000, seed=1)
    edges = np.histogram_bin_edges(np.float64([*mated, *non_mated]), 60)
    p, q = (np.histogram(scores, edges, density=True)[0] for scores in (mated, non_mated))
    d = np.where(p > q, (p - q) / np.maximum(p + q, 1e-30), 0)
    expected = np.trapezoid(d * p, (edges[1:] + edges[:-1]) / 2)
    assert unlinkability(mated, non_mated).authors_d_sys == pytest.approx(expected)
    found = [unlinkability(normal(2000, seed=i), normal(6000, seed=99 + i)) for i in range(30)]
    assert np.mean([one.authors_d_sys for one in found]) == pytest.approx(
        found[0].authors_floor, 0.15
    )
    assert found[0].authors_floor > 1.3 * found[0].noise_floor


@pytest.mark.parametrize("count", [24, 60, 200, 600, 2000])
@pytest.mark.parametrize("spread", [0, 0.1, 1])
def test_the_authors_figure_is_right_or_absent_where_scores_are_apart(count, spread):
    found = unlinkability(20 + spread * normal(count), normal(5000, seed=1))
    if count >= 600 and spread == 1:
        assert found.authors_d_sys > 0.98
    assert found.authors_d_sys > 0.98 or np.isnan([found.authors_d_sys, found.authors_floor]).all()
