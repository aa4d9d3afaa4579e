"""The schemes that come with roe. `Scheme` documents their methods."""
# ruff: noqa: D102

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from roe._checks import Array, whole
from roe._embeddings import as_embeddings
from roe._limits import check_expansion, setting
from roe.errors import ParameterError
from roe.hashing import dense, projections, windows
from roe.keys import Key
from roe.matching.base import fast_forms
from roe.matching.rank import RankMatcher, ValueMatcher
from roe.matching.soft import SoftMatcher
from roe.schemes.base import Scheme


class IntegerCodes(Scheme):
    """Codes in [0, k), soft-matched with tolerance t unless a subclass says otherwise."""

    k: int
    t: int = 0

    def __post_init__(self) -> None:
        for name in ("m", "k", "p", "t"):
            value = getattr(self, name, None)
            default = getattr(type(self), name, None)
            if name in vars(self) and not (value is None and default is None):
                object.__setattr__(self, name, setting(name, value))

    @property
    def bits(self) -> int:
        return (self.k - 1).bit_length()

    @fast_forms(lambda self: SoftMatcher(self.t, self.k))
    def match(self, a: ArrayLike, b: ArrayLike) -> Any:
        return SoftMatcher(self.t, self.k).pairs(a, b)


class _Windowed(IntegerCodes):
    m: int
    p: int = 1
    _family: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_expansion(self.m * self.p * self.k, "m·p·k")

    def parameters(self, key: Key, dim: int) -> windows.WindowParameters:
        return windows.parameters(self._family, key, dim, self.m, self.k, self.p)

    def hash_with(self, x: ArrayLike, parameters: windows.WindowParameters) -> Array:
        expect(parameters, windows.WindowParameters)
        if (parameters.positions is None) == (self._family == "roe"):
            raise ParameterError("RoE's parameters have positions; WTA's and IoM's have none.")
        return windows.hash_with(x, parameters)


@dataclass(frozen=True)
class RoE(_Windowed):
    """Ranking-of-Elements hashing with soft matching (Nguyen-Le et al., 2025).

    Parameters
    ----------
    m, k, p : int
        Number of codes, window size (at most dim) and permuted copies in each product.
    t : int
        Tolerance of soft matching.

    Examples
    --------
    >>> roe.RoE(k=8)
    RoE(m=512, k=8, p=2, t=2)
    """

    m: int = 512
    k: int = 128
    p: int = 2
    t: int = 2
    _family = "roe"


@dataclass(frozen=True)
class WTA(_Windowed):
    """Winner-Take-All hashing (Yagnik et al., 2011).

    Parameters
    ----------
    m, k : int
        Number of codes and window size (at most dim).
    t : int
        Tolerance of soft matching.
    """

    m: int = 512
    k: int = 128
    t: int = 0
    _family = "wta"


@dataclass(frozen=True)
class IoM(_Windowed):
    """Index-of-Max hashing over random permutations, URP-IoM (Jin et al., 2018).

    Parameters
    ----------
    m, k, p : int
        Number of codes, window size (at most dim) and permuted copies (at least 2).
    t : int
        Tolerance of soft matching.
    """

    m: int = 512
    k: int = 128
    p: int = 2
    t: int = 0
    _family = "iom"

    def __post_init__(self) -> None:
        whole(self.p, "p", 2)
        super().__post_init__()


@dataclass(frozen=True)
class DenseRoE(IntegerCodes):
    """Dense RoE, the default scheme. It is this project's extension, not the paper's.

    Parameters
    ----------
    m : int, optional
        Number of codes; by default the next power of two that is at least dim and 256.
    k : int
        Number of levels. It divides m.
    """

    m: int | None = None
    k: int = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.m is not None:
            dense.check_levels(self.m, self.k)

    def parameters(self, key: Key, dim: int) -> dense.DenseParameters:
        return dense.parameters(key, dim, self.m, self.k)

    def hash_with(self, x: ArrayLike, parameters: dense.DenseParameters) -> Array:
        expect(parameters, dense.DenseParameters)
        return dense.hash_with(x, parameters, self.k)

    def probe_with(self, y: ArrayLike, parameters: dense.DenseParameters) -> Array:
        return dense.project(as_embeddings(y, parameters.dim), parameters)

    @fast_forms(lambda self: RankMatcher(self.k))
    def match(self, a: ArrayLike, b: ArrayLike) -> Any:
        return RankMatcher(self.k).pairs(a, b)

    @fast_forms(lambda self: ValueMatcher(self.k))
    def match_probe(self, codes: ArrayLike, probes: ArrayLike) -> Any:
        return ValueMatcher(self.k).pairs(codes, probes)


DEFAULT_SCHEME = DenseRoE()


@dataclass(frozen=True)
class GRPIoM(IntegerCodes):
    """Index-of-Max hashing over Gaussian random projections (Jin et al., 2018).

    Parameters
    ----------
    m, k : int
        Number of codes, and of projections behind each.
    """

    m: int = 512
    k: int = 8

    def parameters(self, key: Key, dim: int) -> Array:
        return projections.grp_parameters(key, dim, self.m, self.k)

    def hash_with(self, x: ArrayLike, parameters: Array) -> Array:
        return projections.grp_hash_with(x, parameters)


@dataclass(frozen=True)
class BioHash(IntegerCodes):
    """BioHash: the signs of an orthonormal random projection (Teoh et al., 2004).

    Parameters
    ----------
    m : int, optional
        Number of bits; at most, and by default, dim.
    """

    m: int | None = None
    k = 2

    def parameters(self, key: Key, dim: int) -> Array:
        return projections.biohash_parameters(key, dim, self.m)

    def hash_with(self, x: ArrayLike, parameters: Array) -> Array:
        return projections.biohash_with(x, parameters)


def expect(parameters: object, kind: type) -> None:
    """Refuse parameters of another kind than a scheme's `hash_with` takes."""
    if not isinstance(parameters, kind):
        raise ParameterError(
            f"hash_with takes {kind.__name__}, as scheme.parameters(key, dim) returns them, "
            f"not a {type(parameters).__name__}."
        )
