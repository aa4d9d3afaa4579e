"""PyTorch modules for training: the hashes with differentiable scores, and RawNet3."""

from roe.encoders.rawnet3.module import RawNet3
from roe.nn.hashing import Hash

__all__ = ["Hash", "RawNet3"]
