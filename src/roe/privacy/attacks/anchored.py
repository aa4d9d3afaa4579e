"""Inverting anchored RoE.

The anchor is known, and the embedding moves each product only a little. So a code is nearly linear
in the embedding. Its expected value counts the rivals that are lower, each with the probability

    Φ((chosen product − rival's product) / σ)

where σ is what the embedding's uncertainty leaves open. Gauss-Newton steps solve these equations
under the prior, and each step lowers σ.
"""

from __future__ import annotations

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.hashing.dense import project
from roe.privacy.attacks.mapped import through_fitted_map
from roe.privacy.leak import Leak
from roe.schemes.anchored import AnchoredParameters, anchor

# The estimate's error that each step assumes, as a share of the embedding's length.
ERRORS = (1.0, 0.5, 0.3, 0.2, 0.15, 0.1, 0.1)
REFINED_KEYS = 4  # with more keys, the first step alone is as good


@through_fitted_map
def linearised_ranks(leak: Leak) -> Array | None:
    """Estimate each embedding, if the key expands as anchored RoE's does."""
    parameters = [keyed.parameters for keyed in leak.keyed]
    if not isinstance(parameters[0], AnchoredParameters):
        return None
    m, _, k = parameters[0].windows.permutations.shape
    if parameters[0].rotation.dim != leak.dim or not leak.has_integer_codes(m, k):
        return None
    models = [_Ranks(one) for one in parameters]
    estimates = _step(leak, models, leak.all_codes, leak.priors[0].mean, ERRORS[0])
    for error in ERRORS[1:] if len(models) <= REFINED_KEYS else ():
        for row, x in enumerate(estimates):
            estimates[row] = _step(leak, models, leak.all_codes[:, row, None], x, error)[0]
    return estimates


def _step(leak: Leak, models: list[_Ranks], codes: Array, x: Array, error: float) -> Array:
    """Return estimates for codes of shape (n_keys, n, m), by linearising around one embedding."""
    gram = np.zeros((leak.dim, leak.dim))
    moments = np.zeros((codes.shape[1], leak.dim))
    for model, own in zip(models, codes, strict=True):
        expected, slopes, noise = model.around(x, error)
        gram += slopes.T @ (slopes / noise[:, None])
        moments += (own - expected + slopes @ x) / noise @ slopes
    return np.stack([leak.priors[0].posterior(gram, moment, 1.0) for moment in moments])


class _Ranks:
    """The codes under one key, as a smooth function of the embedding."""

    def __init__(self, parameters: AnchoredParameters) -> None:
        rotation, windows = parameters
        self._n = windows.dim
        self._rotation = unit(project(np.eye(rotation.dim), rotation))
        self._order = windows.permutations.astype(np.intp)
        self._chosen = np.arange(len(self._order)), windows.positions

    def around(self, x: Array, error: float) -> tuple[Array, Array, Array]:
        """Return each code's expected value, its slope in the embedding, and its variance."""
        from scipy.special import ndtr

        m, p, _ = self._order.shape
        # The logarithm keeps the order, and turns each product into a sum.
        values = anchor(self._n) + x @ self._rotation
        sums = np.log(values)[self._order].sum(axis=1)
        spread = error * np.sqrt(2 * p / self._n) / values.mean()
        gaps = (sums[self._chosen][:, None] - sums) / spread
        is_lower = ndtr(gaps)
        densities = np.exp(-(gaps**2) / 2) / (np.sqrt(2 * np.pi) * spread)
        is_lower[self._chosen] = densities[self._chosen] = 0
        pulls = -densities
        pulls[self._chosen] = densities.sum(axis=1)
        cells = self._order + self._n * np.arange(m)[:, None, None]
        weights = np.broadcast_to(pulls[:, None], cells.shape)
        slopes = np.bincount(cells.ravel(), weights.ravel(), m * self._n).reshape(m, -1) / values
        noise = 0.02 + 0.4 * np.sum(is_lower * (1 - is_lower), axis=1)
        return is_lower.sum(axis=1), slopes @ self._rotation.T, noise
