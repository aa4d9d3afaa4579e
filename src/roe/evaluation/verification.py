"""The verification experiment: schemes against the unprotected baseline."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import by_name, check_in_order, choices, jobs, real, whole
from roe._embeddings import as_embeddings
from roe.datasets import Embeddings, Trials, make_trials
from roe.datasets.embeddings import as_data
from roe.datasets.sampling import nested_trials
from roe.datasets.speakers import (
    trial_speakers,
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
    NO_SPEAKERS,
    OUTSIDE,
    SCENARIOS,
    SIZE,
    UNPROTECTED,
    Row,
    measure,
    trial_fields,
)
from roe.evaluation.running import Rules, System, TrialSet, run
from roe.evaluation.tabulation import INTERVALS, SPREADS, tabulate, tie_notes
from roe.experiment.design import Design
from roe.keys import Key
from roe.metrics.rates import P_TARGET, as_scores
from roe.schemes.checks import check_experiment

MOST_NAMED = 40  # speakers, in a note
REDRAWN = "The counts of trials include every draw of the enrolments, so a trial can recur."


def evaluate(
    data: Embeddings,
    schemes: scoring.Schemes,
    trials: Trials | None = None,
    *,
    scenarios: str | Iterable[str] = "stolen",
    n_enroll: int | Iterable[int] | None = None,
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
        everyone uses their own, so the figures measure the keys as well as the voices. A spoof
        always gets the key of the speaker whom it imitates.
    n_enroll : int or list of int, optional
        In place of `trials`: recordings in each enrolment. Each size gets its own rows, on the same
        speakers and probes, and with each smaller enrolment inside the larger. A note names the
        speakers who have too few recordings for the largest.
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
    named = scoring.name_schemes(schemes)
    fmr = real(fmr, "fmr", 0, 1)
    p_target = real(p_target, "p_target", 0, 1)
    scenarios = choices(scenarios, "scenarios", SCENARIOS)
    keys = experiment_keys(seed, n_keys)
    sides = as_sides(data, probes)
    lists = [with_speakers_of(one, *sides) for one in _trials(data, trials, n_enroll, seed)]
    designs = [Design.of(one, data, sides[-1]) for one in lists]
    speakers = trial_speakers(lists[-1])
    notes = [f"Means over {n_keys} key(s){SPREADS}"]
    if lists[-1].is_drawn:
        notes += session_notes([data]) + _left_out(data, lists[-1])
    if trials is None and lists[-1].enrolments.shape[1] > 1:
        notes.append(REDRAWN)
    others = None
    if cohort is not None:
        x = as_embeddings(as_data(cohort, "cohort").embeddings, data.embeddings.shape[1])
        others = Cohort(x, min(whole(cohort_top, "cohort_top", 2), len(x)))
        notes.append(f"Scores are normalised (AS-norm) by the closest {others.top} of {len(x):,}.")
    largest = designs[-1]
    used = largest.used_rows() if len(sides) == 2 else [np.union1d(*largest.used_rows())]
    size = largest.enrolments.members.shape[1]
    notes += check_experiment(named.values(), sides, size, used, cohort)
    notes += scoring.map_notes(named)
    baselines = scoring.baselines(named.values())
    systems = [
        *(System(name, one, UNPROTECTED) for name, one in baselines.items()),
        *(System(name, one, scenario) for name, one in named.items() for scenario in scenarios),
    ]
    tests = [
        TrialSet(one, speakers, design, others) for one, design in zip(lists, designs, strict=True)
    ]
    rows = run(systems, tests, Rules(keys, fmr, p_target), jobs(n_jobs), progress)
    if n_enroll is not None:
        rows = [replace(row, settings={**row.settings, SIZE: row.n_enroll}) for row in rows]
    settings = {
        "data": data.describe(),
        **({} if probes is None else {"probes": probes.describe()}),
        **({} if cohort is None else {"cohort": cohort.describe(), "cohort_top": cohort_top}),
        "schemes": scoring.describe_schemes(named),
        **({} if n_enroll is None else {SIZE: [one.enrolments.shape[1] for one in lists]}),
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
        trials come from `make_trials` or from a result, or are dense enough to imply the speakers.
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
    who = trial_speakers(trials)
    rows = []
    for name, given in by_name(scores, "scores").items():
        check_in_order(given, name)
        if len(values := as_scores(given, name)) != len(trials):
            raise DataError(f"{name} has {len(values):,} scores for {len(trials):,} trials.")
        figures = measure(values.astype(np.float64)[None], trials, who, fmr, p_target)
        rows.append(Row(name, None, OUTSIDE, family=name, **figures, **trial_fields(trials, who)))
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


def _trials(
    data: Embeddings, given: Trials | None, n_enroll: int | Iterable[int] | None, seed: int
) -> list[Trials]:
    """Return the given or the drawn trials: one list for each size of enrolment, smallest first."""
    if given is not None and n_enroll is not None:
        raise ParameterError("n_enroll draws trials of its own. Pass either it or trials.")
    if given is not None:
        return [as_trials(given)]
    asked: Any = 1 if n_enroll is None else n_enroll
    asked = asked if np.iterable(asked) else [asked]
    sizes = sorted({whole(size, "n_enroll", 1) for size in asked})
    if not sizes:
        raise ParameterError("n_enroll needs a number of recordings, or several, as in [1, 2, 5].")
    return [make_trials(data, seed=seed)] if sizes == [1] else nested_trials(data, sizes, seed)


def _left_out(data: Embeddings, trials: Trials) -> list[str]:
    """Return a note that names the speakers who have too few recordings for the enrolments."""
    if (size := trials.enrolments.shape[1]) == 1 or trials.speakers is None:
        return []
    everyone = np.unique(data.speakers)
    tested = trials.speakers[trials.pairs[trials.labels, 1]]
    missing = np.setdiff1d(everyone, tested)
    if not len(missing):
        return []
    names = ", ".join(missing[:MOST_NAMED]) + (" and others" if len(missing) > MOST_NAMED else "")
    return [
        f"{len(missing):,} of {len(everyone):,} speakers are left out of the mated trials, which "
        f"take {size} recordings and another in a further group: {names}."
    ]


def _result(
    rows: Sequence[Row],
    notes: list[str],
    settings: dict[str, Any],
    fmr: float,
    p_target: float,
) -> Evaluation:
    trials = rows[0].trials
    general = [
        f"{trials.labels.sum():,} mated and {trials.is_non_mated.sum():,} non-mated trials"
        + (f", and {trials.spoofed.sum():,} spoofed ones." if trials.spoofed.any() else "."),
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
