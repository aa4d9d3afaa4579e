import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

import roe
from roe.audio import silero
from roe.errors import AudioError, NoSpeechError

from support import VOICES, cosine, encode, normal, python

SECONDS = np.arange(48_000) / 16_000


@pytest.mark.parametrize(
    "change",
    [
        lambda w: w * 1e-5,
        lambda w: w * 32_768,
        lambda w: w / 50 + 0.4,
        lambda w: (w * 32_768).astype(np.int16),
        lambda w: (w * 2**23).astype(np.int32),
        lambda w: (w * 32_768 + 32_768).astype(np.uint16),
        lambda w: (w * 32_768).astype(int).tolist(),
        lambda w: torch.tensor(w, requires_grad=True)[None, None],
        lambda w: np.stack([w, -w]),
        lambda w: np.stack([0 * w, w], axis=1),
        lambda w: np.stack([w, 0 * w + 0.3, -0.9 * w, 1e-4 * normal(len(w))], axis=1),
        lambda w: np.pad(w, 160_000),
    ],
)
def test_arrays_as_people_have_them(change, speech, ge2e):
    waves = [roe.preprocess(w, sample_rate=16_000) for w in (change(speech), speech)]
    assert cosine(*ge2e.embed(waves)) > 0.98


def test_clipped_speech_is_still_the_voice(speech, ge2e):
    waves = [roe.preprocess(w, 16_000) for w in (np.clip(6 * speech, -1, 1), speech)]
    assert cosine(*ge2e.embed(waves)) > 0.9


def test_loading_changes_nothing_else(speech):
    np.testing.assert_array_equal(roe.load_audio(speech + 0.1, 16_000), speech + 0.1)
    np.testing.assert_array_equal(roe.load_audio(encode(speech, codec="pcm_f32le")), speech)
    np.testing.assert_array_equal(roe.load_audio(np.stack([speech] * 2), 16_000), speech)
    assert roe.load_audio(np.uint8([0, 128, 192]), 16_000).tolist() == [-1, 0, 0.5]


@pytest.mark.parametrize("rate", [8000, 22_050, 48_000])
def test_other_rates_keep_their_pitch(rate):
    tone = np.sin(2 * np.pi * 440 * np.arange(3 * rate) / rate)
    expected = np.sin(2 * np.pi * 440 * SECONDS)
    file = encode(expected / 2, rate=rate)
    for wave in (
        roe.load_audio(tone, rate),
        roe.audio.resample(tone, rate),
        2 * roe.load_audio(file),
    ):
        np.testing.assert_allclose(wave[500:47_000], expected[500:47_000], atol=2e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((normal(16_000),), "never guessed"),
        (((normal(16_000), 8000), 16_000), "at 8000 Hz, because it says so itself"),
        ((normal(16_000), 16), "limits"),
        ((normal(100, 16_000), 16_000), "100 channels"),
        ((normal(2, 2, 9000), 16_000), "shape"),
        ((np.r_[normal(16_000), np.nan], 16_000), "not finite"),
        (([], 16_000), "empty"),
        ((np.broadcast_to(np.int8(1), 10**11), 16_000), "limit of 3600 s"),
        ((VOICES / "synthetic-john" / "1.opus", 8000), "its own sample rate"),
    ],
)
def test_bad_arrays(arguments, cause):
    with pytest.raises(AudioError, match=cause):
        roe.preprocess(*arguments)


@pytest.mark.parametrize(
    ("wave", "cause"),
    [
        (np.zeros(48_000), "silent"),
        (np.full(48_000, 0.2), "silent"),
        (0.01 * normal(48_000), "hiss"),
        (np.sin(2 * np.pi * 440 * SECONDS), "tone"),
        (np.sin(2 * np.pi * 50 * SECONDS), "tone"),
        (normal(32), "too short"),
    ],
)
def test_recordings_without_speech_are_refused(wave, cause):
    with pytest.raises(NoSpeechError, match=cause):
        roe.preprocess(wave, 16_000)


def test_one_syllable_is_refused_and_two_words_are_embedded(speech, ge2e):
    with pytest.raises(NoSpeechError, match="only (0.[1-4]|fragments)"):
        roe.preprocess(np.pad(speech[3000:7000], 16_000), 16_000)
    assert np.linalg.norm(ge2e.embed(roe.preprocess(speech[:13_000], 16_000))) == pytest.approx(1)


@pytest.mark.parametrize("gap", [1600, 3200, 8000])
def test_scattered_fragments_are_not_speech(gap, speech):
    pieces = roe.audio.keep_speech(speech)[4000:44_000].reshape(10, -1)[:, :1280]
    with pytest.raises(NoSpeechError):
        roe.preprocess(np.pad(pieces, ((0, 0), (0, gap))).ravel(), 16_000)


def test_each_step_stands_alone_and_can_be_left_out(speech):
    wave, audio = np.pad(speech, 32_000) + np.float32(0.1), roe.audio
    whole = roe.preprocess(wave, 16_000)
    np.testing.assert_array_equal(whole, audio.level(audio.keep_speech(audio.remove_offset(wave))))
    assert 20 * np.log10(whole.std()) == pytest.approx(-26, abs=0.01)
    assert 0.8 * len(speech) < len(whole) < 1.1 * len(speech)
    untouched = roe.preprocess(wave, 16_000, remove_offset=False, level=False, keep_speech=False)
    np.testing.assert_array_equal(untouched, wave)
    assert roe.preprocess(wave, 16_000, remove_offset=False, level=False).mean() > 0.09


@pytest.mark.skipif(not hasattr(torch.jit, "load"), reason="this torch cannot load TorchScript")
def test_the_speech_model_agrees_with_sileros_own(speech, monkeypatch):
    monkeypatch.setattr(silero, "BLOCK_FRAMES", 37)
    wave = np.pad(speech, 8000)[: 512 * 130]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = torch.jit.load(Path(find_spec("silero_vad").origin).parent / "data/silero_vad.jit")
        expected = [model(frame[None], 16_000).item() for frame in torch.tensor(wave).split(512)]
    np.testing.assert_allclose(silero.speech_probabilities(wave), expected, atol=1e-4)


@pytest.mark.slow
def test_torch_is_left_as_it_was_and_a_broken_torchaudio_breaks_only_degrading(tmp_path):
    (tmp_path / "torchaudio.py").write_text("raise OSError('undefined symbol')")
    code = """
import sys, warnings, torch, roe
warnings.simplefilter("error")
torch.set_num_threads(3)
torch.set_default_dtype(torch.float64)
before = torch.get_rng_state()
wave = roe.preprocess(sys.argv[1])
x = roe.GE2E.from_pretrained().embed(wave)
undrawn = before.equal(torch.get_rng_state())
print(torch.get_num_threads(), torch.is_grad_enabled(), undrawn, x.dtype)
try:
    roe.audio.telephone(wave)
except roe.RoeError as error:
    print(error)
"""
    state, error = python("-c", code, VOICES / "synthetic-cori/1.opus", cwd=tmp_path).splitlines()
    assert state == "3 True True float32"
    assert "torchaudio built for this torch" in error
