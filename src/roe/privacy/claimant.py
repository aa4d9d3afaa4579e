"""What someone can do who holds no leak, and only makes attempts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from roe._checks import Array
from roe.privacy.attacks.adaptive import from_decisions
from roe.privacy.attacks.master_probes import master_probes
from roe.privacy.inversion import cosines
from roe.privacy.study import Attack, Study

MASTER_COUNTS = (1, 10, 100)
ATTEMPTS = 4096
RECOVERED = 0.9  # the cosine from which a voice counts as recovered
MAX_TEMPLATES, KEYS = 1000, 4


@dataclass(frozen=True)
class Claimant:
    """Attacks that see nothing but decisions.

    Attributes
    ----------
    master_probes : mapping of int to float
        By their number, the share of the victim speakers' templates that master probes pass.
    population_mean : float
        The share of those that the mean of other speakers passes.
    attempts_to_pass, attempts_to_recover : float
        For an attacker who adapts to the decisions, the attempts in which a quarter of the victims
        are passed, and recovered to a cosine of 0.9. Infinite if `attempts` are not enough.
    attempts : int
        How many were made against each victim.
    passed : mapping of int to float
        By the number of attempts, the share of victims that this attacker has passed.
    estimates : mapping of int to Attack
        By the number of attempts, how good that attacker's estimates are.
    """

    master_probes: Mapping[int, float]
    population_mean: float
    attempts_to_pass: float
    attempts_to_recover: float
    attempts: int
    passed: Mapping[int, float]
    estimates: Mapping[int, Attack]


def measure_claimant(study: Study) -> Claimant:
    """Try master probes on all the victim speakers' recordings, and adapt against the victims."""
    masters = master_probes(study, max(MASTER_COUNTS))
    rows = study.sample(np.flatnonzero(study.is_victim), MAX_TEMPLATES, study.rng("claimant"))
    probes = np.vstack([study.prior.presentable(study.prior.mean), masters])
    keys = [study.under("leaked", i) for i in range(KEYS)]
    passes = np.vstack(
        [k.score_all(k.hash(study.x[rows]), probes) >= study.threshold for k in keys]
    )
    attempts = max(256, int(ATTEMPTS * min(1, 4 * study.effort)))
    decisions, near, estimates = list[Array](), [], {}
    for accepted, guesses in from_decisions(study, study.victims, attempts, masters):
        decisions.append(accepted)
        near.append(cosines(guesses, study.x[study.victims], study.mirror))
        if (done := len(decisions) * accepted.shape[1]) in (16, 64, 256, 1024, attempts):
            estimates[done] = study.judge(guesses)
    first = _first(np.hstack(decisions))
    return Claimant(
        master_probes={n: float(passes[:, 1 : n + 1].any(axis=1).mean()) for n in MASTER_COUNTS},
        population_mean=float(passes[:, 0].mean()),
        attempts_to_pass=_quartile(first),
        attempts_to_recover=_quartile(_first(np.column_stack(near) >= RECOVERED))
        * accepted.shape[1],
        attempts=attempts,
        passed={n: float(np.mean(first <= n)) for n in estimates},
        estimates=estimates,
    )


def _first(successes: Array) -> Array:
    return np.where(successes.any(axis=1), successes.argmax(axis=1) + 1, math.inf)


def _quartile(counts: Array) -> float:
    return float(np.sort(counts)[(len(counts) - 1) // 4])
