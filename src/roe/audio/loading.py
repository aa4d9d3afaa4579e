"""Reading a recording of any kind as a mono waveform at 16 kHz."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from roe._checks import Array, as_path, real, whole
from roe.audio import waves
from roe.audio.decoding import Window, decode
from roe.audio.multichannel import ChannelMeter
from roe.audio.sources import File, Recording, Samples, Source, as_source, is_file
from roe.audio.steps import has_speech
from roe.audio.waveform import Origin, check_one_voice, origin_of, with_origin
from roe.errors import AudioError

MAX_PIPE_BYTES = 2**31


def load_audio(
    source: Recording,
    sample_rate: float | None = None,
    *,
    channel: int | None = None,
    track: int | None = None,
    max_seconds: float = waves.MAX_SECONDS,
) -> Array:
    """Read a recording as float32, mono and 16 kHz, and otherwise untouched.

    Parameters
    ----------
    source : path, binary file, bytes, or array_like
        A file in any format that FFmpeg decodes, or samples of shape (n,), (n, channels) or
        (channels, n). Samples may come with their rate: as a pair in either order, or as Hugging
        Face's datasets and pyannote have them.
    sample_rate : float, optional
        The rate of samples, which is never guessed. A file states its own rate, and so does a
        `Waveform` from this function or `preprocess`.
    channel : int, optional
        The one channel to read, counted from 0. By default all channels are mixed.
    track : int, optional
        The audio track to read, counted from 0. It is needed if a file has several.
    max_seconds : float
        Longer recordings are refused.

    Returns
    -------
    Waveform of shape (n,)
        An encoder preprocesses this waveform before embedding it.

    Examples
    --------
    >>> roe.load_audio(np.zeros((44_100, 2), np.int16), sample_rate=44_100).shape
    (16000,)
    """
    return load(as_one_source(source, sample_rate), channel, track, max_seconds)


def as_one_source(given: Any, sample_rate: float | None) -> Source:
    """Return one recording, for a function that takes no collection: nested lists are channels."""
    is_list = isinstance(given, list | tuple)
    if is_list and any(map(is_file, given[:2])):
        raise AudioError("This takes one recording, not a list of files. Call it for each.")
    is_nested = is_list and all(np.ndim(row) == 1 for row in given)
    return as_source(waves.as_frames(given) if is_nested else given, sample_rate)


def load(source: Source, channel: int | None, track: int | None, max_seconds: float) -> Array:
    """Return a recording as `load_audio` does."""
    channel = source.chosen(channel) if isinstance(source, Samples) else channel
    with open_source(source, track, max_seconds) as audio:
        meter = ChannelMeter()
        wave = audio.read(channel, meter)
        known = waves.origin_for(source.values) if isinstance(source, Samples) else None
        return with_origin(wave, known or Origin(sides=audio.sides(meter)))


def load_one_voice(
    source: Source, channel: int | None, track: int | None, max_seconds: float
) -> Array:
    """Load as `load_audio` does, but refuse a mix of two speakers and interleaved stereo."""
    wave = load(source, channel, track, max_seconds)
    with naming(source):
        check_one_voice(origin_of(wave))
    return wave


@dataclass(frozen=True)
class OpenAudio:
    """An open recording, which can be read more than once."""

    runs: Callable[[], Iterable[waves.Run]]

    def blocks(self, channel: int | None, meter: ChannelMeter | None) -> Iterator[Array]:
        """Yield one channel or the mix at 16 kHz. `meter` sees the channels before mixing."""
        for rate, blocks in self.runs():
            if channel is not None:
                mono = waves.one_channel(blocks, whole(channel, "channel", 0))
            else:
                mono = waves.mixed(meter.watch(blocks, rate) if meter else blocks)
            yield from waves.resampled(mono, rate)

    def read(self, channel: int | None = None, meter: ChannelMeter | None = None) -> Array:
        """Return all the blocks as one waveform."""
        parts = list(self.blocks(channel, meter))
        if not any(map(len, parts)):
            raise AudioError("The recording is empty: it has no samples.")
        return np.concatenate(parts)

    def sides(self, meter: ChannelMeter) -> tuple[int, ...]:
        """Return the channels that each carry their own speech, if two or more do."""
        distinct = meter.distinct()
        if len(distinct) < 2:
            return ()
        speaking = tuple(i for i in distinct if has_speech(self.read(i)))
        return speaking if len(speaking) > 1 else ()


@contextmanager
def open_source(source: Source, track: int | None, max_seconds: float) -> Iterator[OpenAudio]:
    """Open a file or samples, and put the file's name in front of any error about them."""
    max_seconds = real(max_seconds, "max_seconds", 0)
    track = None if track is None else whole(track, "track", 0)
    with naming(source):
        if isinstance(source, File):
            with _opened(source.content) as file:
                window = Window(file)
                yield OpenAudio(lambda: decode(window, track, max_seconds))
            return
        if track:
            raise AudioError("Only a file has tracks. For samples, use channel=.")
        rate = source.known_rate()
        frames = waves.as_frames(source.values)
        waves.check_length(len(frames) / rate, max_seconds)
        yield OpenAudio(lambda: [(rate, waves.float_blocks(frames))])


@contextmanager
def naming(source: Source | None) -> Iterator[None]:
    """Put a source's file name, if it has one, in front of any error about it."""
    try:
        yield
    except AudioError as error:
        if source and source.name:
            error.args = (f"{source.name}: {error}",)
        raise


@contextmanager
def _opened(content: Any) -> Iterator[IO[bytes]]:
    try:
        if isinstance(content, bytes | bytearray | memoryview):
            yield io.BytesIO(content)
        elif isinstance(content, str | os.PathLike):
            with as_path(content).open("rb") as file, _seekable(file) as seekable:
                yield seekable
        elif getattr(content, "closed", False) or not isinstance(content.read(0), bytes):
            raise AudioError("The file is closed, or open as text. Open it with mode 'rb'.")
        else:
            with _seekable(content) as seekable:
                yield seekable
    except OSError as error:
        # A chained error would print the whole name, which may be a recording in base64.
        raise AudioError(f"The file cannot be read: {error.strerror or error}.") from None


@contextmanager
def _seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield the file or, for a pipe or socket, a copy: MP4 cannot be read without seeking."""
    can_seek = False
    with suppress(AttributeError):  # a member of a tar stream has seekable(), but it raises this
        can_seek = file.seekable()
    if can_seek:
        yield file
        return
    with tempfile.SpooledTemporaryFile(2**26) as copy:
        while data := file.read(2**20):
            copy.write(data)
            if copy.tell() > MAX_PIPE_BYTES:
                raise AudioError("The stream is past the limit of 2 GiB. Save it to a file first.")
        copy.seek(0)
        yield copy
