"""The inner loops of inverting the windowed hashes. `order` has shape (n_windows, p, k)."""

from __future__ import annotations

import numpy as np

from roe._checks import Array
from roe._kernels import kernel, summing_kernel


@kernel
def products(x: Array, order: Array, batch: Array) -> Array:
    """Return the values of a batch of windows, of shape (len(batch), k)."""
    values = np.ones((len(batch), order.shape[2]), np.float32)
    for row, window in enumerate(batch):
        own = values[row]
        for copy in range(order.shape[1]):
            places = order[window, copy]
            for i in range(len(own)):
                own[i] *= x[places[i]]
    return values


@kernel
def rank_pulls(rivals: Array, highest_lower: Array, is_lower: Array) -> Array:
    """Return by how much each rival should be lower than it is, on a scale from −1 to 1."""
    pulls = np.empty_like(is_lower)
    for row, bound in enumerate(highest_lower):
        for i in range(rivals.shape[1]):
            wanted = np.float32(1 if rivals[row, i] <= bound else -1)
            pulls[row, i] = wanted - is_lower[row, i]
    return pulls


@summing_kernel
def spread_pulls(pulls: Array, values: Array, order: Array, batch: Array, dim: int) -> Array:
    """Return the loss's gradient with respect to the logarithm of each element.

    `pulls` is the gradient with respect to each rival's value. The first value of a window gets
    minus the sum of its rivals' pulls.
    """
    slopes = np.zeros(dim, np.float32)
    for row, window in enumerate(batch):
        pull = pulls[row]
        own = values[row]
        total = pull.sum()
        for copy in range(order.shape[1]):
            places = order[window, copy]
            slopes[places[0]] -= total * own[0]
            for i in range(len(pull)):
                slopes[places[i + 1]] += pull[i] * own[i + 1]
    return slopes
