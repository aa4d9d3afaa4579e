"""Trying a built-in scheme's own method behind a fitted map."""

from __future__ import annotations

from dataclasses import replace
from functools import wraps
from typing import Any

from roe._embeddings import unit
from roe.privacy.attacks.regression import ridge_weights
from roe.privacy.leak import Inversion, Leak
from roe.privacy.prior import Prior

DRAWS = 8000


def through_fitted_map(method: Inversion) -> Inversion:
    """Return an inversion that attacks a fitted scheme's inner scheme, and undoes the map."""

    @wraps(method)
    def attack(leak: Leak) -> Any:
        if (fitted_map := leak.scheme.fitted_map) is None:
            return method(leak)
        x = leak.priors[0].sample(DRAWS, leak.rng)
        mapped = fitted_map(x)
        keyed = [outer.parameters for outer in leak.keyed]
        inner_leak = replace(leak, keyed=keyed, priors=[Prior.fit(mapped)])
        estimates = method(inner_leak)
        if estimates is None:
            return None
        # The map loses the length and perhaps dimensions, so regress its inverse on the prior.
        centre = unit(mapped).mean(axis=0)
        inputs = unit(mapped) - centre
        mean = unit(x).mean(axis=0)
        noise = 0.02 * DRAWS / mapped.shape[1]
        back = ridge_weights(inputs.T @ inputs, inputs.T @ (unit(x) - mean), noise)
        return mean + (unit(estimates) - centre) @ back

    return attack
