"""The verification experiment: schemes against the unprotected baseline."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, by_name, check_in_order, choices, jobs, real, whole
from roe._embeddings import as_embeddings
from roe._work import parallel, with_progress
from roe.datasets import Embeddings, Trials, make_trials
from roe.datasets.embeddings import as_data
from roe.datasets.speakers import (
    with_given_speakers,
    with_speakers_of,
)
from roe.datasets.trials import as_trials
from roe.datasets.validation import as_sides, check_trials, session_notes
from roe.errors import DataError, ParameterError
from roe.evaluation import scoring
from roe.evaluation.normalisation import Cohort
from roe.evaluation.results import Evaluation
from roe.evaluation.rows import (
    INTERVALS,
    NO_SPEAKERS,
    OUTSIDE,
    SCENARIOS,
    SPREADS,
    UNPROTECTED,
    Row,
    measure,
    scheme_fields,
    tabulate,
    tie_notes,
    trial_fields,
)
from roe.experiment.design import Design
from roe.keys import Key
from roe.metrics.rates import P_TARGET, as_scores
from roe.schemes import Scheme
from roe.schemes.checks import check_experiment
from roe.schemes.keyed import Keyed
from roe.templates.format import stored_size


def evaluate(
    data: Embeddings,
    schemes: scoring.Schemes,
    trials: Trials | None = None,
    *,
    scenarios: str | Iterable[str] = "stolen",
    n_keys: int = 5,
    fmr: float = 1e-3,
    p_target: float = P_TARGET,
    probes: Embeddings | None = None,
    cohort: Embeddings | None = None,
    cohort_top: int = 300,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Evaluation:
    """Measure the accuracy of schemes, beside that of the unprotected cosine.

    Parameters
    ----------
    data : Embeddings
        Labelled embeddings of shape (n, dim).
    schemes : Scheme, list of Scheme, or mapping of str to Scheme
        What to measure. A mapping names the rows. A fitted scheme brings a second baseline, the
        cosine after its map, and refuses trials of the speakers that it was fitted on.
    trials : Trials, optional
        By default ``make_trials(data, seed=seed)``.
    scenarios : {"stolen", "per-user"}, or a list of both
        "stolen": the impostor is hashed under the victim's key, as in `verify`. "per-user":
        everyone uses their own, so the figures measure the keys as well as the voices.
    n_keys : int
        Repeats, each under another key.
    fmr : float
        Where the TMR is taken.
    p_target : float
        minDCF's prior of a mated trial.
    probes : Embeddings, optional
        Other embeddings of the probes, such as degraded ones, under the same ids.
    cohort : Embeddings, optional
        Of speakers who are in no trial. Every score is then normalised against them (AS-norm).
    cohort_top : int
        How many of the cohort's closest recordings count.
    seed : int
        Fixes the keys and the default trials.
    n_jobs : int, optional
        For joblib, whose ``parallel_config`` can also select a Dask cluster.
    progress : bool
        Whether to show a progress bar, once the work has taken a few seconds.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> result = roe.evaluate(roe.datasets.builtin(), [roe.DenseRoE()], n_keys=2)
    >>> result[roe.DenseRoE()].eer < 1.1 * result.baseline.eer
    True
    """
    from joblib import delayed

    named = scoring.name_schemes(schemes)
    fmr = real(fmr, "fmr", 0, 1)
    p_target = real(p_target, "p_target", 0, 1)
    scenarios = choices(scenarios, "scenarios", SCENARIOS)
    keys = experiment_keys(seed, n_keys)
    sides = as_sides(data, probes)
    trials = make_trials(data, seed=seed) if trials is None else as_trials(trials)
    trials = with_speakers_of(trials, *sides)
    design = Design.of(trials, data, sides[-1])
    shared = trial_fields(trials)
    notes = [f"Means over {n_keys} key(s){SPREADS}"]
    notes += session_notes([data]) if trials.is_drawn else []
    others = None
    if cohort is not None:
        x = as_embeddings(as_data(cohort, "cohort").embeddings, data.embeddings.shape[1])
        others = Cohort(x, min(whole(cohort_top, "cohort_top", 2), len(x)))
        notes.append(f"Scores are normalised (AS-norm) by the closest {others.top} of {len(x):,}.")
    used = design.used_rows() if len(sides) == 2 else [np.union1d(*design.used_rows())]
    notes += check_experiment(
        named.values(), sides, design.enrolments.members.shape[1], used, cohort
    )
    maps = scoring.fitted_maps(named.values())
    for name, one in named.items():
        if one.fitted_map and one.fitted_map.name not in name:
            notes.append(f"{name} has the map that is called {one.fitted_map.name}.")
    plan: list[tuple[str, Scheme, str]] = [
        *((name, cosine, UNPROTECTED) for name, cosine in scoring.baselines(maps).items()),
        *((name, one, scenario) for name, one in named.items() for scenario in scenarios),
    ]
    options = design, trials.labels, shared, others, keys, fmr, p_target
    calls = (delayed(_measure)(*run[1:], *options) for run in plan)
    running = parallel(jobs(n_jobs))(calls)
    measured = list(with_progress(running, "Evaluating", progress, len(plan)))
    rows = [
        Row(name, scenario=scenario, **_described(name, scheme, scenario), **values, **shared)
        for (name, scheme, scenario), values in zip(plan, measured, strict=True)
    ]
    settings = {
        "data": data.describe(),
        **({} if probes is None else {"probes": probes.describe()}),
        **({} if cohort is None else {"cohort": cohort.describe(), "cohort_top": cohort_top}),
        "schemes": scoring.describe_schemes(named),
        **{"scenarios": scenarios, "n_keys": n_keys, "seed": seed},
    }
    return _result(rows, notes, settings, fmr, p_target)


def from_scores(
    trials: Trials,
    scores: Mapping[str, ArrayLike],
    *,
    speakers: Mapping[str, Any] | None = None,
    fmr: float = 1e-3,
    p_target: float = P_TARGET,
) -> Evaluation:
    """Measure other systems' scores, so that `compare` and `difference` can take them.

    Parameters
    ----------
    trials : Trials
        What was scored.
    scores : mapping of str to array_like of shape (len(trials),)
        By system, in the order of the trials, as `read_scores` gives them. Higher is more alike.
    speakers : mapping of str to label, optional
        The speaker of each recording, by its id, for the intervals. It is not needed if the
        trials come from `make_trials` or from a result, or are so dense that they settle it.
    fmr, p_target
        As in `roe.evaluate`.

    Returns
    -------
    Evaluation
    """
    trials = as_trials(trials)
    fmr = real(fmr, "fmr", 0, 1)
    p_target = real(p_target, "p_target", 0, 1)
    trials = trials if speakers is None else with_given_speakers(trials, speakers)
    check_trials(trials)
    shared = trial_fields(trials)
    who = shared["speakers"] if shared["knows_speakers"] else None
    rows = []
    for name, given in by_name(scores, "scores").items():
        check_in_order(given, name)
        if len(values := as_scores(given, name)) != len(trials):
            raise DataError(f"{name} has {len(values):,} scores for {len(trials):,} trials.")
        figures = measure(values.astype(np.float64)[None], trials.labels, who, fmr, p_target)
        rows.append(Row(name, None, OUTSIDE, family=name, **figures, **shared))
    if not rows:
        raise ParameterError('scores needs a system, as in {"PLDA": scores}.')
    notes = [
        f"{r.name} is worse than chance: are its scores distances?" for r in rows if r.eer > 0.6
    ]
    notes.append("Cllr takes the scores for natural logarithms of likelihood ratios.")
    return _result(rows, notes, {}, fmr, p_target)


def experiment_keys(seed: int, n_keys: int) -> list[Key]:
    """Return the keys that an experiment repeats over."""
    return [Key.from_seed(seed).derive(str(i)) for i in range(whole(n_keys, "n_keys", 1))]


def _described(name: str, scheme: Scheme, scenario: str) -> dict[str, Any]:
    return {"scheme": None, "family": name} if scenario == UNPROTECTED else scheme_fields(scheme)


def _measure(
    scheme: Scheme,
    scenario: str,
    design: Design,
    labels: Array,
    shared: dict[str, Any],
    cohort: Cohort | None,
    keys: list[Key],
    fmr: float,
    p_target: float,
) -> dict[str, Any]:
    keys = keys[:1] if scenario == UNPROTECTED else keys
    scores = np.empty((len(keys), len(labels)))
    for i, key in enumerate(keys):
        if scenario == "per-user":
            scores[i] = scoring.own_key_scores(design, shared["speakers"], scheme, key, cohort)
        else:
            scores[i] = scoring.shared_key_scores(design, scheme, key, cohort)
    codes = design.enrolments[:1].codes(Keyed(scheme, keys[0], design.dim))
    sizes = (codes.nbytes,) * 2 if scenario == UNPROTECTED else stored_size(scheme, codes)
    who = shared["speakers"] if shared["knows_speakers"] else None
    values = measure(scores, labels, who, fmr, p_target)
    return values | {"m": codes.shape[1], "code_bytes": sizes[0], "template_bytes": sizes[1]}


def _result(
    rows: Sequence[Row],
    notes: list[str],
    settings: dict[str, Any],
    fmr: float,
    p_target: float,
) -> Evaluation:
    trials = rows[0].trials
    mated = int(trials.labels.sum())
    general = [
        f"{mated:,} mated and {len(trials) - mated:,} non-mated trials.",
        INTERVALS if rows[0].knows_speakers else NO_SPEAKERS,
    ]
    if math.isnan(rows[0].tmr):
        general.append("There are too few non-mated trials to give a TMR at this FMR.")
    if trials.is_reduced:
        general.append(f"The trials are {trials.source}.")
    about = {"source": trials.source, "count": len(trials), "sha256": trials.digest()}
    settings |= {"trials": about, "fmr": fmr, "p_target": p_target}
    return Evaluation(
        [tabulate(rows, fmr, p_target)], general + notes + tie_notes(rows), settings, rows
    )
