"""Enrolments, the trials that are made with them, and the keys that they are scored under.

Nothing here knows which trials are mated. So another kind of trial, such as a spoofed one, is only
more pairs, and a smaller enrolment within a larger one is only fewer columns of `members`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from roe._checks import Array
from roe._embeddings import NOBODY, average, renumber, rows_by_label, unit
from roe.datasets.embeddings import Embeddings
from roe.datasets.trials import Trials
from roe.datasets.validation import check_mated_are_distinct, check_trials
from roe.keys import Key
from roe.matching.base import Matcher, fast_forms
from roe.schemes.affine import AffineMap
from roe.schemes.base import Scheme
from roe.schemes.keyed import Keyed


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

    def codes(self, keyed: Keyed) -> Array:
        """Return the codes of all, under one key."""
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
        members = self.enrolments.members
        return np.unique(members[members != NOBODY]), np.unique(self.pairs[:, 1])

    def scores(self, keyed: Keyed, codes: Array | None = None) -> Array:
        """Score every trial with its probe under a key. By default so are the enrolments' codes."""
        codes = self.enrolments.codes(keyed) if codes is None else codes
        return keyed.score_listed(codes, self.probes, *self.pairs.T)


@dataclass(frozen=True)
class Keys:
    """A scheme under many keys, named by labels so that none depends on what else runs."""

    scheme: Scheme
    dim: int
    root: Key

    def keyed(self, *labels: str | int) -> Keyed:
        """Return the scheme under one of the keys."""
        return Keyed(self.scheme, self.root.derive(*map(str, labels)), self.dim)


@dataclass(frozen=True)
class Cosine(Scheme):
    """The unprotected cosine, perhaps after a fitted map, as a scheme that hides nothing."""

    affine: AffineMap | None = None

    def hash_with(self, x: Any, parameters: Any) -> Array:
        """Return the embeddings themselves."""
        return self.affine(x) if self.affine else np.asarray(x, np.float32)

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
