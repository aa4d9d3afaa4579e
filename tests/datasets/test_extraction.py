import os
import shutil
import threading
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pytest
from dask.distributed import Client

import roe
from roe.datasets import folder
from roe.datasets.pipeline import extraction

from support import VOICES, Bands, encode, population
from support.graphs import write_graph

embed = partial(roe.datasets.embed, progress=False)
AS_LOADED = {"preprocess": False}


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(VOICES, tmp_path / "voices")


def test_it_is_preprocess_then_embed_with_progress(ge2e, capsys):
    corpus = folder(VOICES)
    data = roe.datasets.embed(corpus, ge2e)
    np.testing.assert_array_equal(data.embeddings[5], ge2e.embed(roe.preprocess(corpus.paths[5])))
    assert (data.speakers[5], data.info["encoder"]) == ("synthetic-john", ge2e.id)
    assert "12/12" in capsys.readouterr().err


def test_the_cache_follows_audio_preprocessing_and_encoder(root, tmp_path):
    def calls(name="bands", **options):
        encoder = Bands()
        encoder.id = name
        embed(folder(root), encoder, **AS_LOADED | {"cache": tmp_path / "cache"} | options)
        return encoder.calls

    assert [calls(), calls(), calls("other"), calls(cache=False)] == [12, 0, 12, 12]
    assert [calls(preprocess={"keep_speech": False}), calls(degrade=np.negative)] == [12, 12]
    first = root / "synthetic-cori" / "1.opus"
    first.write_bytes(encode(roe.load_audio(first)[999:]))
    (root / "synthetic-john").rename(root / "renamed")
    assert calls() == 1
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-4])
    assert calls() == 12


def test_no_embedding_is_left_on_disk_unless_asked_for():
    home = Path(os.environ["XDG_CACHE_HOME"])
    embed(folder(VOICES), Bands(), **AS_LOADED)
    assert not list(home.iterdir())
    embed(folder(VOICES), Bands(), cache=True, **AS_LOADED)
    assert len(list(home.glob("roe/embeddings/*"))) == 12


def test_an_interrupted_run_resumes():
    class Dying(Bands):
        def embed(self, wave):
            if self.calls == 5:
                raise KeyboardInterrupt
            return super().embed(wave)

    with pytest.raises(KeyboardInterrupt):
        embed(folder(VOICES), Dying(), cache=True, **AS_LOADED)
    resumed = embed(folder(VOICES), encoder := Bands(), cache=True, **AS_LOADED)
    assert encoder.calls == 7
    whole = embed(folder(VOICES), Bands(), cache=False, **AS_LOADED)
    np.testing.assert_array_equal(resumed.embeddings, whole.embeddings)


@pytest.mark.parametrize("batch_samples", [0, 400_000])
def test_every_unusable_recording_is_reported(root, batch_samples):
    (root / "synthetic-cori" / "empty.wav").touch()
    (root / "synthetic-ljspeech" / "silent.wav").write_bytes(encode(np.zeros(16_000)))
    encoder = roe.GE2E.from_pretrained()
    encoder.batch_samples = batch_samples
    with pytest.warns(UserWarning, match="(?s)2 of 14.*empty.wav.*0 bytes.*silent.wav.*silent"):
        data = embed(folder(root), encoder, **AS_LOADED)
    assert (len(data), len(data.unusable)) == (12, 2)
    assert "2 recordings were unusable" in str(roe.evaluate(data, []))


@pytest.mark.parametrize("backend", ["threading", "loky"])
@pytest.mark.slow
def test_any_number_of_workers_gives_the_same_embeddings(backend, tmp_path):
    encoder = roe.OnnxEncoder.from_pretrained(write_graph(tmp_path / "model.onnx"))
    with joblib.parallel_config(backend, n_jobs=2):
        many = embed(folder(VOICES), encoder)
    assert many.describe() == embed(folder(VOICES), encoder, n_jobs=1).describe()


def test_all_cores_by_default_but_one_call_at_a_time_unless_the_encoder_says(monkeypatch):
    monkeypatch.setattr(joblib._parallel_backends, "cpu_count", lambda: 2)

    class Meeting(Bands):
        def __init__(self, thread_safe, parties):
            self.thread_safe, self.barrier = thread_safe, threading.Barrier(parties, timeout=60)
            self.calls, self.inside = 0, threading.Semaphore(parties)

        def embed(self, wave):
            assert self.inside.acquire(blocking=False)
            self.barrier.wait()
            embedding = super().embed(wave)
            self.inside.release()
            return embedding

    for encoder in (Meeting(True, 2), Meeting(False, 1)):
        assert len(embed(folder(VOICES), encoder, **AS_LOADED)) == 12
    with joblib.parallel_config("loky"), pytest.raises(roe.RoeError, match="another process"):
        embed(folder(VOICES), encoder, n_jobs=2)


def test_two_processes_share_a_cache():
    run = joblib.delayed(partial(embed, folder(VOICES), Bands(), cache=True, **AS_LOADED))
    first, second = joblib.Parallel(2)([run(), run()])
    assert first.describe() == second.describe()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_results(monkeypatch, tmp_path):
    monkeypatch.setattr(extraction, "CHUNK", 5)

    encoder = roe.OnnxEncoder.from_pretrained(write_graph(tmp_path / "model.onnx"))

    def run():
        data = embed(folder(VOICES), encoder, **AS_LOADED)
        return data.describe(), roe.evaluate(population(), [roe.RoE(k=8)], n_keys=2).to_json()

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with Client(**options) as client, joblib.parallel_config("dask"):
        on_cluster = run()
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 5
    assert on_cluster == run()
