"""The table of an evaluation's rows, and its notes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from roe import metrics
from roe.evaluation.rows import OUTSIDE, SCENARIOS, SIZE, Row, settings_of
from roe.metrics.rates import rates_around_tie
from roe.metrics.spoofing import COSTS, PRIORS
from roe.reports.tables import Cell, Table

# Notes on the table's own columns.
SPREADS = "; sd is between keys."
INTERVALS = "Low and high bound a 95 % interval. To compare two rows, use difference."
SPOOFING = {
    "SPF-EER %": "SPF-EER: mated against spoofed trials. SASV-EER: against spoofed and non-mated "
    "ones together. The EER is of bona fide trials alone.",
    "min a-DCF": f"a-DCF has the priors {PRIORS} and the costs {COSTS}.",
    "Spoofs accepted %": "Spoofs accepted: at the threshold of the TMR.",
}


def tabulate(rows: Sequence[Row], fmr: float, p_target: float) -> Table:
    """Return the table of an evaluation."""
    has_sizes = any(SIZE in row.settings for row in rows)
    has_spoofs = any(row.trials.spoofed.any() for row in rows)
    columns = {"Scheme": "", "Key": "", **({SIZE: "d"} if has_sizes else {}), "Bytes": "d"}
    columns |= dict.fromkeys(["EER %", "EER sd", "EER low", "EER high"], ".2f")
    columns |= {"TMR %": ".1f", "TMR sd": ".1f", _cost_heading(p_target): ".3f"}
    columns |= {"d′": ".2f", "minCllr": ".3f"}
    if any(row.scenario == OUTSIDE for row in rows):
        columns["Cllr"] = ".3f"
    used = [name for name in SCENARIOS if any(row.scenario == name for row in rows)]
    legend = {"Scheme": " ".join(["Key", *(SCENARIOS[name] for name in used)])} if used else {}
    naming = ["Key"] if "per-user" in used else []  # the columns that tell one scheme's rows apart
    naming += [SIZE] if has_sizes else []
    brief = ["Scheme", *(naming or ["Bytes"]), "EER %", "EER low", "EER high", "TMR %"]
    at_fmr = f"TMR at FMR {100 * fmr:g} %"
    if has_spoofs:
        columns |= {"SPF-EER %": ".2f", "SASV-EER %": ".2f", "min a-DCF": ".3f"}
        columns["Spoofs accepted %"] = ".1f"
        legend |= {"TMR %": f"{at_fmr}.", **SPOOFING}
        brief = ["Scheme", *naming, "EER %", "SPF-EER %", "SASV-EER %", "min a-DCF"]
    if has_sizes:
        legend[SIZE] = _who_is_enrolled(rows)
    records = [_cells(row, p_target) for row in rows]
    table = Table(
        "Verification with spoofed trials" if has_spoofs else f"Verification, with {at_fmr}",
        columns,
        [[record[name] for name in columns] for record in records],
        legend,
        spreads={"EER %": "EER sd", "TMR %": "TMR sd"},
        intervals={"EER %": ("EER low", "EER high")},
        brief=brief,
    )
    return with_settings(table, rows)


def _who_is_enrolled(rows: Sequence[Row]) -> str:
    """Say how many speakers the sizes share, since they may be far fewer than the data has."""
    counts = (
        len(np.unique(row.speakers[row.trials.labels])) for row in rows if SIZE in row.settings
    )
    shown = " or ".join(f"{count:,}" for count in dict.fromkeys(counts))
    return f"Every size is tested on the {shown} speakers with enough recordings for the largest."


def _cost_heading(p_target: float) -> str:
    return f"minDCF (p={p_target:g})"


def _cells(row: Row, p_target: float) -> dict[str, Cell]:
    low, high = row.intervals.eer
    rates = {"EER %": row.eer, "EER sd": row.eer_sd, "EER low": low, "EER high": high}
    rates |= {"TMR %": row.tmr, "TMR sd": row.tmr_sd, "Spoofs accepted %": row.spoofs_accepted}
    rates |= {"SPF-EER %": row.spf_eer, "SASV-EER %": row.sasv_eer}
    return {
        "Scheme": row.name,
        "Key": row.scenario,
        SIZE: row.n_enroll,
        "Bytes": row.code_bytes,
        **{name: 100 * rate for name, rate in rates.items()},
        _cost_heading(p_target): row.min_dcf,
        "d′": row.d_prime,
        "minCllr": row.min_cllr,
        "Cllr": row.cllr if row.scenario == OUTSIDE else None,
        "min a-DCF": row.min_a_dcf,
    }


def with_settings(table: Table, rows: Sequence[Row]) -> Table:
    """Return a table with hidden columns for the kind and the settings of each row's scheme."""
    each = [settings_of(row) for row in rows]
    added: dict[str, list[Any]] = {"Family": [row.family for row in rows]}
    for name in dict.fromkeys(name for settings in each for name in settings):
        if name == SIZE and name in table.columns:
            continue
        is_taken = name in (*table.columns, "Family", "Source", "Table", "Settings")
        added[f"{name} (setting)" if is_taken else name] = [one.get(name) for one in each]
    if any(row.source for row in rows):
        added["Source"] = [row.source for row in rows]
    columns = dict(table.columns)
    for name, values in added.items():
        kinds = {type(value) for value in values if value is not None}
        if str in kinds:
            columns[name] = ""
            added[name] = [None if value is None else str(value) for value in values]
        else:
            columns[name] = "g" if float in kinds else "d"
    more = zip(*added.values(), strict=True)
    cells = [[*old, *new] for old, new in zip(table.rows, more, strict=True)]
    return replace(table, columns=columns, rows=cells, hidden=[*table.hidden, *added])


def tie_notes(rows: Sequence[Row]) -> list[str]:
    """Return the attainable rates of each row whose EER no threshold comes near."""
    notes = []
    for row in rows:
        both = row.scores[0, row.trials.labels], row.scores[0, row.trials.is_non_mated]
        if nearest := rates_around_tie(*both, metrics.error_rates(*both)):
            pairs = " or ".join(f"{100 * fmr:.2f} / {100 * fnmr:.2f} %" for fmr, fnmr in nearest)
            notes.append(
                f"{row.label}: its scores tie, so no threshold comes near its interpolated EER. "
                f"FMR / FNMR can be {pairs}{' under the first key' * (len(row.scores) > 1)}."
            )
    return notes


def general_notes(notes: Sequence[str]) -> list[str]:
    """Return an evaluation's notes for another table, less the notes on its columns."""
    return [note.replace(SPREADS, ".") for note in notes if not note.endswith(INTERVALS)]
