"""Giving numbers to the ids of millions of trials."""

from __future__ import annotations

import numpy as np

from roe._checks import Array
from roe._embeddings import renumber

BLOCK_IDS = 2**14


class Numbering:
    """Numbers ids by their 64-bit hashes. A dict this large would miss the CPU cache every time."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._hashes = np.array([np.iinfo(np.int64).max])
        self._numbers = np.array([-1], np.int32)
        self._pairs: list[Array] = []
        self._waiting: tuple[list[str], list[str]] = [], []

    @property
    def names(self) -> list[str]:
        """The distinct ids so far."""
        self._number_waiting()
        return self._names

    def add(self, enroll: list[str], probe: list[str]) -> None:
        """Take the two ids of some more trials."""
        self._waiting[0].extend(enroll)
        self._waiting[1].extend(probe)
        if 2 * len(self._waiting[0]) >= BLOCK_IDS:
            self._number_waiting()

    def mark_probes(self, sides: list[str]) -> None:
        """End each probe's id in its side, as in "call01-a"."""
        pairs = self._all_pairs()
        probes = zip(pairs[:, 1].tolist(), sides, strict=True)
        pairs[:, 1] = self._number([f"{self._names[i]}-{side.lower()}" for i, side in probes])

    def sorted(self) -> tuple[Array, Array]:
        """Return the sorted distinct ids, and each trial's two indices into them."""
        used, places = renumber(self._all_pairs().ravel(), len(self._names))
        names = np.array(self._names)[used]
        order = np.argsort(names)  # so that the result does not depend on the process's hashes
        return names[order], np.argsort(order).astype(np.int32)[places].reshape(-1, 2)

    def _all_pairs(self) -> Array:
        self._number_waiting()
        self._pairs = [np.concatenate(self._pairs)]
        return self._pairs[0]

    def _number_waiting(self) -> None:
        self._pairs.append(self._number(self._waiting[0] + self._waiting[1]).reshape(2, -1).T)
        self._waiting = [], []

    def _number(self, names: list[str]) -> Array:
        hashes, which = np.unique_inverse(np.fromiter(map(hash, names), np.int64, len(names)))
        places = np.searchsorted(self._hashes, hashes)
        numbers = self._numbers[places]
        is_new = self._hashes[places] != hashes
        if is_new.any():
            example = np.empty(len(hashes), int)
            example[which] = np.arange(len(names))
            numbers[is_new] = len(self._names) + np.arange(is_new.sum())
            self._names += [names[i] for i in example[is_new].tolist()]
            self._hashes = np.insert(self._hashes, places[is_new], hashes[is_new])
            self._numbers = np.insert(self._numbers, places[is_new], numbers[is_new])
        return np.asarray(numbers[which])
