"""Telling channels that hear one sound from channels that each carry their own.

Two microphones on one person differ in delay, noise and echo, so their samples need not correlate.
But in each band of frequencies their loudness rises and falls together, and on the two sides of a
call it does not.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from roe._checks import Array

FRAME_SECONDS = 0.064
BAND_EDGES = np.arange(12, 124, 4)  # in bins of 15.6 Hz: from 190 Hz to 1.9 kHz, where voices are
MAX_LAG = 8  # half frames, or 256 ms
ALIKE = 0.6  # two microphones in a noisy or echoing room give 0.65 or more; calls, under 0.55


class Channels:
    """Notes each channel's loudness in bands, while blocks of a recording pass by."""

    def __init__(self) -> None:
        self._loudness: list[Array] = []

    def watch(self, blocks: Iterable[Array], rate: float) -> Iterator[Array]:
        """Yield blocks of shape (n, channels) unchanged."""
        from scipy.fft import rfft

        size = round(FRAME_SECONDS * rate)
        for block in blocks:
            fits = not self._loudness or block.shape[1] == self._loudness[0].shape[1]
            if block.shape[1] > 1 and len(block) >= size and fits:
                frames = np.lib.stride_tricks.sliding_window_view(block, size, axis=0)[:: size // 2]
                spectra = rfft(frames * np.hanning(size).astype(np.float32))
                power = np.abs(spectra[..., : BAND_EDGES[-1]]).astype(np.float64) ** 2
                self._loudness.append(np.sqrt(np.add.reduceat(power, BAND_EDGES[:-1], axis=-1)))
            yield block

    def distinct(self) -> list[int]:
        """Return the loudest channel of each group that hears one sound."""
        if not self._loudness:
            return []
        loudness = np.concatenate(self._loudness).swapaxes(0, 1)
        loudness -= loudness.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(loudness, axis=1, keepdims=True)
        loudness /= np.maximum(lengths, 1e-30)
        chosen: list[int] = []
        for channel in np.argsort(-lengths.sum(axis=(1, 2))).tolist():
            if all(_likeness(loudness[channel], loudness[other]) < ALIKE for other in chosen):
                chosen.append(channel)
        return sorted(chosen)


def _likeness(a: Array, b: Array) -> float:
    """Return the mean correlation at the best lag, less the worst bands, which noise may fill."""
    lags = range(min(MAX_LAG + 1, len(a)))
    bands = [(x[lag:] * y[: len(y) - lag]).sum(0) for x, y in ((a, b), (b, a)) for lag in lags]
    return float(np.sort(bands)[:, a.shape[1] // 4 :].mean(axis=1).max())
