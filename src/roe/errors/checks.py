"""Checks that turn a caller's argument into a plain value, or raise."""

import math
import numbers
import os
import reprlib
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from roe.errors import DependencyError, ParameterError

Array: TypeAlias = NDArray[Any]
PathLike: TypeAlias = str | os.PathLike[str]


def as_array(value: Any, name: str) -> Array:
    """Return an array, nested list or tensor of real numbers as an array, uncopied if possible."""
    try:
        array = np.asarray(_without_tensors(value))
    except (ValueError, TypeError, RuntimeError) as error:
        raise ParameterError(f"{name} must be a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ParameterError(
            f"{name} must hold real numbers, not {array.dtype} (got a {type(value).__name__})."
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
    """Return one text label for each of `count` items."""
    labels = np.asarray(_without_tensors(value)).astype(str)
    if labels.shape != (count,):
        raise ParameterError(f"{name} must have shape ({count},), one each, not {labels.shape}.")
    return labels


def as_path(value: object, name: str = "path") -> Path:
    """Return a file name as a Path, with ~ expanded."""
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value):
        raise ParameterError(f"{name} must be a file name, not {reprlib.repr(value)}.")
    return Path(os.path.expanduser(os.fsdecode(value)))  # noqa: PTH111  (Path's raises on "~a.wav")


def whole(value: object, name: str, low: int, high: float = math.inf) -> int:
    """Return a whole number that lies in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise ParameterError(f"{name} must be a whole number, not {reprlib.repr(value)}.")
    if value < low:
        raise ParameterError(f"{name} must be at least {low}, not {value}.")
    if value > high:
        raise ParameterError(f"{name}={value} is past the limit of {high}.")
    return int(value)


def real(value: object, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return a finite number that lies strictly between low and high."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ParameterError(f"{name} must be a number, not {reprlib.repr(value)}.")
    if not low < float(value) < high:
        raise ParameterError(f"{name} must lie strictly between {low} and {high}, not {value}.")
    return float(value)


def some(items: Sequence[object], most: int = 20) -> str:
    """List items for a message, one a line, and count those left off."""
    lines = [f"\n  {item}" for item in items[:most]]
    return "".join(lines) + (f"\n  and {len(items) - most} more" if len(items) > most else "")


def missing_extra(package: str, extra: str) -> DependencyError:
    """Return the error that tells which extra brings a package."""
    return DependencyError(
        f"This needs {package}, which comes with roe's '{extra}' extra: "
        f'run pip install ".[{extra}]" in a clone of roe.'
    )


def import_extra(module: str, extra: str) -> Any:
    """Import a module that an extra provides."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(module.partition(".")[0], extra) from error
