"""Turning a key's stream into permutations, choices, signs and Gaussian numbers.

This is part of the template format (docs/template-format.md) and never changes.
"""

from functools import cache

import numpy as np

from roe.errors.checks import Array
from roe.hashing.kernels.rows import shuffle
from roe.keys import Key, as_key


def permutations(key: Key, label: str, *, count: int, n: int, keep: int) -> Array:
    """Return the first `keep` entries of `count` permutations of range(n)."""
    words = np.frombuffer(as_key(key).stream(label, 8 * count * keep), "<u8")
    return shuffle(words.reshape(count, keep), n)


def signs(key: Key, label: str, count: int) -> Array:
    """Return float32 signs: +1 for a clear bit and -1 for a set one, high bits first."""
    data = np.frombuffer(as_key(key).stream(label, (count + 7) // 8), np.uint8)
    return np.array([1, -1], np.float32).take(np.unpackbits(data, count=count))


def gaussians(key: Key, label: str, count: int) -> Array:
    """Return standard normal numbers, each the quantile that 16 bits select."""
    return _quantiles().take(np.frombuffer(as_key(key).stream(label, 2 * count), "<u2"))


@cache
def _quantiles() -> Array:
    from scipy.special import ndtri

    # Rounding removes the last bits, in which mathematical libraries differ.
    table: Array = np.round(ndtri((np.arange(65_536) + 0.5) / 65_536) * 65_536) / 65_536
    return table
