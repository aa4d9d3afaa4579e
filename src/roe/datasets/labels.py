"""Matching labels to recordings.

Whatever has keys or an index of its own is looked up, and never taken by position: labels in
another order would give a plausible, wrong error rate.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from roe._checks import (
    Array,
    as_labels,
    as_text,
    check_in_order,
    index_of,
    is_in_order,
    is_missing,
    shown,
    some,
)
from roe.errors import DataError, ParameterError

UNKNOWN = ""
AUDIO_SUFFIX = re.compile(r"\.(wav|flac|m4a|mp3|ogg|opus|sph)$", re.IGNORECASE)
BY_POSITION = "If the labels are in the order of the recordings, pass labels.to_numpy(). "


def as_ids(ids: Any, count: int, rows: Any) -> Array:
    """Return ids as text. If both `ids` and `rows` have an index, the two must be equal."""
    if index_of(rows) is not None:
        check_in_order(ids, "ids", rows)
    return as_labels(ids if index_of(ids) is None else np.asarray(ids), "ids", count)


def labels_for(ids: Array, given: Any, role: str, rows: Any = None) -> Array:
    """Return a label for each id: by position from a plain sequence, and otherwise by `look_up`.

    `rows` is the argument that fixed the recordings' order. A Series with the same index as `rows`
    is read by position.
    """
    if not hasattr(given, "items") and index_of(given) is None:
        return as_labels(given, role, len(ids))
    is_series = index_of(given) is not None and np.ndim(given) == 1
    if is_series:
        is_aligned = is_in_order(given, rows) and len(given) == len(ids)
        if not (is_aligned and index_of(rows) is not None):
            _refuse_row_numbers(ids, index_of(given), role)
        if is_aligned:
            return as_labels(np.asarray(given), role, len(ids))
    return look_up(ids, given, role, advice=BY_POSITION if is_series else "")


def look_up(
    ids: Array,
    given: Any,
    role: str,
    speakers: Array | None = None,
    needed: Array | slice = slice(None),
    advice: str = "",
) -> Array:
    """Return the label of each id, from a mapping or a Series, or `UNKNOWN` where it has none.

    The keys are ids or, if the speaker of each id is given, they may be speakers. The ids that
    `needed` picks must have a label.
    """
    keys, values = _keys_and_values(given, role)
    labels = np.append(values, UNKNOWN)
    by_id = find_ids(ids, keys)
    by_speaker = np.full(len(ids), -1)
    if speakers is not None:
        names, which = np.unique_inverse(speakers)
        # A default index names speakers only if it has exactly one key for each speaker.
        if not is_in_order(given) or len(keys) == len(names):
            by_speaker = find_ids(names, keys)[which]
    fitting = [rows for rows in (by_id, by_speaker) if (labels[rows[needed]] != UNKNOWN).all()]
    # Numbers can be both ids and speakers. Then the keys must all be of the one kind.
    if len(fitting) > 1 and speakers is not None and not np.array_equal(by_id, by_speaker):
        fitting = [rows for rows in fitting if _keys_found(rows) == len(keys)]
        if not fitting:
            raise DataError(
                "The keys could be recordings or speakers. Keep only the ids of these recordings, "
                "or only their speakers."
            )
    if fitting:
        return np.asarray(labels[fitting[0]])
    if speakers is not None and _keys_found(by_speaker) > _keys_found(by_id):
        missing = np.unique(speakers[needed][labels[by_speaker[needed]] == UNKNOWN])
        raise DataError(f"{len(missing)} speakers have no {role}:{some(missing.tolist())}")
    missing = ids[needed][labels[by_id[needed]] == UNKNOWN]
    raise DataError(
        f"{len(missing)} recordings have no {role}. The labels are looked up by id, and their keys "
        f"are like {shown(keys[:2])}. {advice}These have none:{some(missing.tolist())}"
    )


def find_ids(wanted: Array, ids: Iterable[str]) -> Array:
    """Return each wanted id's index, or -1. Ids match exactly or, if unambiguous, normalised."""
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise ParameterError(f"Pass ids, such as data.ids, not a {type(ids).__name__}.")
    exact = {str(name): row for row, name in enumerate(ids)}
    rows = np.array([exact.get(name, -1) for name in wanted.tolist()], np.int32)
    if (rows < 0).any():
        counts = Counter(map(_normalised_id, exact))
        loose = {_normalised_id(name): row for name, row in exact.items()}
        for i in np.flatnonzero(rows < 0):
            name = _normalised_id(wanted[i])
            rows[i] = loose[name] if counts[name] == 1 else -1
    return rows


def _normalised_id(name: str) -> str:
    """Normalise an id, by dropping what differs between toolkits and systems.

    That is the suffix, the Unicode form, how a side is marked, and slashes, which are hyphens in
    Kaldi's VoxCeleb ids.
    """
    name = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
    name, side = re.findall(r"(?s)^(.*?)(?:[-_:]([abAB]))?$", AUDIO_SUFFIX.sub("", name))[0]
    return AUDIO_SUFFIX.sub("", name).replace("/", "-") + (side and f"-{side.lower()}")


def _keys_and_values(given: Any, role: str) -> tuple[list[str], Array]:
    """Return keys and values as text. A missing value is `UNKNOWN`, and a tuple is joined."""
    given = given.to_series() if hasattr(given, "indexes") else given  # xarray's
    if not hasattr(given, "items") or hasattr(given, "columns"):
        raise ParameterError(
            f"{role} must be a mapping, such as dict(zip(data.ids, labels)), or one column of a "
            f"data frame, not {shown(given)}."
        )
    pairs = list(given.items())
    keys = as_text([_one_label(key) for key, _ in pairs], role).tolist()
    values = as_text([_one_label(value) for _, value in pairs], role)
    if values.ndim != 1:
        raise ParameterError(f"{role} must give each key one label, not a list.")
    labels: dict[str, str] = {}
    for key, value in zip(keys, values.tolist(), strict=True):
        if labels.setdefault(key, value) != value:
            raise DataError(f"{shown(key)} has two different labels for {role}.")
    return list(labels), np.array(list(labels.values()), str)


def _one_label(value: object) -> object:
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    return UNKNOWN if is_missing(value) else value


def _refuse_row_numbers(ids: Array, index: Any, role: str) -> None:
    """Refuse an index of numbers that may name the ids, or be left from sorting a frame."""
    if index.dtype.kind not in "iuf":
        return
    keys = as_text(np.asarray(index), role)
    are_numbered = np.isin(ids, np.arange(len(ids)).astype(str)).all()
    if are_numbered and np.isin(ids, keys).all() and not np.array_equal(keys, ids):
        raise DataError(
            f"The ids are row numbers, and the index of {role} has those numbers in another order, "
            f"or others too. {BY_POSITION}If the index holds the ids, pass labels.to_dict()."
        )


def _keys_found(rows: Array) -> int:
    return len(np.unique(rows[rows >= 0]))
