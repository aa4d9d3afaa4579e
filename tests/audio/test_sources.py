"""Recordings in the forms that other libraries hand out."""

import array
import base64
import copy
import io
import math
import tarfile
import traceback
import tracemalloc
import zipfile
from functools import partial
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import pytest
import soxr
import torch

import roe
from roe.audio.interleaving import is_interleaved
from roe.datasets import Corpus
from roe.errors import AudioError, NoSpeechError

from support import KEY, SHARED, VOICES, Bands, cosine, encode, needs_shared, normal

PATHS = sorted((VOICES / "synthetic-john").iterdir())[:2]


@pytest.fixture(scope="module")
def samples(speech):
    return soxr.resample(np.array(speech), 16_000, 22_050)


def stereo_forms(wave, rng):
    """Yield the second channel of some recordings of one voice."""
    yield from (wave, 0 * wave, 0.7 * wave, -wave, np.roll(wave, 1), np.roll(wave, 9))
    yield 0.5 * np.roll(wave, 40) + 0.1 * wave.std() * rng.standard_normal(len(wave))


def noisy(wave, rng):
    return wave + 0.3 * wave.std() * rng.standard_normal(len(wave))  # at about 10 dB


ONE = {
    "Gradio": lambda x: (22_050, x),
    "soundfile": lambda x: (x, 22_050),
    "torchaudio": lambda x: (torch.tensor(x)[None], 22_050),
    "JSON": lambda x: [x.tolist(), 22_050],
    "pydub": lambda x: (array.array("h", np.int16(32_767 * x)), np.int64(22_050)),
    "Hugging Face": lambda x: {"path": None, "array": x, "sampling_rate": 22_050},
    "pyannote": lambda x: {"waveform": torch.tensor(x)[None], "sample_rate": 22_050},
    "npz": lambda x: (x, np.array(22_050)),
    "tensors": lambda x: (torch.tensor(x), torch.tensor(22_050)),
    "a frame's row": lambda x: pd.DataFrame({"array": [x], "sampling_rate": [22_050]}).iloc[0],
    "memoryview": lambda x: memoryview(encode(soxr.resample(x, 22_050, 16_000))),
}
SEVERAL = {
    "glob": lambda: (path for path in PATHS),
    "pandas": lambda: pd.Series(list(map(str, PATHS)), index=[5, 3]),
    "array": lambda: np.array(list(map(str, PATHS))),
    "values": lambda: dict(enumerate(PATHS)).values(),
    "open files": lambda: (io.BytesIO(path.read_bytes()) for path in PATHS),
    "pairs": lambda: [(np.array(roe.load_audio(path)), 16_000) for path in PATHS],
}


@pytest.mark.parametrize("form", ONE.values(), ids=ONE)
def test_one_recording(form, samples, ge2e):
    expected = ge2e.embed(samples, 22_050)
    assert cosine(ge2e.embed(form(samples)), expected) > 0.999
    assert cosine(ge2e.embed(roe.preprocess(form(samples))), expected) > 0.999
    assert ge2e.embed(form(samples)).shape == (256,)


def test_an_array_of_no_axes_is_its_value(ge2e):
    np.testing.assert_array_equal(ge2e.embed(np.array(str(PATHS[0]))), ge2e.embed(PATHS[0]))
    with pytest.raises(AudioError, match="is not a recording"):
        ge2e.embed(np.array(1.0), 16_000)


@pytest.mark.parametrize("form", SEVERAL.values(), ids=SEVERAL)
def test_any_iterable(form, ge2e):
    np.testing.assert_array_equal(ge2e.embed(form()), [ge2e.embed(path) for path in PATHS])


def test_a_collections_rate_is_for_its_bare_samples(samples, speech, ge2e):
    found = ge2e.embed([PATHS[0], samples, speech, (np.array(speech), 16_000)], sample_rate=22_050)
    assert cosine(found[1:], ge2e.embed(speech)).min() > 0.999
    np.testing.assert_array_equal(found[0], ge2e.embed(PATHS[0]))


