"""From the recordings that `embed` is given to mono waveforms at 16 kHz."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from roe._checks import Array
from roe.audio.loading import load_one_voice
from roe.audio.preprocessing import preprocess
from roe.audio.sources import File, Samples, Source
from roe.audio.steps import check_audible
from roe.audio.waveform import LOADED, check_one_voice, origin_of
from roe.audio.waves import MAX_SECONDS, SAMPLE_RATE, as_wave, origin_for
from roe.errors import AudioError


@dataclass(frozen=True)
class AudioReader:
    """How to read recordings: the options of `load_audio`."""

    channel: int | None = None
    track: int | None = None
    max_seconds: float = MAX_SECONDS

    def preprocessed(self, source: Source) -> Array:
        """Return a recording preprocessed, unless it has been already."""
        if isinstance(source, Samples):
            origin = origin_of(source.values) or LOADED
            if origin.is_ready:
                wave = self.unprocessed(source)
                if not origin.may_be_short:  # a slice of preprocessed speech can be too short
                    check_audible(wave)
                return wave
            if source.chosen(self.channel) is None:
                _refuse_batch(source)
        return preprocess(
            source, channel=self.channel, track=self.track, max_seconds=self.max_seconds
        )

    def unprocessed(self, source: Source) -> Array:
        """Return a recording decoded and at 16 kHz, and otherwise as it is."""
        if not isinstance(source, File):
            source = replace(source, rate=source.rate or SAMPLE_RATE)
            is_whole = source.chosen(self.channel) is None and not self.track
            if source.rate == SAMPLE_RATE and is_whole:
                wave = as_wave(source.values)
                check_one_voice(origin_for(source.values))
                return wave
        return load_one_voice(source, self.channel, self.track, self.max_seconds)


def _refuse_batch(samples: Samples) -> None:
    """Refuse three or more rows of samples, which could be either recordings or channels."""
    shape = [length for length in np.shape(samples.values) if length > 1]
    if len(shape) > 2 or (len(shape) == 2 and 3 <= shape[0] <= shape[1]):
        raise AudioError(
            f"These samples have {shape[0]} rows. If each is a recording, pass list(batch). If "
            "they are the channels of one recording, pass roe.preprocess(samples, sample_rate)."
        )
