"""One system's scores on some trials, and the figures read off them."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from roe import metrics
from roe._checks import Array, PathLike, as_path, whole
from roe._embeddings import NOBODY
from roe._files import write_text
from roe.datasets import Trials
from roe.datasets.speakers import TrialSpeakers
from roe.metrics.binomial import Scores
from roe.metrics.intervals import intervals_along
from roe.metrics.likelihood import lowest_cllr
from roe.metrics.rates import can_show, crossing, lowest_cost
from roe.reports.tables import Cell
from roe.schemes import Scheme
from roe.schemes.description import Description
from roe.schemes.identity import Identity

SCENARIOS = {
    "stolen": "stolen: the impostor is hashed under the victim's key.",
    "per-user": "per-user: everyone is hashed under a key of their own.",
}
UNPROTECTED = "none"
OUTSIDE = "outside"
SIZE = "n_enroll"  # among a row's settings, if `evaluate` was given sizes of enrolment
NO_SPEAKERS = (
    "There are no intervals, because the trials do not show how many speakers there are. Pass "
    "from_scores speakers={recording: speaker}, or give the Embeddings their speakers."
)


@dataclass(frozen=True, eq=False)
class Row:
    """One scheme in one key scenario. Rates are fractions, and means over the keys.

    Attributes
    ----------
    name : str
        As the table shows it.
    scheme : Scheme or None
        None for an unprotected baseline and for another system's scores. In a loaded result, also
        for a custom or a fitted scheme.
    scenario : {"stolen", "per-user", "none", "outside"}
        Whose key an impostor is hashed under: "none" for a baseline, "outside" for another system.
    eer, tmr, min_dcf, d_prime, cllr, min_cllr : float
        As in `roe.metrics`. `tmr` is NaN where there are fewer than 1 / fmr non-mated trials.
        `cllr` is only meaningful for log-likelihood ratios.
    spf_eer, sasv_eer, min_a_dcf, spoofs_accepted : float
        The EER of mated against spoofed trials; the EER of mated against spoofed and non-mated
        trials together; the minimum a-DCF; and the share of spoofs that reach the TMR's threshold.
        All four are NaN without spoofed trials. No other figure counts spoofed trials.
    n_enroll : int or None
        Recordings in each enrolment; None if that varies, and for another system.
    eer_sd, tmr_sd : float
        Standard deviations between keys; NaN with one key or none.
    intervals : Intervals
        95 % intervals, for speakers like these. To compare two rows, use `difference`.
    m, code_bytes, template_bytes : int or None
        Number and size of the codes, which tables show as "Bytes", and size of a whole template.
        For a baseline, the sizes of a float32 embedding; None for another system.
    scores : ndarray of shape (n_keys, n_trials)
        Every trial's score.
    trials : Trials
        What was scored.
    speakers : ndarray of shape (n_trials, 2)
        The enrolled speaker and the probe's, as numbers.
    knows_speakers : bool
        False if the speakers were not given, and cannot be inferred from the trials. There are
        then no intervals.
    family : str
        The kind of scheme, such as "RoE". For any other row, its name without the source.
    settings : mapping
        The scheme's settings, as numbers or text.
    source : str
        The name of the row's result in `compare`.
    """

    name: str
    scheme: Scheme | None
    scenario: str
    eer: float
    eer_sd: float
    tmr: float
    tmr_sd: float
    min_dcf: float
    d_prime: float
    cllr: float
    min_cllr: float
    intervals: metrics.Intervals
    scores: Array = field(repr=False)
    trials: Trials = field(repr=False)
    speakers: Array = field(repr=False)
    knows_speakers: bool = True
    spf_eer: float = math.nan
    sasv_eer: float = math.nan
    min_a_dcf: float = math.nan
    spoofs_accepted: float = math.nan
    m: int | None = None
    code_bytes: int | None = None
    template_bytes: int | None = None
    family: str = ""
    settings: Mapping[str, Cell] = field(default_factory=dict)
    identity: Identity | None = field(default=None, repr=False)
    source: str = ""

    @property
    def label(self) -> str:
        """The name, with the size of enrolment if one was asked for, and any per-user keys."""
        size = f", {SIZE}={self.settings[SIZE]}" if SIZE in self.settings else ""
        return self.name + size + (", per-user keys" if self.scenario == "per-user" else "")

    @property
    def n_enroll(self) -> int | None:  # noqa: D102
        enrolments = self.trials.enrolments
        is_unknown = self.scenario == OUTSIDE or (enrolments == NOBODY).any()
        return None if is_unknown else int(enrolments.shape[1])

    @property
    def mated(self) -> Array:
        """Mated scores, of shape (n_keys, n_mated)."""
        return self.scores[:, self.trials.labels]

    @property
    def non_mated(self) -> Array:
        """Non-mated scores, of shape (n_keys, n_non_mated)."""
        return self.scores[:, self.trials.is_non_mated]

    @property
    def spoofed(self) -> Array:
        """Spoofed scores, of shape (n_keys, n_spoofed)."""
        return self.scores[:, self.trials.spoofed]

    def bona_fide(self) -> Row:
        """Return the row without its spoofed trials."""
        if (real := ~self.trials.spoofed).all():
            return self
        trials = self.trials.bona_fide()
        return replace(
            self, trials=trials, scores=self.scores[:, real], speakers=self.speakers[real]
        )

    def write_scores(self, path: PathLike, *, key: int = 0) -> None:
        """Write "enroll probe score" lines, unrounded, as `read_scores` and Kaldi's tools take.

        Parameters
        ----------
        path : str or path
            The file. An id with a space in it is quoted.
        key : int
            The number of the key whose scores are written. A mean over keys would make the scheme
            look better.
        """
        scores = self.scores[whole(key, "key", 0, len(self.scores) - 1)]
        text = io.StringIO()
        ends = self.trials.enrolment_names()[self.trials.pairs[:, 0]], self.trials.probe
        lines = zip(*(column.tolist() for column in (*ends, scores)), strict=True)
        csv.writer(text, delimiter=" ", lineterminator="\n").writerows(lines)
        write_text(as_path(path), text.getvalue())


def scheme_fields(scheme: Scheme) -> dict[str, Any]:
    """Return the fields of a row that describe its scheme, also once the result is saved."""
    description = Description(scheme)
    return {
        "scheme": scheme,
        "family": description.family,
        "settings": {name: _as_cell(value) for name, value in description.settings.items()},
        "identity": Identity.with_weights(scheme),
    }


def _as_cell(value: Any) -> Cell:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float) else str(value)


def trial_fields(trials: Trials, speakers: TrialSpeakers) -> dict[str, Any]:
    """Return the fields that all the rows on some trials share."""
    return {"trials": trials, "speakers": speakers.pairs, "knows_speakers": speakers.are_known}


def measure(
    scores: Array, trials: Trials, speakers: TrialSpeakers, fmr: float, p_target: float
) -> dict[str, Any]:
    """Return the figures of a row, from scores of shape (n_keys, n_trials)."""
    figures = []
    bounds = []
    is_non_mated = trials.is_non_mated
    who = speakers.pairs[trials.labels, 1], speakers.pairs[is_non_mated]
    for one in scores:
        both = one[trials.labels], one[is_non_mated]
        curve = metrics.error_rates(*both)
        figures.append(
            {
                "eer": crossing(*curve[1:]),
                "tmr": _share_accepted(*both, fmr),
                "min_dcf": lowest_cost(curve, p_target, 1 - p_target),
                "d_prime": metrics.d_prime(*both),
                "cllr": metrics.cllr(*both),
                "min_cllr": lowest_cllr(curve),
                **_against_spoofs(*both, one[trials.spoofed], fmr),
            }
        )
        found = metrics.Intervals()
        if speakers.are_known:
            owners, impostors = map(Scores.of, both, who)
            found = intervals_along(curve, owners, impostors, fmr, p_target)
        bounds.append(astuple(found))
    columns = {name: [one[name] for one in figures] for name in figures[0]}
    values: dict[str, Any] = {name: float(np.mean(column)) for name, column in columns.items()}
    for name in ("eer", "tmr"):
        values[f"{name}_sd"] = float(np.std(columns[name], ddof=1)) if len(scores) > 1 else math.nan
    intervals = metrics.Intervals(*map(tuple, np.mean(bounds, axis=0).tolist()))
    return values | {"intervals": intervals, "scores": scores}


def _share_accepted(scores: Array, non_mated: Array, fmr: float) -> float:
    return metrics.tmr_at_fmr(scores, non_mated, fmr) if can_show(len(non_mated), fmr) else math.nan


def _against_spoofs(mated: Array, non_mated: Array, spoofed: Array, fmr: float) -> dict[str, float]:
    if not len(spoofed):
        return {}
    return {
        "spf_eer": metrics.eer(mated, spoofed),
        "sasv_eer": metrics.eer(mated, np.concatenate([non_mated, spoofed])),
        "min_a_dcf": metrics.min_a_dcf(mated, non_mated, spoofed),
        "spoofs_accepted": _share_accepted(spoofed, non_mated, fmr),
    }


def settings_of(row: Row) -> dict[str, Any]:
    """Return the settings of a row's scheme. If it sets no m, m is the number of codes."""
    return {"m": row.m, **row.settings} if row.identity else dict(row.settings)


def prefixed(*names: str) -> str:
    """Join the names that `compare` puts in front of a row's."""
    return ": ".join(filter(None, names))
