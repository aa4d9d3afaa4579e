"""Attacks by a claimant who has no leaked data, and can only make attempts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roe._checks import Array
from roe.privacy.attacks.adaptive import BATCH, from_decisions, master_probes
from roe.privacy.attacks.positions import has_positions
from roe.privacy.judge import Attack
from roe.privacy.sections.base import (
    POPULATION_MEAN,
    Curves,
    Finding,
    Result,
    curve_table,
    stronger_curve,
)
from roe.privacy.study import Study
from roe.reports.tables import Table
from roe.schemes.checks import checked_bits
from roe.schemes.fitted import after_map

MASTER_COUNTS = (1, 10, 100)
ATTEMPTS = 4096
RECOVERED = 0.9  # the cosine from which a voice counts as recovered
MAX_TEMPLATES = 1000
KEYS = 4
PAPER_BITS = 25_088


@dataclass(frozen=True)
class Claimant(Result):
    """Attacks that see nothing but decisions.

    For a fitted scheme, each figure of the attacker who adapts is the stronger of two: aiming at
    the embedding, and aiming at the map's output.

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
    fmr : float
        The false match rate that sets the threshold.
    """

    master_probes: Mapping[int, float]
    population_mean: float
    attempts_to_pass: float
    attempts_to_recover: float
    attempts: int
    passed: Mapping[int, float]
    estimates: Mapping[int, Attack]
    fmr: float

    @property
    def security_bits(self) -> float:
        """log₂(attempts / share of templates passed), for the most efficient attack.

        Strangers who pass at the FMR count as one attack. A better attack could give fewer bits.
        """
        attempts, share = self._cheapest()
        return math.log2(attempts / share)

    def _cheapest(self) -> tuple[int, float]:
        """Return the attempts and the share passed, for the attack with most passes per attempt."""
        tried = [(1, self.fmr), (1, self.population_mean)]
        tried += [*self.master_probes.items(), *self.passed.items()]
        return max(tried, key=lambda attack: attack[1] / attack[0])

    @property
    def curves(self) -> Curves:
        """The estimates, under their name in tables and plots."""
        return {"Decisions on own attempts": self.estimates}

    def findings(self, study: Study) -> list[Finding]:
        """Return a line for guessing, one for master probes, and one for unlimited attempts."""
        attempts, passed = self._cheapest()
        percent = format(100 * passed, ".1f" if passed >= 0.001 else ".2g")
        share = self.master_probes[10]
        limit = min(3 * (1 - (1 - self.fmr) ** 10), 0.9)
        to_pass, to_recover = (
            f"{n:,.0f}" if math.isfinite(n) else f"over {self.attempts:,}"
            for n in (self.attempts_to_pass, self.attempts_to_recover)
        )
        return [
            Finding(
                "Security against guessing",
                f"{self.security_bits:.1f} bits",
                f"{attempts:,} attempt(s) pass {percent} % of templates",
                "never: the next two lines judge it",
            ),
            Finding(
                "Master probes",
                "ABOVE THE FMR" if share > limit else "near the FMR",
                f"10 pass {100 * share:.1f} % of templates",
                f"over {100 * limit:.1f} % pass, which is three times what 10 strangers would",
            ),
            Finding(
                "Unlimited attempts",
                "DECISIONS LEAK" if math.isfinite(self.attempts_to_recover) else "not recovered",
                f"{to_pass} attempts to pass, {to_recover} to recover",
                f"the estimates of a quarter of the victims reach cosine {RECOVERED}",
            ),
        ]

    def legend(self) -> dict[str, str]:
        """Say how the bits are computed."""
        return {
            "Finding": "Bits against guessing are log2(attempts / share of templates passed), for "
            "the attack that makes this least, with no leak and no key. Strangers who pass at the "
            f"FMR give {-math.log2(self.fmr):.1f}. Other victims can move it by a bit or two."
        }

    def tables(self, study: Study) -> list[Table]:
        """Return the estimates and the templates passed by attempts, and search sizes."""
        kinds = {
            POPULATION_MEAN: {1: self.population_mean},
            "Master probes": self.master_probes,
            "Master probes, then adapting to decisions": self.passed,
        }
        rows = [
            (name, n, 100 * share, 100 * (1 - (1 - study.options.fmr) ** n))
            for name, shares in kinds.items()
            for n, share in shares.items()
        ]
        columns = {"Attack": "", "Attempts": "d", "Templates passed %": ".1f"}
        columns["If each passed at the FMR %"] = ".1f"
        return [
            curve_table("Estimates from decisions alone", "Count", self.curves, study.judge),
            Table("A claimant with no leak", columns, rows),
            self._brute_force(study),
        ]

    def _brute_force(self, study: Study) -> Table:
        keyed = study.keys.keyed("leaked")
        codes = study.people.enroll(keyed, study.people.victims)[0]
        fmr = study.options.fmr
        bits: dict[str, float] = {}
        if has_positions(keyed):
            bits["The paper's claim for RoE with m=512"] = PAPER_BITS
        stored = codes.size * checked_bits(study.scheme, codes)
        bits["Every string of as many bits as this template's codes"] = stored
        bits[f"Trying other voices: 1/FMR = {1 / fmr:,.0f}"] = math.log2(1 / fmr)
        if math.isfinite(count := self.attempts_to_pass):
            measured = f"Measured, to pass a quarter of the victims: {count:,.0f} attempts"
            bits[measured] = math.log2(count)
        rows = [(name, float(value)) for name, value in bits.items()]
        return Table("Brute force", {"Search": "", "Guesses, as bits": ",.0f"}, rows)


def measure_claimant(study: Study) -> Claimant:
    """Try master probes on all the victim speakers' recordings, and adapt against the victims."""
    masters = master_probes(study, max(MASTER_COUNTS))
    rows = study.people.sample(
        np.flatnonzero(study.people.is_victim), MAX_TEMPLATES, study.keys.rng("claimant")
    )
    probes = np.vstack([study.people.prior.as_probes(study.people.prior.mean), masters])
    keys = [study.keys.keyed("leaked", i) for i in range(KEYS)]
    passes = np.vstack(
        [k.score_all(study.people.enroll(k, rows), probes) >= study.judge.threshold for k in keys]
    )
    attempts = BATCH * max(16, round(ATTEMPTS / BATCH * min(1, 4 * study.options.effort)))
    runs = [_adapt(study, attempts, masters)]
    estimates = runs[0].estimates
    if inner := study.behind_map:
        runs.append(_adapt(inner, attempts, after_map(study.scheme, masters)))
        estimates = stronger_curve(estimates, runs[1].estimates)
    return Claimant(
        master_probes={n: float(passes[:, 1 : n + 1].any(axis=1).mean()) for n in MASTER_COUNTS},
        population_mean=float(passes[:, 0].mean()),
        attempts_to_pass=min(_quartile(run.to_pass) for run in runs),
        attempts_to_recover=min(_quartile(run.to_recover) for run in runs),
        attempts=attempts,
        passed={n: max(float(np.mean(run.to_pass <= n)) for run in runs) for n in estimates},
        estimates=estimates,
        fmr=study.options.fmr,
    )


class _Run(NamedTuple):
    """The attempts that each victim took, and the estimates by the number of attempts."""

    to_pass: Array
    to_recover: Array
    estimates: dict[int, Attack]


def _adapt(study: Study, attempts: int, openers: Array) -> _Run:
    decisions = list[Array]()
    recovered = []
    estimates = {}
    for accepted, guesses in from_decisions(study, study.people.victims, attempts, openers):
        decisions.append(accepted)
        recovered.append(study.judge.cosines(guesses) >= RECOVERED)
        if (done := len(decisions) * BATCH) in (16, 64, 256, 1024, attempts):
            estimates[done] = study.judge.rate(guesses)
    return _Run(_first(np.hstack(decisions)), BATCH * _first(np.column_stack(recovered)), estimates)


def _first(successes: Array) -> Array:
    return np.where(successes.any(axis=1), successes.argmax(axis=1) + 1, math.inf)


def _quartile(counts: Array) -> float:
    return float(np.sort(counts)[(len(counts) - 1) // 4])
