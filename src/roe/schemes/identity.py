"""What a scheme is called: in a table, in a template and in a saved threshold."""

from __future__ import annotations

import hashlib
import json
import reprlib
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from roe._checks import Array
from roe.errors import ParameterError, TemplateError
from roe.keys import Key
from roe.schemes.base import Scheme, shown_settings
from roe.schemes.builtin import WTA, BioHash, DenseRoE, GRPIoM, IoM, RoE
from roe.schemes.keyed import redefined
from roe.schemes.masked import Masked

Settings = Callable[[Scheme], dict[str, Any]]

_BUILTIN = {kind.__name__: kind for kind in (RoE, WTA, IoM, DenseRoE, GRPIoM, BioHash, Masked)}
_TITLES: dict[type, str] = {DenseRoE: "Dense RoE", GRPIoM: "GRP-IoM"}


def family_and_settings(scheme: Scheme) -> tuple[str, dict[str, Any]]:
    """Return the name that a paper would give a scheme's kind, and the settings that are set."""
    settings = {name: value for name, value in shown_settings(scheme).items() if value is not None}
    if affine := scheme._fitted_map():
        family, settings = family_and_settings(settings["scheme"])
        return f"{family}, {affine.name}", settings
    return _TITLES.get(type(scheme), type(scheme).__name__), settings


def title(family: str, settings: dict[str, Any]) -> str:
    """Return a name such as "Dense RoE (k=16)"."""
    values = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in settings.items())
    return f"{family} ({values})" if values else family


def exported(scheme: Scheme) -> dict[str, Any]:
    """Return a scheme's class and settings, for a result's settings."""
    settings = shown_settings(scheme).items()
    values = {name: exported(v) if isinstance(v, Scheme) else v for name, v in settings}
    return {"class": type(scheme).__name__, **values}


def describe(scheme: Scheme, settings: Settings = shown_settings) -> bytes:
    """Return the class and the values of the settings as JSON: by default, those to store."""
    hidden = settings is not shown_settings

    def plain(value: object) -> object:
        if isinstance(value, Scheme):
            name = type(value).__name__
            is_roes = type(value).__module__.startswith("roe.")
            return [name if is_roes else f"custom:{name}", *settings(value).values()]
        if isinstance(value, np.generic):
            return value.item()
        if hidden and isinstance(value, np.ndarray):
            return value.tolist()
        if hidden and isinstance(value, bytes | Key):
            return hashlib.sha256(value.to_bytes() if isinstance(value, Key) else value).hexdigest()
        raise ParameterError(
            f"A template cannot record the {type(value).__name__} among the settings of "
            f"{type(scheme).__name__}. Define settings() to return numbers and strings."
        )

    return json.dumps(scheme, separators=(",", ":"), default=plain).encode()


def full_description(scheme: Scheme) -> bytes:
    """Describe all that tells a scheme from others: to authenticate, never to store."""
    return describe(scheme, _all_settings)


def _all_settings(scheme: Scheme) -> dict[str, Any]:
    """Add the values that a plain subclass of a dataclass sets, which its fields leave out."""
    if (
        redefined(scheme, "settings")
        or not is_dataclass(scheme)
        or "__dataclass_fields__" in vars(type(scheme))
    ):
        return scheme.settings()
    values = (int, float, str, bytes, np.ndarray, np.generic)
    own = {n: v for n, v in vars(scheme).items() if n[0] != "_" and isinstance(v, values)}
    return scheme.settings() | dict(sorted(own.items()))


def describe_if_possible(scheme: Scheme) -> bytes:
    """Describe a scheme that is only measured, and so need not fit in a template."""
    try:
        return describe(scheme)
    except ParameterError:
        return repr(scheme).encode()


def same(a: object, b: object) -> bool:
    """Tell whether two schemes are one, also if their fields are arrays or do not compare."""
    if a is b:
        return True
    if isinstance(a, Scheme) and isinstance(b, Scheme):
        return type(a) is type(b) and same(_fields(a), _fields(b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[name], b[name]) for name in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return np.array_equal(a, b)  # type: ignore[arg-type]


def _fields(scheme: Scheme) -> dict[str, Any]:
    """Return the settings and, since they may leave something out, all else that was set."""
    if scheme._fitted_map():
        return scheme.settings()
    own = getattr(scheme, "__dict__", {}).items()
    return {n: v for n, v in own if not hasattr(type(scheme), n)} | scheme.settings()


def from_description(description: bytes, given: Scheme | None, remedy: str) -> Scheme:
    """Return the built-in scheme that is described or, if it is the one described, the given."""
    if given is None:
        if (scheme := builtin_scheme(description)) is None:
            raise TemplateError(
                f"The scheme, {description[:200].decode(errors='replace')}, is not built in. "
                f"Pass it: {remedy}."
            )
        return scheme
    # Format 1 stored hidden settings too.
    if description != describe_if_possible(given) and description != describe(
        given, lambda s: s.settings()
    ):
        stored = description[:200].decode(errors="replace")
        raise TemplateError(f"The stored scheme is {stored}, not {given!r}.")
    return given


def needs_scheme(start: bytes) -> bool:
    """Tell whether the description in these bytes is not enough to make the scheme from."""
    return b'["custom:' in start or b'["Fitted"' in start


@lru_cache(maxsize=64)
def builtin_scheme(description: bytes) -> Scheme | None:
    """Return the scheme that is described, or None if a description is not enough to make it."""
    if needs_scheme(description):
        return None
    try:
        name, *values = json.loads(description)
        return _BUILTIN[name](*values)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise TemplateError(f"The stored scheme is damaged or unknown: {error}") from error


def bits_per_code(scheme: Scheme, codes: Array) -> int:
    """Return how many bits a template spends on each of these codes."""
    return scheme.bits or (1 if codes.dtype == bool else 8 * codes.itemsize)
