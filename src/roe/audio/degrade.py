"""Noise, reverberation and a telephone line, for testing how scores hold up.

torchaudio is imported only when a degradation is called, so that a torchaudio built for another
torch does not break enrolment.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, import_torchaudio, real, whole
from roe.audio.waveform import derived_from
from roe.audio.waves import SAMPLE_RATE, as_wave
from roe.errors import AudioError

Function = TypeVar("Function", bound=Callable[..., Array])

TELEPHONE_RATE = 8_000
TELEPHONE_BAND = (300.0, 3400.0)
BUTTERWORTH_Q = (0.5412, 1.3066)  # two biquads make a fourth-order filter


def thread_safe(function: Function) -> Function:
    """Mark a degradation that `roe.datasets.embed` may call from several threads, in any order."""
    function.thread_safe = True  # type: ignore[attr-defined]
    return function


@thread_safe
def add_noise(
    wave: ArrayLike, snr_db: float, *, noise: ArrayLike | None = None, seed: int = 0
) -> Array:
    """Add noise at a signal-to-noise ratio, taken over the whole waveform.

    Parameters
    ----------
    wave : array_like of shape (n,)
        Samples at 16 kHz.
    snr_db : float
        The ratio of powers, in dB.
    noise : array_like of shape (n_noise,), optional
        A noise recording at 16 kHz, repeated from a random start. By default, white noise.
    seed : int
        The noise depends on the seed and the waveform, so each recording gets different noise.

    Returns
    -------
    ndarray of shape (n,)
    """
    samples = as_wave(wave)
    snr = np.array(real(snr_db, "snr_db", -100, 200), np.float32)
    rng = generator_for(samples, seed)
    if noise is None:
        added = rng.standard_normal(len(samples), np.float32)
    else:
        recording = as_wave(noise)
        shifted = np.roll(recording, rng.integers(len(recording)))
        added = np.resize(shifted, len(samples))
    if not samples.any() or not added.any():
        raise AudioError("The waveform or the noise is silent, so they have no ratio.")
    noisy = _apply(lambda functional, *tensors: functional.add_noise(*tensors), samples, added, snr)
    return derived_from(wave, noisy)


@thread_safe
def reverberate(
    wave: ArrayLike, rt60: float = 0.5, *, response: ArrayLike | None = None, seed: int = 0
) -> Array:
    """Convolve with a room's impulse response, scaled to unit energy.

    Parameters
    ----------
    wave : array_like of shape (n,)
        Samples at 16 kHz.
    rt60 : float
        Seconds in which a synthetic room decays by 60 dB. Its response is a direct path and a
        tail of decaying noise, with equal energy.
    response : array_like of shape (n_response,), optional
        A measured response at 16 kHz, used instead.
    seed : int
        The synthetic room depends on the seed and the waveform.

    Returns
    -------
    ndarray of shape (n,)
        Aligned with the input at the response's peak.
    """
    samples = as_wave(wave)
    if response is None:
        taps = int(real(rt60, "rt60", 0.001, 30) * SAMPLE_RATE)
        tail = generator_for(samples, seed).standard_normal(taps) * np.logspace(0, -3, taps)
        response = np.concatenate([[np.linalg.norm(tail)], tail])
    room = as_wave(response)
    if not room.any():
        raise AudioError("The impulse response is silent.")
    room = room / np.linalg.norm(room)
    wet = _apply(lambda functional, *tensors: functional.fftconvolve(*tensors), samples, room)
    delay = np.argmax(np.abs(room))
    return derived_from(wave, wet[delay : delay + len(samples)])


@thread_safe
def telephone(wave: ArrayLike) -> Array:
    """Pass through a telephone band: 300 to 3400 Hz, sampled at 8 kHz.

    Parameters
    ----------
    wave : array_like of shape (n,)
        Samples at 16 kHz.

    Returns
    -------
    ndarray of shape (n,)
        At 16 kHz again.
    """

    def line(functional: Any, x: Any) -> Any:
        for q in BUTTERWORTH_Q:
            x = functional.highpass_biquad(x, SAMPLE_RATE, TELEPHONE_BAND[0], q)
            x = functional.lowpass_biquad(x, SAMPLE_RATE, TELEPHONE_BAND[1], q)
        x = functional.resample(x, SAMPLE_RATE, TELEPHONE_RATE)
        return functional.resample(x, TELEPHONE_RATE, SAMPLE_RATE)

    samples = as_wave(wave)
    headroom = np.float32(8 * np.abs(samples).max() or 1)  # torchaudio's filters clip at ±1
    return derived_from(wave, _apply(line, samples / headroom)[: len(samples)] * headroom)


def generator_for(wave: Array, seed: int) -> np.random.Generator:
    """Return a random generator that is seeded by both the waveform and the seed."""
    return np.random.default_rng([whole(seed, "seed", 0), zlib.crc32(wave.tobytes())])


def _apply(operation: Callable[..., Any], *arrays: Array) -> Array:
    import torch

    from roe._inference import inference

    functional = import_torchaudio("functional")
    with inference(cpu := torch.device("cpu")):
        tensors = [torch.tensor(array, device=cpu) for array in arrays]
        result: Array = operation(functional, *tensors).numpy()
    return result
