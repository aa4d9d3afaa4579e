"""Enrolments, the trials that are made with them, and the keys that they are scored under.

Nothing here knows which trials are mated, so spoofed trials are pairs like any others. A smaller
enrolment within a larger one is the first columns of `members`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from roe._checks import Array
from roe._embeddings import CACHED_VALUES, NOBODY, average, blocks, renumber, rows_by_label, unit
from roe.datasets.embeddings import Embeddings
from roe.datasets.trials import Trials
from roe.datasets.validation import check_mated_are_distinct, check_trials
from roe.keys import Key
from roe.matching.base import Matcher, fast_forms
from roe.schemes.base import Scheme
from roe.schemes.keyed import Keyed
from roe.schemes.maps import FittedMap

# A matrix product scores a pair about DENSE times as fast as a list of pairs does.
DENSE = 16
MOST_PAIRS = 2**22


@dataclass(frozen=True, eq=False)
class Enrolments:
    """Each row of `members` lists the rows of `x` that make one enrolment."""

    x: Array
    members: Array

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, which: Array | slice) -> Enrolments:
        return Enrolments(self.x, self.members[which])

    def averages(self) -> Array:
        """Return the voice that each enrolment stands for."""
        return average(self.x, self.members)

    def after(self, fitted_map: FittedMap, inner: Scheme) -> Enrolments:
        """Return what the scheme behind a map enrols: each average, or else each recording."""
        if inner.enrolls_average:
            return Enrolments(fitted_map(self.averages()), np.arange(len(self))[:, None])
        return Enrolments(_mapped(self.x, self.used_rows(), fitted_map), self.members)

    def used_rows(self) -> Array:
        """Return the rows of `x` that are enrolled."""
        return np.unique(self.members[self.members != NOBODY])

    def codes(self, keyed: Keyed) -> Array:
        """Return the codes of every enrolment, under one key."""
        return keyed.enroll(self.x, self.members)

    def codes_by_owner(self, keyed_for: Callable[[int], Keyed], owners: Array) -> Array:
        """Return the codes of each enrolment, under the key of its owner's number."""
        parts = [self[own].codes(keyed_for(owner)) for owner, own in rows_by_label(owners).items()]
        return np.concatenate(parts)[np.argsort(np.argsort(owners, kind="stable"))]


@dataclass(frozen=True, eq=False)
class Design:
    """Trials with their embeddings. `pairs` holds an enrolment and a row of `probes` for each."""

    enrolments: Enrolments
    probes: Array
    pairs: Array

    @classmethod
    def of(cls, trials: Trials, data: Embeddings, probes: Embeddings) -> Design:
        """Look up the trials' recordings, and refuse trials that would give a wrong rate."""
        members, pairs = trials.locate(data.ids, probes.ids, "the embeddings")
        check_trials(trials)
        check_mated_are_distinct(data, probes, members, pairs[trials.labels])
        return cls(Enrolments(data.embeddings, members), probes.embeddings, pairs)

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, which: Array | slice) -> Design:
        """Return some of the trials, with only the enrolments that they need."""
        left, right = self.pairs[which].T
        used, places = renumber(left, len(self.enrolments))
        return Design(self.enrolments[used], self.probes, np.column_stack([places, right]))

    @property
    def dim(self) -> int:
        """Dimension of the embeddings."""
        return int(self.probes.shape[1])

    def used_rows(self) -> tuple[Array, Array]:
        """Return the rows that are enrolled, and the rows of `probes` that are tried."""
        return self.enrolments.used_rows(), np.unique(self.pairs[:, 1])

    def after(self, fitted_map: FittedMap, inner: Scheme) -> Design:
        """Return the trials with mapped embeddings, for the scheme behind a map."""
        enrolled, tried = self.used_rows()
        members = self.enrolments.members
        if members.shape[1] == 1 and self.enrolments.x is self.probes:
            x = _mapped(self.probes, np.union1d(enrolled, tried), fitted_map)
            return Design(Enrolments(x, members), x, self.pairs)
        probes = _mapped(self.probes, tried, fitted_map)
        return Design(self.enrolments.after(fitted_map, inner), probes, self.pairs)

    def scores(self, keyed: Keyed, codes: Array | None = None) -> Array:
        """Score every trial under a key. By default the enrolments are hashed under it too."""
        codes = self.enrolments.codes(keyed) if codes is None else codes
        return keyed.score_listed(codes, self.probes, *self.pairs.T)


def _mapped(x: Array, rows: Array, fitted_map: FittedMap) -> Array:
    """Map some rows, and leave zeros in place of the others."""
    out = np.zeros((len(x), fitted_map.shape[1]), np.float32)
    out[rows] = fitted_map(x[rows])
    return out


@dataclass(frozen=True)
class Keys:
    """A scheme under many keys, each derived from its labels and not from the order of use."""

    scheme: Scheme
    dim: int
    root: Key

    def keyed(self, *labels: str | int) -> Keyed:
        """Return the scheme under one of the keys."""
        return Keyed(self.scheme, self.root.derive(*map(str, labels)), self.dim)


@dataclass(frozen=True)
class Cosine(Scheme):
    """The unprotected cosine, as a scheme that hides nothing."""

    def hash_with(self, x: Any, parameters: Any) -> Array:
        """Return the embeddings themselves."""
        return np.asarray(x, np.float32)

    @fast_forms(lambda self: _CosineMatcher())
    def match(self, a: Array, b: Array) -> Any:
        """Return the cosine."""
        return _CosineMatcher().pairs(a, b)


class _CosineMatcher(Matcher):
    def pairs(self, a: Array, b: Array) -> Any:
        ab, aa, bb = (
            np.einsum("...i,...i", u, v, dtype=float) for u, v in ((a, b), (a, a), (b, b))
        )
        return ab / np.sqrt(aa * bb)

    def grid(self, a: Array, b: Array) -> Array:
        return np.asarray(unit(a) @ unit(b).T)

    def listed(self, a: Array, b: Array, left: Array, right: Array) -> Array:
        if len(a) * len(b) <= min(DENSE * len(left), MOST_PAIRS):
            return np.asarray(self.grid(a, b)[left, right])
        if len(a) > len(left):  # too few pairs to be worth finding every length first
            return super().listed(a, b, left, right)
        products = np.empty(len(left))
        for some in blocks(len(left), a.shape[1], CACHED_VALUES):
            products[some] = np.einsum("ij,ij->i", a[left[some]], b[right[some]], dtype=float)
        aa, bb = (np.einsum("ij,ij->i", one, one, dtype=float) for one in (a, b))
        return np.asarray(products / np.sqrt(aa[left] * bb[right]))
