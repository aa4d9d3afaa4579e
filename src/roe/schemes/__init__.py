"""Schemes: a hash, its parameters and its matcher, as one frozen value."""

from roe.hashing.dense import DenseParameters
from roe.hashing.windows import WindowParameters
from roe.schemes.anchored import AnchoredRoE
from roe.schemes.base import Scheme
from roe.schemes.builtin import WTA, BioHash, DenseRoE, GRPIoM, IoM, RoE
from roe.schemes.fitted import Fitted, fit
from roe.schemes.imm import IMM
from roe.schemes.masked import Masked
from roe.schemes.mlp_hash import MLPHash
from roe.schemes.registry import REGISTRY
from roe.schemes.search import Hits

__all__ = [
    "IMM",
    "WTA",
    "AnchoredRoE",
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

REGISTRY |= {RoE: "RoE", WTA: "WTA", IoM: "IoM", GRPIoM: "GRP-IoM", BioHash: "BioHash", IMM: "IMM"}
REGISTRY |= {MLPHash: "MLP-Hash", DenseRoE: "Dense RoE", Masked: "Masked"}
REGISTRY |= {AnchoredRoE: "Anchored RoE", Fitted: "Fitted"}
