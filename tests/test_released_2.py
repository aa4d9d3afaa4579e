"""What 0.2.0 added to released/. As the rest of that folder, it is never remade."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import roe
from roe.templates.verification import enroll_with_salt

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


def test_a_hidden_field_that_format_1_stored_still_opens_and_rekey_removes_it():
    @dataclass(frozen=True)
    class Hidden(roe.Scheme):
        pepper: str = field(repr=False)

        def hash(self, x, key):
            return x > 0

    stored = bytes.fromhex(VECTORS["format 1, with a hidden field"])
    moved = roe.rekey(roe.Template.from_bytes(stored, Hidden("hunter2")), KEY, KEY, context="a")
    assert roe.verify(moved, [1, -2, 3], KEY, threshold=1, context="a")
    assert (b"hunter2" in stored, b"hunter2" in moved.to_bytes()) == (True, False)
