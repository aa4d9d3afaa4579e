"""What an attacker holds once templates and their keys have leaked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from roe._checks import Array
from roe.keys import Key
from roe.privacy.prior import Prior
from roe.schemes import Scheme
from roe.schemes.keyed import Keyed

Learnt = TypeVar("Learnt")


@dataclass(frozen=True, eq=False, repr=False)
class Leak:
    """What an inversion is given. It returns shape (n, dim), or None where it does not apply.

    Some of the templates are of the attacker's own recordings. `audit` ranks the inversions on
    those, and so never looks at a victim's embedding to choose between them.

    Attributes
    ----------
    scheme : Scheme
        The scheme of the codes.
    codes : ndarray of shape (n, m)
        The templates to invert.
    key : Key
        The key that they are hashed under.
    dim : int
        Dimension of the embeddings.
    known : ndarray of shape (n_known, dim)
        Embeddings of other speakers.
    all_codes, keys : ndarray of shape (n_keys, n, m), and list of Key
        Where several templates of each embedding have leaked, all of them.
    rng : numpy.random.Generator
        For anything random.
    effort : float
        How much to search, where 1 is the usual.
    """

    under: Sequence[Keyed]
    all_codes: Array
    priors: Sequence[Prior]
    rng: np.random.Generator
    effort: float = 1.0
    _learnt: dict[Any, Any] = field(default_factory=dict)

    @property
    def scheme(self) -> Scheme:  # noqa: D102
        return self.under[0].scheme

    @property
    def codes(self) -> Array:  # noqa: D102
        return np.array(self.all_codes[0])

    @property
    def key(self) -> Key:  # noqa: D102
        return self.under[0].key

    @property
    def keys(self) -> list[Key]:  # noqa: D102
        return [keyed.key for keyed in self.under]

    @property
    def dim(self) -> int:  # noqa: D102
        return self.under[0].dim

    @property
    def known(self) -> Array:  # noqa: D102
        return np.array(self.priors[0].known)

    def once(self, name: object, learn: Callable[[], Learnt]) -> Learnt:
        """Return what several attacks share, learning it the first time."""
        if name not in self._learnt:
            self._learnt[name] = learn()
        found: Learnt = self._learnt[name]
        return found


Inversion: TypeAlias = Callable[[Leak], Any]
