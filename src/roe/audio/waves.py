"""Samples in memory: their scale, channels and rate, and the limits on those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import soxr
from numpy.typing import ArrayLike

from roe._checks import Array, as_array, real
from roe.audio.interleaving import is_interleaved
from roe.audio.waveform import Origin, derived_from, origin_of, with_origin
from roe.errors import AudioError

Run: TypeAlias = tuple[float, Iterator[Array]]  # a rate, and blocks of shape (n, channels)

SAMPLE_RATE = 16_000
MAX_SECONDS = 3600.0
MAX_CHANNELS = 64
MIN_RATE = 4_000
MAX_RATE = 768_000
BLOCK_VALUES = 2**20
OPPOSED = -0.3  # a channel that correlates less than this with the loudest one is inverted


def to_mono(samples: ArrayLike) -> Array:
    """Average the channels, first inverting any that are in opposite phase.

    Parameters
    ----------
    samples : array_like of shape (n,), (n, channels) or (channels, n)
        Floats with full scale ±1, or integers with the full scale of their type.

    Returns
    -------
    ndarray of shape (n,)
        float32.

    Examples
    --------
    >>> roe.audio.to_mono([[0.5, -0.5, 0.25], [-0.5, 0.5, -0.25]]).tolist()
    [0.5, -0.5, 0.25]
    """
    return derived_from(samples, np.concatenate(list(mixed(float_blocks(as_frames(samples))))))


def resample(wave: ArrayLike, sample_rate: float) -> Array:
    """Resample a mono waveform to 16 kHz.

    Parameters
    ----------
    wave : array_like of shape (n,)
        Samples.
    sample_rate : float
        The rate of `wave`, in Hz.

    Returns
    -------
    ndarray of shape (n * 16000 / sample_rate,)
    """
    result = np.concatenate(list(resampled([as_wave(wave)], check_rate(sample_rate))))
    if origin_of(wave) is None:
        return with_origin(result, origin_for(wave))
    # A Waveform is at 16 kHz already, so any other rate has changed its speed.
    return derived_from(wave, result) if sample_rate == SAMPLE_RATE else result


def origin_for(samples: Any) -> Origin | None:
    """Return the samples' `Origin`. For one bare channel, test whether it is interleaved."""
    if origin := origin_of(samples):
        return origin
    frames = as_frames(samples)
    return Origin(is_interleaved=is_interleaved(frames[:, 0])) if frames.shape[1] == 1 else None


def as_wave(wave: ArrayLike) -> Array:
    """Return one channel of finite float32 samples."""
    if isinstance(wave, str | bytes) or hasattr(wave, "__fspath__"):
        raise AudioError("This takes samples, not a file. Call roe.preprocess on the file first.")
    frames = as_frames(wave)
    if frames.shape[1] > 1:
        raise AudioError(f"This takes one channel, not {frames.shape[1]}. Use roe.load_audio.")
    return _finite(to_float(frames[:, 0], _full_scale(frames)))


def as_frames(samples: ArrayLike) -> Array:
    """Return shape (n, channels), taking the longer axis for time."""
    array = as_array(samples, "Audio")
    if not array.size:
        raise AudioError("The recording is empty: it has no samples.")
    if array.ndim == 0 or array.squeeze().ndim > 2 or array.dtype == bool:
        raise AudioError(
            "Audio is numbers of shape (n,), (n, channels) or (channels, n), not "
            f"{array.dtype} of shape {array.shape}."
        )
    frames = np.atleast_2d(array.squeeze())
    frames = frames.T if frames.shape[0] < frames.shape[1] else frames
    check_channels(frames.shape[1])
    return frames


def float_blocks(frames: Array) -> Iterator[Array]:
    """Yield float32 blocks of shape (n, channels)."""
    size = BLOCK_VALUES // frames.shape[1]
    full_scale = _full_scale(frames)
    for start in range(0, len(frames), size):
        yield to_float(frames[start : start + size], full_scale)


def mixed(blocks: Iterable[Array]) -> Iterator[Array]:
    """Mix blocks of shape (n, channels) to mono, judging phase by all the blocks so far."""
    covariance = np.zeros(())
    for block in map(_finite, blocks):
        if block.shape[1] == 1:
            yield block[:, 0]
            continue
        centred = block - block.mean(axis=0, dtype=np.float64)
        covariance = covariance + centred.T @ centred
        power = np.diag(covariance)
        loudest = int(np.argmax(power))
        opposed = covariance[loudest] < OPPOSED * np.sqrt(power * power[loudest])
        weights = np.where(opposed == opposed[0], 1, -1) / len(power)
        yield block @ weights.astype(np.float32)


def one_channel(blocks: Iterable[Array], channel: int) -> Iterator[Array]:
    """Pick one channel from blocks of shape (n, channels)."""
    for block in blocks:
        if channel >= block.shape[1]:
            raise AudioError(
                f"There is no channel={channel}: the recording has {block.shape[1]}, and they are "
                "counted from 0."
            )
        yield _finite(block[:, channel])


def resampled(blocks: Iterable[Array], sample_rate: float) -> Iterator[Array]:
    """Resample consecutive mono blocks to 16 kHz."""
    if sample_rate == SAMPLE_RATE:
        yield from blocks
        return
    stream = soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.empty(0, np.float32), last=True)


def check_rate(sample_rate: object) -> float:
    """Return a sample rate that is within the limits."""
    rate = real(sample_rate, "sample_rate")
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(
            f"A sample rate of {rate:.0f} Hz is outside the limits of {MIN_RATE} to {MAX_RATE} Hz."
        )
    return rate


def check_channels(channels: int) -> None:
    """Refuse more channels than the limit."""
    if channels > MAX_CHANNELS:
        raise AudioError(f"{channels} channels are past the limit of {MAX_CHANNELS}. Pick some.")


def check_length(seconds: float, max_seconds: float) -> None:
    """Refuse a recording that is longer than the caller allows."""
    if seconds > max_seconds + 1e-6:
        raise AudioError(
            f"The recording is longer than the limit of {max_seconds:g} s. "
            "Cut it, or raise max_seconds."
        )


def _full_scale(samples: Array) -> float:
    if samples.dtype.kind == "f":
        return 1.0
    if samples.dtype == np.int64:  # as from Python's integers: infer the bit depth from the peak
        peak = max(int(samples.max()), -int(samples.min()) - 1)
        return next(2.0 ** (bits - 1) for bits in (16, 24, 32, 64) if peak < 2 ** (bits - 1))
    return float(2 ** (8 * samples.itemsize - 1))


def to_float(samples: Array, full_scale: float | None = None) -> Array:
    """Return float32 with full scale ±1; by default, an integer dtype's range is full scale."""
    if samples.dtype.kind != "f":
        full_scale = full_scale or 2.0 ** (8 * samples.itemsize - 1)
        samples = samples / full_scale - (samples.dtype.kind == "u")
    with np.errstate(over="ignore"):
        return samples.astype(np.float32, copy=False)


def _finite(samples: Array) -> Array:
    if not np.isfinite([samples.min(), samples.max()]).all():
        raise AudioError("The recording holds samples that are not finite (NaN or infinity).")
    return samples
