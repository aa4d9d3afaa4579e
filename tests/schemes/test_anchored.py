"""Anchored RoE is the paper's hash after a common part, is accurate, and is no harder to invert."""

import numpy as np
import pytest
from scipy.linalg import hadamard

import roe

from support import KEY, cosine, normal


def test_it_follows_its_definition():
    scheme, x = roe.AnchoredRoE(), normal(5, 192)
    rotation, windows = scheme.parameters(KEY, 192)
    z = np.pad(x / np.linalg.norm(x, axis=1, keepdims=True), ((0, 0), (0, 64)))
    for signs in rotation.signs:
        z = (z * signs) @ hadamard(256) / 16
    anchored = z[:, rotation.permutation] + (750 + np.linspace(-43, 43, 256)) / 16
    assert np.mean(scheme.hash(x, KEY) == roe.RoE().hash_with(anchored, windows)) > 0.999


@pytest.mark.parametrize("encoder", ["campp", "ge2e"])
def test_it_is_near_the_cosine_at_the_papers_setting(encoder):
    data = roe.datasets.builtin(encoder)
    plain, anchored = roe.evaluate(data, roe.AnchoredRoE())
    assert anchored.eer <= 1.4 * plain.eer
    point = roe.calibrate(data, roe.AnchoredRoE())
    codes = roe.AnchoredRoE().hash(data.embeddings, KEY)
    one_value = roe.AnchoredRoE().score_all(codes, np.eye(data.embeddings.shape[1]), KEY)
    assert np.mean(one_value >= point.threshold) < 0.001


@pytest.mark.parametrize("scheme", [roe.AnchoredRoE(), roe.AnchoredRoE(k=32, p=1)], ids=repr)
@pytest.mark.parametrize("encoder", ["campp", "ge2e"])
def test_its_key_gives_the_voice_back(encoder, scheme):
    x = roe.datasets.builtin(encoder).embeddings
    found = roe.privacy.invert(scheme, scheme.hash(x[:8], KEY), KEY, x.shape[1], prior=x[8:])
    assert np.median(cosine(found, x[:8])) > (0.96 if scheme.k == 128 else 0.75)
