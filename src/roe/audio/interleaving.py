"""Detecting two channels that were left interleaved in one array, as pydub and raw PCM give them.

Taken for mono, they play at half speed, where all voices sound alike. They show in the differences
between neighbouring samples. In mono, those at even and at odd places are equally large, and in
voiced speech those between neighbours are smaller than those two samples apart. A hiss can reverse
that, so each ratio is the median over the frames whose low frequencies are loudest.
"""

from __future__ import annotations

import numpy as np

from roe._checks import Array

UNEVEN = 1.15  # the differences within pairs against those between pairs, or the reverse
ROUGH = 1.25  # the differences between neighbours against those two samples apart
FRAME = 256  # pairs of samples
SMOOTHED = 8  # pairs that are averaged to find the voiced frames
FEWEST_FRAMES = 8
MOST_FRAMES = 2000


def is_interleaved(samples: Array) -> bool:
    """Tell whether samples of shape (n,) look like two channels in turn."""
    count = len(samples) // (2 * FRAME)
    if count < FEWEST_FRAMES:
        return False
    frames = samples[: count * 2 * FRAME].reshape(count, FRAME, 2)
    frames = np.nan_to_num(frames[:: -(-count // MOST_FRAMES)].astype(np.float32)).astype(float)
    low_pass = frames.reshape(len(frames), -1, SMOOTHED, 2).mean(axis=2)
    loudness = low_pass.std(axis=1).sum(axis=1)
    loud = frames[(loudness >= loudness.mean()) & (loudness > 0)]
    if not len(loud):
        return False
    left, right = loud[..., 0], loud[..., 1]
    within = np.abs(right - left).mean(axis=1)
    between = np.abs(left[:, 1:] - right[:, :-1]).mean(axis=1)
    two_apart = np.abs(np.diff(loud, axis=1)).mean(axis=(1, 2))
    share = np.median(within / (within + between))
    doubt = 1 + (FEWEST_FRAMES / len(loud)) ** 2  # a single word may be all hiss
    is_uneven = max(share, 1 - share) > doubt * UNEVEN * min(share, 1 - share)
    return bool(is_uneven or np.median((within + between) / 2 / two_apart) > doubt * ROUGH)