def test_members_of_a_tar_stream(ge2e, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as tar:
        for path in PATHS:
            tar.add(path, path.name)
    with tarfile.open(tmp_path / "shard.tar", "r|*") as tar:
        found = ge2e.embed(tar.extractfile(member) for member in tar)
    np.testing.assert_array_equal(found, ge2e.embed(PATHS))


def test_anything_else_is_refused_by_its_type(ge2e, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        others = {"NoneType": None, "zipfile.Path": zipfile.Path(archive, "a.wav"), "int": 5}
        others |= {"dict": {"a": 1}, "pandas.DataFrame": pd.DataFrame({"path": PATHS})}
        for name, other in others.items():
            for given in (other, [PATHS[0], other]):
                with pytest.raises(AudioError, match=f"A {name} is not a recording.*iterable"):
                    ge2e.embed(given, sample_rate=16_000)


def test_no_message_holds_a_recording_or_an_embedding(speech, ge2e):
    text = base64.b64encode(encode(speech)).decode()
    x = np.full(64, 0.123456) + np.eye(1, 64)[0]
    calls = [
        lambda t=t: ge2e.embed(t) for t in (text, f"data:audio/wav;base64,{text}", text[:4000])
    ]
    calls += [
        lambda: roe.enroll(x, KEY, context=x),
        lambda: roe.enroll(x, KEY, x.tolist(), context="a"),
        lambda: roe.calibrate(roe.datasets.builtin(), fmr=x),
        lambda: roe.datasets.builtin(x),
        lambda: roe.datasets.Embeddings([x, x], [text, text]),
    ]
    for call in calls:
        with pytest.raises(roe.RoeError) as caught:
            call()
        printed = "".join(traceback.format_exception(caught.value))
        assert len(str(caught.value)) < 600
        assert text[2000:2100] not in printed
        assert "0.1234" not in printed


def test_hugging_faces_undecoded_form_is_its_bytes_or_its_path(ge2e):
    path = PATHS[0]
    forms = [{"bytes": path.read_bytes(), "path": "a.opus"}, {"bytes": None, "path": str(path)}]
    np.testing.assert_array_equal(ge2e.embed(forms), ge2e.embed([path, path]))
    np.testing.assert_array_equal(ge2e.embed(forms[0]), ge2e.embed(path))
    with pytest.raises(AudioError, match="not a recording"):
        ge2e.embed({"bytes": None, "path": None})


def test_a_decoder_is_asked_for_its_samples(samples, ge2e):
    frames = SimpleNamespace(data=torch.tensor(samples)[None], sample_rate=22_050)
    decoder = SimpleNamespace(get_all_samples=lambda: frames)
    np.testing.assert_array_equal(ge2e.embed([decoder])[0], ge2e.embed(samples, 22_050))


def test_hugging_faces_own_forms(ge2e):
    pytest.importorskip("torchcodec")
    audio = pytest.importorskip("datasets.features").Audio()
    stored = [audio.encode_example(one) for one in (PATHS[0].read_bytes(), str(PATHS[1]))]
    for forms in (stored, list(map(audio.decode_example, stored))):
        assert cosine(ge2e.embed(forms), ge2e.embed(PATHS)).min() > 0.99
        assert cosine(ge2e.embed(forms[1]), ge2e.embed(PATHS[1])) > 0.99


@pytest.mark.parametrize("preprocess", [True, False])
def test_pyannotes_channel_picks_one_side(preprocess, speech, ge2e):
    other = np.array(roe.load_audio(VOICES / "synthetic-cori" / "1.opus"))[: len(speech)]
    call = {"waveform": torch.tensor(np.array([speech, other, 0 * other])), "sample_rate": 16_000}
    embed = partial(ge2e.embed, preprocess=preprocess)
    for channel, side in enumerate((np.array(speech), other)):
        named = call | {"channel": channel}
        np.testing.assert_array_equal(roe.load_audio(named), side)
        np.testing.assert_array_equal(embed(named), embed(side, 16_000))
        np.testing.assert_array_equal(embed([named], channel=channel)[0], embed(side, 16_000))
        with pytest.raises(AudioError, match=f"names its channel {channel}"):
            embed(named, channel=1 - channel)
    for channel, cause in ((3, "no channel=3"), ("random", "must be a whole number")):
        with pytest.raises(roe.RoeError, match=cause):
            embed(call | {"channel": channel})


def test_interleaved_stereo_is_refused_until_it_is_reshaped(speech, ge2e):
    left = np.array(speech)
    for right in stereo_forms(left, np.random.default_rng(0)):
        mixed = np.c_[left, right].ravel()
        for call in (
            lambda x: ge2e.embed(x, 16_000),
            lambda x: ge2e.embed(x, preprocess=False),
            lambda x: ge2e.embed(roe.load_audio(np.int16(32_767 * x), 16_000)),
            lambda x: roe.preprocess(roe.audio.resample(x, 22_050)),
        ):
            with pytest.raises(AudioError, match=r"reshape\(-1, 2\)"):
                call(mixed)
        assert cosine(ge2e.embed(mixed.reshape(-1, 2), 16_000), ge2e.embed(speech)) > 0.8


def test_noise_on_each_channel_does_not_hide_interleaving(speech):
    rng = np.random.default_rng(0)
    wave = soxr.resample(np.array(speech), 16_000, 48_000)
    assert is_interleaved(np.c_[noisy(wave, rng), noisy(wave, rng)].ravel())
    assert not is_interleaved(noisy(wave, rng))


def test_mono_with_a_strong_top_is_not_taken_for_interleaved(speech):
    wave = np.array(speech)
    places = np.arange(len(wave))
    whine = wave + 0.3 * wave.std() * np.cos(0.98 * np.pi * places)
    interpolated = np.interp(places / 2, places, wave)
    others = np.clip(30 * wave, -1, 1), 0 * wave, places == 5000, np.sin(np.pi * places * 3 / 8)
    envelope = np.convolve(np.abs(wave), np.hanning(400) / 200, "same")
    hiss = wave + envelope * np.diff(normal(len(wave) + 16), 16) / 20_000  # it follows the voice
    for mono in (np.diff(wave), whine, hiss, interpolated, *others):
        assert not is_interleaved(mono)


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 44_100, 48_000])
def test_interleaving_is_told_from_mono_on_real_speech(rate):
    rng = np.random.default_rng(0)
    found = []
    for number, path in enumerate(roe.datasets.librispeech(SHARED / "speech").paths):
        wave = soxr.resample(np.array(roe.load_audio(path)), 16_000, rate)
        assert not is_interleaved(wave), path
        assert not is_interleaved(wave[rate // 2 : rate * 3 // 2]), path
        assert not is_interleaved(wave[1:] - 0.97 * wave[:-1]), path  # pre-emphasis
        if number % 8 == 0:
            found += [is_interleaved(np.c_[wave, one].ravel()) for one in stereo_forms(wave, rng)]
            found.append(is_interleaved(np.c_[noisy(wave, rng), noisy(wave, rng)].ravel()))
    assert np.mean(found) > 0.98
    assert np.reshape(found, (52, -1))[:, :4].all()  # all but the delayed channels


def test_a_batch_is_not_taken_for_channels(speech, ge2e):
    other = np.array(roe.load_audio(VOICES / "synthetic-cori" / "1.opus"))[: len(speech)]
    for rows in ([speech] * 3, [speech] * 70, [speech, other], [[speech], [other], [other]]):
        with pytest.raises(AudioError, match=r"list\(batch\)"):
            ge2e.embed(np.array(rows), 16_000)
    channels = np.array([speech] * 3)
    for one in (roe.preprocess(channels, 16_000), (channels.T, 16_000)):
        assert cosine(ge2e.embed(one), ge2e.embed(speech)) > 0.9999


def test_only_slices_copies_and_arithmetic_stay_preprocessed(speech, ge2e):
    wave = roe.preprocess(speech)
    same = [wave.copy(), copy.deepcopy(wave), wave.astype(float), wave.ravel(), 2 * wave / 2]
    assert cosine(ge2e.embed(same), ge2e.embed(wave)).min() > 0.9999
    for new in (np.zeros_like(wave), np.empty_like(wave), np.repeat(wave, 3), np.tile(wave, 2)):
        new[:] = normal(len(new))
        with pytest.raises(AudioError, match="sample rate"):
            ge2e.embed(new)
    with pytest.raises(NoSpeechError, match="too short.*preprocess=False.*less reliable"):
        ge2e.embed(wave[-4000:])
    assert ge2e.embed(wave[-4000:], preprocess=False).shape == (256,)


def test_short_clips_of_a_corpus_are_embedded_without_preprocessing(ge2e):
    corpus = Corpus(PATHS, ["a", "b"], ["s", "s"], segments=[(1, 1.3)] * 2)
    assert len(roe.datasets.embed(corpus, ge2e, preprocess=False, progress=False)) == 2


def test_the_advice_for_raw_bytes_says_which_kind_it_is_for():
    with pytest.raises(AudioError, match="16-bit mono PCM.*law"):
        roe.preprocess(bytes(8000), 8000)


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        *((name, "pcm_s16le") for name in ("wav", "w64", "caf", "voc")),
        *(("flv", "aac"), ("tta", "tta")),
        *(("aiff", "pcm_s16be"), ("mp4", "aac"), ("flac", "flac"), ("ogg", "libopus")),
    ],
)
def test_joined_files_load_whole_or_are_refused(container, codec, speech):
    data = encode(speech, container, codec)
    assert len(roe.load_audio(data)) == pytest.approx(len(speech), rel=0.03)
    if container in ("flac", "ogg"):
        assert len(roe.load_audio(2 * data)) == pytest.approx(2 * len(speech), rel=0.01)
    else:
        with pytest.raises(AudioError, match="several whole files"):
            roe.load_audio(2 * data)


