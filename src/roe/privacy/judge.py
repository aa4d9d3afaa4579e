"""Rating an attacker's estimates of the victims' embeddings."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from roe._checks import Array
from roe.privacy.mirror import cosines, mirror_of
from roe.privacy.people import People
from roe.privacy.prior import with_zeros
from roe.schemes.keyed import Keyed

GAIN = 0.15
LUCK = 2  # standard deviations of a random direction's cosine, which matter in few dimensions
SURE = 0.95  # a median cosine that counts, however few the dimensions
MOST_VICTIMS = 0.75
TIE = 0.003  # a difference of cosines within which the earlier method is chosen


@dataclass(frozen=True)
class Attack:
    """How good an attacker's estimates of the victims' embeddings are.

    Attributes
    ----------
    cosine : float
        Median cosine to the truth.
    same, renewed, unprotected : float
        Share accepted against the attacked template, against the same embedding under a new key,
        and by the plain cosine against a recording from another session.
    method : str
        Which of several methods made the estimates.
    cosines : ndarray of shape (n_victims,)
        Each victim's cosine.
    recovers : bool
        Whether the attack does clearly better than guessing the average voice.
    """

    cosine: float
    same: float
    renewed: float
    unprotected: float
    method: str
    cosines: Array = field(repr=False, compare=False)
    recovers: bool


class Judge:
    """Knows the truth and the thresholds. Estimates are of `people.victims`, in order.

    A map's outputs can share a large mean, which any guess gets right. So `centre` is subtracted
    from the estimates and the truth before their cosine is taken.
    """

    def __init__(
        self,
        people: People,
        leaked: Keyed,
        renewed: Keyed,
        threshold: float,
        plain_threshold: float,
        centre: Array | float = 0,
    ) -> None:
        self.threshold = threshold
        self._people = people
        self._attacked = leaked, renewed
        self._plain_threshold = plain_threshold
        self.mirror = mirror_of(leaked, people.x[people.victims])
        self._centre = centre
        self._by_chance = self.cosines(people.prior.mean)
        self.true_embedding = self.rate(people.x[people.victims])
        self.population_mean = self.rate(people.prior.mean)

    @property
    def needed(self) -> float:
        """The median cosine from which an attack may be said to recover the voice."""
        guess = float(np.median(self._by_chance))
        lucky = min(LUCK / math.sqrt(self._people.x.shape[1]), SURE)
        return max(guess + GAIN * (1 - guess), GAIN, lucky)

    def quality(self, estimates: Array) -> float:
        """Return the median cosine to the truth."""
        return float(np.median(self.cosines(estimates)))

    def choose(self, candidates: Mapping[str, Array], margin: float = TIE) -> str:
        """Return the first method that is near the best."""
        qualities = {name: self.quality(estimates) for name, estimates in candidates.items()}
        best = max(qualities.values())
        return next(name for name in candidates if qualities[name] >= best - margin)

    def rate_best(self, candidates: Mapping[str, Array]) -> Attack:
        """Rate the estimates of the strongest method."""
        method = self.choose(candidates)
        return self.rate(candidates[method], method)

    def rate(self, estimates: Array, method: str = "") -> Attack:
        """Try one estimate for each victim, and its mirror image if the codes lose the sign."""
        people = self._people
        truth = people.x[people.victims]
        estimates = np.broadcast_to(estimates, truth.shape)
        guesses = people.prior.as_probes(estimates)
        forms = [guesses, people.prior.as_probes(with_zeros(guesses, people.prior.zeros))]
        forms += [estimates] if np.array_equal(estimates, truth) else []

        def share_accepted(keyed: Keyed) -> float:
            codes = people.enroll(keyed, people.victims)
            return max(float(np.mean(keyed.score(codes, y) >= self.threshold)) for y in forms)

        same, renewed = map(share_accepted, self._attacked)
        to_truth = self.cosines(estimates)
        to_partner = cosines(guesses, people.recordings[people.partners], self.mirror)
        unprotected = float(np.mean(to_partner >= self._plain_threshold))
        cosine = float(np.median(to_truth))
        is_closer = np.mean(to_truth > self._by_chance) >= MOST_VICTIMS
        recovers = bool(is_closer and cosine >= self.needed)
        return Attack(cosine, same, renewed, unprotected, method, to_truth, recovers)

    def cosines(self, estimates: Array) -> Array:
        """Return each estimate's cosine to the truth."""
        people = self._people
        guesses = people.prior.as_probes(estimates)
        return cosines(guesses, people.x[people.victims], self.mirror, self._centre)
