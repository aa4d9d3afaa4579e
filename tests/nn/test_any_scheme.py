"""Schemes without a stand-in of their own train with the cosine's gradient, or with a surrogate."""

import numpy as np
import pytest
import torch

import roe

from support import KEY, Signs, cosine, normal, population
from support.custom_schemes import ReliableBits

SCHEMES = [roe.BioHash(), roe.GRPIoM(), roe.IMM(), roe.MLPHash(), Signs(), ReliableBits()]
SCHEMES += [type("Sub", (roe.RoE,), {})(k=8), roe.fit(roe.BioHash(), population())]
X = normal(5, 64)
each_scheme = pytest.mark.parametrize("scheme", SCHEMES, ids=repr)


def soft_signs(x, y, matrix):
    a, b = (torch.tanh(one @ x.new_tensor(matrix) / 500) for one in (x, y))
    return (a * b).mean(dim=-1)


@each_scheme
def test_scores_are_exact_and_the_gradient_is_the_cosines(scheme):
    layer, x = roe.nn.Hash(scheme, KEY, 64), torch.tensor(X, requires_grad=True)
    codes = scheme.hash(X, KEY)
    assert np.array_equal(layer(x), codes)
    scores = layer.score_all(x[:2], x)
    assert np.array_equal(scores.detach(), np.float32(scheme.score_all(codes[:2], X, KEY)))
    torch.testing.assert_close(layer.score(x[:2, None], x), scores)
    assert layer.score(x[0], x[1]).shape == ()
    plain = torch.cosine_similarity(x[:2, None], x, dim=-1)
    torch.testing.assert_close(*(torch.autograd.grad(one.sum(), x)[0] for one in (scores, plain)))


@each_scheme
def test_training_raises_the_exact_score(scheme):
    x, y = torch.tensor(X[0], requires_grad=True), torch.tensor(X[1])
    layer, optimiser = roe.nn.Hash(scheme, KEY, 64), torch.optim.Adam([x], lr=0.05)
    before = layer.score(x, y).item()
    for _ in range(60):
        optimiser.zero_grad()
        (-layer.score(x, y)).backward()
        optimiser.step()
    assert layer.score(x, y).item() > before + 0.15


def test_a_surrogate_gives_the_gradient_and_never_the_score():
    x = torch.tensor(X, requires_grad=True)
    scores = roe.nn.Hash(Signs(), KEY, 64, surrogate=soft_signs).score_all(x[:2], x)
    assert torch.equal(scores, roe.nn.Hash(Signs(), KEY, 64).score_all(x[:2], x))
    own = soft_signs(x[:2, None], x, Signs().parameters(KEY, 64))
    torch.testing.assert_close(*(torch.autograd.grad(one.sum(), x)[0] for one in (scores, own)))


def test_a_surrogate_replaces_a_built_in_stand_in():
    x, y = torch.tensor(X[0], requires_grad=True), torch.tensor(X[1])
    roe.nn.Hash(roe.RoE(k=8), KEY, 64, lambda x, y, _: (x * y).sum(-1)).score(x, y).backward()
    assert cosine(x.grad, y) == pytest.approx(1)


@pytest.mark.parametrize("surrogate", [None, lambda x, y, _: (x.tanh() * y.tanh()).sum(-1)])
def test_an_overflow_gives_nan_scores_and_a_nan_gradient(surrogate):
    x = torch.tensor(X[:3])
    x[1, 5] = torch.inf
    scores = roe.nn.Hash(Signs(), KEY, 64, surrogate).score_all(x.requires_grad_(), x)
    assert scores.isnan().tolist() == [[False, True, False], [True] * 3, [False, True, False]]
    assert torch.autograd.grad(scores.sum(), x)[0][1].isnan().any()


@pytest.mark.parametrize("surrogate", [lambda x, y, _: (x * y).sum(), lambda *_: 1.0, "tanh"])
def test_a_bad_surrogate_is_refused(surrogate):
    with pytest.raises(roe.RoeError, match="surrogate must"):
        roe.nn.Hash(Signs(), KEY, 64, surrogate).score_all(torch.tensor(X), torch.tensor(X))


def test_a_surrogate_without_a_gradient_is_refused_in_training():
    layer = roe.nn.Hash(roe.BioHash(), KEY, 8, lambda x, y, _: (x * y > 0).float().mean(-1))
    x = torch.arange(16.0).reshape(2, 8).requires_grad_()
    with pytest.raises(roe.RoeError, match="no gradient"):
        layer.score(x, x)
    with torch.no_grad():
        assert layer.score(x, x).tolist() == [1, 1]


def test_a_scheme_that_is_a_torch_module_is_not_trained_with_the_layer():
    class Dropping(roe.Scheme, torch.nn.Module):
        def hash_with(self, x, parameters):
            return x > 0

    scheme = Dropping().eval()
    layer = roe.nn.Hash(scheme, KEY, 8).train()
    assert layer.scheme is scheme
    assert not scheme.training
