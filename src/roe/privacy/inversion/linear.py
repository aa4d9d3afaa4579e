"""Inverting dense RoE, BioHash and GRP-IoM.

Under a known key each code is a noisy linear measurement of the embedding, b = A x + noise, so
the estimate is a regularised least-squares solution.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.hashing.dense import project
from roe.keys import Key
from roe.matching.rank import bin_means
from roe.privacy.prior import Prior
from roe.schemes import BioHash, DenseRoE, GRPIoM

Linear = DenseRoE | BioHash | GRPIoM

REFINED_VALUES = 2**25  # with more directions than this, least squares is as good
SOFTNESS = 0.15


def invert_linear(scheme: Linear, codes: Array, keys: Sequence[Key], prior: Prior) -> Array:
    """Return shape (n, dim) from codes of shape (len(keys), n, m)."""
    dim = len(prior.mean)
    grams, moments, noise = np.zeros((1, dim, dim)), np.zeros((codes.shape[1], dim)), 1.0
    for key, batch in zip(keys, codes, strict=True):
        a, b, noise = _measurements(scheme, batch, key, dim)
        grams, moments = grams + a.mT @ a, moments + (b[:, None] @ a)[:, 0]
    each = np.broadcast_to(grams, (len(moments), dim, dim))
    x = np.stack([prior.posterior(g, b, noise) for g, b in zip(each, moments, strict=True)])
    if isinstance(scheme, GRPIoM) and len(keys) * scheme.m * scheme.k * dim <= REFINED_VALUES:
        directions = np.concatenate([scheme.parameters(key, dim) for key in keys])
        return _refine_winners(x, directions, np.concatenate(list(codes), axis=1), prior)
    return x


def _refine_winners(x: Array, directions: Array, winners: Array, prior: Prior) -> Array:
    """Climb the softmax likelihood of GRP-IoM's winners, which least squares only approximates."""
    from scipy.special import softmax

    flat = directions.reshape(-1, directions.shape[-1])
    is_winner = winners[..., None] == np.arange(directions.shape[1])
    for step in np.geomspace(0.1, 0.005, 40):
        values = (unit(x) @ flat.T).reshape(is_winner.shape)
        surprise = (is_winner - softmax(values / SOFTNESS, axis=-1)).reshape(len(x), -1)
        x = unit(x) + step * unit(
            surprise @ flat / SOFTNESS - (unit(x) - prior.mean) @ prior.precision
        )
        x = np.maximum(x, 0) if prior.non_negative else x
    return x


def _measurements(scheme: Linear, codes: Array, key: Key, dim: int) -> tuple[Array, Array, float]:
    """Return A of shape (1 or n, m, dim), b and the noise's variance, where A x has variance 1."""
    if isinstance(scheme, DenseRoE):
        given, means = scheme.parameters(key, dim), bin_means(scheme.k)
        rotation = project(np.eye(dim), given).T.astype(np.float64) / given.signs.shape[1]
        return rotation[None], means[codes], 1 - float(np.mean(means**2)) + 1 / codes.shape[1]
    directions = scheme.parameters(key, dim)
    if isinstance(scheme, BioHash):
        signs = (2.0 * codes - 1) * np.sqrt(np.pi / 2)
        return directions[None] * np.sqrt(dim), signs, np.pi / 2 - 1
    winners = directions[np.arange(scheme.m), codes] - directions.mean(axis=1)
    return winners, np.full(codes.shape, bin_means(scheme.k)[-1]), 0.3
