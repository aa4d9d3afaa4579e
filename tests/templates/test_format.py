import hmac
import json
import struct
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import roe
from roe.errors import TemplateError

from support import KEY, Signs, normal, plain

X = normal(256)


@dataclass(frozen=True)
class Cast(roe.Scheme):
    kind: str

    def hash_with(self, x, key):
        return (50 * x).astype(self.kind)


def crafted(description, dim=256, m=8, kind=0, bits=8, version=1):
    header = struct.pack(">3sBHIBBH", b"ROE", version, dim, m, kind, bits, len(description))
    return header + description + bytes(16 + 8 + 32)


def test_the_bytes_are_as_documented():
    template = roe.enroll(X, KEY, roe.RoE(m=5, k=8), context=("a", "b"))
    data, description = template.to_bytes(), b'["RoE",5,8,2,2]'
    assert data[:16] == b"ROE\2" + b"\1\0" + b"\0\0\0\5" + b"\0\3" + b"\0\x0f" + b"\0\1"
    assert data[16:31] == description
    salt, wrapped, codes, tag = data[31:47], data[47:79], data[79:81], data[81:]
    assert (
        f"{int.from_bytes(codes, 'big'):016b}" == "".join(f"{c:03b}" for c in template.codes) + "0"
    )
    pad = plain.shake(32, "derive", KEY.to_bytes(), "template/2/wrap", salt, "a", "b")
    hash_key = bytes(a ^ b for a, b in zip(wrapped, pad, strict=True))
    assert template.derived_key(KEY, ("a", "b")).to_bytes() == hash_key
    labels = "template/2/tag", description, salt, "a", "b"
    assert tag == hmac.digest(
        plain.shake(32, "derive", KEY.to_bytes(), *labels), data[:81], "sha256"
    )


@given(
    st.builds(
        roe.RoE, st.integers(1, 70), st.integers(2, 300), st.integers(1, 2), st.integers(0, 9)
    )
    | st.builds(roe.DenseRoE, st.just(1024), st.sampled_from([2, 8, 512, 1024]))
    | st.builds(roe.BioHash, st.none() | st.integers(1, 40)),
    st.text(st.characters(), min_size=1),
)
def test_round_trip(scheme, context):
    x = normal(300)
    template = roe.Template.from_bytes(roe.enroll(x, KEY, scheme, context=context).to_bytes())
    assert (template.scheme, template.dim) == (scheme, 300)
    np.testing.assert_array_equal(
        template.codes, scheme.hash(x, template.derived_key(KEY, context))
    )


@pytest.mark.parametrize("scheme", [roe.DenseRoE(), roe.RoE(m=5, k=8)], ids=repr)
def test_every_changed_bit_and_every_truncation_is_an_error(scheme):
    data = roe.enroll(X, KEY, scheme, context="a").to_bytes()
    number = int.from_bytes(data, "big")
    changed = [(number ^ 1 << bit).to_bytes(len(data), "big") for bit in range(8 * len(data))]
    for bad in [*changed, *(data[:n] for n in range(len(data))), data + b"\0"]:
        with pytest.raises(TemplateError):
            roe.verify(roe.Template.from_bytes(bad), X, KEY, threshold=0, context="a")


@pytest.mark.parametrize(
    "scheme", [Signs(), Cast("int64"), Cast("int16"), Cast("float32")], ids=repr
)
def test_a_scheme_of_ones_own_keeps_its_codes_and_their_type(scheme):
    data = roe.enroll(X, KEY, scheme, context="a").to_bytes()
    template = roe.Template.from_bytes(data, scheme=scheme)
    expected = scheme.hash(X, template.derived_key(KEY, "a"))
    np.testing.assert_array_equal(template.codes, expected, strict=True)
    assert roe.verify(template, X, KEY, threshold=1, context="a")
    with pytest.raises(TemplateError, match="Pass it"):
        roe.Template.from_bytes(data)
    with pytest.raises(TemplateError, match="not Cast"):
        roe.Template.from_bytes(data, scheme=Cast("uint8"))


def test_codes_that_do_not_fit_their_bits_are_refused():
    class Narrow(Cast):
        bits = 2

    with pytest.raises(roe.RoeError, match="do not fit in 2 bits"):
        roe.enroll(X, KEY, Narrow("int16"), context="a")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (crafted(b'["RoE"]', version=3), "version 3"),
        (crafted(b'["RoE"]', m=2**32 - 1), "limit"),
        (crafted(b'["RoE"]', dim=65_535), "limit"),
        (crafted(b'["RoE",8,128,1000000,2]'), "limit"),
        (crafted(b"[" * 4000), "damaged"),
        ("ROE as text", "not a str"),
    ],
    ids=range(6),
)
def test_headers_that_lie(data, cause):
    with pytest.raises(TemplateError, match=cause):
        roe.Template.from_bytes(data)


@given(st.recursive(st.sampled_from(["RoE", "BioHash", None, 1e999, 8, -1, True, {}]), st.lists))
@example({"RoE": 1})
def test_any_description_gives_a_template_or_a_roe_error(description):
    with pytest.raises(TemplateError):
        roe.verify(crafted(json.dumps(description).encode()), X, KEY, threshold=0, context="a")
