"""Checking a custom scheme by what it does, as scikit-learn's `check_estimator` does.

Experiments score many rows at once, and `verify` scores one. A scheme whose scores depend on the
batch would get a threshold that is wrong in use.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from roe._checks import Array
from roe.datasets.embeddings import Embeddings
from roe.datasets.footprint import Footprint
from roe.datasets.validation import check_data
from roe.errors import SchemeError
from roe.schemes.base import Scheme
from roe.schemes.behaviour import KEY, agrees, repeated
from roe.schemes.description import is_builtin
from roe.schemes.fitted import unwrapped
from roe.schemes.keyed import Keyed
from roe.schemes.maps import MAP_OWNER

ROWS = 12


def check_scheme(scheme: Scheme, x: Array, n_enroll: int = 1) -> None:
    """Try a custom scheme on the first embeddings, and refuse it if its results would be wrong."""
    fitted_map, inner = unwrapped(scheme)  # `fit` has checked the map
    if is_builtin(inner):
        return
    scheme = inner
    x = fitted_map(x[:ROWS]) if fitted_map else x[:ROWS]
    rows = np.arange(len(x))
    members = (rows[:, None] + np.arange(n_enroll)) % len(x)
    keyed = Keyed(scheme, KEY, x.shape[1])
    codes = keyed.hash(x) if scheme.enrolls_average else keyed.enroll(x, members)
    if codes.ndim != 2 or len(codes) != len(x):
        raise SchemeError(f"A scheme must hash shape (n, dim) to (n, m), not to {codes.shape}.")
    checked_bits(scheme, codes)
    left = np.tile(rows, 3)
    right = np.concatenate([rows, np.roll(rows, -n_enroll), np.roll(rows, len(x) // 2)])

    def alone() -> Array:
        stored = [keyed.enroll_one(x[own]) for own in members]
        return np.array([keyed.score(stored[i], x[j]) for i, j in zip(left, right, strict=True)])

    def together() -> Array:
        return np.asarray(keyed.score_all(keyed.enroll(x, members), x)[left, right])

    if not agrees(together, alone(), 0) and not agrees(together, *repeated(alone)):
        raise SchemeError(
            f"{scheme!r} scores an embedding differently alone and among others, so its measured "
            "rates would not be those of verify. Give each max, mean, norm or sort axis=-1, and "
            "put a torch network in eval mode."
        )


def check_experiment(
    schemes: Iterable[Scheme],
    sides: Sequence[Embeddings],
    n_enroll: int = 1,
    rows: Sequence[Array] | None = None,
    cohort: Embeddings | None = None,
) -> list[str]:
    """Check the data and the schemes of any experiment, and return the notes for its result."""
    schemes = list(schemes)
    seen = [(MAP_OWNER, one.fitted_map.training) for one in schemes if one.fitted_map]
    seen += [] if cohort is None else [("the cohort", Footprint.of(cohort))]
    notes = check_data(sides, seen, rows)
    for scheme in schemes:
        check_scheme(scheme, sides[0].embeddings, n_enroll)
    return notes


def checked_bits(scheme: Scheme, codes: Array) -> int:
    """Return the bits that a template stores for each code. Refuse codes that need more."""
    width = 8 * codes.itemsize
    bits = scheme.bits or (1 if codes.dtype == bool else width)
    if not isinstance(bits, int | np.integer) or not 1 <= bits <= width:
        raise SchemeError(
            f"bits={bits!r} is past the limit of {width}, the width of this scheme's codes. It is "
            "the number of bits that are stored of each code. Give a length another name, like m."
        )
    raw = np.ascontiguousarray(codes).view(f"u{codes.itemsize}")
    if np.isnan(codes).any() or int(raw.max()).bit_length() > bits:
        raise SchemeError(f"The codes of {scheme!r} are NaN, or do not fit in {bits} bits.")
    return int(bits)
