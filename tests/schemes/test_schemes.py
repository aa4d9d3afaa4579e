import dataclasses

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

import roe
from roe.schemes import search as _search

from support import KEY, SCHEMES, Signs, each_scheme, normal, population


class Nearness(roe.RoE):
    def match(self, a, b):
        return -np.abs(a.astype(int) - b).mean(axis=-1)


class Doubled(roe.DenseRoE):
    def match_probe(self, codes, probes):
        return 2 * super().match_probe(codes, probes)


@pytest.mark.parametrize("scheme", [*SCHEMES, Signs(), Nearness(k=8), Doubled()], ids=repr)
def test_all_pairs_agree_with_pair_by_pair(scheme):
    x, y = normal(35, 40), normal(141, 40, seed=1)
    a, b = scheme.hash(x, KEY), scheme.hash(y, KEY)
    np.testing.assert_array_equal(a, scheme.hash_with(x, scheme.parameters(KEY, 40)))
    np.testing.assert_allclose(scheme.match_all(a, b), scheme.match(a[:, None], b), atol=1e-12)
    expected = [scheme.score(codes, y, KEY) for codes in a]
    np.testing.assert_allclose(scheme.score_all(a, y, KEY), expected, atol=1e-12)


def test_scores_do_not_depend_on_the_block():
    scheme, y = roe.DenseRoE(), normal(20_000, 16)
    codes = scheme.hash(y[::-1], KEY)
    assert scheme.score(codes, y, KEY)[-1] == scheme.score(codes[-1], y[-1], KEY)


@each_scheme
def test_schemes_are_frozen_values_whose_codes_follow_the_key(scheme):
    assert {scheme: 1}[dataclasses.replace(scheme)] == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        scheme.m = 4
    x = normal(40)
    assert scheme.match(scheme.hash(x, KEY), scheme.hash(x, KEY.derive("other"))) < 0.75


def test_the_tolerance_is_not_part_of_the_hash():
    x = normal(256)
    np.testing.assert_array_equal(roe.RoE(t=9).hash(x, KEY), roe.roe_hash(x, KEY))


@pytest.mark.parametrize(
    "scheme", [roe.DenseRoE(), roe.DenseRoE(k=4), roe.WTA(8, 4), Signs()], ids=repr
)
@pytest.mark.parametrize("n_probes", [3, 300])
def test_search_finds_exactly_the_best(scheme, n_probes, monkeypatch):
    monkeypatch.setattr(_search, "BLOCK_SCORES", 2**14)
    x = 2 + normal(3000, 32)  # crowded: every cosine is high, and many are close
    codes, y = scheme.hash(x, KEY), 2 + normal(n_probes, 32, seed=1)
    scores = scheme.score_all(codes, y, KEY).T
    hits = roe.search(scheme, codes, y, KEY, n=7)
    np.testing.assert_array_equal(hits.indices, np.argsort(-scores, kind="stable")[:, :7])
    np.testing.assert_allclose(hits.scores, np.take_along_axis(scores, hits.indices, 1))


def test_search_maps_a_file(tmp_path):
    x, scheme, path = normal(6, 32), roe.DenseRoE(), tmp_path / "gallery.npy"
    np.save(path, scheme.hash(x, KEY))
    hits = roe.search(scheme, path, x[4], KEY)
    assert (hits.indices[0], hits.indices.shape) == (4, (6,))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(roe.RoeError, match="gallery.npy"):
        roe.search(scheme, path, x[4], KEY)


@pytest.mark.parametrize("reduction", [PCA(16), LinearDiscriminantAnalysis(n_components=16)])
def test_the_transformer_clones_and_follows_a_reduction(reduction):
    data, scheme = population(), roe.RoE(k=8)
    pipeline = clone(make_pipeline(reduction, roe.HashTransformer(scheme, KEY)))
    codes = pipeline.fit(data.embeddings, data.speakers).transform(data.embeddings)
    np.testing.assert_array_equal(codes, scheme.hash(pipeline[0].transform(data.embeddings), KEY))


class AsCodes(roe.DenseRoE):
    probe_with = roe.Scheme.probe_with
    match_probe = roe.Scheme.match_probe


class Shifted(AsCodes):
    def hash_with(self, x, parameters):
        return super().hash_with(x + 1, parameters)


class Equal(AsCodes):
    def match(self, a, b):
        return np.mean(a == b, axis=-1)


@pytest.mark.parametrize("scheme", [Shifted(), Equal()], ids=repr)
def test_a_subclass_of_dense_roe_that_hashes_its_probes_scores_with_its_own_methods(scheme):
    x = normal(3, 40)
    codes = scheme.hash(x, KEY)
    np.testing.assert_allclose(scheme.score(codes, x, KEY), 1)
    np.testing.assert_allclose(scheme.score_all(codes, x, KEY), scheme.match(codes[:, None], codes))


def test_an_own_hash_gets_a_float32_copy_and_may_return_a_tensor():
    class Careless(roe.Scheme):
        def hash_with(self, x, _):
            assert x.dtype == np.float32
            x *= -1
            return torch.from_numpy(x > 0)

    for x in (normal(4, 9), normal(4, 9).astype(np.float16)):
        expected = x < 0
        codes = Careless().hash(x, KEY)
        assert isinstance(codes, np.ndarray)
        assert codes.tolist() == expected.tolist() == (x < 0).tolist()
