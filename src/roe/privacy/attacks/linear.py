"""Inverting dense RoE, BioHash, GRP-IoM and IMM.

Under a known key each code is a noisy linear measurement of the embedding, b = A x + noise, so
the estimate is a regularised least-squares solution.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from roe._checks import Array
from roe._embeddings import blocks, unit
from roe.hashing.dense import project
from roe.matching.pairs import as_codes
from roe.matching.rank import bin_means
from roe.privacy.attacks.mapped import through_fitted_map
from roe.privacy.leak import Leak
from roe.privacy.prior import Prior
from roe.schemes import IMM, BioHash, DenseRoE, GRPIoM, Scheme
from roe.schemes.imm import hadamard

REFINED_VALUES = 2**25  # with more directions than this, least squares is as good
SOFTNESS = 0.15
BLOCK_VALUES = 2**24


@through_fitted_map
def least_squares(leak: Leak) -> Array | None:
    """Estimate each embedding, if the scheme is of a kind whose codes are such measurements."""
    scheme: Any = leak.scheme
    kind = next((kind for kind in _KINDS if isinstance(scheme, kind)), None)
    if kind is None or not _has_usual_form(leak, kind):
        return None
    measure = _KINDS[kind]
    codes = as_codes(leak.all_codes, scheme.k)
    prior = leak.priors[0]
    dim = leak.dim
    parameters = [keyed.parameters for keyed in leak.keyed]
    estimates = []
    for some in blocks(codes.shape[1], dim * max(dim, codes.shape[2]), BLOCK_VALUES):
        people = codes[:, some]
        grams = np.zeros((1, dim, dim))
        moments = np.zeros((people.shape[1], dim))
        noise = 1.0
        for given, batch in zip(parameters, people, strict=True):
            a, b, noise = measure(given, batch, scheme.k, dim)
            grams = grams + a.mT @ a
            moments = moments + (b[:, None] @ a)[:, 0]
        each = np.broadcast_to(grams, (len(moments), dim, dim))
        x = np.stack([prior.posterior(g, b, noise) for g, b in zip(each, moments, strict=True)])
        if measure is _winners and len(parameters) * parameters[0].size <= REFINED_VALUES:
            x = _refine_winners(x, np.concatenate(parameters), np.hstack(list(people)), prior)
        estimates.append(x)
    return np.vstack(estimates)


def _has_usual_form(leak: Leak, kind: type[Scheme]) -> bool:
    """Tell whether a subclass's parameters and codes have the built-in scheme's shapes."""
    scheme: Any = leak.scheme
    if type(scheme) is kind:
        return True
    usual = kind.parameters(scheme, leak.key, leak.dim)
    own = leak.keyed[0].parameters
    if type(own) is not type(usual) or getattr(own, "shape", ()) != getattr(usual, "shape", ()):
        return False
    m = kind.hash_with(scheme, np.arange(leak.dim), usual).size
    return getattr(own, "dim", leak.dim) == leak.dim and leak.has_integer_codes(m, scheme.k)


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


# Each returns A of shape (1 or n, m, dim), b and the noise's variance, where A x has variance 1.


def _levels(given: Any, codes: Array, k: int, dim: int) -> tuple[Array, Array, float]:
    means = bin_means(k)
    rotation = project(np.eye(given.dim), given).T.astype(np.float64) / given.signs.shape[1]
    return rotation[None], means[codes], 1 - float(np.mean(means**2)) + 1 / codes.shape[1]


def _signs(directions: Any, codes: Array, k: int, dim: int) -> tuple[Array, Array, float]:
    signs = (2.0 * codes - 1) * np.sqrt(np.pi / 2)
    return directions[None] * np.sqrt(directions.shape[1]), signs, np.pi / 2 - 1


def _winners(directions: Any, codes: Array, k: int, dim: int) -> tuple[Array, Array, float]:
    winners = directions[np.arange(len(directions)), codes] - directions.mean(axis=1)
    return winners, np.full(codes.shape, bin_means(k)[-1]), 0.3


def _extremes(choices: Any, codes: Array, k: int, dim: int) -> tuple[Array, Array, float]:
    outputs = hadamard(np.eye(dim)).T
    hashes = np.arange(len(choices))
    largest, smallest = (outputs[choices[hashes, half]] for half in np.split(codes, 2, axis=1))
    gaps = (largest - smallest) / np.sqrt(2)
    return gaps, np.full(gaps.shape[:2], np.sqrt(2) * bin_means(k)[-1]), 1.0


_KINDS: dict[type[Scheme], Any] = {
    DenseRoE: _levels,
    BioHash: _signs,
    GRPIoM: _winners,
    IMM: _extremes,
}
