"""Reading segments of a file that may not fit in memory, by keeping only the blocks they need."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

import numpy as np

from roe._checks import Array
from roe.audio.decoding import SLACK_SECONDS
from roe.audio.loading import open_source
from roe.audio.multichannel import ChannelMeter
from roe.audio.sources import File
from roe.audio.waveform import LOADED, Origin, check_one_voice, with_origin
from roe.audio.waves import SAMPLE_RATE, check_length
from roe.errors import AudioError

MAX_OVERSHOOT = 0.5  # seconds by which a segment may end after its file, as in Kaldi


class Excerpts:
    """The parts of one channel of a file that some segments need, from a single decoding.

    A segment is a start and an end in seconds. `max_seconds` limits each segment, not the file.
    """

    def __init__(
        self,
        file: File,
        segments: Sequence[tuple[float, float]],
        channel: int | None,
        track: int | None,
        max_seconds: float,
    ) -> None:
        self._max_seconds = max_seconds
        self._blocks: dict[int, Array] = {}  # by their first sample
        self._length = 0
        starts, ends = np.transpose(segments)
        ends = np.minimum(ends, starts + max_seconds + SLACK_SECONDS)
        is_whole = set(segments) == {(0, math.inf)}
        file_limit = max_seconds if is_whole else sys.float_info.max / 2
        meter = ChannelMeter()
        with open_source(file, track, file_limit) as audio:
            for block in audio.blocks(channel, meter):
                first = self._length
                self._length += len(block)
                if np.any((starts * SAMPLE_RATE <= self._length) & (ends * SAMPLE_RATE >= first)):
                    self._blocks[first] = block
            if not self._length:
                raise AudioError("The recording is empty: it has no samples.")
            check_one_voice(Origin(sides=audio.sides(meter)))

    def cut(self, start: float, end: float) -> Array:
        """Return a new waveform with one of the segments."""
        seconds = self._length / SAMPLE_RATE
        if start >= seconds or seconds + MAX_OVERSHOOT < end < math.inf:
            raise AudioError(
                f"The segment from {start:g} to {end:g} s is not within the file, which lasts "
                f"{seconds:.2f} s. Times are in seconds."
            )
        end = min(end, seconds)
        check_length(end - start - SLACK_SECONDS, self._max_seconds)
        first, stop = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
        parts = [
            block[max(0, first - at) : max(0, stop - at)] for at, block in self._blocks.items()
        ]
        return with_origin(np.concatenate(parts), LOADED)
