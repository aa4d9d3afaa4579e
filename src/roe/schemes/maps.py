"""What a fitted scheme puts in front of its hash: an affine map, or a network."""

from __future__ import annotations

import base64
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from roe._checks import Array
from roe._embeddings import checked_embeddings, map_rows, unit
from roe.datasets.footprint import Footprint

MAP_OWNER = "the data that the scheme was fitted on"


class FittedMap(ABC):
    """A learned function of an embedding.

    Attributes
    ----------
    training : Footprint
        Of the data that it was learned from.
    normalises : bool
        Whether it first scales each embedding to unit length.
    is_builtin : bool
        Whether all of its code is roe's.
    """

    training: Footprint
    normalises: bool
    is_builtin = True

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The dimensions of the input and of the output."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash that identifies this map."""

    @abstractmethod
    def _apply(self, rows: Array) -> Array:
        """Map shape (n, dim), which is scaled already."""

    @abstractmethod
    def _own_record(self) -> dict[str, Any]:
        """Return what only this kind of map stores."""

    @property
    def name(self) -> str:
        """The map's name in a table."""
        return f"fitted {self.digest[:6]}"

    def __call__(self, x: Array) -> Array:
        """Map embeddings of shape (..., dim) to float32."""

        def mapped(rows: Array) -> Array:
            rows = rows.astype(np.float32)
            return np.asarray(self._apply(unit(rows) if self.normalises else rows), np.float32)

        dim, outputs = self.shape
        return map_rows(checked_embeddings(x, dim), mapped, outputs)

    def to_record(self) -> dict[str, Any]:
        """Return the map as JSON values, to the bit."""
        return {
            "digest": self.digest,
            **self._own_record(),
            "seen": encode(self.training.recordings, "<u8"),
            "speakers": encode(self.training.speakers, "<u8"),
            "encoder": self.training.encoder,
            **({} if self.normalises else {"normalises": False}),
        }


def shared_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that every map's record has. Format 1 has no speakers and no encoder."""
    speakers = decode(record.get("speakers", ""), "<u8")
    training = Footprint(decode(record["seen"], "<u8"), speakers, record.get("encoder"))
    return {"training": training, "normalises": record.get("normalises", True)}


def encode(array: Array, dtype: str) -> str:
    """Return an array's values as text."""
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def decode(text: str, dtype: str) -> Array:
    """Return the flat array that `encode` was given."""
    return np.frombuffer(base64.b64decode(text), dtype)
