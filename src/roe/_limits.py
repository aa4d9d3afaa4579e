"""The sizes past which hashing is refused, before any memory is spent on it."""

from __future__ import annotations

from typing import Any

import numpy as np

from roe._checks import whole
from roe.errors import ParameterError

MAX_DIM = 16_384
MAX_M = 65_536
MAX_K = 65_536
MAX_P = 16
MAX_EXPANSION = 2**25  # numbers drawn from the key for one template

_RANGES = {"dim": (2, MAX_DIM), "m": (1, MAX_M), "k": (2, MAX_K), "p": (1, MAX_P), "t": (0, MAX_K)}


def setting(name: str, value: object) -> int:
    """Return dim, m, k, p or t as an int within its range."""
    return whole(value, name, *_RANGES[name])


def check_expansion(count: int, formula: str) -> None:
    """Refuse settings that would draw too many numbers from the key."""
    if count > MAX_EXPANSION:
        raise ParameterError(
            f"{formula} = {count:,} is past the limit of {MAX_EXPANSION:,}. Lower m or k."
        )


def code_type(k: int) -> np.dtype[Any]:
    """Return the narrowest unsigned type for codes in [0, k)."""
    return np.dtype(np.uint8 if k <= 256 else np.uint16)
