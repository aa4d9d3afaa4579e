"""An evaluation's .npz file. Every later release must open it. See docs/template-format.md."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from roe._checks import Array
from roe._files import atomic_write, checked_record, reading
from roe.datasets import Trials
from roe.datasets.speakers import trial_speakers
from roe.evaluation.rows import Row, trial_fields
from roe.metrics import Intervals
from roe.schemes.identity import Identity

KIND = "evaluation"
FORMAT = 1
ROW_FIELDS = (
    *("name", "scenario", "family", "settings", "source", "m", "code_bytes", "template_bytes"),
    *("eer", "eer_sd", "tmr", "tmr_sd", "min_dcf", "d_prime", "cllr", "min_cllr"),
    *("spf_eer", "sasv_eer", "min_a_dcf", "spoofs_accepted"),
)
TRIAL_ARRAYS = ("labels", "spoofed", "ids", "enrolments", "pairs", "speakers", "models")
TRIAL_LABELS = ("source", "is_drawn", "is_reduced")


def write(path: Path, rows: Sequence[Row], notes: Sequence[str], settings: Any) -> None:
    """Write rows, and each of their lists of trials once."""
    lists = list(dict.fromkeys(row.trials for row in rows))
    about = {
        "roe": KIND,
        "format": FORMAT,
        "notes": list(notes),
        "settings": settings,
        "trials": [{name: getattr(trials, name) for name in TRIAL_LABELS} for trials in lists],
        "rows": [_row_record(row) | {"trials": lists.index(row.trials)} for row in rows],
    }
    arrays: dict[str, Any] = {f"scores/{i}": row.scores for i, row in enumerate(rows)}
    for i, trials in enumerate(lists):
        held = {f"trials/{i}/{name}": getattr(trials, name) for name in TRIAL_ARRAYS}
        arrays |= {name: array for name, array in held.items() if array is not None}
    with atomic_write(path, private=True) as file:
        np.savez_compressed(file, roe=json.dumps(about), **arrays)


def read(path: Path) -> tuple[list[Row], list[str], dict[str, Any]]:
    """Return the rows, notes and settings that `write` was given."""
    with reading(path, KIND), path.open("rb") as file:
        arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
        about = checked_record(str(arrays["roe"]), path, KIND, FORMAT)
        lists = [_trials(arrays, i, record) for i, record in enumerate(about["trials"])]
        shared = [trial_fields(trials, trial_speakers(trials)) for trials in lists]
        rows = [
            _row(record, arrays[f"scores/{i}"], shared[record["trials"]])
            for i, record in enumerate(about["rows"])
        ]
        return rows, about["notes"], about["settings"]


def _row_record(row: Row) -> dict[str, Any]:
    record = {name: getattr(row, name) for name in ROW_FIELDS}
    record["intervals"] = asdict(row.intervals)
    if row.identity:
        record |= {"scheme": row.identity.description.decode(), "weights": row.identity.weights}
    return record


def _row(record: dict[str, Any], scores: Array, shared: dict[str, Any]) -> Row:
    if scores.shape[1:] != (len(shared["trials"]),):
        raise ValueError("the scores do not match the trials")
    identity = None
    if "scheme" in record:
        identity = Identity(record["scheme"].encode(), record["weights"])
    return Row(
        **{name: record[name] for name in ROW_FIELDS},
        intervals=Intervals(**{name: tuple(pair) for name, pair in record["intervals"].items()}),
        scheme=identity.builtin() if identity else None,
        identity=identity,
        scores=scores,
        **shared,
    )


def _trials(arrays: Mapping[str, Array], number: int, record: dict[str, Any]) -> Trials:
    held: dict[str, Any] = {name: arrays.get(f"trials/{number}/{name}") for name in TRIAL_ARRAYS}
    trials = Trials._compact(held["labels"], held["ids"], held["enrolments"], held["pairs"], "")
    return trials.replace(**held, **{name: record[name] for name in TRIAL_LABELS})
