"""Segments, Kaldi data directories and picking from a corpus."""

import math
import shutil
from functools import partial

import numpy as np
import pytest

import roe
from roe.datasets import Corpus, Trials, folder, kaldi_data

from support import VOICES, Bands

embed = partial(roe.datasets.embed, encoder=Bands(), preprocess=False, progress=False)
JOHN, CORI = VOICES / "synthetic-john" / "1.opus", VOICES / "synthetic-cori" / "1.opus"


def corpus_of(paths, speakers, segments=None):
    names = [f"r{i}" for i in range(len(paths))]
    return Corpus(paths, names, speakers, names, segments=segments)


@pytest.mark.parametrize("thread_safe", [False, True])
def test_segments_are_cut_from_files_that_are_decoded_once(thread_safe, monkeypatch):
    john, cori = roe.load_audio(JOHN), roe.load_audio(CORI)
    segments = [(1, 2.5), None, (0, 1), (2, math.inf), (3, len(john) / 16_000 + 0.3)]
    corpus = corpus_of([JOHN, CORI, JOHN, JOHN, JOHN], list("abaca"), segments)
    loads, load = [], roe.audio.loading.open_source
    monkeypatch.setattr("roe.audio.excerpts.open_source", lambda *a: loads.append(a) or load(*a))
    encoder = Bands()
    encoder.thread_safe = thread_safe
    waves = john[16_000:40_000], cori, john[:16_000], john[32_000:], john[48_000:]
    found = embed(corpus, encoder=encoder).embeddings
    np.testing.assert_allclose(found, [encoder.embed(wave) for wave in waves], atol=1e-6)
    assert len(loads) == 2


def test_a_segment_beyond_its_file_is_unusable():
    with pytest.warns(UserWarning, match="2 of 3"):
        data = embed(corpus_of([JOHN] * 3, list("aaa"), [(0, 1), (1, 2500), (900, 901)]))
    assert all("not within the file" in data.unusable[name] for name in ("r1", "r2"))


@pytest.mark.parametrize("segments", [[(2, 1)], [(-1, 1)], [(0, math.nan)], [], [(0, 1, 2)], 3])
def test_bad_segments(segments):
    with pytest.raises(roe.RoeError, match="segment"):
        corpus_of([JOHN], ["a"], segments)


def test_the_same_audio_under_two_speakers(tmp_path):
    copy = shutil.copy(JOHN, tmp_path / "copy.opus")
    for paths, segments in [([JOHN, JOHN], None), ([JOHN, copy], None), ([JOHN] * 2, [(0, 1)] * 2)]:
        with pytest.raises(roe.RoeError, match=r"r0 \(speaker a\) and r1 \(speaker b\)"):
            embed(corpus_of(paths, ["a", "b"], segments))
        assert len(embed(corpus_of(paths, ["a", "a"], segments))) == 2


def test_picking_keeps_labels_segments_and_trials_in_step():
    trials = Trials([1, 0], ["r0", "r0"], ["r2", "r1"])
    corpus = Corpus(
        [JOHN, CORI, JOHN],
        ["r0", "r1", "r2"],
        list("aba"),
        list("xyz"),
        "c",
        trials,
        [None] * 2 + [(1, 2)],
    )
    part = corpus[corpus.speakers == "a"]
    assert (part.paths, part.segments[1], part.name) == ((JOHN, JOHN), (1, 2), "c")
    assert (part.groups.tolist(), part.trials.probe.tolist()) == (["x", "z"], ["r2"])
    assert folder(VOICES)[4:6].ids.tolist() == ["synthetic-john/1.opus", "synthetic-john/2.opus"]


def kaldi_folder(root, **changes):
    files = {
        "wav.scp": f"one {JOHN}\r\ntwo\taudio/a b.opus\n",
        "segments": "a-1 one 0.0 1.5\na-2 one 1.5 -1\nb-1 two 0.5 2\n",
        "utt2spk": "\ufeffb-1 b\na-1 a\na-2 a\n",
    }
    (root / "data" / "test").mkdir(parents=True)
    (root / "audio").mkdir()
    shutil.copy(CORI, root / "audio" / "a b.opus")
    for name, text in (files | {n.replace("_", "."): t for n, t in changes.items()}).items():
        if text is not None:
            (root / "data" / "test" / name).write_text(text, "utf-8")
    return root / "data" / "test"


def test_a_kaldi_data_directory(tmp_path):
    corpus = kaldi_data(kaldi_folder(tmp_path))
    assert corpus.paths == (JOHN, JOHN, tmp_path / "audio" / "a b.opus")
    assert corpus.segments == ((0, 1.5), (1.5, math.inf), (0.5, 2))
    assert (corpus.speakers.tolist(), corpus.groups.tolist()) == (
        list("aab"),
        ["one", "one", "two"],
    )
    whole = kaldi_data(kaldi_folder(tmp_path / "b", segments=None, utt2spk="one a\ntwo b"))
    assert (embed(whole).ids.tolist(), whole.segments) == (["one", "two"], None)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"wav_scp": "one touch ran |"}, "line 1: this is a command"),
        ({"wav_scp": "one a.ark:12"}, "from an archive"),
        ({"wav_scp": "one a.wav\none b.wav"}, "line 2: one is listed twice"),
        ({"wav_scp": "one a.wav"}, "line 3: wav.scp has no recording two"),
        ({"utt2spk": "a a-1 a-2"}, "spk2utt"),
        ({"utt2spk": "a-1 a\na-2 a"}, "(?s)no speaker.*b-1"),
        ({"utt2spk": None}, "utt2spk: No such file"),
        ({"segments": "a-1 one 0 1"}, "(?s)no audio.*b-1"),
        ({"segments": "a-1 one 0 1 1"}, "channel="),
        ({"segments": "a-1 one 0 soon"}, "line 1: 'soon'"),
        ({"segments": "a-1 one 2 1"}, "line 1: a segment"),
    ],
)
def test_what_is_wrong_with_a_kaldi_data_directory(changes, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(roe.RoeError, match=cause):
        kaldi_data(kaldi_folder(tmp_path, **changes))
    assert not (tmp_path / "ran").exists()
