"""Any scheme behind a map that is learned from labelled embeddings."""
# ruff: noqa: D102

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, PathLike, as_path
from roe._embeddings import as_embeddings, unit
from roe._files import json_record, write_record
from roe.datasets.embeddings import Embeddings, as_data, original_ids, speaker_index
from roe.datasets.footprint import Footprint
from roe.datasets.labels import UNKNOWN
from roe.errors import DataError, ParameterError, TemplateError
from roe.keys import Key
from roe.matching.base import as_any_codes, fast_forms, matcher_of
from roe.schemes.affine import AffineMap, reduced, whitening
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.description import Description
from roe.schemes.identity import Identity
from roe.schemes.keyed import Keyed
from roe.schemes.maps import FittedMap

FORMAT = 4


def fit(scheme: Scheme, train: Embeddings, transform: Any = None) -> Fitted:
    """Put centring and whitening, another affine map or a trained network in front of a scheme.

    By default it whitens the variation within speakers. That helps where the encoder is out of its
    domain and the training data is in it, and can do harm on another corpus. For data from
    ``embed(..., augment=8)`` it whitens the variation among each recording's copies, which comes
    from the channel alone.

    Parameters
    ----------
    scheme : Scheme
        What hashes the mapped embeddings.
    train : Embeddings
        With speakers. `calibrate`, `evaluate` and the audit will refuse these speakers.
    transform : scikit-learn transformer or torch.nn.Module, optional
        A scikit-learn transformer is cloned, and the clone is fitted on the embeddings at unit
        length, with their speakers. It must be affine, as ``PCA(64)`` is.

        A trained module maps shape (n, dim) to (n, outputs). The scheme keeps a frozen copy, in
        evaluation mode and on the CPU. `train` must be **all the embeddings that the module was
        trained on, exactly as it got them**. If those all have unit length, later embeddings are
        scaled to unit length too.

    Returns
    -------
    Fitted

    Examples
    --------
    >>> data = roe.datasets.builtin()
    >>> roe.fit(roe.DenseRoE(k=16), data[:208]).matrix.shape
    (256, 256)
    """
    if as_scheme(scheme).fitted_map:
        raise ParameterError("The scheme is fitted already. Fit its .scheme instead.")
    x = as_data(train, "train").embeddings
    if hasattr(transform, "state_dict"):
        from roe.schemes.network import from_module  # here, because it loads torch

        return Fitted(scheme, from_module(transform, x, Footprint.of(train)))
    speakers = None if UNKNOWN in train.speakers else speaker_index(train)
    recordings = np.unique_inverse(original_ids(train))
    is_augmented = len(recordings.values) < len(x)
    if transform is not None:
        mean, matrix = reduced(transform, unit(x), speakers)
    elif is_augmented:
        mean, matrix = whitening(x, recordings.inverse_indices)
    elif speakers is not None:
        mean, matrix = whitening(x, speakers)
    else:
        raise DataError("Whitening needs a speaker for every recording.")
    return Fitted(scheme, AffineMap(mean, matrix, Footprint.of(train)))


