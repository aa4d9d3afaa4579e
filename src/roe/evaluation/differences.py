"""Many paired tests in one table, with Holm's correction.

Of n p-values in rising order, the i-th is multiplied by n − i + 1, and raised to any before it. The
chance of even one false finding is then within the level, however the tests depend on each other.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from roe._checks import Array
from roe.errors import DataError
from roe.evaluation.rows import UNPROTECTED, Row
from roe.evaluation.significance import Bootstrap, are_paired
from roe.evaluation.tabulation import with_settings
from roe.reports.report import Report
from roe.reports.tables import Cell, Table

SIGNIFICANT = 0.05
COLUMNS = {"Scheme": "", "Against": "", "EER difference": "+.2f", "Low": "+.2f", "High": "+.2f"}
COLUMNS |= {"p": ".2g", "Holm p": ".2g", "Finding": ""}


def differences(rows: Sequence[Row], against: Row | None, settings: Mapping[str, Any]) -> Report:
    """Test each row against one row or, if there is none, against its baseline."""
    wanted = {row: against or _baseline_of(row, rows) for row in rows}
    pairs = {row: other for row, other in wanted.items() if row is not other}
    unpaired = [row for row, other in pairs.items() if not are_paired(row, other)]
    if not (pairs := {row: other for row, other in pairs.items() if row not in unpaired}):
        raise DataError("A paired test needs two rows that have the same trials.")
    bootstrap = Bootstrap()
    gaps = [bootstrap.difference(*pair) for pair in pairs.items()]
    adjusted = holm(np.array([gap.p_value for gap in gaps])).tolist()
    cells: list[list[Cell]] = []
    for (row, other), gap, p_value in zip(pairs.items(), gaps, adjusted, strict=True):
        finding = "not shown" if p_value > SIGNIFICANT else "better" if gap.eer < 0 else "worse"
        points = [100 * value for value in (gap.eer, *gap.interval)]
        cells.append([row.label, other.label, *points, gap.p_value, p_value, finding])
    others = list(dict.fromkeys(other.label for other in pairs.values()))
    legend = {
        "EER difference": "Differences are in points of EER, each with its own 95 % interval.",
        "Holm p": f"Holm p is corrected for these {len(pairs)} test(s), and a difference is shown "
        f"where it is at most {SIGNIFICANT}.",
    }
    table = Table(
        f"Paired tests against {others[0] if len(others) == 1 else 'the baselines'}",
        COLUMNS,
        cells,
        legend,
        hidden=["Against"] * (len(others) == 1),
        intervals={"EER difference": ("Low", "High")},
        brief=[*list(COLUMNS)[: 1 + (len(others) > 1)], "EER difference", "Low", "High", "Holm p"],
    )
    notes = [f"{row.label} is left out, because it has other trials." for row in unpaired]
    return Report([with_settings(table, list(pairs))], notes, settings)


def holm(p_values: Array) -> Array:
    """Return p-values with Holm's correction, in their order."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(adjusted.clip(max=1)[np.argsort(order)])


def _baseline_of(row: Row, rows: Sequence[Row]) -> Row:
    """Return the plain cosine on a row's own data and enrolments. For that, return the first."""
    baselines = [one for one in rows if one.scenario == UNPROTECTED]
    if not baselines:
        raise DataError("This result has no baseline. Name a row, as in differences(against=name).")
    alike = [one for one in baselines if (one.source, one.n_enroll) == (row.source, row.n_enroll)]
    return alike[0] if alike and alike[0] is not row else baselines[0]
