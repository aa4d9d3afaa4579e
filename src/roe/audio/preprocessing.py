"""From a recording to the waveform that an encoder takes."""

from __future__ import annotations

from roe._checks import Array
from roe.audio import steps
from roe.audio.loading import as_one_source, load_one_voice, naming
from roe.audio.sources import Recording, Source
from roe.audio.waveform import READY, with_origin
from roe.audio.waves import MAX_SECONDS

VERSION = 3  # part of the embedding cache's key: raise it when a step's or encoder's output changes


def preprocess(
    source: Recording | Source,
    sample_rate: float | None = None,
    *,
    channel: int | None = None,
    track: int | None = None,
    remove_offset: bool = True,
    level: bool = True,
    keep_speech: bool = True,
    max_seconds: float = MAX_SECONDS,
) -> Array:
    """Load a recording, remove its offset, keep its speech and level it.

    Parameters
    ----------
    source, sample_rate, channel, track, max_seconds
        As in `load_audio`.
    remove_offset, level, keep_speech : bool
        False leaves out the step of that name in `roe.audio`.

    Returns
    -------
    Waveform of shape (n,)
        float32, mono, 16 kHz. An encoder embeds it as it is.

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
    source = as_one_source(source, sample_rate)
    wave = load_one_voice(source, channel, track, max_seconds)
    with naming(source):
        steps.check_audible(wave)
        if remove_offset:
            wave = steps.remove_offset(wave)
        if keep_speech:
            wave = steps.keep_speech(wave)
        if level:  # last, so that pauses do not affect the level
            wave = steps.level(wave)
    return with_origin(wave, READY)
