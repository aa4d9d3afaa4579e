"""Turning a key's stream into permutations, choices, signs and Gaussian numbers.

This is part of the template format (docs/template-format.md) and never changes.
"""

from __future__ import annotations

import numpy as np

from roe._checks import Array
from roe._kernels.rows import shuffle
from roe.keys import Key, as_key, as_normal


def permutations(key: Key, label: str, *, count: int, n: int, keep: int) -> Array:
    """Return the first `keep` entries of `count` permutations of range(n)."""
    words = np.frombuffer(as_key(key).stream(label, 8 * count * keep), "<u8")
    return shuffle(words.reshape(count, keep), n)


def signs(key: Key, label: str, count: int) -> Array:
    """Return float32 signs: +1 for a clear bit and -1 for a set one, high bits first."""
    data = np.frombuffer(as_key(key).stream(label, (count + 7) // 8), np.uint8)
    return np.array([1, -1], np.float32).take(np.unpackbits(data, count=count))


def gaussians(key: Key, label: str, count: int) -> Array:
    """Return standard normal numbers."""
    return as_normal(as_key(key).stream(label, 2 * count))
