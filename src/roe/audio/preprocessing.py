"""Making recordings comparable: no offset, one level, speech only."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, real
from roe.audio.channels import Channels
from roe.audio.loading import Source, naming, open_recording
from roe.audio.waves import MAX_SECONDS, SAMPLE_RATE, as_wave
from roe.errors import AudioError, NoSpeechError

VERSION = 2  # part of the embedding cache's key: raise it when a step's or encoder's output changes
MIN_SPEECH_SECONDS = 0.5
LEVEL_DBFS = -26.0
SPEECH_STARTS, SPEECH_ENDS = 0.5, 0.35  # Silero's own thresholds on its probability
MIN_RUN_SECONDS = 0.25  # Silero's own: a shorter run is a click, a breath or a fragment
NEAR_FRAMES = 16  # within this of a longer run, though, it is a short word
MARGIN_FRAMES = 2  # of 32 ms, kept on both sides of speech for its soft edges


def preprocess(
    source: Source,
    sample_rate: float | None = None,
    *,
    channel: int | None = None,
    remove_offset: bool = True,
    level: bool = True,
    keep_speech: bool = True,
    max_seconds: float = MAX_SECONDS,
) -> Array:
    """Load a recording, remove its offset, level it and keep its speech.

    Parameters
    ----------
    source, sample_rate, channel, max_seconds
        As in `load_audio`.
    remove_offset, level, keep_speech : bool
        False leaves out the step of that name in `roe.audio`.

    Returns
    -------
    ndarray of shape (n,)
        float32, mono, 16 kHz.

    Raises
    ------
    NoSpeechError
        For less than 0.5 s of speech: silence, hiss and tones would match each other.
    AudioError
        For different speech on two channels, as in a call, unless `channel` picks one.

    Examples
    --------
    >>> roe.preprocess(np.zeros(32_000), sample_rate=16_000)
    Traceback (most recent call last):
    roe.errors.NoSpeechError: The recording is silent: it has no speech. Check the microphone.
    """
    wave = load_one_voice(source, sample_rate, channel, max_seconds)
    with naming(source):
        _check_audible(wave)
        return _run_steps(wave, remove_offset, level, keep_speech)


def load_one_voice(
    source: Source, sample_rate: float | None, channel: int | None, max_seconds: float
) -> Array:
    """Load as `load_audio` does, but refuse to mix channels that carry different speech."""
    with open_recording(source, sample_rate, max_seconds) as recording:
        channels = Channels()
        wave, distinct = recording.read(channel, channels), channels.distinct()
        speaking = [i for i in distinct if len(distinct) > 1 and _has_speech(recording.read(i))]
        if len(speaking) > 1:
            raise AudioError(
                f"Channels {speaking} carry different speech, as the sides of a call do. Mixed, "
                f"they would match each of the speakers. Pick one, as in channel={speaking[0]}."
            )
        return wave


def _has_speech(wave: Array) -> bool:
    try:
        keep_speech(wave)
    except NoSpeechError:
        return False
    return True


def _run_steps(wave: Array, centring: bool, levelling: bool, trimming: bool) -> Array:
    wave = remove_offset(wave) if centring else wave
    wave = keep_speech(wave) if trimming else wave
    return level(wave) if levelling else wave  # last, so that pauses do not affect the level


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
    wave = as_wave(wave)
    return wave - np.float32(wave.mean(dtype=np.float64))


def level(wave: ArrayLike, dbfs: float = LEVEL_DBFS) -> Array:
    """Scale to a root-mean-square level. Peaks are not clipped.

    Parameters
    ----------
    wave : array_like of shape (n,)
        Samples.
    dbfs : float
        The level, in dB below full scale.

    Returns
    -------
    ndarray of shape (n,)
    """
    wave = as_wave(wave)
    return wave * np.float32(10 ** ((real(dbfs, "dbfs", -200, 200) - loudness(wave)) / 20))


def loudness(wave: Array) -> float:
    """Return the root-mean-square level in dBFS."""
    power = np.einsum("i,i->", wave, wave, dtype=np.float64) / len(wave)
    if power < 1e-60:
        raise _silent()
    return float(10 * np.log10(power))


def keep_speech(wave: ArrayLike) -> Array:
    """Keep the stretches in which Silero's model hears speech.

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

    wave = as_wave(wave)
    _check_audible(wave)
    probability = speech_probabilities(level(remove_offset(wave)))
    # A frame between the two thresholds continues whatever came before it.
    decided = (probability >= SPEECH_STARTS) | (probability < SPEECH_ENDS)
    latest = np.maximum.accumulate(np.where(decided, np.arange(len(decided)), 0))
    speech = probability[latest] >= SPEECH_STARTS
    edges = np.flatnonzero(np.diff(speech, prepend=False, append=False))
    lengths, lasting = edges[1::2] - edges[::2], speech.copy()
    lasting[speech] = np.repeat(lengths * FRAME > MIN_RUN_SECONDS * SAMPLE_RATE, lengths)
    seconds = lasting.sum() * FRAME / SAMPLE_RATE
    if seconds < MIN_SPEECH_SECONDS:
        found = f"only {seconds:.2f} s of speech" if seconds else "only fragments of speech"
        found = found if speech.any() else f"sound but no speech{_sounds_like(wave)}"
        raise NoSpeechError(
            f"The recording has {found}, and at least "
            f"{MIN_SPEECH_SECONDS} s of speech is needed. Record a few seconds of speech."
        )
    kept = _widened(speech & _widened(lasting, NEAR_FRAMES), MARGIN_FRAMES)
    return wave.compress(np.repeat(kept, FRAME)[: len(wave)])


def _widened(marks: Array, frames: int) -> Array:
    near: Array = np.convolve(marks, np.ones(2 * frames + 1))[frames:-frames] > 0
    return near


def _check_audible(wave: Array) -> None:
    if len(wave) < MIN_SPEECH_SECONDS * SAMPLE_RATE:
        raise NoSpeechError(
            f"The recording is too short: it lasts {len(wave) / SAMPLE_RATE:.2f} s, and at least "
            f"{MIN_SPEECH_SECONDS} s of speech is needed."
        )
    if wave.min() == wave.max():
        raise _silent()


def _silent() -> NoSpeechError:
    return NoSpeechError("The recording is silent: it has no speech. Check the microphone.")


def _sounds_like(wave: Array) -> str:
    """Name two common kinds of sound, from how the middle second's power is spread."""
    second = wave[max(0, len(wave) - SAMPLE_RATE) // 2 :][:SAMPLE_RATE].astype(np.float64)
    power = np.sort(np.abs(np.fft.rfft((second - second.mean()) * np.hanning(len(second)))) ** 2)
    if power[-10:].sum() > 0.95 * power.sum():
        return " (a steady tone)"
    return " (noise or hiss)" if power[-len(power) // 100 :].sum() < 0.3 * power.sum() else ""
