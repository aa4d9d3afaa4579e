"""GE2E (Wan et al., 2018), on the weights that the resemblyzer package carries.

A three-layer LSTM reads 1.6 s of 40 mel powers at a time. The embedding is the normalised mean
over such windows, 0.77 s apart.

The network takes powers, not their logarithms, so all quiet input looks alike to it, and so does
all loud input and all silence. A waveform is therefore levelled, long silences are cut out, and
speech that does not fill a window is repeated.
"""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from roe._checks import Array, PathLike, as_path
from roe._inference import one_thread
from roe.audio.steps import level, remove_offset
from roe.audio.waves import SAMPLE_RATE
from roe.encoders.checkpoints import as_weights, read_pinned
from roe.encoders.torch_encoder import TorchEncoder
from roe.errors import AudioError, DependencyError

SHA256 = "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e"
MELS = 40
FFT = 400
HOP = 160
WINDOW = 160 * HOP
STEP = 77 * HOP
MIN_COVERAGE = 0.75  # the least share of a last window that samples must fill
# Silence is this far below the speech, for this long.
SILENCE_DB = 18
SILENCE_HOPS = 75

# The mean of the window embeddings has a larger norm for one speaker than for many. A norm between
# these two limits can be many speakers in quick turns, or one speaker in changing noise. Only with
# one speaker does each window have a close match elsewhere in the recording.
CROWD_LENGTH = 0.73
ONE_VOICE_LENGTH = 0.82
CLOSE_MATCH = 0.67
FEWEST_WINDOWS = 12
MOST_WINDOWS = 512

# The file is a pickle from before torch 1.6, which torch 2.16 only loads by running it. Its
# hash is pinned, so the tensors are read from their known byte offsets instead.
OFFSETS = {
    "linear.bias": 6_699,
    "linear.weight": 7_731,
    "lstm.weight_ih_l0": 269_883,
    "lstm.weight_hh_l0": 433_723,
    "lstm.weight_ih_l1": 1_482_299,
    "lstm.weight_hh_l1": 2_530_875,
    "lstm.weight_ih_l2": 3_579_451,
    "lstm.weight_hh_l2": 4_628_027,
    "lstm.bias_ih_l0": 5_676_603,
    "lstm.bias_hh_l0": 5_680_699,
    "lstm.bias_ih_l1": 5_684_795,
    "lstm.bias_hh_l1": 5_688_891,
    "lstm.bias_ih_l2": 5_692_987,
    "lstm.bias_hh_l2": 5_697_083,
}


