"""The input of an inversion: leaked templates and their keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from roe._checks import Array, as_array
from roe.errors import ParameterError
from roe.keys import Key
from roe.privacy.prior import Prior
from roe.schemes import Scheme
from roe.schemes.keyed import Keyed

Learned = TypeVar("Learned")


@dataclass(frozen=True, eq=False, repr=False)
class Leak:
    """Leaked codes with their key, as a custom inversion gets them.

    An inversion returns estimates of shape (n, dim), or None where it does not apply.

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
        Where several templates of each embedding have leaked, all of them. An attack may ignore
        these: the audit also runs it under each key, and averages its estimates.
    rng : numpy.random.Generator
        For anything random.
    effort : float
        How much to search, where 1 is the usual.
    """

    keyed: Sequence[Keyed]
    all_codes: Array
    priors: Sequence[Prior]
    rng: np.random.Generator
    effort: float = 1.0
    _learned: dict[Any, Any] = field(default_factory=dict)

    @property
    def scheme(self) -> Scheme:  # noqa: D102
        return cast(Scheme, self.keyed[0].scheme)

    @property
    def codes(self) -> Array:  # noqa: D102
        return np.array(self.all_codes[0])

    @property
    def key(self) -> Key:  # noqa: D102
        return self.keyed[0].key

    @property
    def keys(self) -> list[Key]:  # noqa: D102
        return [keyed.key for keyed in self.keyed]

    @property
    def dim(self) -> int:  # noqa: D102
        return self.keyed[0].dim

    @property
    def known(self) -> Array:  # noqa: D102
        return np.array(self.priors[0].known)

    def first(self, count: int) -> Leak:
        """Return the leak under the first keys."""
        return replace(self, keyed=self.keyed[:count], all_codes=self.all_codes[:count])

    def only(self, number: int) -> Leak:
        """Return the leak under one of the keys."""
        return replace(self, keyed=[self.keyed[number]], all_codes=self.all_codes[number][None])

    def once(self, name: object, learn: Callable[[], Learned], *, any_key: bool = False) -> Learned:
        """Return a model that several attacks share, learning it the first time.

        The model is for the leak's first key, unless `any_key` is true. A new key replaces it.
        """
        key = None if any_key else self.key
        if name not in self._learned or self._learned[name][0] != key:
            self._learned[name] = key, learn()
        found: Learned = self._learned[name][1]
        return found

    def has_integer_codes(self, m: int, k: int) -> bool:
        """Tell whether each template is m whole numbers in [0, k). A subclass's may not be."""
        codes = self.all_codes
        is_in_range = codes.dtype.kind in "biu" and codes.min() >= 0 and codes.max() < k
        return bool(is_in_range and codes.shape[2] == m)


Inversion: TypeAlias = Callable[[Leak], Any]
Linker: TypeAlias = Callable[[Array, Array], Any]


def attempt(name: str, attack: Inversion, leak: Leak) -> Array | None:
    """Run an attack, and check that it gives an estimate for each template."""
    if (estimates := attack(leak)) is None:
        return None
    array = as_array(estimates, name)
    shape = (leak.all_codes.shape[1], leak.dim)
    if array.shape != shape or not np.isfinite(array).all():
        raise ParameterError(
            f"The attack {name!r} must return finite numbers of shape {shape}, one estimate for "
            f"each row of leak.codes, and returned shape {array.shape}."
        )
    return array


def attempt_all(attacks: Mapping[str, Inversion], leak: Leak) -> dict[str, Array | None]:
    """Run several attacks in order, and return their estimates by name."""
    return {name: attempt(name, attack, leak) for name, attack in attacks.items()}