@pytest.mark.parametrize(
    ("container", "codec"), [("adts", "aac"), *((n, "pcm_s16le") for n in ("w64", "caf", "avi"))]
)
def test_half_of_a_file_is_refused(container, codec, speech):
    data = encode(speech, container, codec)
    assert len(roe.load_audio(data)) >= len(speech)
    with pytest.raises(AudioError, match="cut off"):
        roe.load_audio(data[: len(data) // 2])


def test_joined_wma_files_are_refused(speech):
    data = encode(speech, "asf", "wmav2")
    assert len(roe.load_audio(data)) == pytest.approx(len(speech), rel=0.03)
    with pytest.raises(AudioError, match="several whole files"):
        roe.load_audio(2 * data)


@pytest.mark.parametrize(
    ("container", "codec"), [("wav", "pcm_s16le"), ("aiff", "pcm_s16be"), ("flv", "aac")]
)
def test_a_header_without_samples_is_empty(container, codec):
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        output.add_stream(codec, rate=16_000, layout="mono")
        output.start_encoding()
    with pytest.raises(AudioError, match="is empty: it has no samples"):
        roe.load_audio(file.getvalue())


def test_the_limit_on_length_is_for_each_segment_and_not_for_its_file(speech, tmp_path):
    (path := tmp_path / "long.wav").write_bytes(encode(np.tile(speech, 60)))  # 3.5 s each
    segments = [(3.5, 7), (63, 66.5), (206.5, None), (70, 90), (100, math.inf)]
    corpus = Corpus([path] * 5, list("abcde"), ["s"] * 5, segments=segments)
    with pytest.warns(UserWarning, match="longer than the limit of 10 s"):
        data = roe.datasets.embed(corpus, Bands(), max_seconds=10, progress=False)
    assert list(data.unusable) == ["d", "e"]
    np.testing.assert_array_equal(data.embeddings, data.embeddings[[0, 0, 0]])


def test_many_segments_wait_in_bounded_memory(speech, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(encode(speech))
    segments = [(start, None) for start in np.linspace(0, 0.1, 400)]
    corpus = Corpus([path] * 400, np.arange(400), ["s"] * 400, segments=segments)
    tracemalloc.start()
    roe.datasets.embed(corpus, Bands(), preprocess=False, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * speech.nbytes