class Fitted(Scheme):
    """A scheme behind a learned map, from `fit`. Save it: its templates need the same map.

    Attributes
    ----------
    scheme : Scheme
        What hashes ``fitted_map(x)``. That is ``(x / ‖x‖ − mean) @ matrix``, or a trained
        module's output.
    mean, matrix : ndarray of shapes (dim,) and (dim, outputs)
        An affine map. A network has neither.
    digest : str
        The map's hash, which stands for it in templates, names and equality.
    """

    fitted_map: FittedMap

    def __init__(self, scheme: Scheme, fitted_map: FittedMap) -> None:
        self.scheme = scheme
        self.fitted_map = fitted_map

    mean = property(lambda self: self.fitted_map.mean)
    matrix = property(lambda self: self.fitted_map.matrix)
    digest = property(lambda self: self.fitted_map.digest)

    def save(self, path: PathLike) -> None:
        """Write a JSON file. It holds no pickle, embedding, key or speaker's name.

        Parameters
        ----------
        path : str or path
            Used as it is.
        """
        record = fitted_record(self)
        write_record(as_path(path), "fitted scheme", _earliest_format(record), record)

    @classmethod
    def load(cls, path: PathLike, scheme: Scheme | None = None, module: Any = None) -> Fitted:
        """Return the scheme that `save` wrote.

        Parameters
        ----------
        path : str or path
            The file.
        scheme : Scheme, optional
            Needed for a custom scheme: the one given to `fit`.
        module : torch.nn.Module, optional
            Needed for a network: any module with its architecture. The saved weights go into a
            copy, which is refused unless it then gives the saved outputs.
        """
        check_given_scheme(scheme)
        with json_record(as_path(path), "fitted scheme", FORMAT) as record:
            return fitted_from_record(record, scheme, module, "Fitted.load(path, scheme=...)")

    @property
    def bits(self) -> int | None:
        return self.scheme.bits

    def settings(self) -> dict[str, Any]:
        return {"scheme": self.scheme, "map": self.digest}

    def parameters(self, key: Key, dim: int) -> Keyed:
        return Keyed(self.scheme, key, self.fitted_map.shape[1])

    def hash_with(self, x: Any, parameters: Keyed) -> Array:
        return parameters.hash(self.fitted_map(as_embeddings(x)))

    def enroll_with(self, x: Any, parameters: Keyed) -> Array:
        if self.scheme.enrolls_average:
            return super().enroll_with(x, parameters)
        return parameters.enroll_one(self.fitted_map(as_embeddings(x)))

    @property
    def enrolls_average(self) -> bool:
        return self.scheme.enrolls_average and type(self).enroll_with is Fitted.enroll_with

    def probe_with(self, y: Any, parameters: Keyed) -> Array:
        return parameters.probe(self.fitted_map(as_embeddings(y)))

    @fast_forms(lambda self: matcher_of(self.scheme.match))
    def match(self, a: ArrayLike, b: ArrayLike) -> Any:
        return matcher_of(self.scheme.match).pairs(as_any_codes(a), as_any_codes(b))

    @fast_forms(lambda self: matcher_of(self.scheme.match_probe))
    def match_probe(self, codes: ArrayLike, probes: ArrayLike) -> Any:
        return matcher_of(self.scheme.match_probe).pairs(as_any_codes(codes), as_any_codes(probes))

    @property
    def matches_codes(self) -> bool:
        return self.scheme.matches_codes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fitted) and Description(self) == Description(other)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Fitted({self.scheme!r}, map={self.digest!r})"


def check_given_scheme(scheme: object) -> None:
    """Refuse a `load` call's scheme= if it is neither None nor a scheme."""
    if hasattr(scheme, "state_dict") and not isinstance(scheme, Scheme):
        raise ParameterError("Pass a torch module by name, as in load(path, module=...).")
    if scheme is not None:
        as_scheme(scheme)


def fitted_record(fitted: Fitted) -> dict[str, Any]:
    """Return a fitted scheme as JSON values."""
    return {"scheme": Description(fitted.scheme).stored.decode(), **fitted.fitted_map.to_record()}


def _earliest_format(record: dict[str, Any]) -> int:
    """Return the earliest format that can hold a map, so that older releases can open the file."""
    if "network" in record:
        return 4
    return 3 if "offset" in record or "normalises" in record else 2


def fitted_from_record(
    record: dict[str, Any], given: Scheme | None, module: Any, remedy: str
) -> Fitted:
    """Return the scheme in a `fitted_record`. `given` is the inner scheme, or the fitted one."""
    fitted_map: FittedMap
    if isinstance(given, Fitted) and given.digest != record["digest"]:
        raise TemplateError(
            f"The stored map is {record['digest']}, and this one is {given.digest}."
        )
    if "network" in record:
        from roe.schemes.network import NetworkMap  # here, because it loads torch

        if module is None and given is not None and isinstance(given.fitted_map, NetworkMap):
            module = given.fitted_map.module
        fitted_map = NetworkMap.from_record(record, module)
    else:
        fitted_map = AffineMap.from_record(record)
    inner = given.scheme if isinstance(given, Fitted) else given
    return Fitted(Identity(record["scheme"].encode()).scheme(inner, remedy), fitted_map)


def after_map(scheme: Scheme, x: Array) -> Array:
    """Return embeddings as the hash sees them, which for a fitted scheme is after its map."""
    return scheme.fitted_map(x) if scheme.fitted_map else x


def unwrapped(scheme: Scheme) -> tuple[FittedMap | None, Scheme]:
    """Return a scheme's map and the scheme behind it, so that the map can be applied once."""
    return (scheme.fitted_map, scheme.scheme) if type(scheme) is Fitted else (None, scheme)
