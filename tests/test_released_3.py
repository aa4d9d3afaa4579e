"""What 0.3.0 added to released/. Like the rest of that folder, it is never remade."""

import json
from pathlib import Path

import numpy as np
import pytest

import roe
from roe.templates.verification import enroll_with_salt

from support.custom_schemes import Derived, ReliableBits, Shifted

RELEASED = Path(__file__).with_name("released")
VECTORS = json.loads((RELEASED / "vectors-3.json").read_text(encoding="utf-8"))
KEY = roe.Key(bytes(range(32)))
HASH_KEY = roe.Key(bytes(range(32, 64)))
X = np.array([(i * i * 37 + i * 11) % 101 - 50 for i in range(192)])
CONTEXT = ("zoë", 1)
ENROLLED = {
    "IMM": (roe.IMM(m=32), X),
    "MLPHash": (roe.MLPHash(), X),
    "enroll_with": (ReliableBits(), X.reshape(3, 64)),
    "an array setting": (Shifted(np.ones(192)), X),
    "an array beside fields": (Derived().holding(np.ones(192)), X),
    "fitted": (roe.Fitted.load(RELEASED / "fitted-2.json"), X[:8]),
}


def test_key_expansion():
    assert roe.IMM(m=3, k=4).parameters(KEY, 6).tolist() == VECTORS["IMM choices, dim=6"]
    layers = roe.MLPHash().parameters(KEY, 2)
    for layer, row in zip(layers, VECTORS["MLP-Hash first rows, dim=2"], strict=True):
        assert layer[0] == pytest.approx(row, abs=1e-11)


@pytest.mark.parametrize("name", VECTORS["templates"])
def test_templates(name):
    scheme, x = ENROLLED[name]
    vector = VECTORS["templates"][name]
    template = roe.Template.from_bytes(bytes.fromhex(vector["hex"]), scheme)
    first = np.atleast_2d(x)[0]
    decision = roe.verify(template, np.abs(first) + first, KEY, threshold=0, context=CONTEXT)
    assert decision.score == pytest.approx(vector["score"], abs=1e-6)
    assert enroll_with_salt(x, KEY, scheme, CONTEXT, bytes(range(16)), HASH_KEY) == template


def test_a_fitted_scheme_knows_its_speakers_and_encoder():
    scheme, _ = ENROLLED["fitted"]
    x = X.reshape(24, 8)[:, ::-1]
    with pytest.raises(roe.RoeError, match="6 of these speakers"):
        roe.calibrate(x, np.arange(24) // 4, scheme, fmr=0.1)
    other = roe.datasets.Embeddings(x, None, 10 + np.arange(24) // 4, info={"encoder": "test/2"})
    with pytest.raises(roe.RoeError, match="test/1"):
        roe.calibrate(other, scheme, fmr=0.1)


@pytest.mark.parametrize("kind", [roe.Fitted, roe.OperatingPoint])
def test_files_open_whole(kind, tmp_path):
    path = RELEASED / ("fitted-2.json" if kind is roe.Fitted else "point-2.json")
    kind.load(path).save(tmp_path / "again.json")
    again, old = (json.loads(one.read_bytes()) for one in (tmp_path / "again.json", path))
    assert {name: again[name] for name in old} == old | {"format": again["format"]}


def test_an_operating_point_knows_its_encoder():
    point = roe.OperatingPoint.load(RELEASED / "point-2.json")
    assert (point.encoder, point.scheme, point.dim) == ("test/1", ENROLLED["fitted"][0], 8)


def test_an_operating_point_works_in_verify_and_not_in_a_verifier():
    point = roe.OperatingPoint.load(RELEASED / "point-2.json")
    template = roe.enroll(X[:8], KEY, point.scheme, context=("a", "test/1"))
    assert roe.verify(template, X[:8], KEY, threshold=point, context=("a", "test/1"))
    for call in (lambda: roe.Verifier(KEY, point), lambda: point.adapt(X[:24].reshape(3, 8))):
        with pytest.raises(roe.RoeError, match="Calibrate again"):
            call()
