"""Irreversibility: how much of the embedding one template gives back, with its key and without."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from roe._checks import Array
from roe.privacy.attacks import keyless
from roe.privacy.attacks.inversion import DIRECT, LEARNED
from roe.privacy.judge import Attack
from roe.privacy.leak import attempt_all
from roe.privacy.sections import base
from roe.privacy.sections.base import Finding, Result
from roe.privacy.study import Study
from roe.reports.tables import Table

# Sections that repeat an inversion use less effort, and a faster method if it is nearly as good.
REPEAT_EFFORT = 0.15
REPEAT_MARGIN = 0.015
EXACT = 0.98  # above this cosine, the learned attacks gain less than 0.01


@dataclass(frozen=True, eq=False)
class Lead:
    """The strongest inversion, as linkage and multiplicity reuse it.

    Attributes
    ----------
    study : Study
        The study in which it ran. For a fitted scheme, that may be the study behind the map.
    estimates : ndarray
        Its estimates of the victims.
    applicable : list of str
        The methods that gave estimates.
    to_repeat : str
        The quickest method that is nearly as good.
    """

    study: Study
    estimates: Array
    applicable: list[str]
    to_repeat: str


@dataclass(frozen=True, eq=False)
class Irreversibility(Result):
    """The strongest inversion, every other one, and what guessing gives.

    For a fitted scheme, multiplicity reuses `behind_map`: the inner study, and what the attacker
    prepared for it.
    """

    with_key: Attack
    without_key: Attack
    inversions: Mapping[str, Attack | None]  # None where a method does not apply
    guesses: Mapping[str, Attack]
    lead: Lead = field(repr=False)
    behind_map: tuple[Study, keyless.OwnKeys] | None = field(default=None, repr=False)

    def findings(self, study: Study) -> list[Finding]:
        """Return a line for inversion without the key, and a line with the key."""
        return [
            Finding(
                f"Inversion {holds} the key",
                "INVERTIBLE" if attack.recovers else "not inverted",
                f"cosine {attack.cosine:.3f}, by {attack.method}",
                base.RECOVERS,
            )
            for holds, attack in (("without", self.without_key), ("with", self.with_key))
        ]

    def tables(self, study: Study) -> list[Table]:
        """Return a row for every method."""
        rows: dict[str, Attack | None] = {}
        for name, attack in self.inversions.items():
            if attack is None:
                name += f" ({base.NOT_APPLICABLE})"
            rows[f"{name} (reported)" if name == self.with_key.method else name] = attack
        if self.inversions.keys().isdisjoint(LEARNED):
            rows[f"Regression from codes, and searches (not needed above {EXACT})"] = None
        rows[f"Without the key: {self.without_key.method}"] = self.without_key
        rows |= {**self.guesses, base.TRUTH: study.judge.true_embedding}
        return [base.attack_table("Irreversibility, given one template and its key", rows)]


def measure_irreversibility(study: Study, prepared: keyless.OwnKeys) -> Irreversibility:
    """Invert one template of each victim: to the embedding, and to a fitted map's output."""
    whole = _invert(study, prepared)
    if (inner := study.behind_map) is None:
        return whole
    prepared_inner = keyless.prepare_with_own_keys(inner)
    behind = _invert(inner, prepared_inner)
    with_key = base.stronger(whole.with_key, behind.with_key)
    rows = {
        name + base.OUTPUT: base.of_output(one) for name, one in behind.inversions.items() if one
    }
    return Irreversibility(
        with_key=with_key,
        without_key=base.stronger(whole.without_key, behind.without_key),
        inversions={**whole.inversions, **rows},
        guesses=whole.guesses,
        lead=whole.lead if with_key is whole.with_key else behind.lead,
        behind_map=(inner, prepared_inner),
    )


def _invert(study: Study, prepared: keyless.OwnKeys) -> Irreversibility:
    people = study.people
    judge = study.judge
    leak = study.leak([study.keys.keyed("leaked")], people.victims, "inversion")
    results = attempt_all({**study.options.attacks, **DIRECT}, leak)
    direct = [one for name in DIRECT if (one := results[name]) is not None]
    if max(map(judge.quality, direct)) < EXACT:
        results |= attempt_all(LEARNED, leak)
    found = {name: estimates for name, estimates in results.items() if estimates is not None}
    rated = {name: judge.rate(estimates, name) for name, estimates in found.items()}
    best = judge.choose(found)
    (candidates,) = keyless.without_keys(study, prepared, leak.all_codes, [1])
    voices = people.x[study.keys.rng("voices").choice(people.others, len(people.victims))]
    return Irreversibility(
        with_key=rated[best],
        without_key=judge.rate_best(candidates),
        inversions={name: rated.get(name) for name in results},
        guesses={
            "Random voice": judge.rate(voices),
            base.POPULATION_MEAN: judge.population_mean,
            "One non-zero value": judge.rate(np.eye(1, people.x.shape[1])),
        },
        lead=Lead(study, found[best], list(found), judge.choose(found, REPEAT_MARGIN)),
    )
