"""Inverting RoE, WTA and URP-IoM.

Each code gives the rank of one known product in a known window: RoE's at the keyed position, and
the top rank for the others. So it estimates that product. The products' signs are linear
equations modulo 2, and for p = 2 the leading eigenvector of the signed graph of the pairs solves
for the elements too. Gradient descent refines such starts, on the prior and a smooth loss
over the orderings that the ranks imply. The fit that reproduces the ranks best is the estimate.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe._kernels.ranks import products, rank_pulls, spread_pulls
from roe.matching.pairs import as_codes
from roe.privacy.attacks.mapped import through_fitted_map
from roe.privacy.leak import Leak
from roe.privacy.prior import Prior, with_zeros
from roe.schemes import WindowParameters

STEPS = 100
BATCH_VALUES = 2**15
MANY_WINDOWS = 2048  # with more windows, the start that fits best also ends best
RATE = 0.5
# Softness is the gap between two products at which their order is trusted, for elements of size 1.
WINNER_SOFTNESS = 0.4
RANK_SOFTNESS = (0.4, 0.01)  # from the first step to the last
TIE_MARGIN = 3.0  # in units of softness: equal zeros are not "strictly lower"


@dataclass(frozen=True)
class _Windows:
    """Windows of shape (n, p, k) with the ranked product first, and its ranks."""

    order: Array
    ranks: Array
    winners: bool
    softness: tuple[float, float]


@through_fitted_map
def rank_fitting(leak: Leak) -> Array | None:
    """Estimate each embedding, if the key expands to windows."""
    parameters = [keyed.parameters for keyed in leak.keyed]
    if not isinstance(parameters[0], WindowParameters):
        return None
    m, _, k = parameters[0].permutations.shape
    if parameters[0].dim != leak.dim or not leak.has_integer_codes(m, k):
        return None
    people = as_codes(leak.all_codes.swapaxes(0, 1), k)
    return np.stack([invert_ranks(own, parameters, leak.priors, leak.rng) for own in people])


def invert_ranks(
    codes: Array,
    parameters: Sequence[WindowParameters],
    priors: Sequence[Prior],
    rng: np.random.Generator,
    softness: tuple[float, float] = RANK_SOFTNESS,
) -> Array:
    """Return one estimate from templates of shape (n, m), trying each prior."""
    order = np.concatenate([given.permutations for given in parameters])
    positions = [given.positions for given in parameters if given.positions is not None]
    values = codes.ravel().astype(np.intp)
    rows = np.arange(len(order))
    places = np.concatenate(positions) if positions else values
    order[rows, :, 0], order[rows, :, places] = order[rows, :, places], order[:, :, 0].copy()
    ranks = values if positions else np.full_like(values, order.shape[2] - 1)
    windows = _Windows(order.astype(np.uint16), ranks, not positions, softness)
    if windows.winners and order.shape[1] == 1:
        fit = _descend(next(_starts(windows, priors[0], rng)), windows, priors[0], rng)
        return _from_order(fit, np.unique(order[:, 0, 0]), priors[0])
    starts = [(x, one) for one in priors for x in _starts(windows, one, rng)]
    if len(order) > MANY_WINDOWS and len(priors) == 1:
        starts = [min(starts, key=lambda start: _misfit(start[0], windows))]
    fits = [_descend(x, windows, one, rng) for x, one in starts]
    best = min(fits, key=lambda x: _misfit(x, windows))
    shares = np.linspace(0, 0.8, 33) if best.min() >= 0 else [0.0]
    return min((with_zeros(best, share) for share in shares), key=lambda x: _misfit(x, windows))


def _starts(windows: _Windows, prior: Prior, rng: np.random.Generator) -> Iterator[Array]:
    from scipy.special import ndtri

    dim = len(prior.mean)
    _, p, k = windows.order.shape
    scores = ndtri((windows.ranks + 0.5) / k)
    members = windows.order[:, :, 0]
    sums = np.bincount(members.ravel(), np.repeat(scores, p), dim)
    if p == 1 or prior.non_negative or np.linalg.norm(prior.mean) > 0.5:
        yield prior.mean + 0.3 * unit(sums - sums.mean())
    if p == 1 or prior.non_negative:
        return
    sizes = np.sqrt(np.bincount(members.ravel(), np.repeat(scores**2, p), dim) + 1e-3)
    starts = [sizes * _solve_signs(members, scores, dim, rng)]
    if p == 2:
        graph = np.zeros((dim, dim))
        np.add.at(graph, tuple(members.T), scores)
        graph += graph.T
        weights = np.abs(graph).sum(axis=1) + 1e-9
        graph -= np.outer(sums, sums) * graph.sum() / weights.sum() ** 2  # what any x would give
        damping = (weights + 0.5 * weights.mean()) ** -0.5
        starts.append(np.linalg.eigh(damping[:, None] * graph * damping)[1][:, -1])
    for start in starts:
        yield -start if p % 2 == 0 and start @ prior.mean < 0 else start


def _solve_signs(members: Array, scores: Array, dim: int, rng: np.random.Generator) -> Array:
    """Solve for the signs by elimination, trusting the most extreme ranks first."""
    pivots: dict[int, int] = {}  # bit i + 1 of an equation is element i, and bit 0 is its parity
    for i in np.argsort(-np.abs(scores), kind="stable")[: 8 * dim]:
        equation = int(scores[i] < 0)
        for element in members[i].tolist():
            equation ^= 2 << element
        while equation > 1 and equation.bit_length() in pivots:
            equation ^= pivots[equation.bit_length()]
        if equation > 1:
            pivots[equation.bit_length()] = equation
    solutions = []
    for free in rng.integers(2, size=(16, dim)).tolist():
        bits = 1
        for i in range(dim):
            bits |= (
                (pivots[i + 2] & bits).bit_count() % 2 if i + 2 in pivots else free[i]
            ) << i + 1
        solutions.append(np.array([1 - 2 * (bits >> i + 1 & 1) for i in range(dim)]))
    return min(solutions, key=lambda signs: abs(signs.sum()))  # not the trivial, all-equal one


def _descend(x: Array, windows: _Windows, prior: Prior, rng: np.random.Generator) -> Array:
    """Run Adam with shrinking steps. Ranks do not fix a length, so RoE stays on the sphere."""
    count, p, k = windows.order.shape
    scale = np.sqrt(len(x))
    size = min(count, max(8, BATCH_VALUES // (p * k)))
    # The softmax is only an approximation, so its weight against the prior is capped.
    evidence = min(count, 1024) if windows.winners else count
    x = unit(x)
    momentum = np.zeros_like(prior.mean)
    power = np.zeros_like(prior.mean)
    for step, softness in enumerate(np.geomspace(*windows.softness, STEPS)):
        batch = rng.choice(count, size, replace=False)
        slope = (
            _gradient(x * scale, windows, batch, float(softness), prior) * scale * evidence / size
        )
        slope += prior.precision @ (x - prior.mean)
        slope -= 0 if windows.winners else x * (slope @ x)
        momentum = 0.8 * momentum + 0.2 * slope
        power = 0.9 * power + 0.1 * slope**2
        pace = np.sqrt(power / (1 - 0.9 ** (step + 1))) + 1e-12
        x = x - RATE * (1 - step / STEPS) * momentum / pace / scale
        x = np.maximum(x, 0) if prior.non_negative else x
        x = x if windows.winners else unit(x)
    return x


def _gradient(x: Array, windows: _Windows, batch: Array, softness: float, prior: Prior) -> Array:
    x = np.where(np.abs(x) < 1e-4, 1e-4, x).astype(np.float32)  # products are divided by it below
    values = products(x, windows.order, batch)
    if windows.winners:  # softmax
        chances = np.exp((values - values.max(axis=1, keepdims=True)) / WINNER_SOFTNESS)
        pull = chances[:, 1:] / chances.sum(axis=1, keepdims=True)
        weight = 1 / WINNER_SOFTNESS
    else:  # logistic; the comparisons share one code, so each weighs less
        ranks = windows.ranks[batch]
        rivals = values[:, 1:]
        highest_lower = np.sort(rivals, axis=1)[np.arange(len(ranks)), ranks - 1]
        highest_lower[ranks == 0] = -np.inf
        lead = values[:, :1] - TIE_MARGIN * softness * prior.non_negative - rivals
        pull = rank_pulls(rivals, highest_lower, np.tanh(lead * (0.5 / softness)))
        weight = 1 / (4 * softness * values.shape[1] ** 0.5)
    gradient: Array = spread_pulls(pull, values, windows.order, batch, len(x)) / x
    return gradient * np.float64(weight)


def _from_order(x: Array, winners: Array, prior: Prior) -> Array:
    """WTA only orders the elements that win a window. Give each the typical value of its rank."""
    losers = len(x) - len(winners)
    below = prior.quantiles[: max(losers, 1)]
    values = np.full(len(x), below.mean())
    noise = np.full(len(x), 3 * below.var() + 0.1 / len(x))
    values[winners[np.argsort(x[winners])]] = prior.quantiles[losers:]
    noise[winners] = 0.05 / len(x)
    estimate = prior.posterior(np.diag(1 / noise), values / noise, 1.0)
    estimate[winners] = values[winners]
    blend: Array = unit(estimate) + unit(x)  # their errors differ
    return blend


def _misfit(x: Array, windows: _Windows) -> float:
    values = x.take(windows.order[:2048]).prod(axis=1)
    return float(np.abs(np.sum(values < values[:, :1], axis=1) - windows.ranks[:2048]).mean())
