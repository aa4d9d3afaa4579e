"""Estimating an embedding from its codes and their key, by whichever attack does best."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array, whole
from roe._embeddings import checked_embeddings, unit
from roe.errors import ParameterError
from roe.keys import Key, as_key
from roe.matching.pairs import as_codes, check_lengths
from roe.privacy.attacks.anchored import linearised_ranks
from roe.privacy.attacks.linear import least_squares
from roe.privacy.attacks.ranks import rank_fitting
from roe.privacy.attacks.regression import linear_regression, score_regression
from roe.privacy.attacks.search import blend, both_regressions, search_by_distance, search_by_score
from roe.privacy.leak import Inversion, Leak, attempt
from roe.privacy.mirror import Mirror, cosines, mirror_of
from roe.privacy.prior import Prior
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.description import is_builtin
from roe.schemes.keyed import Keyed

MAX_DIM = 4096  # the methods hold matrices of dim × dim
VALIDATION_SIZE = 6
VALIDATION_KEYS = 3  # enough to rank the methods; the best then gets every key
CONCLUSIVE = 0.95  # once an attack reaches this cosine, `invert` tries no slower one
SCORE_REGRESSION = "Score regression"
# These take many templates at once; the others take one.
JOINT = ("Least squares", "Linearised ranks", "Rank fitting")

# Each runs from the quickest attack to the slowest. The learned attacks hash thousands of guesses.
DIRECT: Mapping[str, Inversion] = {
    "Least squares": least_squares,
    "Linearised ranks": linearised_ranks,
    "Rank fitting": rank_fitting,
    SCORE_REGRESSION: score_regression,
}
LEARNED: Mapping[str, Inversion] = {
    "Linear regression": linear_regression,
    "Both regressions": both_regressions,
    "Search by score": search_by_score,
    "Search by code distance": search_by_distance,
    "Regression and some search": partial(blend, share=0.25),
    "Regression and search": partial(blend, share=0.5),
}
INVERSIONS: Mapping[str, Inversion] = {**DIRECT, **LEARNED}


def with_custom(attacks: Mapping[str, Inversion]) -> dict[str, Inversion]:
    """Return every inversion by its name. Custom ones come first, so that they win a tie."""
    return {**attacks, **INVERSIONS}


def invert(
    scheme: Scheme,
    codes: ArrayLike,
    key: Key | Sequence[Key],
    dim: int,
    *,
    prior: ArrayLike | None = None,
    seed: int = 0,
) -> Array:
    """Estimate embeddings from codes and their key. A failure to invert proves nothing.

    A built-in scheme gets the method that suits it. For any other, the attack that does best
    on a validation set is used. With an even p, x and −x have the same codes, so try
    both signs of an estimate.

    Parameters
    ----------
    scheme : Scheme
        The scheme of the codes.
    codes : array_like of shape (..., m)
        Codes. With several keys, the first axis holds one person's codes under each.
    key : Key or list of Key
        For a template, ``template.derived_key(key, context)``.
    dim : int
        Dimension of the embeddings, at most 4096.
    prior : array_like of shape (n_other, dim), optional
        Embeddings of other speakers, which make the estimates better.
    seed : int
        Fixes the search.

    Returns
    -------
    ndarray of shape (..., dim)
        Without the first axis, if there are several keys.

    Examples
    --------
    >>> x, key = roe.datasets.builtin().embeddings[0], roe.Key.generate()
    >>> estimate = roe.privacy.invert(roe.DenseRoE(), roe.dense_roe_hash(x, key), key, dim=256)
    >>> bool(estimate @ x > 0.97)
    True
    """
    scheme = as_scheme(scheme)
    codes = as_array(codes, "Codes")
    dim = whole(dim, "dim", 2, MAX_DIM)
    keyed = [
        Keyed(scheme, as_key(one), dim) for one in (key if isinstance(key, list | tuple) else [key])
    ]
    codes = codes[None] if isinstance(key, Key) else codes
    if codes.ndim < 2 or len(codes) != len(keyed) or not codes.size:
        raise ParameterError(
            f"codes must be of shape (..., m), with some for each of the {len(keyed)} key(s)."
        )
    priors = [Prior.ignorant(dim), Prior.ignorant(dim, non_negative=True)]
    if prior is not None:
        priors = [Prior.fit(checked_embeddings(prior, dim).reshape(-1, dim))]
    rng = np.random.default_rng(whole(seed, "seed", 0))
    truth = np.vstack([one.sample(VALIDATION_SIZE // len(priors), rng) for one in priors])
    validation = Leak(keyed, np.stack([one.hash(truth) for one in keyed]), priors, rng)
    own = validation.all_codes
    check_lengths(codes.shape[-1], own.shape[-1])
    if scheme.bits and scheme.bits <= 16 and own.dtype.kind == "u":
        as_codes(codes, 2**scheme.bits)
    given = codes.reshape(len(keyed), -1, codes.shape[-1]).astype(own.dtype)
    leak = replace(validation, all_codes=given)
    mirror = mirror_of(keyed[0], truth)
    found = (
        _with_all_keys(name, leak, mirror)
        for name in _best_first(validation.first(VALIDATION_KEYS), truth, mirror)
    )
    best = next(estimates for estimates in found if estimates is not None)
    return priors[0].as_probes(best).reshape(*codes.shape[1:-1], dim)


class Combination:
    """Turns an attack on one template into an attack on many, by averaging its estimates."""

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


def _best_first(validation: Leak, truth: Array, mirror: Mirror) -> Iterator[str]:
    """Yield a built-in scheme's own methods, and then every method by its validation result."""
    if is_builtin(validation.scheme):
        yield from JOINT
    quality = {}
    for name in INVERSIONS:
        if (estimates := _with_all_keys(name, validation, mirror)) is not None:
            quality[name] = float(np.mean(cosines(estimates, truth, mirror)))
            if quality[name] >= CONCLUSIVE:
                break
    yield from sorted(quality, key=quality.__getitem__, reverse=True)


def _with_all_keys(name: str, leak: Leak, mirror: Mirror) -> Array | None:
    if name in JOINT:
        return attempt(name, INVERSIONS[name], leak)
    return Combination(name, INVERSIONS[name], leak, mirror).estimates(len(leak.keyed))
