"""Speaker encoders. The library never swaps one for another by itself."""

from roe.encoders.protocol import Encoder

__all__ = ["Encoder"]
