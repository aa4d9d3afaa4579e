"""Checks that turn a caller's argument into a plain value, or raise."""

from __future__ import annotations

import math
import numbers
import os
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from roe.errors import DependencyError, ParameterError

Array: TypeAlias = NDArray[Any]
PathLike: TypeAlias = str | os.PathLike[str]

MAX_PATH = 4096
MAX_SHOWN = 300
MISSING = ("nan", "None", "<NA>", "NaT")  # as text


def as_array(value: Any, name: str) -> Array:
    """Convert an array, nested list or tensor of real numbers, without a copy if possible."""
    if hasattr(value, "speakers") and hasattr(value, "embeddings"):
        raise ParameterError(f"{name} must be an array. Pass data.embeddings, not the Embeddings.")
    try:
        array = np.asarray(_without_tensors(value))
    except (ValueError, TypeError, RuntimeError) as error:
        raise ParameterError(f"{name} must be a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ParameterError(
            f"{name} must hold real numbers, not {array.dtype} (got a {type(value).__name__}). "
            "Pass a numeric array; np.stack makes one of a column of vectors."
        )
    return array


def _without_tensors(value: Any) -> Any:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        lacks_numpy_type = value.is_floating_point() and value.element_size() < 4
        return (value.float() if lacks_numpy_type else value).numpy()
    if isinstance(value, list | tuple) and value and not np.isscalar(value[0]):
        return [_without_tensors(item) for item in value]
    return value


def as_labels(value: Any, name: str, count: int) -> Array:
    """Return one text label for each of `count` items, by position."""
    check_in_order(value, name)
    labels = as_text(value, name)
    if labels.shape != (count,):
        raise ParameterError(f"{name} must have shape ({count},), one each, not {labels.shape}.")
    if (blank := labels == "").any() and not blank.all():
        raise _missing(name, int(blank.argmax()))
    return labels


def as_text(value: Any, name: str) -> Array:
    """Return names as text. Missing values are refused: they would all become the speaker "nan"."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "Ubiu":  # these have no missing value
        return value.astype(str)
    try:
        given = np.asarray(_without_tensors(value), object)
        text = np.array([_name(x) for x in given.flat], str)
        text = text.reshape(given.shape)
    except ValueError as error:
        raise ParameterError(f"{name} must be a rectangular array of names: {error}") from error
    for place in np.flatnonzero(np.isin(text, MISSING)):
        if is_missing(given.flat[place]):
            raise _missing(name, int(place))
    return text


def is_missing(value: object) -> bool:
    """Tell whether this is None, NaN or one of pandas' missing values."""
    return not isinstance(value, str) and str(value) in MISSING


def index_of(value: Any) -> Any:
    """Return the index of the rows of a pandas or xarray object, and None for anything else."""
    if hasattr(value, "indexes") and value.ndim:
        return value.get_index(value.dims[0])
    index = getattr(value, "index", None)
    return index if hasattr(index, "equals") else None


def is_in_order(value: Any, rows: Any = None) -> bool:
    """Tell whether a value has the index of `rows`, or the default index if `rows` has none."""
    index = index_of(value)
    if index is None:
        return False
    if index_of(rows) is not None:
        return bool(index.equals(index_of(rows)))
    return np.array_equal(index, np.arange(len(index)))


def check_in_order(value: Any, name: str, rows: Any = None) -> None:
    """Refuse a value that will be read by position, if its index suggests a different order."""
    if index_of(value) is not None and not is_in_order(value, rows):
        raise ParameterError(
            f"{name} is taken by position, and has an index of its own, which may give another "
            "order. Put it in the right order, and pass its .to_numpy()."
        )


def _name(value: object) -> object:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return int(value)  # pandas may turn integers into floats, and 3.0 is speaker 3
    return value.decode() if isinstance(value, bytes) else value


def _missing(name: str, place: int) -> ParameterError:
    return ParameterError(f"{name} has a missing value at position {place}. Fill in or drop it.")


def as_selection(which: Any, count: int, name: str) -> Array:
    """Return the row numbers that a mask, a slice or row numbers pick."""
    index = which if isinstance(which, slice) else np.atleast_1d(as_array(which, name))
    if getattr(index, "dtype", None) == np.dtype(bool):
        check_in_order(which, name)
    try:
        rows: Array = np.arange(count)[index]
    except (IndexError, TypeError) as error:
        raise ParameterError(
            f"{name} must be a mask of {count} booleans, row numbers or a slice: {error}"
        ) from None
    if rows.ndim != 1 or not rows.size:
        raise ParameterError(f"{name} must pick one or more rows, and picks shape {rows.shape}.")
    if count > 2 and len(rows) == count and rows.max() <= 1:
        raise ParameterError(f"{name} holds only 0 and 1. For a mask, add .astype(bool).")
    return rows


