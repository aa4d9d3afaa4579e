"""The layers give each scheme's own codes and scores, and gradients that lead the right way."""

import numpy as np
import pytest
import torch

import roe

from support import KEY, cosine, normal, population

SCHEMES = [roe.RoE(), roe.RoE(64, 8, 3, 1), roe.WTA(), roe.WTA(64, 8, 2), roe.IoM(), roe.DenseRoE()]
SCHEMES += [roe.DenseRoE(64, 4), roe.AnchoredRoE(), roe.AnchoredRoE(64, 300, 1, 0)]
each_scheme = pytest.mark.parametrize("scheme", SCHEMES, ids=repr)


@each_scheme
@pytest.mark.parametrize("encoder", ["campp", "ge2e"])
def test_codes_and_scores_are_the_schemes(scheme, encoder):
    x = roe.datasets.builtin(encoder).embeddings[:20]
    layer, tensor = roe.nn.Hash(scheme, KEY, x.shape[1]), torch.tensor(x, requires_grad=True)
    codes, expected = layer(tensor), scheme.hash(x, KEY)
    assert codes.dtype == torch.int64
    assert np.mean(codes.numpy() == expected) > (
        0.999 if type(scheme) is roe.AnchoredRoE else 1 - 1e-9
    )
    scores = layer.score_all(tensor[:7], tensor)
    np.testing.assert_allclose(scores.detach(), scheme.score_all(expected[:7], x, KEY), atol=2e-3)
    torch.testing.assert_close(layer.score(tensor[:7, None], tensor), scores)
    assert layer.score(tensor[0], tensor[1]).shape == ()
    first, second = (
        torch.autograd.grad(one.sum(), tensor)[0]
        for one in (scores, layer.score(tensor[:7, None], tensor))
    )
    assert cosine(first.flatten(), second.flatten()) > 0.999


@each_scheme
@pytest.mark.parametrize("trained", [0, 1], ids=["enrolment", "probe"])
def test_training_raises_a_chosen_pairs_exact_score(scheme, trained):
    pair = list(torch.tensor(normal(2, 192)))
    layer = roe.nn.Hash(scheme, KEY, 192)

    def exact():
        x, y = (one.detach().numpy() for one in pair)
        return scheme.score(scheme.hash(x, KEY), y, KEY)

    before = exact()
    optimiser = torch.optim.Adam([pair[trained].requires_grad_()], lr=0.05)
    for _ in range(60):
        optimiser.zero_grad()
        (-layer.score(*pair)).backward()
        optimiser.step()
    assert exact() > before + 0.08


@each_scheme
def test_the_key_follows_the_device_and_is_in_no_state(scheme):
    layer = roe.nn.Hash(scheme, KEY, 192)
    x = torch.tensor(normal(3, 192))
    codes = layer(x)
    assert not layer.state_dict()
    assert not list(layer.parameters())
    with torch.autocast("cpu"):
        assert torch.equal(layer.half()(x * 2.0**70), codes)
        assert layer.score_all(x, x).diagonal().min() > 0.9
    assert layer.to("meta")(x.to("meta")).shape == codes.shape


def test_what_the_layer_refuses():
    layer, x = roe.nn.Hash(roe.RoE(16, 8), KEY, 16), torch.tensor(normal(3, 16))
    cases = {
        "not torch.int64": lambda: layer.score(layer(x), x),
        "not a ndarray": lambda: layer(x.numpy()),
        r"shape \(3, 15\)": lambda: layer(x[:, 1:]),
        "constant or not finite": lambda: layer(x / 0),
        "use score_all": lambda: layer.score(x, x[:2]),
        "cannot follow a subclass": lambda: roe.nn.Hash(type("A", (roe.RoE,), {})(), KEY, 192),
        "Hash takes an instance": lambda: roe.nn.Hash(roe.BioHash(), KEY, 192),
    }
    for cause, call in cases.items():
        with pytest.raises(roe.RoeError, match=cause):
            call()


@pytest.mark.parametrize(("outputs", "bias"), [(64, True), (16, True), (100, True), (100, False)])
def test_fit_takes_a_linear_layer_as_it_is(outputs, bias, tmp_path):
    torch.manual_seed(0)
    train, test = population().split_speakers()
    layer = torch.nn.Linear(64, outputs, bias)
    expected = layer(torch.tensor(test.embeddings)).detach()
    roe.fit(roe.DenseRoE(), train, layer).save(tmp_path / "map")
    fitted = roe.fit(roe.DenseRoE(), train, layer)
    layer.reset_parameters()
    assert roe.Fitted.load(tmp_path / "map") == fitted
    for scheme in (fitted, roe.Fitted.load(tmp_path / "map")):
        np.testing.assert_allclose(scheme.fitted_map(test.embeddings), expected, atol=1e-5)
    with pytest.raises(roe.RoeError, match="also in the data that the scheme was fitted on"):
        roe.evaluate(train, fitted)


def centring_head(data):
    head = torch.nn.Linear(64, 64)
    head.load_state_dict({"weight": torch.eye(64), "bias": -torch.tensor(data.embeddings).mean(0)})
    return head


def test_an_evaluation_scores_what_the_layer_gives():
    data = population(spread=1.5)
    data.embeddings += 2
    train, test = data.split_speakers()
    head = centring_head(train)
    outputs = head(torch.tensor(test.embeddings)).detach()
    by_hand = roe.datasets.Embeddings(outputs, test.ids, test.speakers, test.groups)
    expected = roe.evaluate(by_hand, roe.DenseRoE(), n_keys=1)
    found = roe.evaluate(test, roe.fit(roe.DenseRoE(), train, head), n_keys=1)
    for ours, theirs in zip(found.rows[1:], expected, strict=True):
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-3)


def test_a_layer_trained_at_unit_length_gets_every_embedding_at_that_length():
    train, test = population().split_speakers()
    head = centring_head(train)
    unscaled = roe.fit(roe.DenseRoE(), train, head)
    train.embeddings /= np.linalg.norm(train.embeddings, axis=1, keepdims=True)
    scaled = roe.fit(roe.DenseRoE(), train, head)
    expected = head(torch.nn.functional.normalize(torch.tensor(test.embeddings))).detach()
    np.testing.assert_allclose(scaled.fitted_map(test.embeddings), expected, atol=1e-6)
    assert scaled != unscaled


def test_the_audit_allows_for_a_lost_sign_behind_a_layer():
    data = population(speakers=60)
    data.embeddings += 0.5
    train, test = data.split_speakers()
    fitted = roe.fit(roe.RoE(k=16), train, centring_head(train))
    audit = roe.privacy.audit(test, fitted, sections="irreversibility", effort=0.01, progress=False)
    assert audit.inversions["Rank fitting"].cosines.min() > 0.9


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (torch.nn.Linear(8, 4), r"is a Linear\(8, 4\).* need a Linear\(64, n\)"),
        (torch.nn.Sequential(torch.nn.Tanh()), "only a plain Linear, not this Sequential"),
    ],
)
def test_fit_refuses_another_module(layer, cause):
    with pytest.raises(roe.RoeError, match=cause):
        roe.fit(roe.DenseRoE(), population(), layer)
