"""The one description of a scheme, for names, equality, templates and saved thresholds.

A scheme's settings are stored, unless they are secret. A template is authenticated with all of its
settings, and with every other public attribute. docs/template-format.md gives the bytes.
"""

from __future__ import annotations

import hashlib
import json
import reprlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cached_property
from typing import Any

import numpy as np

from roe.keys import Key
from roe.schemes.base import Scheme, defines, secret_names, shown_settings
from roe.schemes.digests import SCALARS, digest, public_attributes, weights_in
from roe.schemes.registry import REGISTRY


class Description:
    """The identity of a scheme. Two schemes are the same if their descriptions are equal."""

    def __init__(self, scheme: Scheme) -> None:
        self.scheme = scheme

    @cached_property
    def stored(self) -> bytes:
        """The class and the settings that are not secret, as JSON."""
        return _as_json(self.scheme, shown_settings, digest)

    @cached_property
    def authenticated(self) -> list[bytes]:
        """The descriptions that a template's tag may cover. New templates use the first.

        Templates from 0.2.0 use the last, which lacks the digest of the remaining attributes.
        """
        listed = _as_json(self.scheme, _listed_values, _listed_value)
        rest = [_remaining_attributes(scheme) for scheme in _schemes_in(self.scheme)]
        return [listed + digest(rest).encode(), listed] if any(rest) else [listed]

    @cached_property
    def weights(self) -> str | None:
        """A digest of the arrays and networks that are not settings, if there are any."""
        held = []
        for one in _schemes_in(self.scheme):
            if type(one) not in REGISTRY:
                stored = shown_settings(one)
                held += [
                    value
                    for name, value in sorted(_attributes(one).items())
                    if stored.get(name) is not value and name not in secret_names(one)
                ]
        found = list(weights_in([value for value in held if not isinstance(value, Scheme)]))
        return digest(found) if found else None

    @property
    def family(self) -> str:
        """The name that a paper would give the scheme's kind."""
        if fitted_map := self.scheme.fitted_map:
            return f"{Description(self.scheme.settings()['scheme']).family}, {fitted_map.name}"
        return REGISTRY.get(type(self.scheme), type(self.scheme).__name__)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that a table shows. For a fitted scheme, the inner scheme's."""
        if self.scheme.fitted_map:
            return Description(self.scheme.settings()["scheme"]).settings
        shown = shown_settings(self.scheme).items()
        return {name: _shown_value(value) for name, value in shown if value is not None}

    def exported(self) -> dict[str, Any]:
        """Return the class and its settings, for a result's settings."""
        values = {
            name: Description(value).exported()
            if isinstance(value, Scheme)
            else _shown_value(value)
            for name, value in shown_settings(self.scheme).items()
        }
        return {"class": type(self.scheme).__name__, **values}

    def matches(self, stored: bytes) -> bool:
        """Tell whether a template or file of any format holds this scheme's description."""
        if stored == self.stored:
            return True
        in_template_1 = _as_json(self.scheme, lambda scheme: scheme.settings(), digest)
        in_file_1 = repr(self.scheme).encode()  # where a setting was not JSON
        return stored in (in_template_1, in_file_1)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Description):
            return NotImplemented
        return self.scheme is other.scheme or self.authenticated == other.authenticated


def title(family: str, settings: Mapping[str, Any]) -> str:
    """Return a name such as "Dense RoE (k=16)"."""
    values = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in settings.items())
    return f"{family} ({values})" if values else family


def is_builtin(scheme: Scheme) -> bool:
    """Tell whether all of a scheme's code is roe's."""
    return all(
        type(one) in REGISTRY and (not one.fitted_map or one.fitted_map.is_builtin)
        for one in _schemes_in(scheme)
    )


def _schemes_in(value: object) -> Iterator[Scheme]:
    """Yield a scheme, and every scheme nested in it."""
    if isinstance(value, Scheme):
        yield value
        value = public_attributes(value) | value.settings()
    if isinstance(value, dict):
        value = [value[name] for name in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _schemes_in(item)


def _listed_values(scheme: Scheme) -> dict[str, Any]:
    """Return the settings, and the values that a plain subclass of a dataclass adds to them."""
    adds_no_fields = is_dataclass(scheme) and "__dataclass_fields__" not in vars(type(scheme))
    if defines(scheme, "settings") or not adds_no_fields:
        return scheme.settings()
    kinds = (int, float, str, bytes, np.ndarray, np.generic)
    added = sorted(public_attributes(scheme).items())
    return scheme.settings() | {name: value for name, value in added if isinstance(value, kinds)}


def _remaining_attributes(scheme: Scheme) -> dict[str, Any]:
    if type(scheme) in REGISTRY:
        return {}
    listed = _listed_values(scheme)
    return {
        name: Description(value).authenticated if isinstance(value, Scheme) else value
        for name, value in _attributes(scheme).items()
        if name not in listed or not _is_same(listed[name], value)
    }


def _attributes(scheme: Any) -> dict[str, Any]:
    """Return the public attributes and, if the scheme is itself a torch module, its weights."""
    own_weights = {"state_dict": scheme.state_dict()} if hasattr(scheme, "state_dict") else {}
    return public_attributes(scheme) | own_weights


def _is_same(listed: object, value: object) -> bool:
    return listed is value or (isinstance(value, SCALARS) and digest(listed) == digest(value))


def _as_json(
    scheme: Scheme, settings: Callable[[Scheme], dict[str, Any]], other: Callable[[Any], object]
) -> bytes:
    """Write a scheme as its name and its settings' values. `other` converts what is not JSON."""

    def convert(value: Any) -> object:
        if isinstance(value, Scheme):
            prefix = "" if type(value) in REGISTRY else "custom:"
            return [prefix + type(value).__name__, *map(convert, settings(value).values())]
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        if isinstance(value, dict) and all(isinstance(name, SCALARS) for name in value):
            return {name: convert(item) for name, item in value.items()}
        value = value.item() if isinstance(value, np.generic) else value
        return value if isinstance(value, SCALARS) else other(value)

    return json.dumps(convert(scheme), separators=(",", ":")).encode()


def _listed_value(value: object) -> object:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return value.tolist()
    if isinstance(value, bytes | Key):
        return hashlib.sha256(value.to_bytes() if isinstance(value, Key) else value).hexdigest()
    return digest(value)


def _shown_value(value: object) -> object:
    has_weights = not isinstance(value, Scheme) and next(weights_in(value), None) is not None
    return digest(value) if has_weights else value
