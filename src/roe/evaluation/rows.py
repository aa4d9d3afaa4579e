"""One system's scores on some trials, and the figures read off them."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from roe import metrics
from roe._checks import Array, PathLike, as_path, whole
from roe._files import write_text
from roe.datasets import Trials
from roe.datasets.speakers import trial_speakers
from roe.metrics.binomial import Scores
from roe.metrics.intervals import intervals_along
from roe.metrics.likelihood import lowest_cllr
from roe.metrics.rates import can_show, crossing, lowest_cost, rates_around_tie
from roe.reports.tables import Cell, Table
from roe.schemes import Scheme
from roe.schemes.description import Description
from roe.schemes.identity import Identity

SCENARIOS = {
    "stolen": "stolen: the impostor is hashed under the victim's key.",
    "per-user": "per-user: everyone is hashed under a key of their own.",
}
UNPROTECTED = "none"
OUTSIDE = "outside"
# Notes on the columns of an evaluation's table.
SPREADS = "; sd is between keys."
INTERVALS = "Low and high bound a 95 % interval. To compare two rows, use difference."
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
    family : str
        The kind of scheme, such as "RoE". For any other row, its name without the source.
    settings : mapping
        The scheme's settings, as numbers or text.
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
    family: str = ""
    settings: Mapping[str, Cell] = field(default_factory=dict)
    identity: Identity | None = field(default=None, repr=False)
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


def scheme_fields(scheme: Scheme) -> dict[str, Any]:
    """Return the fields of a row that describe its scheme, and outlive it in a saved result."""
    description = Description(scheme)
    return {
        "scheme": scheme,
        "family": description.family,
        "settings": {name: _as_cell(value) for name, value in description.settings.items()},
        "identity": Identity(description.stored, description.weights),
    }


def _as_cell(value: Any) -> Cell:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float) else str(value)


def trial_fields(trials: Trials) -> dict[str, Any]:
    """Return the fields that all the rows on some trials share."""
    speakers = trial_speakers(trials)
    return {"trials": trials, "speakers": speakers.pairs, "knows_speakers": speakers.are_known}


def measure(
    scores: Array, labels: Array, speakers: Array | None, fmr: float, p_target: float
) -> dict[str, Any]:
    """Return the figures of a row, from scores of shape (n_keys, n_trials)."""
    figures = []
    bounds = []
    for one in scores:
        both = one[labels], one[~labels]
        curve = metrics.error_rates(*both)
        figures.append(
            {
                "eer": crossing(*curve[1:]),
                "tmr": metrics.tmr_at_fmr(*both, fmr) if can_show(len(both[1]), fmr) else math.nan,
                "min_dcf": lowest_cost(curve, p_target, 1 - p_target),
                "d_prime": metrics.d_prime(*both),
                "cllr": metrics.cllr(*both),
                "min_cllr": lowest_cllr(curve),
            }
        )
        found = metrics.Intervals()
        if speakers is not None:
            owners, impostors = map(Scores.of, both, (speakers[labels, 1], speakers[~labels]))
            found = intervals_along(curve, owners, impostors, fmr, p_target)
        bounds.append(astuple(found))
    columns = {name: [one[name] for one in figures] for name in figures[0]}
    values: dict[str, Any] = {name: float(np.mean(column)) for name, column in columns.items()}
    for name in ("eer", "tmr"):
        values[f"{name}_sd"] = float(np.std(columns[name], ddof=1)) if len(scores) > 1 else math.nan
    intervals = metrics.Intervals(*map(tuple, np.mean(bounds, axis=0).tolist()))
    return values | {"intervals": intervals, "scores": scores}


def tie_notes(rows: Sequence[Row]) -> list[str]:
    """Return the attainable rates of each row whose EER no threshold comes near."""
    notes = []
    for row in rows:
        both = row.scores[0, row.trials.labels], row.scores[0, ~row.trials.labels]
        if nearest := rates_around_tie(*both, metrics.error_rates(*both)):
            pairs = " or ".join(f"{100 * fmr:.2f} / {100 * fnmr:.2f} %" for fmr, fnmr in nearest)
            notes.append(
                f"{row.label}: its scores tie, so no threshold comes near its interpolated EER. "
                f"FMR / FNMR can be {pairs}{' under the first key' * (len(row.scores) > 1)}."
            )
    return notes


def general_notes(notes: Sequence[str]) -> list[str]:
    """Return an evaluation's notes for another table, without those on its own columns."""
    return [note.replace(SPREADS, ".") for note in notes if not note.endswith(INTERVALS)]


def settings_of(row: Row) -> dict[str, Any]:
    """Return the settings of a row's scheme. Where it sets no m, that is its number of codes."""
    return {"m": row.m, **row.settings} if row.identity else {}


def with_settings(table: Table, rows: Sequence[Row]) -> Table:
    """Return a table with hidden columns for the kind and the settings of each row's scheme."""
    each = [settings_of(row) for row in rows]
    added: dict[str, list[Any]] = {"Family": [row.family for row in rows]}
    for name in dict.fromkeys(name for settings in each for name in settings):
        is_taken = name in (*table.columns, "Family", "Source", "Table", "Settings")
        added[f"{name} (setting)" if is_taken else name] = [one.get(name) for one in each]
    if any(row.source for row in rows):
        added["Source"] = [row.source for row in rows]
    columns = dict(table.columns)
    for name, values in added.items():
        kinds = {type(value) for value in values if value is not None}
        columns[name] = "" if str in kinds else "g" if float in kinds else "d"
        if str in kinds:
            added[name] = [None if value is None else str(value) for value in values]
    more = zip(*added.values(), strict=True)
    cells = [[*old, *new] for old, new in zip(table.rows, more, strict=True)]
    return replace(table, columns=columns, rows=cells, hidden=list(added))


def prefixed(*names: str) -> str:
    """Join the names that `compare` puts in front of a row's."""
    return ": ".join(filter(None, names))


def tabulate(rows: Sequence[Row], fmr: float, p_target: float) -> Table:
    """Return the table of an evaluation."""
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
    telling = "Key" if SCENARIOS["per-user"] in used else "Bytes"
    table = Table(
        f"Verification, with TMR at FMR {100 * fmr:g} %",
        columns,
        cells,
        legend={"Scheme": " ".join(["Key", *used])} if used else {},
        spreads={"EER %": "EER sd", "TMR %": "TMR sd"},
        intervals={"EER %": ("EER low", "EER high")},
        brief=["Scheme", telling, "EER %", "EER low", "EER high", "TMR %"],
    )
    return with_settings(table, rows)
