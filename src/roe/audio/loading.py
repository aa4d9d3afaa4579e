"""Reading a source of any kind as a mono waveform at 16 kHz."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, PathLike, as_path, real, whole
from roe.audio import waves
from roe.audio.decoding import Window, decode
from roe.audio.multichannel import ChannelMeter
from roe.audio.steps import has_speech
from roe.audio.waveform import Origin, check_one_voice, origin_of, with_origin
from roe.errors import AudioError

Source: TypeAlias = PathLike | IO[bytes] | bytes | ArrayLike

MAX_PIPE_BYTES = 2**31


def load_audio(
    source: Source,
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
        (channels, n).
    sample_rate : float, optional
        The rate of samples, which is never guessed. A file states its own, and so does what
        this function or `preprocess` returned.
    channel : int, optional
        The one channel to read, counted from 0. By default they are mixed.
    track : int, optional
        The audio track to read, counted from 0. It is needed if a file has several.
    max_seconds : float
        Longer recordings are refused.

    Returns
    -------
    Waveform of shape (n,)
        An encoder preprocesses it first.

    Examples
    --------
    >>> roe.load_audio(np.zeros((44_100, 2), np.int16), sample_rate=44_100).shape
    (16000,)
    """
    with _open_recording(source, sample_rate, track, max_seconds) as recording:
        channels = ChannelMeter()
        wave = recording.read(channel, channels)
        origin = origin_of(source) or Origin(is_ready=False, sides=recording.sides(channels))
    return with_origin(wave, origin)


def load_one_voice(
    source: Source,
    sample_rate: float | None,
    channel: int | None,
    track: int | None,
    max_seconds: float,
) -> Array:
    """Load as `load_audio` does, but refuse a mix of channels that carry different speech."""
    wave = load_audio(source, sample_rate, channel=channel, track=track, max_seconds=max_seconds)
    with naming(source):
        check_one_voice(wave)
    return wave


def is_file(source: object) -> bool:
    """Tell a path, bytes or an open file from samples."""
    return isinstance(source, str | os.PathLike | bytes | bytearray) or hasattr(source, "read")


@dataclass(frozen=True)
class Recording:
    """An open source, which can be read more than once."""

    runs: Callable[[], Iterable[waves.Run]]

    def read(self, channel: int | None = None, channels: ChannelMeter | None = None) -> Array:
        """Return one channel or the mix at 16 kHz. The blocks pass through `channels` first."""
        parts: list[Array] = []
        for rate, blocks in self.runs():
            if channel is not None:
                mono = waves.one_channel(blocks, whole(channel, "channel", 0))
            else:
                mono = waves.mixed(channels.watch(blocks, rate) if channels else blocks)
            parts += waves.resampled(mono, rate)
        if not any(map(len, parts)):
            raise AudioError("The recording is empty: it has no samples.")
        return np.concatenate(parts)

    def sides(self, channels: ChannelMeter) -> tuple[int, ...]:
        """Return the channels that each carry their own speech, if two or more do."""
        distinct = channels.distinct()
        if len(distinct) < 2:
            return ()
        speaking = tuple(i for i in distinct if has_speech(self.read(i)))
        return speaking if len(speaking) > 1 else ()


@contextmanager
def _open_recording(
    source: Source, sample_rate: float | None, track: int | None, max_seconds: float
) -> Iterator[Recording]:
    """Open a file or samples, and put the file's name in front of any error about them."""
    max_seconds = real(max_seconds, "max_seconds", 0)
    track = None if track is None else whole(track, "track", 0)
    with naming(source):
        if not is_file(source):
            if track:
                raise AudioError("Only a file has tracks. For samples, use channel=.")
            yield _from_samples(source, sample_rate, max_seconds)
        elif sample_rate is not None:
            raise AudioError(
                "A file states its own sample rate. Leave sample_rate out or, for raw PCM "
                "bytes, pass np.frombuffer(data, np.int16)."
            )
        else:
            with _opened(source) as file:
                window = Window(file)
                yield Recording(lambda: decode(window, track, max_seconds))


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put a source's file name, if it has one, in front of any error about it."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    try:
        yield
    except AudioError as error:
        if isinstance(name, str | os.PathLike):
            error.args = (f"{os.fsdecode(name)}: {error}",)
        raise


def _from_samples(samples: Any, sample_rate: float | None, max_seconds: float) -> Recording:
    if isinstance(samples, list | tuple) and samples and isinstance(samples[0], str | os.PathLike):
        raise AudioError("This takes one recording, not a list of files. Call it for each.")
    rate = waves.rate_of(samples, sample_rate)
    frames = waves.as_frames(samples)
    waves.check_length(len(frames) / rate, max_seconds)
    return Recording(lambda: [(rate, waves.float_blocks(frames))])


@contextmanager
def _opened(source: Any) -> Iterator[IO[bytes]]:
    try:
        if isinstance(source, bytes | bytearray):
            yield io.BytesIO(source)
        elif isinstance(source, str | os.PathLike):
            with as_path(source).open("rb") as file, _seekable(file) as seekable:
                yield seekable
        elif getattr(source, "closed", False) or not isinstance(source.read(0), bytes):
            raise AudioError("The file is closed, or open as text. Open it with mode 'rb'.")
        else:
            with _seekable(source) as seekable:
                yield seekable
    except OSError as error:
        raise AudioError(f"The file cannot be read: {error.strerror or error}.") from error


@contextmanager
def _seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield the file or, for a pipe or socket, a copy: MP4 cannot be read without seeking."""
    if hasattr(file, "seekable") and file.seekable():
        yield file
        return
    with tempfile.SpooledTemporaryFile(2**26) as copy:
        while data := file.read(2**20):
            copy.write(data)
            if copy.tell() > MAX_PIPE_BYTES:
                raise AudioError("The stream is past the limit of 2 GiB. Save it to a file first.")
        copy.seek(0)
        yield copy
