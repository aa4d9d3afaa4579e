"""From what a caller passes to `embed` to mono waveforms at 16 kHz."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from roe._checks import Array
from roe.audio.loading import Source, is_file, load_one_voice
from roe.audio.preprocessing import preprocess
from roe.audio.waveform import READY, check_one_voice, origin_of
from roe.audio.waves import MAX_SECONDS, SAMPLE_RATE, as_wave, rate_of
from roe.errors import AudioError


def as_recordings(given: Any, *, rows_are_recordings: bool) -> tuple[list[Source], bool]:
    """Return a list of recordings, and whether a single one was given."""
    if isinstance(given, list | tuple):
        are_numbers = {isinstance(item, numbers.Number) for item in given[:2]}
        if len(are_numbers) > 1:
            raise AudioError(
                "This looks like (samples, rate). Call this as (samples, sample_rate=rate)."
            )
        single = are_numbers == {True}
    elif isinstance(given, np.ndarray) and given.dtype.kind in "OU":  # such as an array of paths
        single = False
    else:
        single = not rows_are_recordings or getattr(given, "ndim", 1) < 2
    return [given] if single else list(given), single


@dataclass(frozen=True)
class AudioReader:
    """How to read recordings: the arguments of `load_audio`."""

    sample_rate: float | None
    channel: int | None = None
    track: int | None = None
    max_seconds: float = MAX_SECONDS

    def preprocessed(self, recording: Source) -> Array:
        """Return a recording preprocessed once."""
        if origin_of(recording) == READY:
            return self.unprocessed(recording)
        if self.sample_rate is None and not is_file(recording) and origin_of(recording) is None:
            raise AudioError(
                "The sample rate of these samples is unknown, and at a wrong one all voices sound "
                "alike. Pass sample_rate=..., or the file itself. To embed 16 kHz samples exactly "
                "as they are, pass preprocess=False."
            )
        return preprocess(
            recording,
            self.sample_rate,
            channel=self.channel,
            track=self.track,
            max_seconds=self.max_seconds,
        )

    def unprocessed(self, recording: Any) -> Array:
        """Return a recording decoded and at 16 kHz, and otherwise as it is."""
        rate = self.sample_rate
        if not is_file(recording):
            rate = rate_of(recording, SAMPLE_RATE if rate is None else rate)
            if rate == SAMPLE_RATE and not self.channel and not self.track:
                check_one_voice(recording)
                return as_wave(recording)
        return load_one_voice(recording, rate, self.channel, self.track, self.max_seconds)
