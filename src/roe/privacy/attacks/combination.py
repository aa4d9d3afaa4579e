"""Turning an attack on one template into an attack on many, by averaging its estimates."""

from __future__ import annotations

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.privacy.attacks.leak import Inversion, Leak, attempt
from roe.privacy.attacks.mirror import Mirror


class Combination:
    """Runs an attack under each key in turn, and keeps the sum of the estimates."""

    def __init__(self, name: str, attack: Inversion, leak: Leak, mirror: Mirror) -> None:
        self._name = name
        self._attack = attack
        self._leak = leak
        self._mirror = mirror
        self._done = 0
        self._total = np.zeros((leak.all_codes.shape[1], leak.dim))

    def estimates(self, count: int) -> Array | None:
        """Return the average over the first keys, or None if the attack does not apply."""
        for number in range(self._done, count):
            if (found := attempt(self._name, self._attack, self._leak.only(number))) is not None:
                self._total += self._aligned(unit(found))
        self._done = count
        return unit(self._total) if self._total.any() else None

    def _aligned(self, found: Array) -> Array:
        """Where the codes lose the sign, take the form that is nearer to the estimates so far."""
        if self._mirror is None:
            return found
        other = self._mirror(found)
        is_nearer = np.sum((other - found) * self._total, axis=1, keepdims=True) > 0
        return np.where(is_nearer, other, found)
