"""What 0.5.0 added to released/. Like the rest of that folder, it is never remade."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import roe

from support.custom_schemes import ReliableBits

RELEASED = Path(__file__).with_name("released")
VECTORS = json.loads((RELEASED / "vectors-5.json").read_text(encoding="utf-8"))
KEY = roe.Key(bytes(range(32)))
VOICE = np.array([(i * i * 37 + i * 11) % 101 - 50 for i in range(32)])
SAMPLE = np.array([(i * i * 41 + i * 7) % 97 - 30 for i in range(160)]).reshape(5, 32)

each_kind = pytest.mark.parametrize(
    ("suffix", "scheme"), [("", roe.DenseRoE()), ("-custom", ReliableBits())]
)


@each_kind
def test_an_adapted_point_opens_whole_and_adapts_again(suffix, scheme, tmp_path):
    path = RELEASED / f"point-4{suffix}.json"
    point = roe.OperatingPoint.load(path, scheme)
    point.save(tmp_path / "again.json")
    again, old = (json.loads(file.read_bytes()) for file in (tmp_path / "again.json", path))
    assert {name: again[name] for name in old} == old | {"format": again["format"]}
    adapted, expected = point.adapt(SAMPLE), VECTORS[type(scheme).__name__]
    assert adapted.threshold == pytest.approx(expected["threshold"])
    assert adapted.adaptation.voice_limit == pytest.approx(expected["voice limit"])


@each_kind
def test_a_verifiers_file_keeps_its_users_scores_and_locks(suffix, scheme, tmp_path):
    point = roe.OperatingPoint.load(RELEASED / f"point-4{suffix}.json", scheme)
    path = shutil.copy(RELEASED / f"verifier-2{suffix}.db", tmp_path)
    users = roe.Verifier(KEY, point, path=path)
    assert {name: users[name] for name in users} == {
        "locked": roe.UserStatus(n_recordings=1, failures=2, is_locked=True),
        "zoë": roe.UserStatus(n_recordings=3, failures=1, is_locked=False),
    }
    expected = VECTORS[type(scheme).__name__]["score"]
    assert users.verify("zoë", VOICE + 9).score == pytest.approx(expected, abs=1e-6)


def test_a_verifiers_file_knows_how_its_custom_scheme_used_the_key(tmp_path):
    relabelled = {"parameters": lambda _, key, dim: key.normal("another pad", dim) > 0}
    changed = type("ReliableBits", (ReliableBits,), relabelled)()
    point = roe.OperatingPoint.load(RELEASED / "point-4-custom.json", changed)
    with pytest.raises(roe.RoeError, match="different weights, secrets or code"):
        roe.Verifier(KEY, point, path=shutil.copy(RELEASED / "verifier-2-custom.db", tmp_path))


def test_a_saved_result_opens_whole():
    result, expected = roe.evaluation.load(RELEASED / "result-1.npz"), VECTORS["result"]
    rows = json.loads(result.to_json())["tables"][0]["rows"]
    for found, old in zip(rows, expected["rows"], strict=True):
        assert old.items() <= found.items()
    assert [row.trials.digest() for row in result] == expected["digests"]
    gap = roe.evaluation.difference(result.rows[1], result.baseline)
    assert gap.eer == expected["difference"][0]
    assert gap.p_value == pytest.approx(expected["difference"][1], rel=0.2)  # NumPy draws these
    assert result.rows[1].scheme == roe.RoE(m=16, k=4)
    custom = result[ReliableBits(), "stolen"]
    eers = map(roe.metrics.eer, custom.mated, custom.non_mated)
    assert np.mean(list(eers)) == pytest.approx(custom.eer)


def released_network():
    from torch import nn

    return nn.Sequential(nn.Linear(32, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 6))


def test_a_fitted_network_opens_whole_with_its_template_and_point(tmp_path):
    expected = VECTORS["network"]
    fitted = roe.Fitted.load(RELEASED / "fitted-4.json", module=released_network())
    point = roe.OperatingPoint.load(RELEASED / "point-4-network.json", module=released_network())
    assert (fitted.digest, point.scheme) == (expected["digest"], fitted)
    assert fitted.fitted_map(VOICE).tolist() == pytest.approx(expected["outputs"], abs=1e-5)
    template = bytes.fromhex(expected["template"])
    decision = roe.verify(template, VOICE + 9, KEY, threshold=point, context="a")
    assert decision.score == pytest.approx(expected["score"], abs=1e-4)
    fitted.save(tmp_path / "again")
    assert (tmp_path / "again").read_text() == (RELEASED / "fitted-4.json").read_text()
