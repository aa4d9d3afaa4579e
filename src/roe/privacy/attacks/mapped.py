"""Trying a built-in scheme's own method behind a fitted map."""

from __future__ import annotations

from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from roe._embeddings import unit
from roe.privacy.attacks.leak import Inversion, Leak
from roe.privacy.attacks.prior import Prior

DRAWS = 8000


def through_fitted_map(method: Inversion) -> Inversion:
    """Return an inversion that attacks the scheme within a fitted one, and then undoes the map."""

    @wraps(method)
    def attack(leak: Leak) -> Any:
        if (affine := leak.scheme.fitted_map) is None:
            return method(leak)
        x = leak.priors[0].sample(DRAWS, leak.rng)
        mapped = affine(x)
        keyed = [outer.parameters for outer in leak.keyed]
        if (estimates := method(replace(leak, keyed=keyed, priors=[Prior.fit(mapped)]))) is None:
            return None
        # The map loses the length and perhaps dimensions, so learn the way back from the prior.
        inputs = unit(mapped)
        centre = inputs.mean(axis=0)
        mean = unit(x).mean(axis=0)
        noise = 0.02 * DRAWS / mapped.shape[1]
        gram = (inputs - centre).T @ (inputs - centre) + noise * np.eye(len(centre))
        back = np.linalg.solve(gram, (inputs - centre).T @ (unit(x) - mean))
        return mean + (unit(estimates) - centre) @ back

    return attack
