"""Schemes: a hash, its parameters and its matcher, as one frozen value."""

from roe.hashing.dense import DenseParameters
from roe.hashing.windows import WindowParameters
from roe.schemes.base import Scheme
from roe.schemes.builtin import WTA, BioHash, DenseRoE, GRPIoM, IoM, RoE
from roe.schemes.gallery import Hits, search

__all__ = [
    "WTA",
    "BioHash",
    "DenseParameters",
    "DenseRoE",
    "GRPIoM",
    "Hits",
    "IoM",
    "RoE",
    "Scheme",
    "WindowParameters",
    "search",
]
