"""The verification experiment: schemes against the unprotected baseline."""

import math
from collections.abc import Iterable
from dataclasses import astuple

import numpy as np

from roe import metrics
from roe.datasets import Embeddings, Trials, make_trials
from roe.datasets.embeddings import as_data
from roe.errors import DataError, ParameterError
from roe.errors.checks import Array, jobs, real, whole
from roe.evaluation import scoring
from roe.evaluation.results import Evaluation, Row, tabulate
from roe.keys import Key
from roe.metrics.rates import can_show
from roe.schemes import Scheme
from roe.templates.format import stored_size

SCENARIOS = {"stolen": scoring.shared_key_scores, "per-user": scoring.own_key_scores}


def evaluate(
    data: Embeddings,
    schemes: scoring.Schemes,
    trials: Trials | None = None,
    *,
    scenarios: str | Iterable[str] = "stolen",
    n_keys: int = 5,
    fmr: float = 1e-3,
    probes: Embeddings | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Evaluation:
    """Measure the accuracy of schemes, beside that of the unprotected cosine.

    Parameters
    ----------
    data : Embeddings
        Labelled embeddings of shape (n, dim).
    schemes : Scheme, list of Scheme, or mapping of str to Scheme
        What to measure. A mapping names the rows.
    trials : Trials, optional
        By default ``make_trials(data, seed=seed)``.
    scenarios : {"stolen", "per-user"}, or a list of both
        "stolen": the impostor is hashed under the victim's key, as in `verify`. "per-user":
        everyone uses their own, so the figures measure the keys as well as the voices.
    n_keys : int
        Repeats, each under another key.
    fmr : float
        Where the TMR is taken.
    probes : Embeddings, optional
        Other embeddings of the probes, such as degraded ones, under the same ids.
    seed : int
        Fixes the keys, the default trials and the bootstrap.
    n_jobs : int, optional
        For joblib, whose ``parallel_config`` can also select a Dask cluster.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> result = roe.evaluate(roe.datasets.builtin(), [roe.DenseRoE()], n_keys=2)
    >>> result[roe.DenseRoE()].eer < 1.1 * result.baseline.eer
    True
    """
    from joblib import Parallel, delayed

    named, fmr = scoring.name_schemes(schemes), real(fmr, "fmr", 0, 1)
    scenarios = [scenarios] if isinstance(scenarios, str) else list(scenarios or ())
    if not scenarios or set(scenarios) - set(SCENARIOS):
        raise ParameterError(f"scenarios are among {list(SCENARIOS)}, not {scenarios}.")
    keys = experiment_keys(seed, n_keys)
    trials = make_trials(as_data(data), seed=seed) if trials is None else trials
    design = scoring.bind(data, trials, probes)
    if trials.labels.all() or not trials.labels.any():
        raise DataError(f"An evaluation needs mated and non-mated trials, and has {trials}.")
    runs = [(scoring.BASELINE, None, "none")]
    plan = [*runs, *((n, s, scenario) for n, s in named.items() for scenario in scenarios)]
    rows = Parallel(jobs(n_jobs))(
        delayed(_measure)(design, trials, *run, keys, fmr, seed) for run in plan
    )
    settings = {
        "data": data.describe(),
        **({} if probes is None else {"probes": probes.describe()}),
        "trials": {"source": trials.source, "count": len(trials), "sha256": trials.digest()},
        "schemes": scoring.describe_schemes(named),
        **{"scenarios": scenarios, "n_keys": n_keys, "fmr": fmr, "seed": seed},
    }
    return Evaluation([tabulate(rows, fmr)], _notes(data, trials, rows[0], n_keys), settings, rows)


def experiment_keys(seed: int, n_keys: int) -> list[Key]:
    """Return the keys that an experiment repeats over."""
    return [Key.from_seed(seed).derive(str(i)) for i in range(whole(n_keys, "n_keys", 1))]


def _measure(
    design: scoring.Design,
    trials: Trials,
    name: str,
    scheme: Scheme | None,
    scenario: str,
    keys: list[Key],
    fmr: float,
    seed: int,
) -> Row:
    if scheme is None:
        scores, sizes = scoring.cosine_scores(design)[None], (4 * design.probes.shape[1],) * 2
    else:
        scores = np.empty((len(keys), len(trials)))
        for i, key in enumerate(keys):
            scores[i] = SCENARIOS[scenario](design, scheme, key)
        sizes = stored_size(scheme, scheme.hash(design.enrolled[:1], keys[0]))
    figures, bounds = zip(*(_figures(design, one, fmr, seed) for one in scores), strict=True)
    eer, tmr, min_dcf, d_prime = np.mean(figures, axis=0).tolist()
    spread = np.std(np.array(figures)[:, :2], 0, ddof=1) if len(scores) > 1 else [math.nan] * 2
    intervals = metrics.Intervals(*map(tuple, np.mean(bounds, axis=0).tolist()))
    rates = eer, float(spread[0]), tmr, float(spread[1]), min_dcf, d_prime
    return Row(name, scheme, scenario, *rates, intervals, *sizes, scores, trials)


def _figures(design: scoring.Design, scores: Array, fmr: float, seed: int) -> tuple[Array, Array]:
    both = scores[design.labels], scores[~design.labels]
    speakers = design.speakers(design.labels)[:, 0], design.speakers(~design.labels)
    tmr = metrics.tmr_at_fmr(*both, fmr) if can_show(len(both[1]), fmr) else math.nan
    figures = np.array([metrics.eer(*both), tmr, metrics.min_dcf(*both), metrics.d_prime(*both)])
    bounds = np.array(astuple(metrics.confidence_intervals(*both, *speakers, fmr=fmr, seed=seed)))
    return figures, bounds


def _notes(data: Embeddings, trials: Trials, baseline: Row, n_keys: int) -> list[str]:
    mated = int(trials.labels.sum())
    notes = [
        f"{mated:,} mated and {len(trials) - mated:,} non-mated trials. Means over {n_keys} key(s);"
        " sd is between keys; low and high bound a 95 % bootstrap over speakers."
    ]
    if math.isnan(baseline.tmr):
        notes.append("There are too few non-mated trials to give a TMR at this FMR.")
    if trials.source.startswith("make_trials") and np.array_equal(data.groups, data.ids):
        notes.append(
            "The data has no groups, so mated pairs may share a session, which flatters every "
            "result. Give the Embeddings groups, or use a trial list."
        )
    if data.unusable:
        notes.append(f"{len(data.unusable)} recordings were unusable, and are in no trial.")
    return notes
