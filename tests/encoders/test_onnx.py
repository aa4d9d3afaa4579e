import hashlib
import multiprocessing
import os
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import roe
from roe.encoders import base
from roe.encoders.onnx_session import import_runtime
from roe.errors import ModelError

from support import VOICES, cosine, linux_only, normal, plain, python
from support.graphs import WEIGHTS, with_second_file, write_graph, write_pooling_graph

load = roe.OnnxEncoder.from_pretrained
WESPEAKER, THREE_D = (32_768, "hamming"), (1, "povey")


@pytest.mark.parametrize(
    ("options", "given", "expected"),
    [
        ({}, None, WESPEAKER),
        ({"names": ("feature", "embedding")}, None, THREE_D),
        ({"names": ("x", "embedding")}, None, THREE_D),
        ({"names": ("x", "embedding"), "framework": "wespeaker"}, None, WESPEAKER),
        ({"names": ("input", "output")}, "3d-speaker", THREE_D),
    ],
)
def test_the_front_end_is_the_toolkits(options, given, expected, speech, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", None)  # any use of the network would fail
    write_graph(tmp_path / "model.onnx", **options)
    embedding = load(tmp_path, front_end=given).embed(speech, preprocess=False)
    for front_end in (WESPEAKER, THREE_D):
        reference = np.tanh(plain.filter_bank(speech, *front_end) @ WEIGHTS).mean(axis=0)
        assert (cosine(embedding, reference) > 0.99999) == (front_end == expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"names": ("input", "output")}, "front_end="),
        ({"names": ("x", "logits")}, "front_end="),
        ({"framework": "nemo"}, "'nemo'.*front_end="),
        ({"sample_rate": "8000"}, "rate of 8000"),
        ({"weights": normal(40, 24)}, r"\(1, frames, 80\)"),
        ({"pool": False}, "not one a frame"),
    ],
)
def test_models_that_are_refused(options, cause, tmp_path):
    with pytest.raises(ModelError, match=f"model.onnx.*{cause}"):
        load(write_graph(tmp_path / "model.onnx", **options))


def test_files_and_devices_that_are_refused(graph, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(graph.read_bytes()[:999])
    for path, cause in [(tmp_path / "cut.onnx", "not a whole"), ("models/a.onnx", "No such file")]:
        with pytest.raises(ModelError, match=cause):
            load(path)
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        with pytest.raises(roe.RoeError, match="onnxruntime-gpu"):
            load(graph, device="cuda")


def test_the_id_follows_weights_and_front_end(onnx, graph, tmp_path):
    other = write_graph(tmp_path / "other.onnx", weights=2 * WEIGHTS)
    assert len({onnx.id, load(other).id, load(graph, front_end="3d-speaker").id}) == 3
    assert onnx.id == f"onnx-{hashlib.sha256(graph.read_bytes()).hexdigest()[:16]}-wespeaker"
    assert (onnx.id, onnx.dim) == (load(write_graph(tmp_path / "same.onnx")).id, 24)


def test_weights_in_a_second_file(onnx, graph, speech, tmp_path):
    path = with_second_file(graph, tmp_path / "model.onnx")
    second = tmp_path / "model.onnx.data"
    encoder = pickle.loads(pickle.dumps(load(path)))
    np.testing.assert_array_equal(encoder.embed(speech), onnx.embed(speech))
    second.write_bytes((2 * WEIGHTS).tobytes())
    assert load(tmp_path).id != encoder.id
    second.write_bytes(b"1234")
    with pytest.raises(ModelError, match="model.onnx.data is cut off"):
        load(path)
    second.unlink()
    with pytest.raises(ModelError, match="model.onnx.data: No such file"):
        load(path)
    with pytest.raises(ModelError, match="from_pretrained"):
        roe.OnnxEncoder(path.read_bytes())
    path.write_bytes(path.read_bytes().replace(b"model.onnx.data", b"../el.onnx.data"))
    with pytest.raises(ModelError, match="outside its own folder"):
        load(path)


@pytest.mark.parametrize("pad_first", [False, True], ids=["torch 2", "torch 1"])
def test_a_partial_last_segment_is_averaged_over_its_own_frames(pad_first, speech, tmp_path):
    bands = np.abs(plain.filter_bank(speech, *WESPEAKER))
    segments = [bands[start : start + 100].mean(axis=0) for start in range(0, len(bands), 100)]
    encoder = load(write_pooling_graph(tmp_path / "model.onnx", pad_first=pad_first))
    found = encoder.embed(speech, preprocess=False)
    np.testing.assert_allclose(found, np.mean(segments, axis=0), rtol=2e-3)


def test_a_pool_that_cannot_be_repaired_needs_a_new_runtime(tmp_path, monkeypatch):
    path = write_pooling_graph(tmp_path / "model.onnx", padding=1)
    monkeypatch.setattr(onnxruntime, "__version__", "1.29.0")
    assert load(path).dim == 80
    monkeypatch.setattr(onnxruntime, "__version__", "1.23.2")
    with pytest.raises(ModelError, match="1.29 or later"):
        load(path)


def test_embedding_writes_nothing_under_the_home_folder(graph, tmp_path):
    hidden = ("ORT_", "XDG_", "HF_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    code = "import sys, roe; roe.OnnxEncoder.from_pretrained(sys.argv[1]).embed(sys.argv[2])"
    code += "; roe.GE2E.from_pretrained().embed(sys.argv[2])"
    python("-c", code, graph, VOICES / "synthetic-cori/1.opus", env=env | {"HOME": str(tmp_path)})
    assert not list(tmp_path.iterdir())


def test_telemetry_is_turned_off_in_a_runtime_that_has_started(graph, monkeypatch):
    calls = []
    monkeypatch.setattr(onnxruntime, "disable_telemetry_events", lambda: calls.append("off"))
    roe.OnnxEncoder(graph.read_bytes())
    assert calls == ["off"]


def test_long_and_very_quiet_recordings(graph, speech, monkeypatch):
    encoder = load(graph, front_end="3d-speaker")
    assert (
        cosine(
            encoder.embed(speech / 1000, preprocess=False),
            encoder.embed(roe.audio.level(speech), preprocess=False),
        )
        > 0.9999
    )
    monkeypatch.setattr(base, "WINDOW", 30_000)
    np.testing.assert_array_equal(
        encoder.embed(speech, preprocess=False),
        encoder.embed(np.split(speech, 2), preprocess=False).mean(0),
    )


@linux_only
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_threads_and_forked_processes(onnx, speech):
    with ThreadPoolExecutor(4) as threads, multiprocessing.get_context("fork").Pool(2) as pool:
        found = [*threads.map(onnx.embed, [speech] * 8)]
        found += pool.map_async(onnx.embed, [speech] * 2).get(60)
    np.testing.assert_array_equal(found, [onnx.embed(speech)] * 10)


def test_cuda_picks_its_convolutions_by_heuristic(graph, monkeypatch):
    runtime, asked = import_runtime(), []
    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(
        runtime, "InferenceSession", lambda *given, **_: asked.extend(given[2]) or 1 / 0
    )
    with pytest.raises(roe.RoeError):
        roe.OnnxEncoder.from_pretrained(graph, device="cuda:1")
    ((_, options),) = asked
    assert (options["device_id"], options["cudnn_conv_algo_search"]) == (1, "HEURISTIC")
