"""Making an evaluation's rows: each system on each list of trials, on any number of workers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from roe._checks import Array
from roe._work import parallel, with_progress
from roe.datasets import Trials
from roe.datasets.speakers import TrialSpeakers
from roe.evaluation import scoring
from roe.evaluation.normalisation import Cohort
from roe.evaluation.rows import UNPROTECTED, Row, measure, scheme_fields, trial_fields
from roe.experiment.design import Design
from roe.keys import Key
from roe.schemes import Scheme
from roe.schemes.fitted import unwrapped
from roe.schemes.keyed import Keyed
from roe.schemes.maps import FittedMap
from roe.templates.format import stored_size


class System(NamedTuple):
    """A scheme or a baseline, in one key scenario."""

    name: str
    scheme: Scheme
    scenario: str


class Rules(NamedTuple):
    """The keys to repeat over, and where the TMR and minDCF are taken."""

    keys: list[Key]
    fmr: float
    p_target: float


@dataclass(frozen=True, eq=False)
class TrialSet:
    """A list of trials with its speakers and embeddings, and any cohort."""

    trials: Trials
    speakers: TrialSpeakers
    design: Design
    cohort: Cohort | None

    def after(self, fitted_map: FittedMap, inner: Scheme) -> TrialSet:
        """Return the same trials with mapped embeddings, for the scheme behind a map."""
        cohort = self.cohort and Cohort(fitted_map(self.cohort.x), self.cohort.top)
        return replace(self, design=self.design.after(fitted_map, inner), cohort=cohort)


def run(
    systems: Sequence[System],
    tests: Sequence[TrialSet],
    rules: Rules,
    n_jobs: int | None,
    progress: bool,
) -> list[Row]:
    """Return a row for each system and test. A fitted map is applied once, and not for each key."""
    from joblib import delayed

    mapped: dict[object, TrialSet] = {}

    def call(system: System, test: TrialSet) -> Any:
        fitted_map, inner = unwrapped(system.scheme)
        if fitted_map:
            use = test, fitted_map.digest, inner.enrolls_average
            if use not in mapped:
                mapped[use] = test.after(fitted_map, inner)
            test = mapped[use]
        return delayed(_figures)(inner, system.scenario, test, rules)

    plan = list(product(systems, tests))
    running = parallel(n_jobs)([call(*pair) for pair in plan])
    measured = with_progress(running, "Evaluating", progress, len(plan))
    return [_row(*pair, *found) for pair, found in zip(plan, measured, strict=True)]


def _figures(
    scheme: Scheme, scenario: str, test: TrialSet, rules: Rules
) -> tuple[dict[str, Any], Array]:
    """Return one row's scores and figures, and the codes of one enrolment."""
    design = test.design
    keys = rules.keys[:1] if scenario == UNPROTECTED else rules.keys
    scores = np.empty((len(keys), len(design)))
    for i, key in enumerate(keys):
        if scenario == "per-user":
            scores[i] = scoring.own_key_scores(
                design, test.speakers.pairs, scheme, key, test.cohort
            )
        else:
            scores[i] = scoring.shared_key_scores(design, scheme, key, test.cohort)
    codes = design.enrolments[:1].codes(Keyed(scheme, keys[0], design.dim))
    return measure(scores, test.trials, test.speakers, rules.fmr, rules.p_target), codes


def _row(system: System, test: TrialSet, figures: dict[str, Any], codes: Array) -> Row:
    if system.scenario == UNPROTECTED:
        described: dict[str, Any] = {"scheme": None, "family": system.name}
        sizes = codes.nbytes, codes.nbytes
    else:
        described = scheme_fields(system.scheme)
        sizes = stored_size(system.scheme, codes)
    return Row(
        system.name,
        scenario=system.scenario,
        m=codes.shape[1],
        code_bytes=sizes[0],
        template_bytes=sizes[1],
        **described,
        **figures,
        **trial_fields(test.trials, test.speakers),
    )
