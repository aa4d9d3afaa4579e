"""Schemes: a hash, its parameters and its matcher, as one frozen value."""

from roe.hashing.dense import DenseParameters
from roe.hashing.windows import WindowParameters
from roe.schemes.base import Scheme
from roe.schemes.builtin import WTA, BioHash, DenseRoE, GRPIoM, IoM, RoE
from roe.schemes.fitted import Fitted, fit
from roe.schemes.hits import Hits

__all__ = [
    "WTA",
    "BioHash",
    "DenseParameters",
    "DenseRoE",
    "Fitted",
    "GRPIoM",
    "Hits",
    "IoM",
    "RoE",
    "Scheme",
    "WindowParameters",
    "fit",
]
