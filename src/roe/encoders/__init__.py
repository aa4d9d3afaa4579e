"""Speaker encoders. The library never swaps one for another by itself."""

from typing import Any, Protocol, runtime_checkable

from roe._checks import Array

__all__ = ["Encoder"]


@runtime_checkable
class Encoder(Protocol):
    """What roe needs of an encoder. Any object with these three members will do."""

    @property
    def id(self) -> str:
        """A name that changes with the weights and with any option that changes embeddings."""

    @property
    def dim(self) -> int:
        """Dimension of an embedding."""

    def embed(self, wave: Any) -> Array:
        """Return shape (dim,) for a float32 mono waveform of shape (n,) at 16 kHz."""
