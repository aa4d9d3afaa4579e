"""Short stand-ins for the values that a scheme holds, which are the same on every machine."""

from __future__ import annotations

import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cached_property
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np

from roe.keys import Key

SCALARS = (str, int, float, type(None))
MAX_DEPTH = 8  # how deep other objects are searched for arrays


def digest(value: object) -> str:
    """Return text that changes with a value's contents.

    Arrays, tensors and torch modules count by their numbers. Any other object counts by the name
    of its class or function, by its plain attributes, and by the arrays that it holds.
    """
    text = json.dumps(_contents(value), separators=(",", ":"))
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()[:32]


def weights_in(value: Any, depth: int = MAX_DEPTH, seen: set[int] | None = None) -> Iterator[Any]:
    """Yield the arrays, tensors and torch modules within a value."""
    seen = set() if seen is None else seen
    if isinstance(value, (*SCALARS, type, ModuleType)) or id(value) in seen or depth < 0:
        return
    seen.add(id(value))
    if _is_array(value) or hasattr(value, "state_dict"):
        yield value
        return
    if isinstance(value, Mapping):
        parts = list(value.values())
    elif isinstance(value, list | tuple):
        parts = list(value)
    else:
        parts = list(_parts(value).values())
    for part in parts:
        yield from weights_in(part, depth - 1, seen)


def public_attributes(value: object) -> dict[str, Any]:
    """Return an object's attributes, except cached ones and those named with an underscore."""
    return {
        name: item
        for name, item in getattr(value, "__dict__", {}).items()
        if not name.startswith("_")
        and not isinstance(getattr(type(value), name, None), cached_property)
    }


def _contents(value: Any) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, SCALARS):
        return value
    if isinstance(value, bytes | bytearray | Key):
        return hashlib.sha256(value.to_bytes() if isinstance(value, Key) else value).hexdigest()
    if isinstance(value, Enum | PurePath | complex | range | slice):
        return str(value)
    if _is_array(value):
        return _array_contents(value)
    if hasattr(value, "state_dict") and not isinstance(value, type):
        return _contents(value.state_dict())
    if isinstance(value, Mapping):
        return sorted([digest(name), digest(item)] for name, item in value.items())
    if isinstance(value, Set):
        return sorted(map(digest, value))
    if isinstance(value, list | tuple):
        return [_contents(item) for item in value]
    name = getattr(value, "__name__", type(value).__name__)
    if isinstance(value, type | ModuleType):
        return name
    plain = {label: part for label, part in _parts(value).items() if _is_plain(part)}
    return [name, _contents(plain), *map(_contents, weights_in(value))]


def _parts(value: Any) -> dict[str, Any]:
    """Return an object's attributes, a method's object, or a function's captured values."""
    parts = {name: getattr(value, name, None) for name in ("__self__", "func", "args", "keywords")}
    if inspect.isfunction(value):
        parts |= inspect.getclosurevars(value).nonlocals
    if is_dataclass(value):
        parts |= {field.name: getattr(value, field.name) for field in fields(value)}
    return parts | public_attributes(value)


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, (*SCALARS, np.generic, bytes, Key, Enum))


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, np.generic | type)


def _array_contents(value: Any) -> object:
    """Floats count by their values, so neither their type nor their device matters."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        return _contents(array.tolist())
    numbers = np.ascontiguousarray(array, "<f8" if array.dtype.kind == "f" else "<i8")
    return [array.shape, hashlib.sha256(numbers.tobytes()).hexdigest()]
