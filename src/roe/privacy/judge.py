"""Rating an attacker's estimates of the victims' embeddings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from roe._checks import Array
from roe.privacy.mirror import cosines, mirror_of
from roe.privacy.people import People
from roe.privacy.prior import with_zeros
from roe.schemes.keyed import Keyed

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
    """

    cosine: float
    same: float
    renewed: float
    unprotected: float
    method: str
    cosines: Array = field(repr=False, compare=False)


class Judge:
    """Knows the truth and the thresholds. Estimates are of `people.victims`, in order."""

    def __init__(
        self,
        people: People,
        leaked: Keyed,
        renewed: Keyed,
        threshold: float,
        plain_threshold: float,
    ) -> None:
        self.threshold = threshold
        self._people = people
        self._attacked = leaked, renewed
        self._plain_threshold = plain_threshold
        self.mirror = mirror_of(leaked, people.x[people.victims])
        self.true_embedding = self.rate(people.x[people.victims])
        self.population_mean = self.rate(people.prior.mean)

    def quality(self, estimates: Array) -> float:
        """Return the median cosine to the truth."""
        people = self._people
        guesses = people.prior.as_probes(estimates)
        return float(np.median(cosines(guesses, people.x[people.victims], self.mirror)))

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
        to_truth = cosines(guesses, truth, self.mirror)
        to_partner = cosines(guesses, people.recordings[people.partners], self.mirror)
        unprotected = float(np.mean(to_partner >= self._plain_threshold))
        return Attack(float(np.median(to_truth)), same, renewed, unprotected, method, to_truth)
