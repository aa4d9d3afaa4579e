import os
import random
import secrets

import pytest
from hypothesis import settings

import roe

from support import SHARED, VOICES, python

os.environ["MPLBACKEND"] = "Agg"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import onnxruntime themselves
# Parallel test workers inherit these. Without them, their idle threads spin on each other's cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    home = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", f"{home}/huggingface"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def repeatable_secrets(request, monkeypatch):
    """Seed keys and salts from the test's name and ROE_TEST_DRAW, so that every run is alike."""
    rng = random.Random(f"{request.node.name} {os.environ.get('ROE_TEST_DRAW')}")
    monkeypatch.setattr(secrets, "token_bytes", rng.randbytes)


@pytest.fixture(scope="session")
def ge2e():
    return roe.GE2E.from_pretrained()


@pytest.fixture(scope="session")
def campp_file(tmp_path_factory):
    """A trained CAM++, for tests that have ../shared."""
    path = tmp_path_factory.mktemp("campp") / "campp.onnx"
    python(SHARED / "campp" / "make_onnx.py", path)
    return path


@pytest.fixture(scope="session")
def speech():
    wave = roe.load_audio(VOICES / "synthetic-john" / "1.opus")[:56_000] / 2
    wave.flags.writeable = False
    return wave