class GE2E(TorchEncoder):
    """The encoder that needs no download. Get one from `from_pretrained`.

    Its embeddings have 256 dimensions and are non-negative, with about half exactly zero.
    """

    id = f"ge2e-{SHA256[:16]}"
    dim = 256
    _own_batch_samples = 64 * (WINDOW + FFT)

    def __init__(self, checkpoint: bytes, *, device: str | torch.device = "cpu") -> None:
        super().__init__(device)
        checkpoint = as_weights(checkpoint)
        lstm = torch.nn.LSTM(MELS, self.dim, 3, batch_first=True, device="meta")
        linear = torch.nn.Linear(self.dim, self.dim, device="meta")
        self._network = torch.nn.ModuleDict({"lstm": lstm, "linear": linear})
        state = {}
        for name, empty in self._network.state_dict().items():
            values = np.frombuffer(checkpoint, "<f4", empty.numel(), OFFSETS[name])
            state[name] = torch.from_numpy(values.astype(np.float32)).view(empty.shape)
        self._network.load_state_dict(state, assign=True)
        self._network.to(self.device).eval().requires_grad_(False)
        self._mel = torch.tensor(_mel_filters().T, dtype=torch.float32, device=self.device)
        self._hann = torch.hann_window(FFT, dtype=torch.float32, device=self.device)

    @classmethod
    def from_pretrained(
        cls, path: PathLike | None = None, *, device: str | torch.device = "cpu"
    ) -> GE2E:
        """Load the weights that the resemblyzer package carries.

        Parameters
        ----------
        path : str or path, optional
            A copy of resemblyzer's pretrained.pt, where that package cannot be installed.
        device : str or torch.device
            Where to run.

        Examples
        --------
        >>> roe.GE2E.from_pretrained().dim
        256
        """
        if path is None:
            package = find_spec("resemblyzer")  # importing it fails with a current setuptools
            if package is None or package.origin is None:
                raise DependencyError(
                    "GE2E needs the weights in the resemblyzer package: run "
                    "pip install --no-deps resemblyzer==0.1.4"
                )
            path = Path(package.origin).with_name("pretrained.pt")
        remedy = "GE2E takes only the pretrained.pt of resemblyzer 0.1.4."
        return cls(read_pinned(as_path(path), SHA256, remedy), device=device)

    def _split(self, wave: Array) -> list[Array]:
        wave = level(_without_silences(remove_offset(wave)))
        wave = np.resize(wave, WINDOW) if len(wave) < WINDOW else wave
        starts = list(range(0, max(0, len(wave) + HOP - WINDOW + STEP) + 1, STEP))
        if len(starts) > 1 and len(wave) - starts[-1] < MIN_COVERAGE * WINDOW:
            starts.pop()
        padded = np.pad(wave, (FFT // 2, WINDOW + FFT))  # each frame is centred on its sample
        return [padded[start : start + WINDOW - HOP + FFT] for start in starts]

    def _forward(self, pieces: list[torch.Tensor]) -> torch.Tensor:
        with one_thread():
            frames = torch.stack(pieces).unfold(1, FFT, HOP) * self._hann
            spectra = torch.fft.rfft(frames)
            power = spectra.real.square() + spectra.imag.square()
            outputs, _ = self._network["lstm"](power @ self._mel)
            return functional.normalize(self._network["linear"](outputs[:, -1]).relu())

    def _combine(self, embeddings: Array) -> Array:
        mean = super()._combine(embeddings)
        length = np.linalg.norm(mean)
        is_doubtful = length < ONE_VOICE_LENGTH
        if length < CROWD_LENGTH or (is_doubtful and _has_no_recurring_voice(embeddings)):
            raise AudioError(
                "The recording seems to hold many voices, whose average would match strangers. "
                "Cut it to one person's speech."
            )
        return np.asarray(mean / length)


def _without_silences(wave: Array) -> Array:
    from scipy.ndimage import binary_opening

    hops = wave[: len(wave) - len(wave) % HOP].reshape(-1, HOP)
    power = np.einsum("ij,ij->i", hops, hops, dtype=np.float64)
    is_loud = power >= min(power.mean(), power.max())  # the mean of equal values may round up
    speech = np.quantile(power[is_loud], 0.25, method="lower")
    silent = binary_opening(power < speech * 10 ** (-SILENCE_DB / 10), np.ones(SILENCE_HOPS))
    return hops[~silent].ravel() if silent.any() else wave


def _has_no_recurring_voice(windows: Array) -> bool:
    """Tell whether windows match poorly with all those that do not overlap them."""
    if len(windows) < FEWEST_WINDOWS:
        return False
    places = np.arange(0, len(windows), -(-len(windows) // MOST_WINDOWS))
    apart = np.abs(places[:, None] - places) > 1
    cosines = np.where(apart, windows[places] @ windows[places].T, np.nan)
    return bool(np.nanquantile(cosines, 0.95, axis=1).mean() < CLOSE_MATCH)


def _mel_filters() -> Array:
    """Return triangles of unit area on Slaney's scale: linear to 1 kHz, logarithmic above."""
    per_log = 27 / np.log(6.4)
    mels = np.linspace(0, 15 + per_log * np.log(SAMPLE_RATE / 2000), MELS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) / per_log))
    hertz = np.fft.rfftfreq(FFT, 1 / SAMPLE_RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.stack([np.interp(hertz, c, [0, 2 / (c[2] - c[0]), 0]) for c in corners])
