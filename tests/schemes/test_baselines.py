"""IMM and MLP-Hash against their definitions, written plainly."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.linalg import hadamard
from threadpoolctl import threadpool_limits

import roe
from roe.hashing.expansion import gaussians
from roe.hashing.projections import _blas, orthonormal_rows
from roe.keys import as_normal

from support import KEY, normal

X = normal(7, 20)


def test_imm_stores_the_positions_of_the_largest_and_the_smallest():
    scheme = roe.IMM(m=9, k=5)
    choices = scheme.parameters(KEY, 20)
    assert [len(set(row)) for row in choices.tolist()] == [5] * 9
    values = (np.pad(X, ((0, 0), (0, 12))) @ hadamard(32, float))[:, choices]
    codes = scheme.hash(X, KEY)
    np.testing.assert_array_equal(codes, np.hstack([values.argmax(-1), values.argmin(-1)]))
    assert scheme.match(codes[0], codes[1]) == pytest.approx(np.mean(codes[0] == codes[1]))
    with pytest.raises(roe.RoeError, match="k=64 is past the limit of 32"):
        roe.IMM(k=64).hash(X, KEY)


def test_mlp_hash_is_four_orthonormal_layers():
    values = X
    for number, shape in enumerate([(20, 40), (40, 40), (40, 40), (20, 40)]):
        stream = KEY.stream(f"mlp-hash/dim=20/layer={number}", 2 * shape[0] * shape[1])
        rows = []
        for row in as_normal(stream).reshape(shape):
            rest = row - sum((row @ other) * other for other in rows)
            rows.append(rest / np.linalg.norm(rest))
        values = np.maximum(values @ (np.transpose(rows) if number == 3 else rows), 0)
    np.testing.assert_array_equal(roe.MLPHash().hash(X, KEY), values > values.mean(1)[:, None])


@pytest.mark.parametrize(("count", "length"), [(1, 2), (2, 2), (31, 33), (192, 384), (384, 384)])
def test_orthonormal_rows_are_those_of_numpys_qr(count, length):
    q, r = np.linalg.qr(gaussians(KEY, "rows", count * length).reshape(count, length).T)
    expected = (q * np.sign(np.diag(r))).T
    np.testing.assert_allclose(orthonormal_rows(KEY, "rows", count, length), expected, atol=1e-8)


def test_key_expansion_runs_on_one_thread_and_restores_the_limit(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in _blas().info()}

    seen, factor = [], np.linalg.cholesky
    monkeypatch.setattr(np.linalg, "cholesky", lambda a: (seen.extend(threads()), factor(a))[1])
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threads()
        roe.BioHash().parameters(KEY, 64)
        assert set(seen) == {1}
        list(pool.map(lambda dim: roe.BioHash().parameters(KEY, dim), [64] * 40))
        assert threads() == before
