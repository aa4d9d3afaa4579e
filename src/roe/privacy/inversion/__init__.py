"""Estimating an embedding from its codes and their key."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array, whole
from roe._embeddings import checked_embeddings
from roe.errors import ParameterError
from roe.keys import Key, as_key
from roe.matching.pairs import as_codes, check_lengths
from roe.privacy.inversion.black_box import invert_black_box
from roe.privacy.inversion.linear import Linear, invert_linear
from roe.privacy.inversion.ranks import invert_ranks
from roe.privacy.prior import Prior
from roe.schemes import WTA, BioHash, DenseRoE, GRPIoM, IoM, RoE, Scheme
from roe.schemes.base import as_scheme

MAX_DIM = 4096  # the methods hold matrices of dim × dim
BLOCK_VALUES = 2**24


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

    Each built-in scheme has a method that suits it; any other is searched through its ``hash``
    and ``match``. With an even p, x and −x have the same codes, so try both signs of an estimate.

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
    >>> bool(estimate @ x > 0.98)
    True
    """
    scheme, codes, dim = as_scheme(scheme), as_array(codes, "Codes"), whole(dim, "dim", 2, MAX_DIM)
    keys = [as_key(one) for one in (key if isinstance(key, list | tuple) else [key])]
    codes = codes[None] if isinstance(key, Key) else codes
    if codes.ndim < 2 or len(codes) != len(keys) or not codes.size:
        raise ParameterError(
            f"codes must be of shape (..., m), with some for each of the {len(keys)} key(s)."
        )
    check_lengths(codes.shape[-1], scheme.hash(np.arange(dim, dtype=np.float32), keys[0]).shape[-1])
    priors = [Prior.ignorant(dim), Prior.ignorant(dim, non_negative=True)]
    if prior is not None:
        priors = [Prior.fit(checked_embeddings(prior, dim).reshape(-1, dim))]
    rng = np.random.default_rng(whole(seed, "seed", 0))
    estimates = invert_all(scheme, codes.reshape(len(keys), -1, codes.shape[-1]), keys, priors, rng)
    return estimates.reshape(*codes.shape[1:-1], dim)


def invert_all(
    scheme: Scheme, codes: Array, keys: Sequence[Key], priors: list[Prior], rng: np.random.Generator
) -> Array:
    """Return shape (n, dim) from codes of shape (len(keys), n, m)."""
    dim, people = len(priors[0].mean), codes.swapaxes(0, 1)
    # Exact types: a subclass may hash in another way.
    if type(scheme) in (DenseRoE, BioHash, GRPIoM):
        linear, size = (
            cast(Linear, scheme),
            max(1, BLOCK_VALUES // (dim * max(dim, codes.shape[2]))),
        )
        blocks = np.split(as_codes(codes, linear.k), range(size, len(people), size), axis=1)
        estimates = [x for block in blocks for x in invert_linear(linear, block, keys, priors[0])]
    elif type(scheme) in (RoE, WTA, IoM):
        people = as_codes(people, cast(RoE, scheme).k)
        parameters = [scheme.parameters(key, dim) for key in keys]
        estimates = [invert_ranks(own, parameters, priors, rng) for own in people]
    else:
        estimates = [invert_black_box(scheme, own, keys, priors, rng) for own in people]
    return priors[0].presentable(np.stack(estimates))
