"""Paths and helpers that the tests share."""

import io
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest

import roe

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
VOICES = ROOT / "examples" / "demo_voices"
KEY = roe.Key.from_seed(1)
SCHEMES = [roe.RoE(k=16), roe.WTA(k=16), roe.IoM(k=16), roe.DenseRoE(), roe.GRPIoM(), roe.BioHash()]
SCHEMES += [roe.IMM(), roe.MLPHash(), roe.AnchoredRoE()]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not beside this clone")
each_scheme = pytest.mark.parametrize("scheme", SCHEMES, ids=repr)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process limits")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def cosine(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def population(speakers=30, each=8, dim=64, spread=0.6, seed=0):
    """Return synthetic embeddings, with two groups each. Another seed gives other speakers."""
    who = np.repeat(np.arange(speakers), each)
    x = normal(speakers, dim, seed=seed)[who] + spread * normal(len(who), dim, seed=seed + 1)
    return roe.datasets.Embeddings(x, None, who + 1000 * seed, np.arange(len(who)) // (each // 2))


def adapted(data, scheme=roe.DenseRoE(), **options):  # noqa: B008
    """Return a point for a verifier whose users are like the people it was calibrated on."""
    return roe.calibrate(data, scheme, **options).adapt(data)


def encode(wave, container="wav", codec="pcm_s16le", rate=16_000, layout="mono", **options):
    """Return the bytes of a file that holds a 16 kHz mono waveform."""
    frame = av.AudioFrame.from_ndarray(np.float32(wave)[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts, file = 16_000, 0, io.BytesIO()
    with av.open(file, "w", container, options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout=layout)
        if codec == "wmav2":  # which has no default
            stream.bit_rate = 32_000
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def python(*arguments, **options):
    """Run a new interpreter, and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Signs(roe.Scheme):
    """A custom scheme, as short as a user would write it."""

    def parameters(self, key, dim):
        noise = np.frombuffer(key.stream("signs", 128 * dim), np.int8)
        return noise.reshape(dim, 128) + 0.5

    def hash_with(self, x, matrix):
        return x @ matrix > 0


class Bands:
    """A custom encoder: the spectrum's level in 32 bands."""

    id, dim = "bands", 32

    def __init__(self):
        self.calls = 0

    def embed(self, wave):
        self.calls += 1
        bands = np.log([b.mean() + 1e-9 for b in np.array_split(abs(np.fft.rfft(wave)), 32)])
        return bands - bands.mean()
