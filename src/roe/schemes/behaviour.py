"""Recognising a custom scheme by its scores, since its code cannot be stored.

A scheme may draw random numbers, and another machine may round differently. So scores are compared,
never codes, and they may differ by a little more than their own spread.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from roe._checks import Array, real
from roe._embeddings import unit
from roe.keys import Key
from roe.schemes.base import Scheme
from roe.schemes.description import is_builtin
from roe.schemes.keyed import Keyed

PAIRS = 48
REPEATS = 32
ROUNDING = 0.02  # the difference that is always allowed, as a share of the scores' deviation
NOISE = 2  # a random scheme's squared differences may reach this multiple of its own variance
KEY = Key(bytes(32))  # public. Saved files depend on it, and on how the pairs are made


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
        like = cls(median_length(x[:1000]), bool(x.min() >= 0), n_enroll, scores=(), variance=0.0)
        scores, variance = repeated(SyntheticPairs(like, scheme, KEY, x.shape[1]).scores)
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
        return agrees(run, np.array(self.scores), self.variance)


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
        scores, variance = repeated(partial(self.scores, codes))
        stored = {"type": codes.dtype.name, "codes": codes.tolist()}
        return stored | {"scores": scores.tolist(), "variance": variance}

    def fit(self, record: dict[str, Any]) -> bool:
        """Tell whether the codes in a `record` still give its scores."""
        codes = np.array(record["codes"], record["type"]).reshape(PAIRS, -1)
        scores = np.array(record["scores"], float).reshape(PAIRS)
        return agrees(partial(self.scores, codes), scores, real(record["variance"], "variance"))


def median_length(x: Array) -> float:
    """Return the median length of some embeddings, to three digits."""
    return float(f"{np.median(np.linalg.norm(x.astype(float), axis=1)):.3g}")


def repeated(run: Callable[[], Array]) -> tuple[Array, float]:
    """Return the mean of each score over many runs, and the mean of their variances."""
    runs = np.array([run() for _ in range(REPEATS)])
    return runs.mean(axis=0), float(runs.var(axis=0, ddof=1).mean())


def agrees(run: Callable[[], Array], expected: Array, variance: float) -> bool:
    """Tell whether `run` gives the expected scores: in one run or, failing that, on average."""

    def is_near(scores: Array, noise: float) -> bool:
        rounding = ROUNDING * expected.std() + 1e-6 * np.abs(expected).max()
        return bool(np.mean((scores - expected) ** 2) <= rounding**2 + NOISE * noise)

    if is_near(run(), variance):
        return True
    mean, own_variance = repeated(run)
    return is_near(mean, max(variance, own_variance))
