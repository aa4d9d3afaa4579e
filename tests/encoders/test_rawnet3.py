"""RawNet3's arithmetic, against the reference's outputs for a synthetic checkpoint."""

import numpy as np
import pytest
import torch

import roe
from roe.encoders import base as module
from roe.evaluation.published import crop_scores

from support import cosine, normal
from support.rawnet3_fixture.make_checkpoint import HERE, digest

EXPECTED = dict(np.load(HERE / "expected.npz"))
CASES = ["1s", "3s", "odd", "short", "shortest", "quiet"]


def wave(case):
    return EXPECTED[f"{case}.wave"] / 32_768


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def exact(state):
    return roe.RawNet3(state, precision="float64")


def test_the_checkpoint_is_the_references(state):
    assert digest(state) == EXPECTED["state_sha256"]


@pytest.mark.parametrize("case", [*CASES, "gap"])
def test_check_a_float64(exact, case):
    assert error(exact.embed(wave(case), preprocess=False), EXPECTED[f"{case}.embedding64"]) < 1e-8


def test_check_b_float32_from_the_front_end(rawnet3):
    embedding = rawnet3._trunk([torch.tensor(EXPECTED["short.front_full"]).T])[0]
    assert error(embedding.numpy(), EXPECTED["short.embedding"]) < 1e-4


@pytest.mark.parametrize("case", CASES)
def test_check_c_float32(rawnet3, case):
    assert error(rawnet3.embed(wave(case), preprocess=False), EXPECTED[f"{case}.embedding"]) < 3e-2


@pytest.mark.parametrize("case", ["1s", "short", "shortest"])
def test_the_module_is_the_same_function(case, checkpoint):
    module = roe.nn.RawNet3.from_pretrained(checkpoint).double()
    with torch.no_grad():
        embedding = module(torch.tensor(wave(case))[None])[0].numpy()
    assert error(embedding, EXPECTED[f"{case}.embedding64"]) < 1e-8


def test_the_module_has_the_official_tensors(state):
    own = roe.nn.RawNet3().state_dict()
    assert {name: one.shape for name, one in own.items()} == {n: t.shape for n, t in state.items()}
    for name in ("preprocess.0.flipped_filter", "conv1.filterbank.window_", "conv1.filterbank.n_"):
        torch.testing.assert_close(own[name], state[name])


def test_the_module_trains_and_gives_the_fast_encoder(checkpoint, rawnet3):
    module = roe.nn.RawNet3.from_pretrained(checkpoint)
    before = roe.RawNet3(module.state_dict())
    waves = torch.tensor(normal(3, 2000)) / 20
    optimiser = torch.optim.Adam(module.train().parameters(), lr=1e-6)
    losses = []
    for _ in range(2):
        optimiser.zero_grad()
        losses.append(module(waves).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[1] < losses[0]
    assert all(p.grad.isfinite().all() for p in module.parameters() if p.requires_grad)
    after = roe.RawNet3(module.state_dict())
    assert before.id == rawnet3.id != after.id
    np.testing.assert_array_equal(*(e.embed(waves, preprocess=False) for e in (before, rawnet3)))
    expected = module.eval()(waves).detach().numpy()
    assert error(after.embed(waves, preprocess=False), expected) < 3e-2


@pytest.mark.parametrize("waves", [torch.ones(999), torch.ones(2, 540), torch.ones(2, 999).short()])
def test_what_the_module_refuses(waves):
    with pytest.raises(roe.RoeError, match="floats of shape .batch, samples., with 541"):
        roe.nn.RawNet3().forward(waves)


@pytest.mark.slow
def test_crops_and_the_benchmark_score(rawnet3):
    crops = rawnet3.embed_crops([wave("1s"), wave("odd")], sample_rate=16_000)
    assert error(crops[0], EXPECTED["1s.crops64000"]) < 3e-2
    assert error(crops[1], EXPECTED["odd.crops64000"]) < 3e-2
    mean = rawnet3.embed_crops(wave("1s"), 48_000, sample_rate=16_000).mean(axis=0)
    assert error(mean, EXPECTED["1s.crops48000_mean"]) < 3e-2
    units = crops / np.linalg.norm(crops, axis=-1, keepdims=True)
    assert crop_scores(*units) == pytest.approx(EXPECTED["score_1s_odd"], abs=5e-3)


def test_bfloat16_is_close_and_has_its_own_id(state, rawnet3):
    fast = roe.RawNet3(state, precision="bfloat16")
    assert cosine(fast.embed(wave("1s"), preprocess=False), EXPECTED["1s.embedding"]) >= 0.999
    assert fast.id != rawnet3.id


@pytest.mark.slow
def test_padded_batches_as_on_a_gpu_change_nothing(state):
    encoder, cases = roe.RawNet3(state, precision="float64"), ["shortest", "3s", "short", "1s"]
    encoder.batch_samples = 200_000
    for case, embedding in zip(
        cases, encoder.embed([wave(c) for c in cases], preprocess=False), strict=True
    ):
        assert error(embedding, EXPECTED[f"{case}.embedding64"]) < 1e-8


def test_a_long_recording_is_the_mean_of_equal_windows(rawnet3, monkeypatch):
    """With fixed windows, these 2 ms would be a last window too short for the convolutions."""
    assert module.WINDOW == 30 * 16_000
    monkeypatch.setattr(module, "WINDOW", 8000)
    long = 0.1 * normal(16_032)
    np.testing.assert_array_equal(
        rawnet3.embed(long, preprocess=False),
        rawnet3.embed(np.split(long, 3), preprocess=False).mean(0),
    )
