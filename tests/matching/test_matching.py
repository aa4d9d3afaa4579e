import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roe

from support import KEY, cosine, normal, plain


@given(
    st.sampled_from([2, 128, 256, 257, 65_536]),
    st.integers(1, 700),
    st.sampled_from([0, 2, 127, 254, 255, 300, 65_536]),
    st.integers(0, 99),
)
def test_soft_matching_is_its_definition(k, m, t, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(k, size=(3, m)), rng.integers(k, size=(5, m))
    a[0], b[0] = 0, k - 1  # the largest difference, where narrow sums would overflow
    expected = [[plain.soft_match(u, v, t) for v in b] for u in a]
    np.testing.assert_allclose(roe.soft_match(a[:, None], b, t), expected, atol=1e-12)
    grid = roe.RoE(m=1, k=k, t=t).match_all(a, b)
    np.testing.assert_array_equal(grid, roe.soft_match(b, a[:, None], t))


def test_unsigned_codes_do_not_wrap():
    assert roe.soft_match(np.uint8([0, 255]), np.uint8([255, 0])) == 0
    assert roe.soft_match(np.uint8([1, 200]), np.uint16([2, 456]), t=1) == 0.25


@given(st.sampled_from([2, 4, 16, 256]), st.integers(0, 99))
def test_rank_matching_is_its_definition(k, seed):
    x, scheme = normal(2, 50, seed=seed), roe.DenseRoE(k=k)
    a, b = scheme.hash(x, KEY)
    means_a, means_b = ([plain.bin_mean(c, k) for c in codes.tolist()] for codes in (a, b))
    assert roe.rank_match(a, b, k) == pytest.approx(cosine(means_a, means_b), abs=1e-9)
    assert roe.rank_match(a, a, k) == pytest.approx(1)
    keyed = scheme.parameters(KEY, 50)
    z = plain.rotate(x[1], keyed.signs)[keyed.permutation]
    assert scheme.score(a, x[1], KEY) == pytest.approx(cosine(means_a, z), abs=1e-9)


def test_dense_scores_estimate_the_cosine():
    x = normal(500, 192)
    y = x * np.linspace(0, 3, 500)[:, None] + normal(500, 192, seed=1)
    scores = roe.DenseRoE().score(roe.dense_roe_hash(x, KEY), y, KEY)
    assert np.abs(scores - cosine(x, y)).max() < 0.04


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: roe.soft_match([1, 2], [1, 2, 3]), "2 codes with 3"),
        (lambda: roe.soft_match([[1]] * 2, [[1]] * 3), "do not pair up"),
        (lambda: roe.soft_match([1], [1], t=-1), "t must be"),
        (lambda: roe.soft_match([0.5], [0.5]), "Hash embeddings"),
        (lambda: roe.soft_match([-1], [1]), "one is -1"),
        (lambda: roe.soft_match([], []), "shape"),
        (lambda: roe.rank_match(*roe.dense_roe_hash(normal(2, 9), KEY), k=16), "one is 255"),
        (lambda: roe.rank_match(*roe.dense_roe_hash(normal(2, 9), KEY, k=16), k=256), "k=16, not"),
    ],
)
def test_bad_codes_name_their_cause(call, cause):
    with pytest.raises(roe.RoeError, match=cause):
        call()
