"""The speaker models of WeSpeaker and 3D-Speaker, in ONNX files, through onnxruntime."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from roe._checks import Array, PathLike, as_path, some
from roe.audio.steps import level, loudness
from roe.encoders import front_ends, hub
from roe.encoders.base import PiecewiseEncoder, equal_windows
from roe.encoders.checkpoints import as_weights, read_pinned, read_weights
from roe.encoders.onnx_graph import Graph
from roe.encoders.onnx_session import import_runtime, new_session
from roe.errors import ModelError

REPOSITORY = "Wespeaker/wespeaker-voxceleb-resnet34-LM"
FILE = "voxceleb_resnet34_LM.onnx"
REVISION = "f0c48c298fd835726c27956a5d617bad7115627e"
SHA256 = "7bb2f06e9df17cdf1ef14ee8a15ab08ed28e8d0ef5054ee135741560df2ec068"
QUIET_DBFS = -40.0  # below this, weak bands would sink under the filter bank's floor


class OnnxEncoder(PiecewiseEncoder):
    """A WeSpeaker or 3D-Speaker model on 80 filter banks. Get one from `from_pretrained`.

    `embed` takes up to 30 s in one pass, on one thread. A longer waveform is cut into equal windows
    of at most 30 s, whose embeddings are averaged. Embeddings are not normalised.

    Attributes
    ----------
    front_end : {"wespeaker", "3d-speaker"}
        The features that the model is given.
    """

    _shortest = 1840  # ten frames: a ResNet reduces them to the two that its variance needs

    def __init__(
        self,
        model: bytes,
        *,
        front_end: str | None = None,
        device: str = "cpu",
        weights: Mapping[str, bytes] | None = None,
    ) -> None:
        self._model = as_weights(model)
        self._weights = dict(weights or {})  # the contents of any other files, by name
        self.device = str(device)
        session = new_session(model, self._weights, self.device)
        self._session = session
        inputs = session.get_inputs()
        outputs = [output.name for output in session.get_outputs()]
        self._outputs = [name for name in outputs if name in ("embs", "embedding")] or outputs
        if len(inputs) != 1 or len(self._outputs) != 1:
            raise ModelError("The model must have one input, and one output or one named 'embs'.")
        self._input = inputs[0].name
        metadata = session.get_modelmeta().custom_metadata_map
        self.front_end = front_ends.identify(front_end, metadata, self._input, outputs)
        self.id = f"onnx-{_digest(model, self._weights)}-{self.front_end}"
        shapes = {self._run(np.eye(n, front_ends.BANDS, dtype=np.float32)).shape for n in (50, 99)}
        shape = shapes.pop()
        if shapes or len(shape) != 1:  # the shape depends on the frames, or is not a vector's
            raise ModelError("The model must give one embedding for a recording, not one a frame.")
        self.dim = shape[0]

    @classmethod
    def from_pretrained(
        cls,
        path: PathLike | None = None,
        *,
        front_end: str | None = None,
        device: str = "cpu",
        filename: str | None = None,
    ) -> OnnxEncoder:
        """Load a model from the hub or from a file. This needs the "onnx" extra.

        Parameters
        ----------
        path : str or path, optional
            An .onnx file or its folder, for which no network is touched, or a hub id such as
            "Wespeaker/wespeaker-voxceleb-campplus". By default WeSpeaker's ResNet34-LM at a pinned
            revision, checked by its SHA-256. Weights in a second file must lie beside the model.
        front_end : {"wespeaker", "3d-speaker"}, optional
            Needed only if neither the file's metadata nor its input's name identifies the toolkit.
        device : str
            "cpu" or, with onnxruntime-gpu, "cuda" or "cuda:1".
        filename : str, optional
            Which file, if a folder or repository has several.
        """
        import_runtime()
        if path is None or (path == REPOSITORY and filename in (None, FILE)):
            file = hub.download(REPOSITORY, FILE, REVISION, "OnnxEncoder")
            model = read_pinned(file, SHA256, hub.WRONG_FILE)
            return cls(model, front_end=front_end, device=device)
        name, find = _locate(path, filename)
        file = find(name)
        model = read_weights(file)
        try:
            folder = PurePosixPath(name).parent
            others = Graph(model).weight_files()
            weights = {other: read_weights(find(str(folder / other))) for other in others}
            return cls(model, front_end=front_end, device=device, weights=weights)
        except ModelError as error:
            raise ModelError(f"{file}: {error}") from error

    def _split(self, wave: Array) -> list[Array]:
        return equal_windows(wave)

    def _compute(self, pieces: list[Array]) -> Array:
        audible = (level(piece) if loudness(piece) < QUIET_DBFS else piece for piece in pieces)
        return np.stack([self._run(front_ends.features(one, self.front_end)) for one in audible])

    def _run(self, features: Array) -> Array:
        try:
            (output,) = self._session.run(self._outputs, {self._input: features[None]})
        except Exception as error:  # onnxruntime's errors have no common base
            raise ModelError(
                f"The model does not take float32 features of shape (1, frames, 80): {error}"
            ) from error
        return np.asarray(output, np.float32).squeeze()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        weights = tuple(self._weights.items())
        self._session = _workers_session(self._model, weights, self.device, os.getpid())


def _locate(path: PathLike, filename: str | None) -> tuple[str, Callable[[str], Path]]:
    """Return the model's file name, and a function that finds any of its files by name."""
    local = as_path(path)
    is_id = isinstance(path, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path, re.ASCII)
    on_hub = is_id and local.suffix.lower() != ".onnx" and not local.exists()
    if not on_hub and not local.is_dir():
        return local.name, local.parent.joinpath
    if filename:
        names = [filename]
    elif on_hub:
        names = hub.files_in(str(path), ".onnx")
    else:
        names = [file.name for file in local.glob("*.onnx")]
    if len(names) != 1:
        raise ModelError(f"{path} has {len(names)} .onnx files. Pass filename=.{some(names)}")
    if on_hub:
        return names[0], partial(hub.download, str(path), revision="main", loader="OnnxEncoder")
    return names[0], local.joinpath


def _digest(model: bytes, weights: Mapping[str, bytes]) -> str:
    """Return a digest of the model's files. Templates hold it, so it never changes."""
    digest = hashlib.sha256(model)
    for name in sorted(weights):
        digest.update(hashlib.sha256(weights[name]).digest())
    return digest.hexdigest()[:16]


@lru_cache(maxsize=2)
def _workers_session(
    model: bytes, weights: tuple[tuple[str, bytes], ...], device: str, process: int
) -> Any:
    """Build a session once per process, although a worker is sent the encoder with every task.

    `process` is only part of the cache's key.
    """
    return new_session(model, dict(weights), device)
