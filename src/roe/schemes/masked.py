"""The arithmetic of verification between two parties, as an ordinary scheme under one key.

An embedding becomes whole numbers, q = round(178 · x / ‖x‖), and is stored as q − pad modulo 2¹⁶.
The score is q·y / 178², for a probe y that is quantised alike.
"""
# ruff: noqa: D102

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from roe._checks import Array, whole
from roe._embeddings import checked_embeddings, unit
from roe.keys import Key
from roe.matching.base import Matcher, as_any_codes, fast_forms
from roe.matching.pairs import as_codes, broadcast_rows, check_lengths
from roe.schemes.base import Scheme

SCALE = 178
MODULUS = 2**16
MAX_DIM = 4096
# The largest product. It fits 16 signed bits, and so does the rest of its block of 16 values.
MAX_PRODUCT = 2**15 - 16


@dataclass(frozen=True)
class Masked(Scheme):
    """The two-party score as a scheme, for `calibrate`, `evaluate`, `fit` and the audit.

    It is this project's extension. Here one key makes the whole pad, so that key and a template
    give the voice away. In `roe.split` each party holds a part.

    Examples
    --------
    >>> x, key = [3.0, 4.0], roe.Key.generate()
    >>> round(float(roe.split.Masked().score(roe.split.Masked().hash(x, key), [4, 3], key)), 2)
    0.96
    """

    @property
    def bits(self) -> int:
        return 16

    def parameters(self, key: Key, dim: int) -> Array:
        return pad(key, dim)

    def hash_with(self, x: Any, parameters: Array) -> Array:
        return np.asarray(quantised(checked_embeddings(x, len(parameters))) - parameters)

    def probe_with(self, y: Any, parameters: Array) -> Array:
        """Return the quantised probe, followed by the pad."""
        y = quantised(checked_embeddings(y, len(parameters)))
        return np.concatenate(np.broadcast_arrays(y, parameters), axis=-1)

    def match(self, a: Any, b: Any) -> Any:
        """Under one key the pads cancel, and a·b = 1 − ‖a − b‖² / 2 at unit length."""
        a = as_codes(a).astype(np.uint16)
        b = as_codes(b).astype(np.uint16)
        check_lengths(a.shape[-1], b.shape[-1])
        broadcast_rows(a, b)
        return 1 - np.sum(signed(a - b) ** 2, axis=-1) / (2 * SCALE**2)

    @fast_forms(lambda self: _Product())
    def match_probe(self, codes: Any, probes: Any) -> Any:
        return _Product().pairs(as_any_codes(codes), as_any_codes(probes))


class _Product(Matcher):
    def pairs(self, a: Array, b: Array) -> Any:
        broadcast_rows(a, b)
        return as_score(np.sum(np.multiply(*self._unmasked(a, b, b)), axis=-1))

    def grid(self, a: Array, b: Array) -> Array:
        q, y = self._unmasked(a, b, b[:1])
        return as_score(q @ y.T)

    def _unmasked(self, codes: Array, probes: Array, pads: Array) -> tuple[Array, Array]:
        dim = probes.shape[-1] // 2
        check_lengths(codes.shape[-1], dim)
        return signed(as_codes(codes) + pads[..., dim:]), signed(probes[..., :dim])


def quantised(x: Array) -> Array:
    """Return q modulo 2¹⁶, scaled down where rounding has made q too long."""
    exact = SCALE * unit(x.astype(np.float32))
    while (too_long := np.sum((q := np.rint(exact)) ** 2, -1, keepdims=True) > MAX_PRODUCT).any():
        # Shrink each element by a slightly different share, so equal ones do not all drop at once.
        exact = np.where(too_long, exact * np.linspace(0.998, 0.9999, x.shape[-1]), exact)
    return np.asarray(q.astype(np.int16).view(np.uint16))


def pad(key: Key, dim: int) -> Array:
    """Return uniform numbers modulo 2¹⁶."""
    data = key.stream(f"masked/dim={whole(dim, 'dim', 2, MAX_DIM)}/pad", 2 * dim)
    return np.frombuffer(data, "<u2").astype(np.uint16)


def signed(values: Array) -> Array:
    """Return whole numbers modulo 2¹⁶ in [−2¹⁵, 2¹⁵), as floats, whose sums here are exact."""
    return np.asarray(values).astype(np.int64).astype(np.int16).astype(np.float64)


def as_score(products: Array) -> Array:
    """Return the cosines that products modulo 2¹⁶ stand for."""
    return signed(products) / SCALE**2
