"""The layers give each scheme's own codes and scores, and gradients that lead the right way."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.utils import prune
from torch.utils._python_dispatch import TorchDispatchMode

import roe

from support import KEY, cosine, linux_only, normal, population, python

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


@each_scheme
@pytest.mark.parametrize("power", [-140, -100, 120])
def test_scores_do_not_depend_on_the_scale(scheme, power):
    layer = roe.nn.Hash(scheme, KEY, 192)
    x = torch.tensor(normal(3, 192) * 30).round()  # whole numbers survive as subnormal ones
    far = (x.double() * 2.0**power).float()
    assert torch.equal(layer.score_all(far, far), layer.score_all(x, x))


@each_scheme
def test_the_key_survives_building_on_the_meta_device(scheme):
    def model():
        return torch.nn.Sequential(torch.nn.Linear(192, 192), roe.nn.Hash(scheme, KEY, 192))

    with torch.device("meta"):
        lazy = model()
    usual, x = model(), torch.tensor(normal(3, 192))
    lazy.to_empty(device="cpu").load_state_dict(usual.state_dict())
    assert torch.equal(lazy(x), usual(x))


@linux_only
@pytest.mark.slow
def test_each_distributed_process_keeps_its_own_key(tmp_path):
    code = """
import sys, torch, roe
rank = int(sys.argv[2])
torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
scheme, key, x = roe.AnchoredRoE(16, 8), roe.Key.from_seed(rank), torch.randn(3, 16)
model = torch.nn.Sequential(torch.nn.Linear(16, 16), roe.nn.Hash(scheme, key, 16))
codes = torch.nn.parallel.DistributedDataParallel(model)(x)
assert torch.equal(codes, roe.nn.Hash(scheme, key, 16)(model[0](x)))
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    with ThreadPoolExecutor(2) as pool:
        run = partial(python, "-c", code, tmp_path / "store", env=environment)
        assert list(pool.map(run, (0, 1))) == ["", ""]


@each_scheme
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_an_overflow_gives_nan_scores_and_the_scaler_skips_the_step(scheme, value):
    layer, head = roe.nn.Hash(scheme, KEY, 192), torch.nn.Linear(192, 192)
    optimiser, scaler = torch.optim.SGD(head.parameters(), 1), torch.amp.GradScaler("cpu")
    before = head.weight.clone()
    overflow = torch.zeros(3, 192)
    overflow[1, 5] = value
    x = head(torch.tensor(normal(3, 192))) + overflow
    scores = layer.score_all(x, x)
    assert scores.isnan().tolist() == [[False, True, False], [True] * 3, [False, True, False]]
    scaler.scale(scores.sum()).backward()
    scaler.step(optimiser)
    assert torch.equal(head.weight, before)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@each_scheme
def test_a_gpu_gives_the_same_codes_and_trains_in_mixed_precision(scheme):
    layer, head = roe.nn.Hash(scheme, KEY, 192), torch.nn.Linear(192, 192).cuda()
    data = population(4, 4, 192)
    x = torch.tensor(data.embeddings)
    assert (layer(x.cuda()).cpu() == layer(x)).float().mean() > 0.99
    optimiser, scaler = torch.optim.SGD(head.parameters(), 0.1), torch.amp.GradScaler(init_scale=8)
    for size, is_skipped in ((1e6, True), (1, False)):
        before = head.weight.clone()
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.float16):
            y = head(size * x.cuda())
            loss = layer.score(y[:8], y[8:]).mean()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        assert torch.equal(head.weight, before) == is_skipped
    mapped = roe.fit(scheme, data, head).fitted_map(data.embeddings)
    np.testing.assert_allclose(mapped, head(x.cuda()).detach().cpu(), atol=1e-4)


@each_scheme
def test_it_uses_nothing_that_apples_gpus_lack(scheme):
    used = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **(options or {}))
            used.update([function.overloadpacket.__name__, getattr(result, "dtype", None)])
            return result

    x = torch.tensor(normal(3, 192), requires_grad=True)
    with Watch():
        roe.nn.Hash(scheme, KEY, 192).score_all(x, x).sum().backward()
    assert torch.float32 in used
    assert not used & {"frexp", torch.float64}


def test_what_the_layer_refuses():
    layer, x = roe.nn.Hash(roe.RoE(16, 8), KEY, 16), torch.tensor(normal(3, 16))
    cases = {
        "not torch.int64": lambda: layer.score(layer(x), x),
        "not a ndarray": lambda: layer(x.numpy()),
        r"shape \(3, 15\)": lambda: layer(x[:, 1:]),
        "constant or not finite": lambda: layer(x / 0),
        "is constant": lambda: layer.score(x, 0 * x),
        "use score_all": lambda: layer.score(x, x[:2]),
        "A scheme is an instance": lambda: roe.nn.Hash(roe.BioHash, KEY, 192),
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


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        torch.nn.utils.weight_norm,
        torch.nn.utils.spectral_norm,
        torch.nn.utils.parametrizations.weight_norm,
    ],
)
def test_fit_takes_the_weights_that_a_layer_uses_and_leaves_its_mode(wrap):
    data, layer = population(), wrap(torch.nn.Linear(64, 32))
    x = torch.tensor(data.embeddings)
    layer(x).square().mean().backward()
    torch.optim.Adam(layer.parameters(), 0.05).step()  # after which layer.weight may be stale
    fitted = roe.fit(roe.DenseRoE(), data, layer)
    assert all(module.training for module in layer.modules())
    expected = layer.eval()(x).detach()
    np.testing.assert_allclose(fitted.fitted_map(data.embeddings), expected, rtol=1e-4, atol=1e-4)


def test_fit_takes_a_layer_whose_hook_only_watches():
    layer = torch.nn.Linear(64, 32)
    layer.register_forward_hook(lambda *_: None)
    assert roe.fit(roe.DenseRoE(), population(), layer).matrix.shape == (64, 32)
