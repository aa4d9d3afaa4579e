"""Error rates for each condition or group of probes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from roe import metrics
from roe._checks import Array, as_labels, as_text, some
from roe.datasets.trials import Trials, find_ids, renumber
from roe.errors import DataError, ParameterError
from roe.evaluation.rows import Row
from roe.metrics.rates import can_show
from roe.reports.report import Report
from roe.reports.tables import Cell, Table

COLUMNS = {"Scheme": "", "Condition": "", "Mated": "d", "Non-mated": "d"}
COLUMNS |= {"EER %": ".2f", "FMR %": ".3f", "FNMR %": ".1f"}


def break_down(
    rows: Sequence[Row], conditions: Any, fmr: float, settings: Mapping[str, Any]
) -> Report:
    """Return each row's EER in each condition, and its rates there at one shared threshold."""
    if not hasattr(conditions, "items"):
        raise ParameterError(
            "by takes a mapping from each probe's id to its label, such as "
            "dict(zip(data.ids, labels))."
        )
    conditions, cells = dict(conditions.items()), list[list[Cell]]()
    fewest = min(int(np.sum(~row.trials.labels)) for row in rows)
    fmr, asked = fmr if can_show(fewest, fmr) else min(0.5, 1 / fewest), fmr
    for row in rows:
        names, which = _conditions(row.trials, conditions)
        thresholds = np.array([[metrics.threshold_at_fmr(one, fmr)] for one in row.non_mated])
        for i, name in enumerate(names.tolist()):
            labels = row.trials.labels
            mated, non_mated = (row.scores[:, (which == i) & kind] for kind in (labels, ~labels))
            eers = list(map(metrics.eer, mated, non_mated)) if mated.size and non_mated.size else []
            rates = np.array(eers), non_mated >= thresholds, mated < thresholds
            percent = [100 * float(r.mean()) if r.size else math.nan for r in rates]
            cells.append([row.label, name, mated.shape[1], non_mated.shape[1], *percent])
    title = f"By the probe's condition, with FMR and FNMR at an overall FMR of {100 * fmr:.3g} %"
    notes = ["Each EER has its own threshold. FMR and FNMR share one for each scheme and key."]
    if fmr != asked:
        notes.append(f"There are too few non-mated trials for an FMR of {100 * asked:g} %.")
    return Report([Table(title, COLUMNS, cells)], notes, {**settings, "fmr": fmr})


def _conditions(trials: Trials, conditions: Mapping[Any, Any]) -> tuple[Array, Array]:
    """Return the distinct conditions, and each trial's place among them."""
    probes, places = renumber(trials.pairs[:, 1], len(trials.ids))
    found = find_ids(trials.ids[probes], as_text(list(conditions), "conditions"))
    if len(missing := trials.ids[probes[found < 0]]):
        raise DataError(f"{len(missing)} probes have no condition:{some(missing.tolist())}")
    values = list(conditions.values())
    labels = [values[i] for i in found]
    labels = [", ".join(map(str, one)) if isinstance(one, tuple) else one for one in labels]
    names, which = np.unique_inverse(as_labels(labels, "conditions", len(labels)))
    return names, which[places]
