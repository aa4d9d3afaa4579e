"""What 0.2.0 added to released/. As the rest of that folder, it is never remade."""

import json
import secrets
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import roe
from roe.templates.verification import enroll_with_salt

from support.custom_schemes import STORED_BY_0_2_0, Shifted

RELEASED = Path(__file__).with_name("released")
VECTORS = json.loads((RELEASED / "vectors-2.json").read_text(encoding="utf-8"))
KEY, HASH_KEY = roe.Key(bytes(range(32))), roe.Key(bytes(range(32, 64)))
X, CONTEXT = [(i * i * 37 + i * 11) % 101 - 50 for i in range(192)], ("zoë", 1)


def test_keyed_draws():
    assert KEY.normal("a", 3).tolist() == VECTORS["normal(a, 3)"]
    assert KEY.permutation("a", 8).tolist() == VECTORS["permutation(a, 8)"]


@pytest.mark.parametrize("vector", VECTORS["templates"], ids=lambda vector: vector["scheme"])
def test_templates(vector):
    template = roe.Template.from_bytes(bytes.fromhex(vector["hex"]))
    assert (repr(template.scheme), template.n_enroll) == (vector["scheme"], 1)
    decision = roe.verify(template, np.abs(X) + X, KEY, threshold=0, context=CONTEXT)
    assert decision.score == pytest.approx(vector["score"], abs=1e-9)
    assert (
        enroll_with_salt(X, KEY, template.scheme, CONTEXT, bytes(range(16)), HASH_KEY) == template
    )


def test_a_two_party_template(monkeypatch):
    stored, score = bytes.fromhex(VECTORS["split"]["hex"]), VECTORS["split"]["score"]
    ask = roe.split.KeyHolder(HASH_KEY).answer
    for threshold, expected in ((score - 0.0005, True), (score + 1e-9, False)):
        options = {"threshold": threshold, "context": CONTEXT}
        assert roe.split.verify(stored, np.abs(X) + X, KEY, ask, **options) is expected
    draws = iter([bytes(16), bytes(range(16, 32)), bytes(range(16))])  # a link, and the two salts
    monkeypatch.setattr(secrets, "token_bytes", lambda _: next(draws))
    assert roe.split.enroll(X, KEY, ask, context=CONTEXT).to_bytes() == stored


def test_a_fitted_scheme_and_an_operating_point():
    scheme, stored = roe.Fitted.load(RELEASED / "fitted-1.json"), bytes.fromhex(VECTORS["fitted"])
    template = roe.Template.from_bytes(stored, scheme)
    assert (
        scheme.match(template.codes, scheme.hash([3, 1, 2], template.derived_key(KEY, "a"))) > 0.999
    )
    point = roe.OperatingPoint.load(RELEASED / "point-1.json")
    assert (point.scheme, point.dim, round(point.threshold, 3)) == (roe.DenseRoE(), 192, 0.415)
    assert point.encoder is None


def test_a_hidden_field_that_format_1_stored_still_opens_and_rekey_removes_it():
    @dataclass(frozen=True)
    class Hidden(roe.Scheme):
        pepper: str = field(repr=False)

        def hash_with(self, x, key):
            return x > 0

    stored = bytes.fromhex(VECTORS["format 1, with a hidden field"])
    moved = roe.rekey(roe.Template.from_bytes(stored, Hidden("hunter2")), KEY, KEY, context="a")
    assert roe.verify(moved, [1, -2, 3], KEY, threshold=1, context="a")
    assert (b"hunter2" in stored, b"hunter2" in moved.to_bytes()) == (True, False)


@pytest.mark.parametrize("kind", STORED_BY_0_2_0)
def test_templates_of_custom_schemes(kind):
    vector = json.loads((RELEASED / "vectors-2-custom.json").read_text("utf-8"))[kind]
    scheme, x = STORED_BY_0_2_0[kind](1), [3, -1, 4, -1, 5, -9, 2, 6]
    template = roe.Template.from_bytes(bytes.fromhex(vector["hex"]), scheme)
    assert (
        roe.verify(template, np.abs(x) + x, KEY, threshold=0, context="a").score == vector["score"]
    )
    anew = enroll_with_salt(x, KEY, scheme, "a", bytes(range(16)), HASH_KEY)
    assert anew.to_bytes()[:-32] == template.to_bytes()[:-32]
    assert (anew == template) != kind.endswith("unchecked")  # only the tag covers more


def test_a_point_whose_scheme_was_described_by_its_repr():
    point = roe.OperatingPoint.load(RELEASED / "point-1-custom.json", Shifted(np.ones(8)))
    template = roe.enroll(X[:8], KEY, point.scheme, context="a")
    assert roe.verify(template, X[:8], KEY, threshold=point, context="a")
