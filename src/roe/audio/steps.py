"""The steps that make recordings comparable: no offset, one level, speech only."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, real
from roe.audio.waveform import derived_from
from roe.audio.waves import SAMPLE_RATE, as_wave
from roe.errors import NoSpeechError

MIN_SPEECH_SECONDS = 0.5
LEVEL_DBFS = -26.0
# Silero's own thresholds on the probability of speech.
SPEECH_STARTS = 0.5
SPEECH_ENDS = 0.35
MIN_RUN_SECONDS = 0.25  # Silero's own: a shorter run is a click, a breath or a fragment
NEAR_FRAMES = 16  # a short run within this many frames of a long run counts as a word
MARGIN_FRAMES = 2  # frames of 32 ms, kept on both sides of speech
SHORT_CLIPS = (
    " An encoder's embed takes single words with preprocess=False. Their embeddings are "
    "far less reliable, and silence is then not refused, so calibrate on clips like them."
)


def remove_offset(wave: ArrayLike) -> Array:
    """Subtract the mean.

    Parameters
    ----------
    wave : array_like of shape (n,)
        Samples.

    Returns
    -------
    ndarray of shape (n,)
    """
    samples = as_wave(wave)
    return derived_from(wave, samples - np.float32(samples.mean(dtype=np.float64)))


def level(wave: ArrayLike, dbfs: float = LEVEL_DBFS) -> Array:
    """Scale to a root-mean-square level. Peaks are not clipped.

    Parameters
    ----------
    wave : array_like of shape (n,)
        Samples.
    dbfs : float
        The level, in dB relative to full scale.

    Returns
    -------
    ndarray of shape (n,)
    """
    samples = as_wave(wave)
    gain = 10 ** ((real(dbfs, "dbfs", -200, 200) - loudness(samples)) / 20)
    return derived_from(wave, samples * np.float32(gain))


def loudness(wave: Array) -> float:
    """Return the root-mean-square level in dBFS."""
    power = np.einsum("i,i->", wave, wave, dtype=np.float64) / len(wave)
    if power < 1e-60:
        raise _silent()
    return float(10 * np.log10(power))


def keep_speech(wave: ArrayLike) -> Array:
    """Keep the segments in which Silero's voice activity detector finds speech.

    The model listens to a copy with no offset and at a set level; the samples kept are unchanged.

    Parameters
    ----------
    wave : array_like of shape (n,)
        Samples at 16 kHz.

    Returns
    -------
    ndarray of shape (n_kept,)

    Raises
    ------
    NoSpeechError
        For less than 0.5 s of speech in runs of over 0.25 s.
    """
    from roe.audio.silero import FRAME, speech_probabilities

    samples = as_wave(wave)
    check_audible(samples)
    probability = speech_probabilities(level(remove_offset(samples)))
    # A frame between the two thresholds continues whatever came before it.
    decided = (probability >= SPEECH_STARTS) | (probability < SPEECH_ENDS)
    latest = np.maximum.accumulate(np.where(decided, np.arange(len(decided)), 0))
    speech = probability[latest] >= SPEECH_STARTS
    edges = np.flatnonzero(np.diff(speech, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    lasting = speech.copy()
    lasting[speech] = np.repeat(lengths * FRAME > MIN_RUN_SECONDS * SAMPLE_RATE, lengths)
    seconds = lasting.sum() * FRAME / SAMPLE_RATE
    if seconds < MIN_SPEECH_SECONDS:
        if seconds:
            found = f"only {seconds:.2f} s of speech"
        elif speech.any():
            found = "only fragments of speech"
        else:
            found = f"sound but no speech{_describe_sound(samples)}"
        raise NoSpeechError(
            f"The recording has {found}, and at least "
            f"{MIN_SPEECH_SECONDS} s of speech is needed. Record a few seconds of speech."
            + (SHORT_CLIPS if speech.any() else "")
        )
    kept = _widened(speech & _widened(lasting, NEAR_FRAMES), MARGIN_FRAMES)
    return derived_from(wave, samples.compress(np.repeat(kept, FRAME)[: len(samples)]))


def has_speech(wave: Array) -> bool:
    """Tell whether a waveform has enough speech to be embedded."""
    try:
        keep_speech(wave)
    except NoSpeechError:
        return False
    return True


def _widened(marks: Array, frames: int) -> Array:
    near: Array = np.convolve(marks, np.ones(2 * frames + 1))[frames:-frames] > 0
    return near


def check_audible(wave: Array) -> None:
    """Refuse a waveform that is too short or silent."""
    if len(wave) < MIN_SPEECH_SECONDS * SAMPLE_RATE:
        raise NoSpeechError(
            f"The recording is too short: it lasts {len(wave) / SAMPLE_RATE:.2f} s, and at least "
            f"{MIN_SPEECH_SECONDS} s of speech is needed.{SHORT_CLIPS}"
        )
    if wave.min() == wave.max():
        raise _silent()


def _silent() -> NoSpeechError:
    return NoSpeechError("The recording is silent: it has no speech. Check the microphone.")


def _describe_sound(wave: Array) -> str:
    """Name two common kinds of sound, from how the middle second's power is spread."""
    second = wave[max(0, len(wave) - SAMPLE_RATE) // 2 :][:SAMPLE_RATE].astype(np.float64)
    power = np.sort(np.abs(np.fft.rfft((second - second.mean()) * np.hanning(len(second)))) ** 2)
    if power[-10:].sum() > 0.95 * power.sum():
        return " (a steady tone)"
    return " (noise or hiss)" if power[-len(power) // 100 :].sum() < 0.3 * power.sum() else ""
