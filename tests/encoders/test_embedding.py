import pickle
import sys
import types

import numpy as np
import pytest
import torch

import roe

from support import VOICES, cosine


def test_an_embedding_does_not_depend_on_its_batch(encoder, speech):
    short, long = speech[8000:17_000], speech[:40_000]
    batch = encoder.embed([short, long, torch.tensor(short, requires_grad=True)], preprocess=False)
    assert (batch.shape, batch.dtype) == ((3, encoder.dim), np.float32)
    np.testing.assert_array_equal(batch[[0, 2]], [encoder.embed(short, preprocess=False)] * 2)
    assert encoder.embed([], preprocess=False).shape == (0, encoder.dim)


def test_autocast_and_pickling_change_nothing(encoder, speech):
    with torch.autocast("cpu"):
        embedding = pickle.loads(pickle.dumps(encoder)).embed(speech[:9000], preprocess=False)
    np.testing.assert_array_equal(embedding, encoder.embed(speech[:9000], preprocess=False))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (lambda w: w[9000:9540], "too short"),
        (lambda w: np.stack([w, w], axis=1), "channels"),
        (lambda w: 0 * w, "silent"),
        (lambda w: w * np.nan, "not finite"),
        (lambda w: (w, 8000), "already resampled"),
        (lambda w: "alice.wav", "alice.wav: The file cannot be read"),
    ],
)
def test_what_cannot_be_embedded(encoder, speech, given, cause):
    with pytest.raises(roe.RoeError, match=cause):
        encoder.embed(given(speech), preprocess=False)


def test_ge2e_in_shared_batches_as_on_a_gpu(ge2e, speech):
    batching, waves = roe.GE2E.from_pretrained(), [speech, speech[:9000], speech[::-1]]
    batching.batch_samples = 120_000
    np.testing.assert_allclose(
        batching.embed(waves, preprocess=False), ge2e.embed(waves, preprocess=False), atol=1e-5
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_agrees_with_the_cpu(encoder, checkpoint, graph, speech):
    path = {roe.RawNet3: checkpoint, roe.OnnxEncoder: graph}.get(type(encoder))
    gpu, waves = type(encoder).from_pretrained(path, device="cuda"), [speech, speech[:9000]]
    assert (
        cosine(gpu.embed(waves, preprocess=False), encoder.embed(waves, preprocess=False)).min()
        > 0.999
    )
    assert (
        cosine(gpu.embed(waves, preprocess=False)[1], gpu.embed(waves[1], preprocess=False))
        > 0.99999
    )


def test_an_unusable_device_is_named():
    with pytest.raises(roe.RoeError, match="device='gpu'"):
        roe.GE2E.from_pretrained(device="gpu")


@pytest.mark.filterwarnings("ignore")
def test_ge2e_agrees_with_resemblyzer(ge2e, speech, monkeypatch):
    monkeypatch.setitem(sys.modules, "webrtcvad", types.ModuleType("webrtcvad"))
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # ge2e has checked this file's hash
    from resemblyzer import VoiceEncoder

    reference = VoiceEncoder("cpu", verbose=False)
    for length in (25_600, 31_519, 31_520, 37_920, 43_840, 56_000):
        wave = roe.audio.level(roe.audio.remove_offset(speech[:length]))
        assert cosine(ge2e.embed(wave, preprocess=False), reference.embed_utterance(wave)) > 0.99999


@pytest.mark.parametrize("gain", [1e-4, 0.03, 32_768])
def test_ge2e_does_not_depend_on_the_level(gain, ge2e, speech):
    assert (
        cosine(ge2e.embed(gain * speech, preprocess=False), ge2e.embed(speech, preprocess=False))
        > 0.99999
    )


def test_ge2e_repeats_short_speech_and_skips_long_silence(ge2e, speech):
    short = speech[8000:16_000]
    assert (
        cosine(
            ge2e.embed(short, preprocess=False),
            ge2e.embed(np.resize(short, 25_600), preprocess=False),
        )
        > 0.999
    )
    assert (
        cosine(
            ge2e.embed(np.pad(speech, 80_000), preprocess=False),
            ge2e.embed(speech, preprocess=False),
        )
        > 0.98
    )


def test_ge2e_refuses_many_voices_and_takes_one_voice_in_changing_noise(ge2e):
    corpus = roe.datasets.folder(VOICES)
    waves = [roe.preprocess(path) for path in corpus.paths]
    rates = enumerate((11_500, 14_000, 17_000, 21_000))  # each makes another voice of a recording
    crowd = [roe.audio.resample(waves[i + j], r)[:16_000] for j, r in rates for i in (0, 4, 8)]
    with pytest.raises(roe.errors.AudioError, match="many voices"):
        ge2e.embed(np.concatenate(crowd), preprocess=False)
    own = [roe.audio.add_noise(w, snr) for w, snr in zip(waves, (5, 40, 15, 40), strict=False)]
    assert (
        cosine(
            ge2e.embed(np.concatenate(5 * own), preprocess=False),
            ge2e.embed(waves[1], preprocess=False),
        )
        > 0.8
    )


def test_a_stream_may_close_each_file_and_refill_one_buffer(ge2e, speech):
    paths = sorted(VOICES.glob("*/1.opus"))
    buffer, starts = np.empty(20_000, np.float32), (0, 5000, 10_000)

    def files():
        for path in paths:
            with path.open("rb") as file:
                yield file

    def refills():
        for start in starts:
            buffer[:] = speech[start : start + len(buffer)]
            yield buffer

    np.testing.assert_array_equal(ge2e.embed(files()), [ge2e.embed(path) for path in paths])
    expected = [ge2e.embed(speech[i : i + len(buffer)], preprocess=False) for i in starts]
    np.testing.assert_array_equal(ge2e.embed(refills(), preprocess=False), expected)
