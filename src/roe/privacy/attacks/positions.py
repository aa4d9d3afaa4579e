"""Attacking RoE with its permutations but without its positions, as the paper supposes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.privacy.leak import Leak
from roe.privacy.prior import shrunk
from roe.privacy.study import Study
from roe.schemes import WindowParameters
from roe.schemes.keyed import Keyed


def has_positions(keyed: Keyed) -> bool:
    """Tell whether a key expands to windows with a position in each, as RoE's does."""
    return isinstance(keyed.parameters, WindowParameters) and keyed.parameters.positions is not None


def without_positions(study: Study, leak: Leak, counts: Sequence[int]) -> Iterator[Array]:
    """Yield the best linear estimates from which of RoE's codes are zero.

    The rank at an unknown position is uniform unless values tie, and then says nothing: the
    estimate is the population mean. In non-negative embeddings zeros tie for last place, so a
    code is above zero as often as its window's products are, which shows which elements are zero.
    """
    codes = leak.all_codes
    if (
        not has_positions(leak.keyed[0])
        or len(leak.keyed[0].parameters.positions) != codes.shape[2]
    ):
        return
    x = unit(study.people.x[study.people.others])
    dim = study.people.x.shape[1]
    present = (x > 0) if study.people.prior.non_negative else np.ones(x.shape)
    usual = np.maximum(present.mean(axis=0), 1e-3)
    joint = np.cov(x.T, present.T, bias=True)
    precision = np.linalg.inv(shrunk(joint[dim:, dim:]))
    noise = max(float(np.var(codes > 0)), 1e-6)
    gram = np.zeros((dim, dim))
    moments = np.zeros((dim, codes.shape[1]))
    for count, (keyed, batch) in enumerate(zip(leak.keyed, codes, strict=True), 1):
        order = keyed.parameters.permutations
        m, _, k = order.shape
        shares = usual[order].prod(axis=1, keepdims=True) / k
        cells = (np.arange(m)[:, None, None] * dim + order).ravel()
        slopes = np.bincount(cells, (shares / usual[order]).ravel(), m * dim).reshape(m, dim)
        gram += slopes.T @ slopes
        moments += slopes.T @ ((batch > 0) - shares.sum(axis=(1, 2))).T
        if count in counts:
            change = np.linalg.solve(precision + gram / noise, moments / noise)
            yield study.people.prior.mean + (joint[:dim, dim:] @ precision @ change).T
