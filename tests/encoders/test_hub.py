"""Downloads, through the real client and a hub on this machine."""

import hashlib
import json
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import __version__, constants, file_download, snapshot_download

import roe
from roe.errors import ModelError

from support import VOICES
from support.graphs import with_second_file

load = roe.OnnxEncoder.from_pretrained
needs_retries = pytest.mark.skipif(__version__ < "1", reason="this client does not try again")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers["User-Agent"]))
        if hub.is_stalled:
            hub.closed.wait()
            return
        if hub.resets and hub.resets.pop():
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        hub.closed.wait(hub.delay)
        path = self.path.partition("?")[0]
        if path.startswith("/api/models"):
            entries = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in hub.files]
            body = json.dumps(entries).encode()
        else:
            body = hub.files.get(path.split("/", 5)[-1])
        status = hub.failures.pop(0) if hub.failures else 404 if body is None else 200
        body = body if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def point_at(port, folder, monkeypatch):
    endpoint = f"http://127.0.0.1:{port}"
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    assert file_download.hf_hub_url("a/b", "c").startswith(
        endpoint
    )  # so nothing leaves the machine
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)


@pytest.fixture
def hub(graph, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {"README.md": b"", "m.onnx": graph.read_bytes()}
        server.requests, server.failures = [], []
        server.resets, server.delay = [], 0
        server.is_stalled, server.closed = False, threading.Event()
        point_at(server.server_port, tmp_path / "cache", monkeypatch)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closed.set()
        server.shutdown()


def test_a_model_is_fetched_without_telemetry_and_then_loads_without_the_hub(hub, onnx):
    assert load("someone/model").id == onnx.id
    assert all("someone/model" in path and "torch" not in agent for path, agent in hub.requests)
    hub.requests.clear()
    assert load("someone/model").id == load("someone/model", filename="m.onnx").id == onnx.id
    assert not hub.requests


def test_a_second_file_is_fetched_too(hub, graph, onnx, speech, tmp_path):
    with_second_file(graph, tmp_path / "two.onnx")
    hub.files = {f"onnx/{path.name}": path.read_bytes() for path in tmp_path.glob("two.*")}
    np.testing.assert_array_equal(load("someone/model").embed(speech), onnx.embed(speech))


@pytest.mark.parametrize(
    ("kind", "path", "sha256"),
    [
        (roe.RawNet3, "c89102eea20c3f96917c434de673c0ace0caddc0/model.pt", "1ab283bc"),
        (
            roe.OnnxEncoder,
            "f0c48c298fd835726c27956a5d617bad7115627e/voxceleb_resnet34_LM.onnx",
            "7bb2f06e",
        ),
    ],
)
def test_the_default_weights_are_pinned_and_checked(kind, path, sha256, hub):
    hub.files[path.partition("/")[2]] = b"other weights"
    with pytest.raises(ModelError, match=f"not the pinned {sha256}"):
        kind.from_pretrained()
    assert all(asked.endswith(f"/resolve/{path}") for asked, _ in hub.requests)


@needs_retries
def test_a_busy_hub_is_tried_again(hub, onnx):
    hub.failures = [503, 429, 503]
    assert load("someone/model", filename="m.onnx").id == onnx.id


@pytest.mark.parametrize("filename", [None, "m.onnx"])
def test_a_refusal_gives_its_status(hub, filename):
    hub.failures = [403] * 9
    with pytest.raises(ModelError, match="HTTP status 403"):
        load("someone/model", filename=filename)


@pytest.mark.parametrize("filename", [None, "m.onnx"])
def test_the_clients_own_timeout_decides_how_long_to_wait(hub, filename, onnx, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 60)
    hub.delay = 0.2
    assert load("someone/model", filename=filename).id == onnx.id
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.1)
    hub.is_stalled = True
    with pytest.raises(ModelError, match="Timeout"):
        load("someone/other", filename=filename)


def test_a_hub_that_stalls_is_given_up_after_three_short_waits(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.1)
    hub.is_stalled = True
    with pytest.raises(ModelError, match="Timeout"):
        roe.RawNet3.from_pretrained()
    assert len(hub.requests) <= 3


@needs_retries
@pytest.mark.parametrize("filename", [None, "m.onnx"])
def test_a_reset_connection_is_tried_again(hub, filename, onnx):
    hub.resets = [True]
    assert load("someone/model", filename=filename).id == onnx.id


def test_a_partial_snapshot_loads_offline(hub, onnx, tmp_path):
    tree_cache = pytest.importorskip("huggingface_hub._tree_cache")
    load("someone/model")
    entries = {name: tree_cache.TreeCacheEntry(size=1, blob_id="0") for name in hub.files}
    tree_cache.write_tree_cache(str(tmp_path / "cache/models--someone--model"), "a" * 40, entries)
    with pytest.raises(OSError, match="incomplete"):
        snapshot_download("someone/model", local_files_only=True)
    hub.failures = [403] * 9
    assert load("someone/model").id == onnx.id


def test_an_unreachable_hub_says_how_to_supply_the_file(tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(closed.getsockname()[1], tmp_path, monkeypatch)
        with pytest.raises(ModelError, match=r"from_pretrained\('model.pt'\)"):
            roe.RawNet3.from_pretrained()


@pytest.mark.hub
@pytest.mark.parametrize("kind", [roe.RawNet3, roe.OnnxEncoder])
def test_the_official_weights_tell_voices_apart(kind):
    try:
        encoder = kind.from_pretrained()
    except ModelError as error:
        if "Cannot get" not in str(error):
            raise
        pytest.skip("the hub does not serve these official weights here")
    data = roe.datasets.embed(roe.datasets.folder(VOICES), encoder, progress=False)
    assert roe.evaluate(data, []).baseline.eer < 0.1
