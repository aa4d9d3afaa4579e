"""One system's scores on some trials, and the figures read off them."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from roe import metrics
from roe._checks import Array, PathLike, as_path, whole
from roe._files import write_text
from roe.datasets import Trials
from roe.datasets.speakers import TrialSpeakers
from roe.evaluation.estimates import percent, rates_at
from roe.metrics.binomial import NO_INTERVAL
from roe.metrics.rates import FEW_VALUES, can_show, has_eer
from roe.reports.tables import Cell, Table
from roe.schemes import Scheme

SCENARIOS = {
    "stolen": "stolen: the impostor is hashed under the victim's key.",
    "per-user": "per-user: everyone is hashed under a key of their own.",
}
UNPROTECTED = "none"
OUTSIDE = "outside"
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
        None for an unprotected baseline, and for another system's scores.
    scenario : {"stolen", "per-user", "none", "outside"}
        Whose key an impostor is hashed under: "none" for a baseline, "outside" for another system.
    eer, tmr, min_dcf, d_prime, cllr, min_cllr : float
        As in `roe.metrics`. `tmr` is NaN where there are fewer than 1 / fmr non-mated trials.
        `eer` is NaN where scores take so few values that no threshold comes near equal rates.
        `cllr` is only meaningful for log-likelihood ratios.
    eer_sd, tmr_sd : float
        Standard deviations between keys; NaN with one key or none.
    intervals : Intervals
        95 % intervals, for speakers like these. To compare two rows, use `difference`.
    m, code_bytes, template_bytes : int or None
        Number and size of the codes, which tables show as "Bytes", and size of a whole template.
        For a baseline, those of a float32 embedding; None for another system.
    scores : ndarray of shape (n_keys, n_trials)
        Every trial's score.
    trials : Trials
        What was scored.
    speakers : ndarray of shape (n_trials, 2)
        The enrolled speaker and the probe's, as numbers.
    knows_speakers : bool
        False if the speakers were not given, and the trials do not settle them. There are then no
        intervals.
    source : str
        The name that `compare` gave its result.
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
    m: int | None = None
    code_bytes: int | None = None
    template_bytes: int | None = None
    source: str = ""

    @property
    def label(self) -> str:
        """The name, with the scenario unless that is the default."""
        return f"{self.name}, per-user keys" if self.scenario == "per-user" else self.name

    @property
    def mated(self) -> Array:
        """Mated scores, of shape (n_keys, n_mated)."""
        return self.scores[:, self.trials.labels]

    @property
    def non_mated(self) -> Array:
        """Non-mated scores, of shape (n_keys, n_non_mated)."""
        return self.scores[:, ~self.trials.labels]

    def write_scores(self, path: PathLike, *, key: int = 0) -> None:
        """Write "enroll probe score" lines, unrounded, as `read_scores` and Kaldi's tools take.

        Parameters
        ----------
        path : str or path
            The file. An id with a space in it is quoted.
        key : int
            Under which of the keys. A mean over keys would make the scheme look better.
        """
        scores = self.scores[whole(key, "key", 0, len(self.scores) - 1)]
        text = io.StringIO()
        ends = self.trials.enrolment_names()[self.trials.pairs[:, 0]], self.trials.probe
        lines = zip(*(column.tolist() for column in (*ends, scores)), strict=True)
        csv.writer(text, delimiter=" ", lineterminator="\n").writerows(lines)
        write_text(as_path(path), text.getvalue())


def measure(
    scores: Array, labels: Array, speakers: TrialSpeakers, fmr: float, p_target: float
) -> dict[str, Any]:
    """Return the figures of a row, from scores of shape (n_keys, n_trials)."""
    figures = []
    bounds = []
    who = speakers.pairs[labels, 1], speakers.pairs[~labels]
    for one in scores:
        both = one[labels], one[~labels]
        figures.append(
            {
                "eer": metrics.eer(*both) if has_eer(*both) else math.nan,
                "tmr": metrics.tmr_at_fmr(*both, fmr) if can_show(len(both[1]), fmr) else math.nan,
                "min_dcf": metrics.min_dcf(*both, p_target=p_target),
                "d_prime": metrics.d_prime(*both),
                "cllr": metrics.cllr(*both),
                "min_cllr": metrics.min_cllr(*both),
            }
        )
        found = metrics.Intervals()
        if speakers.are_known:
            found = metrics.confidence_intervals(*both, *who, fmr=fmr, p_target=p_target)
        bounds.append(astuple(found))
    columns = {name: [one[name] for one in figures] for name in figures[0]}
    values: dict[str, Any] = {name: float(np.mean(column)) for name, column in columns.items()}
    for name in ("eer", "tmr"):
        values[f"{name}_sd"] = float(np.std(columns[name], ddof=1)) if len(scores) > 1 else math.nan
    intervals = metrics.Intervals(*map(tuple, np.mean(bounds, axis=0).tolist()))
    if math.isnan(values["eer"]):
        intervals = replace(intervals, eer=NO_INTERVAL)
    return values | {"intervals": intervals, "scores": scores}


def tabulate(rows: Sequence[Row], fmr: float, p_target: float) -> list[Table]:
    """Return the table of an evaluation, and another for any rows that have no EER."""
    without_eer = [row for row in rows if math.isnan(row.eer)]
    main = _main_table(rows, fmr, p_target)
    return [main, _attainable_table(without_eer)] if without_eer else [main]


def _attainable_table(rows: Sequence[Row]) -> Table:
    columns = {"Scheme": "", "Threshold": "g"}
    columns |= {
        f"{rate} {part}": ".2f" for rate in ("FMR", "FNMR") for part in ("%", "low", "high")
    }
    cells: list[list[Cell]] = []
    for row in rows:
        speakers = row.speakers if row.knows_speakers else None
        for threshold in _thresholds_near_equal_rates(row):
            rates = rates_at([threshold] * len(row.scores), row.scores, row.trials.labels, speakers)
            cells.append([row.label, threshold, *percent(*rates)])
    legend = (
        "These have no EER: their scores tie so often that no threshold gives near equal rates."
    )
    return Table("Attainable rates", columns, cells, legend={"Scheme": legend})


def _thresholds_near_equal_rates(row: Row) -> list[float]:
    """Return a few of the scores that occur, except the lowest, which accepts everyone."""
    values = np.unique(row.scores)
    values = values[1:] if len(values) > 1 else values
    thresholds, fmr, fnmr = metrics.error_rates(row.mated, row.non_mated)
    middle = np.searchsorted(values, thresholds[np.argmax(fnmr >= fmr)])
    start = np.clip(middle - FEW_VALUES // 2, 0, max(0, len(values) - FEW_VALUES))
    return list(values[start : start + FEW_VALUES].tolist())


def _main_table(rows: Sequence[Row], fmr: float, p_target: float) -> Table:
    columns = {"Scheme": "", "Key": "", "Bytes": "d", "EER %": ".2f", "EER sd": ".2f"}
    columns |= {"EER low": ".2f", "EER high": ".2f", "TMR %": ".1f", "TMR sd": ".1f"}
    columns |= {f"minDCF (p={p_target:g})": ".3f", "d′": ".2f", "minCllr": ".3f"}
    columns |= {"Cllr": ".3f"} if any(row.scenario == OUTSIDE for row in rows) else {}
    cells: list[list[Cell]] = []
    for row in rows:
        rates = [100 * v for v in (row.eer, row.eer_sd, *row.intervals.eer, row.tmr, row.tmr_sd)]
        costs = (
            row.min_dcf,
            row.d_prime,
            row.min_cllr,
            row.cllr if row.scenario == OUTSIDE else None,
        )
        line = [row.name, row.scenario, row.code_bytes, *rates, *costs]
        cells.append(line[: len(columns)])
    used = [text for name, text in SCENARIOS.items() if any(row.scenario == name for row in rows)]
    return Table(
        f"Verification, with TMR at FMR {100 * fmr:g} %",
        columns,
        cells,
        legend={"Key": " ".join(["Key", *used])} if used else {},
        spreads={"EER %": "EER sd", "TMR %": "TMR sd"},
    )
