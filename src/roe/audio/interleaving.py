"""Detecting two channels that were left interleaved in one array, as pydub and raw PCM give them.

Read as mono, the samples play at half speed, where all voices sound alike. Interleaving shows at
the top of the spectrum, which holds a mirror image of the low frequencies of the channels'
difference.

- If the channels differ, the image is loud, and has the voice's harmonics in reverse. Mono audio
  can be as loud there, as after pre-emphasis, but has no such harmonics.
- If the channels are equal, the image is the low frequencies times tan(ω / 2). Noise can cover so
  faint an image, so it is found by regressing the top of the spectrum on that product.
"""

from __future__ import annotations

import math

import numpy as np

from roe._checks import Array

FRAME = 512
BAND = 32  # bins in the lowest and in the top band: an eighth of the spectrum each
FEWEST_FRAMES = 8
MOST_FRAMES = 2000
RISE = 3  # a band stands out if it has this many times the power of another band
LOUD = 0.02  # the top band is loud above this share of the lowest band's power
MIRRORED = 0.2  # the correlation of the two ends' slopes, from one bin to the next
FEWEST_VOICED = 3
SLOPE = 0.6  # equal channels give 1, and mono that was upsampled by linear interpolation under 0.2
STANDARD_ERRORS = 5


def is_interleaved(samples: Array) -> bool:
    """Tell whether samples of shape (n,) look like two interleaved channels."""
    count = len(samples) // FRAME
    if count < FEWEST_FRAMES:
        return False
    step = math.ceil(count / MOST_FRAMES)
    frames = samples[: count * FRAME].reshape(count, FRAME)[::step]
    frames = np.nan_to_num(frames.astype(np.float32)).astype(float)
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * np.hanning(FRAME))
    spectra = spectra[spectra.any(axis=1), 1:-1]
    if not len(spectra):
        return False
    power = np.abs(spectra) ** 2
    bands = power[:, :BAND], power[:, 3 * BAND : -BAND], power[:, -BAND:]
    low, middle, top = (band.mean(axis=1) for band in bands)
    level = np.sqrt(low)
    is_voiced = level >= min(level.mean(), level.max())  # the mean of equal values may round up
    steady = np.quantile(top, 0.1)  # a whine does not come and go with the voice
    has_loud_image = (top > RISE * np.maximum(middle, steady)) & (top > LOUD * low)
    if has_loud_image[is_voiced].mean() > 0.5 and _mirrors_harmonics(power[is_voiced]):
        return True
    is_voiced &= low > RISE * np.maximum(middle, top)  # unlike a click or a high tone
    return int(is_voiced.sum()) >= FEWEST_VOICED and _has_faint_image(spectra[is_voiced])


def _mirrors_harmonics(power: Array) -> bool:
    """Tell whether the top band has the lowest band's peaks in reverse, and is not merely loud."""
    ends = power[:, :BAND], power[:, ::-1][:, :BAND]
    slopes = (np.diff(np.log(band + 1e-30)) for band in ends)
    low, top = (one - one.mean(axis=0) for one in slopes)  # a channel's delay shapes the mean
    return bool(np.vdot(low, top) > MIRRORED * np.linalg.norm(low) * np.linalg.norm(top))


def _has_faint_image(spectra: Array) -> bool:
    expected = spectra[:, :BAND] * np.tan(np.pi * np.arange(1, BAND + 1) / FRAME)
    found = spectra[:, ::-1][:, :BAND].conj()
    weight = np.sum(np.abs(expected) ** 2)
    slope = np.vdot(expected, found) / weight
    error = np.linalg.norm(expected * (found - slope * expected)) / weight
    return bool(abs(slope) > max(SLOPE, STANDARD_ERRORS * error))
