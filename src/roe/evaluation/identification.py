"""The identification experiment: how high the right speaker ranks in a gallery."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from roe._checks import Array, choices, jobs
from roe._work import parallel, with_progress
from roe.datasets import Embeddings
from roe.datasets.embeddings import as_data, original_ids, speaker_index
from roe.datasets.sampling import session_index
from roe.datasets.validation import check_mated_are_distinct, session_notes
from roe.errors import DataError
from roe.evaluation.scoring import (
    Schemes,
    baselines,
    describe_schemes,
    name_schemes,
)
from roe.evaluation.verification import experiment_keys
from roe.keys import Key
from roe.reports import plots
from roe.reports.report import Report
from roe.reports.styles import by_family
from roe.reports.tables import Table
from roe.schemes import Scheme
from roe.schemes.checks import check_experiment
from roe.schemes.description import Description
from roe.schemes.keyed import Keyed

BLOCK_SCORES = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class Identification(Report):
    """Identification rates by rank, with their CMC curves. It exports as any `Report`.

    Attributes
    ----------
    cmc : mapping of str to ndarray of shape (n_speakers,)
        By row name, the share of probes whose speaker is within the best 1, 2, 3 … entries.
        Element 0 is the rank-1 rate.
    schemes : mapping of str to Scheme
        The schemes, by the same names.
    """

    cmc: Mapping[str, Array]
    schemes: Mapping[str, Scheme]

    def plot_cmc(
        self, ax: Any = None, max_rank: int = 20, *, rows: Iterable[str | Scheme] | None = None
    ) -> Any:
        """Draw the curves up to `max_rank`, with `ax` and `rows` as in `plot_det`."""
        names = list(self.cmc)
        if rows is not None:
            of_scheme = {Description(one).stored: name for name, one in self.schemes.items()}
            given = [
                of_scheme.get(Description(r).stored, r) if isinstance(r, Scheme) else r
                for r in rows
            ]
            names = choices(given, "rows", self.cmc)
        shown = {name: 100 * self.cmc[name][:max_rank] for name in names}
        ax = plots.lines(
            {name: (np.arange(len(y)) + 1, y) for name, y in shown.items()},
            "Rank",
            "Identification rate (%)",
            baselines=[name for name in names if name not in self.schemes],
            styles=by_family({n: Description(one).family for n, one in self.schemes.items()}),
            ax=ax,
        )
        ax.locator_params(axis="x", integer=True)
        return ax


def identify(
    data: Embeddings,
    schemes: Schemes,
    *,
    n_keys: int = 5,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Identification:
    """Measure closed-set identification under one shared key, beside the unprotected cosine.

    Each repeat enrols one random recording of every speaker, and probes with all that lie in
    their other groups. A tie with another speaker counts against the probe.

    Parameters
    ----------
    data, schemes, n_keys, seed, n_jobs, progress
        As in `roe.evaluate`.

    Returns
    -------
    Identification
    """
    from joblib import delayed

    named = name_schemes(schemes)
    keys = experiment_keys(seed, n_keys)
    speakers = speaker_index(as_data(data))
    sessions = session_index(speakers, data.groups, original_ids(data))
    rng = np.random.default_rng(seed)
    orders = [rng.permutation(len(data)) for _ in keys]
    galleries = [order[np.unique(speakers[order], return_index=True)[1]] for order in orders]
    if speakers.max() < 1 or sessions.max() == speakers.max():
        raise DataError("Identification needs two speakers, and one with two recordings.")
    data_notes = session_notes([data]) + check_experiment(named.values(), [data])
    for gallery in galleries:
        probes = _probes(sessions, gallery)
        check_mated_are_distinct(data, data, gallery[:, None], np.c_[speakers[probes], probes])
    rows = {**baselines(named.values()), **named}
    running = parallel(jobs(n_jobs))(
        delayed(_cmc)(data.embeddings, speakers, sessions, gallery, scheme, key)
        for scheme in rows.values()
        for gallery, key in zip(galleries, keys, strict=True)
    )
    curves = list(with_progress(running, "Identifying", progress, len(rows) * n_keys))
    cmc = dict(zip(rows, np.reshape(curves, (len(rows), n_keys, -1)).mean(axis=1), strict=True))
    cells = [(name, 100 * c[0], 100 * c[:5][-1], 100 * c[:10][-1]) for name, c in cmc.items()]
    columns = {"Scheme": "", "Rank 1 %": ".1f", "Rank 5 %": ".1f", "Rank 10 %": ".1f"}
    table = Table(f"Identification among {speakers.max() + 1} speakers", columns, cells)
    settings = {"data": data.describe(), "schemes": describe_schemes(named)}
    notes = [f"Means over {n_keys} key(s), each with another gallery of one recording a speaker."]
    notes += data_notes
    return Identification([table], notes, settings | {"n_keys": n_keys, "seed": seed}, cmc, named)


def _probes(sessions: Array, gallery: Array) -> Array:
    return np.flatnonzero(~np.isin(sessions, sessions[gallery]))


def _cmc(
    x: Array, speakers: Array, sessions: Array, gallery: Array, scheme: Scheme, key: Key
) -> Array:
    probes = _probes(sessions, gallery)
    keyed = Keyed(scheme, key, x.shape[1])
    stored = keyed.hash(x[gallery])
    ranks = []
    for block in np.array_split(probes, 1 + len(probes) * len(gallery) // BLOCK_SCORES):
        scores = keyed.score_all(stored, x[block])
        ranks.append(np.sum(scores >= scores[speakers[block], np.arange(len(block))], axis=0) - 1)
    return np.cumsum(np.bincount(np.concatenate(ranks), minlength=len(gallery))) / len(probes)
