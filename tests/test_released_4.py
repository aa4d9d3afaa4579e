"""What 0.4.0 added to released/. Like the rest of that folder, it is never remade."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

import roe
from roe.templates.verification import enroll_with_salt

from support import adapted, linux_only, population
from support.custom_schemes import ReliableBits

RELEASED = Path(__file__).with_name("released")
VECTORS = json.loads((RELEASED / "vectors-4.json").read_text(encoding="utf-8"))
KEY = roe.Key(bytes(range(32)))
VOICES = np.array([(i * i * 37 + i * 11) % 101 - 50 for i in range(96)]).reshape(3, 32)


@pytest.fixture
def path(tmp_path):
    return shutil.copy(RELEASED / "verifier-1.db", tmp_path)


def test_anchored_roes_key_expansion():
    rotation, windows = roe.AnchoredRoE(m=2, k=4).parameters(KEY, 32)
    found = rotation.signs[:, :8], rotation.permutation[:8], windows.permutations, windows.positions
    assert [one.tolist() for one in found] == VECTORS["anchored parameters"]


def test_an_anchored_template():
    template = roe.Template.from_bytes(bytes.fromhex(VECTORS["anchored"]["hex"]))
    decision = roe.verify(template, VOICES[0] + 9, KEY, threshold=0, context="a")
    assert decision.score == pytest.approx(VECTORS["anchored"]["score"], abs=1e-9)
    anew = enroll_with_salt(VOICES[0], KEY, roe.AnchoredRoE(), "a", bytes(16), KEY.derive("hash"))
    assert anew == template


@pytest.mark.parametrize("name", ["fitted-3", "fitted-3-unscaled"])
def test_a_trained_layer_with_an_offset_or_without_scaling(name):
    scheme = roe.Fitted.load(RELEASED / f"{name}.json")
    np.testing.assert_allclose(scheme.fitted_map(VOICES[0]), VECTORS[name]["mapped"], atol=1e-5)
    template = roe.Template.from_bytes(bytes.fromhex(VECTORS[name]["hex"]), scheme)
    assert roe.verify(template, VOICES[0], KEY, threshold=0.99, context="a")


def test_an_operating_point_opens_whole(tmp_path):
    roe.OperatingPoint.load(RELEASED / "point-3.json").save(tmp_path / "again.json")
    files = tmp_path / "again.json", RELEASED / "point-3.json"
    again, old = (json.loads(file.read_bytes()) for file in files)
    del old["normalisation"], old["stranger_limits"]  # only 0.4.0's verifier used these
    assert {name: again[name] for name in old} == old | {"format": again["format"]}


def test_an_operating_point_works_in_verify_and_cannot_be_adapted():
    point = roe.OperatingPoint.load(RELEASED / "point-3.json")
    template = roe.enroll(VOICES[0], KEY, context="test/1")
    assert roe.verify(template, VOICES[0] + 9, KEY, threshold=point, context="test/1")
    for call in (lambda: roe.Verifier(KEY, point), lambda: point.adapt(VOICES)):
        with pytest.raises(roe.RoeError, match="Calibrate again"):
            call()


def test_an_operating_point_knows_its_custom_scheme_by_behaviour():
    path = RELEASED / "point-3-custom.json"
    assert roe.OperatingPoint.load(path, ReliableBits()).behaviour.n_enroll == 2
    changed = type("ReliableBits", (ReliableBits,), {"probe_with": lambda _, y, pad: (y > 1) ^ pad})
    with pytest.raises(roe.RoeError, match="gives other scores"):
        roe.OperatingPoint.load(path, changed())


@pytest.fixture(scope="module")
def point():
    data = population(dim=32)
    data.info["encoder"] = "test/1"
    return adapted(data, fmr=0.01, n_enroll=3)


def test_a_verifiers_file_is_not_migrated_under_a_wrong_key(path, point):
    with pytest.raises(roe.errors.InvalidKeyError):
        roe.Verifier(KEY.derive("wrong"), point, path=path)
    assert Path(path).read_bytes() == (RELEASED / "verifier-1.db").read_bytes()


@linux_only
def test_a_kill_during_the_migration_leaves_the_old_file(path, point, tmp_path):
    point.save(tmp_path / "point")
    code = f"""
import os, roe
from roe.verifier.tables import Tables
migrate = Tables.migrate
def until_killed(self):
    self._execute("PRAGMA cache_size = 1")  # so that changes reach the file before the commit
    migrate(self)
    os.kill(os.getpid(), 9)
Tables.migrate = until_killed
point = roe.OperatingPoint.load({str(tmp_path / "point")!r})
roe.Verifier(roe.Key(bytes(range(32))), point, path={str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert Path(path).read_bytes() != (RELEASED / "verifier-1.db").read_bytes()
    test_a_verifiers_file_is_as_the_manual_describes_it(path)
    test_a_verifiers_file_keeps_its_users_scores_and_failures(path, point)


def test_a_lock_is_stored_when_the_file_is_migrated(path, point):
    roe.Verifier(KEY, point, path=path)
    assert roe.Verifier(KEY, point, path=path, max_failures=None)["locked"].is_locked


def test_a_verifiers_file_keeps_its_users_scores_and_failures(path, point):
    users = roe.Verifier(KEY, point, path=path)
    assert {name: astuple(users[name]) for name in users} == {
        "locked": (1, 10, True),
        "two": (2, 0, False),
        "zoë": (1, 0, False),
    }
    for name, voice in zip(("zoë", "two"), VOICES, strict=False):
        decision = users.verify(name, voice + 9)
        assert decision.score == pytest.approx(VECTORS["verifier scores"][name], abs=1e-6)
        assert decision.accepted
    with pytest.raises(roe.errors.LockedError):
        users.verify("locked", VOICES[2])
    users.unlock("locked")
    users.rekey(KEY.derive("new"))
    assert users.find(VOICES[2]) == ["locked"]


def test_a_verifiers_file_is_as_the_manual_describes_it(path):
    with closing(sqlite3.connect(path)) as connection:
        settings = dict(connection.execute("SELECT name, value FROM settings"))
        query = "SELECT name, enrolment, place, template FROM users JOIN templates USING (name)"
        rows = connection.execute(query).fetchall()
    file_id = settings["id"]
    assert settings["key check"] == KEY.derive("verifier/key", file_id).to_bytes().hex()
    assert len(rows) == 4
    for name, enrolment, place, template in rows:
        assert place == KEY.derive("verifier/place", file_id, name).to_bytes()[:8]
        context = (name, "test/1", file_id, enrolment.hex().upper())
        assert roe.verify(template, VOICES[0], KEY, threshold=-1.0, context=context)
