"""Detecting whether a file's channels carry the same sound or different speakers.

Two microphones on one person differ in delay, noise and echo, so their samples need not correlate.
But in each band of frequencies their loudness rises and falls together, and on the two sides of a
call it does not. With echo or crosstalk the sides of a call do correlate, so they are also tested
for turns: stretches in which one channel is far louder than the other's echo can explain.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from roe._checks import Array

FRAME_SECONDS = 0.064
BAND_EDGES = np.arange(12, 124, 4)  # in bins of 15.6 Hz: from 190 Hz to 1.9 kHz, where voices are
MAX_LAG = 8  # half frames, or 256 ms
ALIKE = 0.55  # two microphones in a noisy or echoing room give more; people talking at once, less

# A channel takes a turn if it is this much louder, for this long, and this often.
TURN_DB = 14
TURN_FRAMES = 16
TURN_SHARE = 0.02


class ChannelMeter:
    """Records each channel's loudness in frequency bands, as the blocks are decoded."""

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
        """Return the loudest channel of each group that carries the same sound."""
        if not self._loudness:
            return []
        loudness = np.concatenate(self._loudness).swapaxes(0, 1)
        power = np.sum(loudness**2, axis=2)
        loudness -= loudness.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(loudness, axis=1, keepdims=True)
        loudness /= np.maximum(lengths, 1e-30)
        chosen: list[int] = []
        for channel in np.argsort(-lengths.sum(axis=(1, 2))).tolist():
            if all(
                _correlation(loudness[channel], loudness[other]) < ALIKE
                or _has_turns(power[channel], power[other])
                for other in chosen
            ):
                chosen.append(channel)
        return sorted(chosen)


def _correlation(a: Array, b: Array) -> float:
    """Return the mean correlation at the best lag, without the worst bands, which may be noise."""
    lags = range(min(MAX_LAG + 1, len(a)))
    bands = [(x[lag:] * y[: len(y) - lag]).sum(0) for x, y in ((a, b), (b, a)) for lag in lags]
    best_bands = np.sort(bands)[:, a.shape[1] // 4 :]
    return float(best_bands.mean(axis=1).max())


def _has_turns(own: Array, other: Array) -> bool:
    """Tell whether one channel is at times active alone, given each frame's power in both."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    own, other = (uniform_filter1d(power, TURN_FRAMES) for power in (own, other))
    loud = other >= np.quantile(other, 0.85)
    step = 10 ** (TURN_DB / 10)
    heard = own[loud].sum() / max(other[loud].sum(), 1e-300)
    # The power that the other channel's echo and a steady noise can explain.
    explained = step * heard * maximum_filter1d(other, TURN_FRAMES) + 3 * np.quantile(own, 0.05)
    turns = np.sum((own > explained) & (own > own.max() / step**2))
    return bool(turns >= max(TURN_FRAMES, TURN_SHARE * len(own)))
