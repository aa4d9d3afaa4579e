"""Privacy-preserving speaker verification with Ranking-of-Elements hashing.

    recording → preprocess → encoder.embed → hash (key) → template
                                                  probe → match → score → decision

Names load on first use, so that someone who already has embeddings never loads torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_SUBMODULES = (
    "audio",
    "datasets",
    "encoders",
    "errors",
    "evaluation",
    "metrics",
    "plots",
    "privacy",
    "schemes",
    "templates",
)
_NAMES = {
    "audio": ("load_audio", "preprocess"),
    "encoders": ("Encoder",),
    "encoders.ge2e": ("GE2E",),
    "encoders.rawnet3": ("RawNet3",),
    "errors": ("RoeError",),
    "evaluation": ("evaluate",),
    "hashing": ("dense_roe_hash", "iom_hash", "roe_hash", "wta_hash"),
    "keys": ("Key",),
    "matching": ("rank_match", "soft_match"),
    "schemes": ("BioHash", "DenseRoE", "GRPIoM", "IoM", "RoE", "Scheme", "WTA", "search"),
    "schemes.transformer": ("HashTransformer",),
    "templates": ("Decision", "OperatingPoint", "Template", "calibrate", "enroll", "verify"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

if TYPE_CHECKING:
    from roe import audio as audio
    from roe import datasets as datasets
    from roe import encoders as encoders
    from roe import errors as errors
    from roe import evaluation as evaluation
    from roe import metrics as metrics
    from roe import plots as plots
    from roe import privacy as privacy
    from roe import schemes as schemes
    from roe import templates as templates
    from roe.audio import load_audio as load_audio
    from roe.audio import preprocess as preprocess
    from roe.encoders import Encoder as Encoder
    from roe.encoders.ge2e import GE2E as GE2E
    from roe.encoders.rawnet3 import RawNet3 as RawNet3
    from roe.errors import RoeError as RoeError
    from roe.evaluation import evaluate as evaluate
    from roe.hashing import dense_roe_hash as dense_roe_hash
    from roe.hashing import iom_hash as iom_hash
    from roe.hashing import roe_hash as roe_hash
    from roe.hashing import wta_hash as wta_hash
    from roe.keys import Key as Key
    from roe.matching import rank_match as rank_match
    from roe.matching import soft_match as soft_match
    from roe.schemes import WTA as WTA
    from roe.schemes import BioHash as BioHash
    from roe.schemes import DenseRoE as DenseRoE
    from roe.schemes import GRPIoM as GRPIoM
    from roe.schemes import IoM as IoM
    from roe.schemes import RoE as RoE
    from roe.schemes import Scheme as Scheme
    from roe.schemes import search as search
    from roe.schemes.transformer import HashTransformer as HashTransformer
    from roe.templates import Decision as Decision
    from roe.templates import OperatingPoint as OperatingPoint
    from roe.templates import Template as Template
    from roe.templates import calibrate as calibrate
    from roe.templates import enroll as enroll
    from roe.templates import verify as verify
else:
    __all__ = sorted([*_SUBMODULES, *_HOMES])

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f"roe.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'roe' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"roe.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