def as_list(value: Any) -> list[Any]:
    """Return one value or several as a list. A string is one value."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def choices(value: Any, name: str, allowed: Iterable[str]) -> list[str]:
    """Return one or more of the allowed words."""
    chosen = as_list(value)
    if not chosen or any(word not in list(allowed) for word in chosen):
        raise ParameterError(f"{name} are among {list(allowed)}, not {shown(chosen)}.")
    return chosen


def by_name(value: Any, name: str) -> Mapping[str, Any]:
    """Return a mapping, or the columns of a data frame, with the keys as text."""
    if not isinstance(value, Mapping) and not hasattr(value, "columns"):
        raise ParameterError(f'{name} must be a dict by name, as in {{"Mine": ...}}.')
    pairs = [(str(key), item) for key, item in value.items()]
    if len(dict(pairs)) < len(pairs):
        raise ParameterError(f"{name} has one name twice: {[key for key, _ in pairs]}.")
    return dict(pairs)


def named_functions(given: Any, kind: str, taken: Iterable[str]) -> dict[str, Any]:
    """Turn a function, a list or a mapping into a dict by name. A name in use gets a number."""
    given = given if isinstance(given, Iterable) else [given]
    pairs = given.items() if isinstance(given, Mapping) else (("", one) for one in given)
    named: dict[str, Any] = {}
    for name, function in pairs:
        if not callable(function):
            raise ParameterError(f"Each {kind} must be a function, not {shown(function)}.")
        name = str(name) or getattr(function, "__name__", type(function).__name__)
        if name in {*named, *taken}:
            name = f"{name} ({len(named) + 1})"
        named[name] = function
    return named


def jobs(n_jobs: int | None) -> int | None:
    """Return a count of workers that joblib takes."""
    if n_jobs is not None and whole(n_jobs, "n_jobs", -4096) == 0:
        raise ParameterError("n_jobs is a number of workers, or -1 for all cores, not 0.")
    return n_jobs


def as_path(value: object, name: str = "path") -> Path:
    """Return a file name as a Path, with ~ expanded."""
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value):
        raise ParameterError(f"{name} must be a file name, not {shown(value)}.")
    text = os.fsdecode(value)
    if len(text) > MAX_PATH or re.match(r"data:[^,]*,", text[:200]):
        raise ParameterError(
            f"{name} must be a file name, not text of {len(text):,} characters. For "
            "a recording in base64 or a data URL, pass base64.b64decode(text.split(',')[-1])."
        )
    return Path(os.path.expanduser(text))  # noqa: PTH111  (Path.expanduser raises on "~a.wav")


def whole(value: object, name: str, low: int, high: float = math.inf) -> int:
    """Return a whole number that lies in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise ParameterError(f"{name} must be a whole number, not {shown(value)}.")
    if value < low:
        raise ParameterError(f"{name} must be at least {low}, not {value}.")
    if value > high:
        raise ParameterError(f"{name}={value} is past the limit of {high}.")
    return int(value)


def real(value: object, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return a finite number that lies strictly between low and high."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ParameterError(f"{name} must be a number, not {shown(value)}.")
    if not low < float(value) < high:
        raise ParameterError(f"{name} must lie strictly between {low} and {high}, not {value}.")
    return float(value)


def some(items: Sequence[object], most: int = 20) -> str:
    """List items for a message, one a line, and count those left off."""
    lines = [f"\n  {shortened(str(item), 2 * MAX_SHOWN)}" for item in items[:most]]
    return "".join(lines) + (f"\n  and {len(items) - most} more" if len(items) > most else "")


def shown(value: object) -> str:
    """Format an argument for a message. Bytes and arrays may be voices, so only the type shows."""
    is_plain = value is None or isinstance(value, str | numbers.Number | type)
    if isinstance(value, list | tuple) and len(value) <= 6:
        is_plain = all(isinstance(item, str | numbers.Number | None) for item in value)
    return reprlib.repr(value) if is_plain else f"a {type(value).__name__}"


def shortened(text: str, most: int = MAX_SHOWN) -> str:
    """Return text for a message, or its two ends if it is long."""
    return text if len(text) <= most else f"{text[: most // 4]} ... {text[-most // 4 :]}"


def described(error: Exception) -> str:
    """Format another library's error for a message, without repr, which may hold all its input."""
    return shortened(f"{type(error).__name__}: {error}")


def import_extra(module: str, extra: str) -> Any:
    """Import a module that an extra provides."""
    try:
        return import_module(module)
    except ImportError as error:
        raise DependencyError(
            f"This needs {module.partition('.')[0]}, which comes with roe's '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of roe.'
        ) from error


def import_torchaudio(module: str) -> Any:
    """Import a part of torchaudio, which fails outright if it was built for another torch."""
    try:
        return import_module(f"torchaudio.{module}")
    except (ImportError, OSError, RuntimeError) as error:
        raise DependencyError(
            f"This needs a torchaudio built for this torch, and importing it failed: {error}. "
            "Install both from the same index. Only degrading audio and OnnxEncoder need "
            "torchaudio."
        ) from error
