"""Schemes: a hash, its parameters and its matcher, as one frozen value."""

from roe.hashing.dense import DenseParameters
from roe.hashing.windows import WindowParameters
from roe.schemes.base import Scheme
from roe.schemes.builtin import WTA, BioHash, DenseRoE, GRPIoM, IoM, RoE
from roe.schemes.fitted import Fitted, fit
from roe.schemes.imm import IMM
from roe.schemes.masked import Masked
from roe.schemes.mlp_hash import MLPHash
from roe.schemes.registry import register
from roe.schemes.search import Hits

__all__ = [
    "IMM",
    "WTA",
    "BioHash",
    "DenseParameters",
    "DenseRoE",
    "Fitted",
    "GRPIoM",
    "Hits",
    "IoM",
    "MLPHash",
    "RoE",
    "Scheme",
    "WindowParameters",
    "fit",
]

register(RoE)
register(WTA)
register(IoM)
register(GRPIoM, "GRP-IoM")
register(BioHash)
register(IMM)
register(MLPHash, "MLP-Hash")
register(DenseRoE, "Dense RoE")
register(Masked)
register(Fitted, wraps_another=True)
