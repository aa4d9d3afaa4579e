"""Each hash against a plain loop, on values with ties, zeros and both signs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import roe

from support import KEY, normal, plain

SECRET = KEY.to_bytes()
values = st.sampled_from([0.0, -0.0, 1.0, -1.0, 0.5, 3.0]) | st.integers(-999, 999).map(
    (0.01).__mul__
)
embeddings = st.lists(values, min_size=2, max_size=70).filter(lambda x: len(set(x)) > 1)


def documented_windows(family, dim, m, k, p):
    label = f"{family}/dim={dim}/m={m}/k={k}/p={p}"
    order = np.reshape(
        plain.permutations(SECRET, f"{label}/permutations", m * p, dim, k), (m, p, k)
    )
    return order, np.ravel(plain.permutations(SECRET, f"{label}/positions", m, k, 1))


@given(embeddings, st.integers(1, 9), st.integers(1, 3), st.data())
def test_window_hashes(x, m, p, data):
    dim, k = len(x), data.draw(st.integers(2, len(x)))
    expected = plain.roe_hash(x, *documented_windows("roe", dim, m, k, p))
    assert roe.roe_hash(x, KEY, m, k, p).tolist() == expected
    expected = plain.argmax_hash(x, documented_windows("wta", dim, m, k, 1)[0])
    assert roe.wta_hash(x, KEY, m, k).tolist() == expected
    expected = plain.argmax_hash(x, documented_windows("iom", dim, m, k, p + 1)[0])
    assert roe.iom_hash(x, KEY, m, k, p + 1).tolist() == expected


@pytest.mark.parametrize(("dim", "k"), [(256, 128), (256, 8), (256, 255), (256, 256), (1300, 300)])
def test_window_hashes_in_batches_with_many_ties(dim, k):
    x = np.maximum(normal(67, dim), 0).round(1)
    for scheme in (roe.RoE(5, k), roe.WTA(5, k), roe.IoM(5, k)):
        keyed = scheme.parameters(KEY, dim)
        if keyed.positions is None:
            expected = [plain.argmax_hash(row, keyed.permutations) for row in x]
        else:
            expected = [plain.roe_hash(row, keyed.permutations, keyed.positions) for row in x]
        assert scheme.hash(x, KEY).tolist() == expected


@given(embeddings, st.integers(2, 8), st.integers(1, 12))
def test_dense_roe(x, k, each):
    m = k * each
    n, label = 2 ** int(np.ceil(np.log2(max(len(x), m)))), f"dense-roe/dim={len(x)}/m={m}/k={k}"
    stream = plain.shake(n, "stream", SECRET, f"{label}/signs")
    signs = np.reshape([1 - 2 * (stream[i // 8] >> 7 - i % 8 & 1) for i in range(3 * n)], (3, n))
    (permutation,) = plain.permutations(SECRET, f"{label}/permutation", 1, m, m)
    assert roe.dense_roe_hash(x, KEY, m, k).tolist() == plain.dense_hash(x, signs, permutation, k)


@pytest.mark.parametrize(("dim", "m"), [(3, 256), (192, 256), (256, 256), (257, 512)])
def test_dense_roe_default_length(dim, m):
    assert roe.dense_roe_hash(normal(dim), KEY).shape == (m,)


def test_dense_codes_are_uniform_under_fresh_keys_even_with_ties():
    firsts = [roe.dense_roe_hash([1, 0, 0, 0], roe.Key.from_seed(i), 8, 8)[0] for i in range(4000)]
    assert stats.chisquare(np.bincount(firsts)).pvalue > 0.001


def test_projection_hashes():
    x, grp, biohash = normal(20, 24), roe.GRPIoM(m=10, k=5), roe.BioHash(m=16)
    directions = grp.parameters(KEY, 24)
    words = np.frombuffer(KEY.stream("grp-iom/dim=24/m=10/k=5/directions", 2400), "<u2")
    np.testing.assert_allclose(directions.ravel(), stats.norm.ppf((words + 0.5) / 2**16), atol=1e-5)
    expected = [[np.argmax([row @ d for d in group]) for group in directions] for row in x]
    assert grp.hash(x, KEY).tolist() == expected
    basis = biohash.parameters(KEY, 24)
    np.testing.assert_allclose(basis @ basis.T, np.eye(16), atol=1e-12)
    assert biohash.hash(x, KEY).tolist() == [[int(row @ d > 0) for d in basis] for row in x]
