import numpy as np
import pytest
import soundfile

import roe
from roe.audio import add_noise, reverberate
from roe.errors import AudioError

from support import VOICES, Bands, normal


@pytest.fixture(scope="module")
def other():
    return roe.load_audio(VOICES / "synthetic-cori" / "2.opus")[:56_000] / 2


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: [a, b],
        lambda a, b: [np.r_[a, 0 * b], np.r_[0 * a, b / 20]],
        lambda a, b: [np.r_[a, b / 12], np.r_[a / 12, b]],
        lambda a, b: [np.r_[a, b / 16], np.r_[a / 4, b / 4]],
        lambda a, b: [a, b, normal(len(a))],
    ],
    ids=["at once", "in turn", "with echo", "one quiet, with a loud echo", "beside noise"],
)
def test_a_call_is_refused_until_a_side_is_picked(call, speech, other):
    sides = np.float32(call(speech, other))
    with pytest.raises(AudioError, match=r"Channels \[0, 1\].*channel=0"):
        roe.preprocess(sides, 16_000)
    np.testing.assert_array_equal(
        roe.preprocess(sides, 16_000, channel=1), roe.preprocess(sides[1], 16_000)
    )


@pytest.mark.parametrize(
    "second",
    [
        lambda w: np.roll(w, 700),
        lambda w: add_noise(np.roll(w, 90), 3),
        lambda w: reverberate(np.roll(w, 300), 0.8) / 5,
        roe.audio.telephone,
        lambda w: 0.05 * normal(len(w)),
    ],
)
def test_two_microphones_on_one_person_mix(second, speech):
    both = np.stack([speech, second(speech)])
    mixed = roe.preprocess(roe.audio.to_mono(both), 16_000)
    np.testing.assert_array_equal(roe.preprocess(both, 16_000), mixed)


def test_a_corpus_of_calls(speech, other, tmp_path):
    path = tmp_path / "call.wav"
    soundfile.write(path, np.stack([speech, other], 1), 16_000, "FLOAT")
    np.testing.assert_array_equal(roe.load_audio(path, channel=1), other)
    with pytest.raises(AudioError, match="call.wav: There is no channel=2"):
        roe.load_audio(path, channel=2)
    corpus = roe.datasets.Corpus([path, path], ["call-a", "call-b"], ["x", "y"], ["1", "1"])
    with pytest.raises(roe.RoeError, match="two speakers.*channel="):
        roe.datasets.embed(corpus, Bands(), progress=False)
    with pytest.raises(roe.RoeError, match="different speech"):
        roe.datasets.embed(corpus[0], Bands(), progress=False)
    data = roe.datasets.embed(corpus, Bands(), channel=[0, 1], preprocess=False, progress=False)
    np.testing.assert_allclose(data.embeddings[1], Bands().embed(other), rtol=1e-5)
