"""Many paired tests in one table, with Holm's correction.

The n p-values are sorted in rising order. The i-th is multiplied by n − i + 1, and the running
maximum is taken. That controls the family-wise error rate, however the tests depend on each other.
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
    """Test each row against `against` or, if that is None, against the row's own baseline."""
    wanted = {row: against or _baseline_of(row, rows) for row in rows}
    pairs = {row: other for row, other in wanted.items() if row is not other}
    unpaired = [row for row, other in pairs.items() if not are_paired(row, other)]
    pairs = {row: other for row, other in pairs.items() if row not in unpaired}
    if not pairs:
        raise DataError("A paired test needs two rows that have the same trials.")
    bootstrap = Bootstrap()
    gaps = [bootstrap.difference(*pair) for pair in pairs.items()]
    adjusted = holm(np.array([gap.p_value for gap in gaps])).tolist()
    cells: list[list[Cell]] = []
    for (row, other), gap, p_value in zip(pairs.items(), gaps, adjusted, strict=True):
        direction = "better" if gap.eer < 0 else "worse"
        finding = direction if p_value <= SIGNIFICANT else "not significant"
        points = [100 * value for value in (gap.eer, *gap.interval)]
        cells.append([row.label, other.label, *points, gap.p_value, p_value, finding])
    others = list(dict.fromkeys(other.label for other in pairs.values()))
    has_one_reference = len(others) == 1
    naming = ["Scheme"] if has_one_reference else ["Scheme", "Against"]
    legend = {
        "EER difference": "Differences are in points of EER, each with its own 95 % interval.",
        "Holm p": f"Holm p is corrected for the number of tests, which is {len(pairs)}. A "
        f"difference is significant where that p is at most {SIGNIFICANT}.",
    }
    table = Table(
        f"Paired tests against {others[0] if has_one_reference else 'the baselines'}",
        COLUMNS,
        cells,
        legend,
        hidden=["Against"] if has_one_reference else [],
        intervals={"EER difference": ("Low", "High")},
        brief=[*naming, "EER difference", "Low", "High", "Holm p"],
    )
    notes = [f"{row.label} is left out, because it has other trials." for row in unpaired]
    return Report([with_settings(table, list(pairs))], notes, settings)


def holm(p_values: Array) -> Array:
    """Return p-values with Holm's correction, in their order."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(adjusted.clip(max=1)[np.argsort(order)])


def _baseline_of(row: Row, rows: Sequence[Row]) -> Row:
    """Return the baseline that is most like a row, or the row itself if it is the first baseline.

    That is the first baseline with the row's source and size of enrolment. Where the row is that
    baseline, it is the first with the row's source, and then the first of all.
    """
    baselines = [one for one in rows if one.scenario == UNPROTECTED]
    if not baselines:
        raise DataError("This result has no baseline. Name a row, as in differences(against=name).")
    same_source = [one for one in baselines if one.source == row.source]
    same_size = [one for one in same_source if one.n_enroll == row.n_enroll]
    candidates = [*same_size[:1], *same_source[:1]]
    return next((one for one in candidates if one is not row), baselines[0])
