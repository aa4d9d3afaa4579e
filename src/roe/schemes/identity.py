"""What a file stores of a scheme, and how another scheme differs from that."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache

from roe.errors import TemplateError
from roe.schemes.base import Scheme
from roe.schemes.behaviour import Behaviour
from roe.schemes.description import Description
from roe.schemes.registry import standalone_schemes

SHOWN = 200


@dataclass(frozen=True)
class Identity:
    """A scheme as templates, fitted schemes, operating points and verifiers' files record it.

    It holds no secret. Each format stores only some of the attributes, and only those are
    compared.

    Attributes
    ----------
    description : bytes
        The class and its settings, as JSON.
    weights : str or None
        A digest of the arrays and networks that are not settings.
    behaviour : Behaviour or None
        A custom scheme's scores on fixed pairs.
    """

    description: bytes
    weights: str | None = None
    behaviour: Behaviour | None = None

    @classmethod
    def of(cls, scheme: Scheme) -> Identity:
        """Return the description of a scheme, without its weights and behaviour."""
        return cls(Description(scheme).stored)

    @classmethod
    def with_weights(cls, scheme: Scheme) -> Identity:
        """Return the description and the weights of a scheme, without its behaviour."""
        description = Description(scheme)
        return cls(description.stored, description.weights)

    @property
    def digest(self) -> bytes:
        """A hash of the description, for a format that has no room for the text."""
        return hashlib.sha256(self.description).digest()

    @property
    def is_fitted(self) -> bool:
        """Whether the scheme has a fitted map, which the description does not hold."""
        return self.description.startswith(b'["Fitted",')

    def builtin(self) -> Scheme | None:
        """Return the scheme, or None if its description is not enough to make it."""
        return _builtin_scheme(self.description)

    def scheme(self, given: Scheme | None, remedy: str) -> Scheme:
        """Return the given scheme, if it has this description, or else the built-in one."""
        if given is None:
            if (scheme := self.builtin()) is None:
                raise TemplateError(f"The scheme, {self}, is not built in. Pass it: {remedy}.")
            return scheme
        if not Description(given).matches(self.description):
            raise TemplateError(
                f"The stored scheme is {self}, not {given!r}, which is {Identity.of(given)}. Pass "
                "the scheme that was used then, with the same settings and weights."
            )
        return given

    def difference(self, scheme: Scheme, dim: int) -> str | None:
        """Describe the stored scheme for an error message, or return None if `scheme` is it."""
        description = Description(scheme)
        if not description.matches(self.description):
            return f"{self}, and the scheme in use is {scheme!r}, or {Identity.of(scheme)}"
        if self.weights is not None and self.weights != description.weights:
            return f"{scheme!r} with other weights"
        if self.behaviour and not self.behaviour.fits(scheme, dim):
            return f"a version of {scheme!r} that gives other scores, so its code or weights differ"
        return None

    def __str__(self) -> str:
        return self.description[:SHOWN].decode(errors="replace")


@lru_cache(maxsize=64)
def _builtin_scheme(description: bytes) -> Scheme | None:
    try:
        name, *values = json.loads(description)
        kind = standalone_schemes().get(name)
        return None if kind is None else kind(*values)
    except (ValueError, TypeError, RecursionError) as error:
        raise TemplateError(f"The stored scheme is damaged: {error}") from error
