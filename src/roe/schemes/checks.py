"""Checking a custom scheme by what it does, as scikit-learn's `check_estimator` does.

Experiments score many rows at once, and `verify` scores one. A scheme that tells the two apart
would get a threshold that is wrong in use. So would a scheme that changed after its calibration.

A scheme may draw random numbers, and another machine may round differently. So scores are compared,
never codes, and they may differ by a little more than their own spread.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from roe._checks import Array, real
from roe._embeddings import unit
from roe.datasets.embeddings import Embeddings
from roe.datasets.footprint import Footprint
from roe.datasets.validation import check_data
from roe.errors import SchemeError
from roe.keys import Key
from roe.schemes.affine import MAP_OWNER
from roe.schemes.base import Scheme
from roe.schemes.description import is_builtin
from roe.schemes.keyed import Keyed

ROWS = 12
PAIRS = 48
REPEATS = 32
ROUNDING = 0.02  # the difference that is always allowed, as a share of the scores' deviation
NOISE = 2  # times a random scheme's own variance, which its squared differences may reach
KEY = Key(bytes(32))  # public. Saved thresholds depend on it, and on how the pairs are made


def check_scheme(scheme: Scheme, x: Array, n_enroll: int = 1) -> None:
    """Try a custom scheme on the first embeddings, and refuse it if its results would be wrong."""
    if is_builtin(scheme):
        return
    x = x[:ROWS]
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

    if not _agrees(together, alone(), 0) and not _agrees(together, *_repeated(alone)):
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
    """Return how many bits a template spends on each of these codes, if they fit in so many."""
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


@dataclass(frozen=True)
class Behaviour:
    """A custom scheme's scores on fixed synthetic pairs, which show if it has changed.

    Attributes
    ----------
    length, non_negative
        The real embeddings' median length, and whether all their values are at least zero. The
        synthetic ones are made alike, since a scheme may work on no others.
    n_enroll : int
        The embeddings in each enrolment.
    scores : tuple of float
        Each pair's mean score.
    variance : float
        The mean variance of a pair's score, which is zero unless the scheme is random.
    """

    length: float
    non_negative: bool
    n_enroll: int
    scores: tuple[float, ...]
    variance: float

    @classmethod
    def of(cls, scheme: Scheme, x: Array, n_enroll: int) -> Behaviour | None:
        """Return the behaviour of a scheme for embeddings like x; None for a built-in one."""
        if is_builtin(scheme):
            return None
        length = float(f"{np.median(np.linalg.norm(x[:1000].astype(float), axis=1)):.3g}")
        like = cls(length, bool(x.min() >= 0), n_enroll, scores=(), variance=0.0)
        scores, variance = _repeated(SyntheticPairs(like, scheme, KEY, x.shape[1]).scores)
        return replace(like, scores=tuple(scores.tolist()), variance=variance)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Behaviour:
        """Return the behaviour whose fields were saved as JSON."""
        scores = np.array(record["scores"], float).reshape(PAIRS)
        return cls(
            real(record["length"], "length", 0),
            bool(record["non_negative"]),
            int(record["n_enroll"]),
            tuple(scores.tolist()),
            real(record["variance"], "variance"),
        )

    def fits(self, scheme: Scheme, dim: int) -> bool:
        """Tell whether a scheme gives these scores."""
        run = SyntheticPairs(self, scheme, KEY, dim).scores
        return _agrees(run, np.array(self.scores), self.variance)


class SyntheticPairs:
    """Pairs of an enrolment and a probe that a key fixes. They run from alike to unrelated."""

    def __init__(self, like: Behaviour, scheme: Scheme, key: Key, dim: int) -> None:
        voices = key.normal("behaviour/voices", (PAIRS, 1, dim))
        noise = key.normal("behaviour/noise", (PAIRS, like.n_enroll + 1, dim))
        draws = voices + np.geomspace(0.1, 3, PAIRS)[:, None, None] * noise
        x = like.length * unit(np.abs(draws) if like.non_negative else draws).astype(np.float32)
        self._enrolled = x[:, 1:].reshape(-1, dim)
        self._probes = x[:, 0]
        self._keyed = Keyed(scheme, key, dim)

    def codes(self) -> Array:
        """Return the codes of the enrolments."""
        members = np.arange(len(self._enrolled)).reshape(PAIRS, -1)
        return self._keyed.enroll(self._enrolled, members)

    def scores(self, codes: Array | None = None) -> Array:
        """Score the probes against these codes or, by default, against new ones."""
        return np.asarray(self._keyed.score(self.codes() if codes is None else codes, self._probes))

    def record(self) -> dict[str, Any]:
        """Return codes and their scores, as JSON values.

        A change to how a scheme uses its key leaves the scores of new codes as they were. It shows
        only in the scores of old codes, such as those in stored templates.
        """
        codes = self.codes()
        scores, variance = _repeated(partial(self.scores, codes))
        stored = {"type": codes.dtype.name, "codes": codes.tolist()}
        return stored | {"scores": scores.tolist(), "variance": variance}

    def fit(self, record: dict[str, Any]) -> bool:
        """Tell whether the codes in a `record` still give its scores."""
        codes = np.array(record["codes"], record["type"]).reshape(PAIRS, -1)
        scores = np.array(record["scores"], float).reshape(PAIRS)
        return _agrees(partial(self.scores, codes), scores, real(record["variance"], "variance"))


def _repeated(run: Callable[[], Array]) -> tuple[Array, float]:
    """Return the mean of each score over many runs, and the mean of their variances."""
    runs = np.array([run() for _ in range(REPEATS)])
    return runs.mean(axis=0), float(runs.var(axis=0, ddof=1).mean())


def _agrees(run: Callable[[], Array], expected: Array, variance: float) -> bool:
    """Tell whether a function gives some scores: in one run or, failing that, on average."""

    def is_near(scores: Array, noise: float) -> bool:
        rounding = ROUNDING * expected.std() + 1e-6 * np.abs(expected).max()
        return bool(np.mean((scores - expected) ** 2) <= rounding**2 + NOISE * noise)

    if is_near(run(), variance):
        return True
    mean, own_variance = _repeated(run)
    return is_near(mean, max(variance, own_variance))
