"""RawNet3 (Jung et al., 2022), the paper's encoder."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch

from roe._checks import Array, PathLike, shown, whole
from roe.audio.sources import Recording, Samples, as_sources
from roe.audio.waves import SAMPLE_RATE
from roe.encoders.base import MIN_SAMPLES, WINDOW, equal_windows
from roe.encoders.checkpoints import State, fingerprint
from roe.encoders.inputs import AudioReader
from roe.encoders.rawnet3 import weights
from roe.encoders.rawnet3.network import STRIDE, TAPS, FrontEnd, Trunk, shortest_input
from roe.encoders.torch_encoder import TorchEncoder
from roe.errors import ParameterError

__all__ = ["RawNet3"]

CROPS = 10
PRECISIONS = {"float32": torch.float32, "float64": torch.float64, "bfloat16": torch.bfloat16}


class RawNet3(TorchEncoder):
    """The paper's encoder. Get one from `from_pretrained`, or from a `roe.nn.RawNet3`'s state_dict.

    `embed` takes up to 30 s in one pass. A longer waveform is cut into equal windows of at most
    30 s, whose embeddings are averaged. Embeddings are not normalised.
    """

    _own_batch_samples = 0
    _accelerator_samples = 72 * SAMPLE_RATE  # about 2 GB in the worst case, which is short clips

    _runs_on_one_core = False  # its rounding depends on the number of threads

    def __init__(
        self,
        state: State,
        *,
        device: str | torch.device = "cpu",
        precision: str = "float32",
        stride: int = STRIDE,
    ) -> None:
        super().__init__(device)
        if precision not in PRECISIONS:
            raise ParameterError(f"precision is one of {list(PRECISIONS)}, not {shown(precision)}.")
        state = weights.network_tensors(state)
        stride = whole(stride, "stride", 1, TAPS)
        self.id = f"rawnet3-{fingerprint(state)}-stride{stride}-{precision}"
        self.dim = len(state["fc6.weight"])
        # The front end's logarithm magnifies rounding, so it never runs in less than float32.
        wide = torch.promote_types(PRECISIONS[precision], torch.float32)
        state = {name: tensor.to(self.device, wide) for name, tensor in state.items()}
        self._front = FrontEnd(state, stride)
        self._trunk = Trunk(state, PRECISIONS[precision])
        self._shortest = max(MIN_SAMPLES, shortest_input(stride))

    @classmethod
    def from_pretrained(
        cls,
        path: PathLike | None = None,
        *,
        device: str | torch.device = "cpu",
        precision: str = "float32",
        stride: int = STRIDE,
    ) -> RawNet3:
        """Load the official weights from the hub, or a checkpoint from a file.

        Parameters
        ----------
        path : str or path, optional
            The official model.pt, or a checkpoint from training; no network is touched.
            By default, jungjee/RawNet3 at a pinned revision, checked by its SHA-256.
        device : str or torch.device
            Where to run.
        precision : {"float32", "bfloat16", "float64"}
            "bfloat16" applies to the trunk alone. It is faster where the processor has that type,
            and far slower where it does not.
        stride : int
            The trainer's sinc_stride, which a checkpoint does not record.
        """
        return cls(weights.read(path), device=device, precision=precision, stride=stride)

    def embed_crops(
        self,
        wave: Recording | Iterable[Recording],
        samples: int = 64_000,
        *,
        sample_rate: float | None = None,
    ) -> Array:
        """Embed ten evenly spaced crops without preprocessing, as the published protocol does.

        Parameters
        ----------
        wave : path, binary file, bytes or array_like of shape (n,), or a list of them
            A recording that is shorter than a crop is repeated.
        samples : int
            Length of a crop. The VoxCeleb1 benchmark uses 64,000; the reference's embedding of a
            single utterance is the mean over crops of 48,000.
        sample_rate : float, optional
            Needed for samples, unless roe has read them.

        Returns
        -------
        ndarray of shape (10, dim), or (len(wave), 10, dim)
        """
        samples = whole(samples, "samples", self._shortest, WINDOW)
        sources, single = as_sources(wave, sample_rate, rows_are_recordings=True)
        embeddings = []
        for source in sources:
            if isinstance(source, Samples):
                source.known_rate()  # raises if the rate is unknown
            audio = self._usable(AudioReader().unprocessed(source))
            if len(audio) < samples:
                audio = np.resize(audio, samples + 1)
            starts = np.arange(CROPS) * (len(audio) - samples) // (CROPS - 1)
            distinct, which = np.unique(starts, return_inverse=True)
            crops = [audio[start : start + samples] for start in distinct]
            embeddings.append(self._embed_pieces(crops)[which])
        return embeddings[0] if single else np.reshape(embeddings, (-1, CROPS, self.dim))

    def _split(self, wave: Array) -> list[Array]:
        return equal_windows(wave)

    def _forward(self, pieces: list[torch.Tensor]) -> torch.Tensor:
        return self._trunk([self._front(piece) for piece in pieces])
