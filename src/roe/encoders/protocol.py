"""The interface of an encoder, and the checks on its output."""

from __future__ import annotations

from inspect import isclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from roe._checks import Array, as_array
from roe._embeddings import checked_embeddings
from roe.errors import ParameterError


@runtime_checkable
class Encoder(Protocol):
    """The interface of a speaker encoder. Any object with these three members will do."""

    @property
    def id(self) -> str:
        """A name that changes with the weights and with any option that changes embeddings."""

    @property
    def dim(self) -> int:
        """Dimension of an embedding."""

    def embed(self, wave: Any) -> Array:
        """Return shape (dim,) for a float32 mono waveform of shape (n,) at 16 kHz."""


def as_encoder(encoder: object) -> Encoder:
    """Check that `encoder` is an instance with the `Encoder` interface."""
    if not isinstance(encoder, Encoder) or isclass(encoder):
        raise ParameterError(
            "An encoder is an object with embed, dim and id, as from roe.GE2E.from_pretrained(), "
            f"not a {type(encoder).__name__}."
        )
    return encoder


def embed_waves(encoder: Encoder, waves: list[Any]) -> Array:
    """Return checked embeddings of shape (len(waves), dim).

    A single waveform is passed bare: only an encoder with ``batch_samples`` has to accept a list.
    """
    given = waves if len(waves) > 1 else waves[0]
    raw = as_array(encoder.embed(given), "An embedding")
    if raw.size != len(waves) * encoder.dim:
        raise ParameterError(
            f"The encoder {encoder.id} gave shape {raw.shape} for {len(waves)} recording(s). It "
            f"must give one embedding of dim={encoder.dim} for each."
        )
    return checked_embeddings(raw, encoder.dim).reshape(len(waves), -1).astype(np.float32)
