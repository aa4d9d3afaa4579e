"""Decoding a binary file with FFmpeg, strictly and in blocks.

FFmpeg sees bytes and nothing else: no name, so a wrong extension cannot mislead it, and no
protocols, so a playlist cannot make it open another file or a URL.
"""

import io
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from typing import IO, Any

import av
import numpy as np

from roe.audio.containers import find_damage, mp3_frames
from roe.audio.packets import audio_packets, damaged
from roe.audio.waves import BLOCK_VALUES, check_channels, check_length, check_rate, mixed, resampled
from roe.errors import AudioError
from roe.errors.checks import Array

SLACK_SECONDS = 0.2  # codec delay and padding, which headers count and decoders drop
LOSSLESS = {"flac", "tta", "wv"}  # whose lengths and timestamps are exact to the sample
GAPLESS = {"asf", "flv", "mpeg", "mpegts"}  # where a jump in time means loss, not a paused recorder
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told not to.
ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if av.__version__[:2] in ("17", "18") else {}
)


class _Window:
    """A file from one position on, without its name."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._start = file, file.tell()
        file.seek(0, io.SEEK_END)
        self.size = self.tell()
        if self._start and self.size <= 0:
            raise AudioError("The file has been read or written to its end. Call seek(0) first.")

    def read(self, count: int) -> bytes:
        return self._file.read(count)

    def tell(self) -> int:
        return self._file.tell() - self._start

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.tell(), self.size)[whence]
        if position < 0:
            return -1
        self._file.seek(self._start + min(position, self.size))
        return position


def decode(source: IO[bytes], max_seconds: float) -> Iterator[Array]:
    """Yield a seekable file's audio as mono blocks at 16 kHz, or raise with the cause."""
    file: Any = _Window(source)
    least, seconds = _survey(file, max_seconds), 0.0

    def frames(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
        nonlocal seconds
        stream = _audio_stream(container)
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
        for packet in chain(audio_packets(container, stream), [None]):
            for frame in stream.decode(packet):
                check_channels(frame.layout.nb_channels)
                seconds += frame.samples / check_rate(frame.sample_rate)
                check_length(seconds - SLACK_SECONDS, max_seconds)
                yield frame

    with _open(file) as container:
        for (rate, *_), run in groupby(frames(container), _shape):
            yield from resampled(mixed(_blocks(run)), rate)
    if seconds < least:
        raise damaged(
            f"cut off or corrupt: it holds {seconds:.2f} s, and should hold {least:.2f} s"
        )


def has_audio(source: IO[bytes]) -> bool:
    """Tell whether a seekable file has an audio track, without decoding it."""
    try:
        with _open(_Window(source)) as container:
            return bool(_audio_stream(container).codec_context.sample_rate)
    except AudioError:
        return False


def _survey(file: Any, max_seconds: float) -> float:
    """Check limits and framing without decoding; return the least length that a whole file has."""
    with _open(file) as container:
        stream, demuxer = _audio_stream(container), container.format.name
        rate = check_rate(stream.codec_context.sample_rate)
        check_channels(stream.codec_context.layout.nb_channels)
        tick, seconds, start, end = float(stream.time_base or 0), 0.0, math.inf, 0.0
        count = 0
        for packet in audio_packets(container, stream):  # headers can lie; packets are cheap
            count += 1
            seconds += (packet.duration or 0) * tick
            check_length(seconds - SLACK_SECONDS, max_seconds)
            if packet.pts is not None:
                start, end = min(start, packet.pts), packet.pts + (packet.duration or 0)
        declared, spanned = (stream.duration or 0) * tick, max(end - start, 0) * tick
    if damage := find_damage(file, file.size, demuxer):
        raise damaged(damage)
    if demuxer in LOSSLESS:
        return max(declared, spanned) - 0.5 / rate
    if demuxer == "mp3" and count < mp3_frames(file) - 1:  # some encoders count the first frame
        raise damaged(f"cut off or corrupt: it holds {count} of its {mp3_frames(file)} frames")
    return spanned - SLACK_SECONDS if demuxer in GAPLESS else 0.0


@contextmanager
def _open(file: Any) -> Iterator[av.container.InputContainer]:
    file.seek(0)
    try:
        options = {"protocol_whitelist": "none"}
        container = av.open(file, "r", options=options, **ANY_TAGS)
    except av.FFmpegError as error:
        file.seek(0)
        raise AudioError(_what_it_is(file.read(512))) from error
    try:
        with container:
            yield container
    except av.FFmpegError as error:
        raise damaged(f"corrupt or cut off ({error.strerror})") from error


def _what_it_is(head: bytes) -> str:
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not head:
        return "The file is empty (0 bytes). Record or copy it again."
    if text.startswith((b"ffconcat", b"#extm3u", b"[playlist]", b"v=0")):
        return "The file is a playlist, which roe never follows. Pass the recording that it names."
    if text.startswith(b"<"):
        return "The file is an HTML or XML page, not audio: a failed download? Fetch it again."
    if text.startswith(b"version https://git-lfs"):
        return "The file is a Git LFS pointer, not audio. Run 'git lfs pull'."
    return (
        "The file is not audio in a known format, or it is cut off or its header is damaged. "
        "Pass headerless samples as an array with their sample_rate."
    )


def _audio_stream(container: av.container.InputContainer) -> av.AudioStream:
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    if not streams:
        raise AudioError("The file has no audio track in a codec that FFmpeg can decode.")
    return max(streams, key=lambda stream: bool(stream.disposition & stream.disposition.default))


def _shape(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _blocks(frames: Iterable[av.AudioFrame]) -> Iterator[Array]:
    """Gather frames of one shape into float32 blocks of shape (n, channels)."""
    to_float, pending, values = av.AudioResampler(format="flt"), [], 0
    for frame in frames:
        for converted in to_float.resample(frame):
            pending.append(converted.to_ndarray().reshape(converted.samples, -1))
            values += pending[-1].size
        if values >= BLOCK_VALUES:
            yield np.concatenate(pending)
            pending, values = [], 0
    if values:
        yield np.concatenate(pending)
