"""Decoding a binary file with FFmpeg, in blocks.

FFmpeg sees bytes and nothing else: no name, so a wrong extension cannot mislead it, and no
protocols, so a playlist cannot make it open another file or a URL. Any file that FFmpeg decodes
correctly is accepted, unless more than a quarter of a second of its audio is missing.
"""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby, islice
from typing import IO, Any

import av
import numpy as np

from roe._checks import Array
from roe.audio import containers
from roe.audio.waves import BLOCK_VALUES, Run, check_channels, check_length, check_rate, to_float
from roe.errors import AudioError

MAX_MISSING_SECONDS = 0.25
SLACK_SECONDS = 0.2  # codec delay and padding, which headers count and decoders drop
TRIAL_PACKETS = 100  # a track that gives no audio in this many packets counts as undecodable
STATED_LENGTH = {"aiff", "au", "tta", "wv"}  # FFmpeg's duration is the header's, not an estimate
GAPLESS = {"asf", "flac", "flv", "mpeg", "mpegts"}  # a jump in time means loss, not a pause
# The first frame type that holds comfort noise or nothing, which FFmpeg's decoders refuse.
AMR_PAUSES = {"amrnb": 8, "amrwb": 9}
SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told not to.
ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if av.__version__[:2] in ("17", "18") else {}
)


class Window:
    """A seekable file from its present position on, without its name and its outer tags."""

    def __init__(self, file: IO[bytes]) -> None:
        start = file.tell()
        stop = file.seek(0, io.SEEK_END)
        if start and stop <= start:
            raise AudioError("The file has been read or written to its end. Call seek(0) first.")
        self._file = file
        self._start, stop = containers.between_tags(file, start, stop)
        self.size = stop - self._start

    def read(self, count: int) -> bytes:
        """Return up to `count` bytes."""
        return self._file.read(max(0, min(count, self.size - self.tell())))

    def tell(self) -> int:
        """Return the position."""
        return self._file.tell() - self._start

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move, and return the position, or -1 as FFmpeg expects of a failure."""
        position = offset + (0, self.tell(), self.size)[whence]
        if position < 0:
            return -1
        self._file.seek(self._start + min(position, self.size))
        return position


def decode(file: Window, track: int | None, max_seconds: float) -> Iterator[Run]:
    """Yield each stretch that has one rate and layout, or raise with the cause."""
    track = _survey(file, track, max_seconds)
    with _open(file) as container:
        for (rate, *_), run in groupby(_frames(container, track, max_seconds), _shape):
            yield rate, _blocks(run)


def has_audio(source: IO[bytes]) -> bool:
    """Tell whether a seekable file has an audio track, without decoding it."""
    try:
        with _open(Window(source)) as container:
            streams = container.streams.audio
            return any(streams[i].codec_context.sample_rate for i in _with_decoder(container))
    except AudioError:
        return False


def _survey(file: Any, track: int | None, max_seconds: float) -> int:
    """Check the limits and the framing, and return the track to read.

    Headers can lie, and packets are cheap to read.
    """
    containers.refuse_misread_forms(file)
    with _open(file) as container:
        track = _choose_track(file, container, track)
        stream = container.streams.audio[track]
        demuxer = container.format.name.partition(",")[0]
        rate = check_rate(stream.codec_context.sample_rate)
        check_channels(stream.codec_context.layout.nb_channels)
        tick = float(stream.time_base or 0)
        seconds = 0.0
        end = 0
        for packet in _packets(container, stream):
            end = max(end, (packet.pos or 0) + packet.size)
            if 0 < (packet.duration or 0) < 2**31:  # a short Ogg file's last duration wraps around
                seconds += packet.duration * tick
                check_length(seconds - SLACK_SECONDS, max_seconds)
        stated = (stream.duration or 0) * tick or (container.duration or 0) / av.time_base
        stated_bytes = stated * (stream.codec_context.bit_rate or 0) / 8
        if demuxer in STATED_LENGTH and not containers.is_placeholder(stated_bytes):
            _check_whole(stated - seconds)
    containers.refuse_another_file(file, demuxer, end)
    _check_whole(containers.missing_seconds(file, demuxer, containers.Track(rate, seconds, stated)))
    return track


def _packets(container: av.container.InputContainer, stream: av.AudioStream) -> Iterator[Any]:
    pause = AMR_PAUSES.get(stream.codec_context.name)
    for packet in container.demux(stream):
        if packet.size and (pause is None or memoryview(packet)[0] >> 3 & 15 < pause):
            yield packet


def _frames(
    container: av.container.InputContainer, track: int, max_seconds: float
) -> Iterator[av.AudioFrame]:
    """Yield the frames that decode, and then refuse the file if too many did not."""
    stream = container.streams.audio[track]
    demuxer = container.format.name
    stream.codec_context.options = {"err_detect": "crccheck+explode"}
    stream.codec_context.thread_count = 1  # a forked child would wait for ever on its threads
    seconds = 0.0
    good_bytes = 0
    bad_bytes = 0
    trailing_bytes = 0
    lost_ticks = 0
    leads: list[float] = []  # how far the first and the latest timestamp run ahead of the audio
    for packet in chain(_packets(container, stream), [None]):
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            if packet is not None and bytes(packet)[:3] not in (b"ID3", b"TAG"):
                trailing_bytes += packet.size
                lost_ticks += packet.duration or 0
            continue
        if packet is not None:  # bad packets before a good packet are damage, not a trailing tag
            good_bytes += packet.size
            bad_bytes += trailing_bytes
            trailing_bytes = 0
        for frame in frames:
            check_channels(frame.layout.nb_channels)
            leads = [*leads[:1], (frame.time or 0) - seconds]
            seconds += frame.samples / check_rate(frame.sample_rate)
            check_length(seconds - SLACK_SECONDS, max_seconds)
            yield frame
    tick = float(stream.time_base or 0)
    if demuxer in GAPLESS and leads:
        _check_whole(leads[-1] - leads[0])
    if demuxer == "flac" and trailing_bytes:
        # A FLAC segment that was cut between two frames is valid, but states the full length.
        _check_whole((stream.duration or 0) * tick - seconds)
    _check_whole(max(lost_ticks * tick, seconds * bad_bytes / max(good_bytes, 1)))


def _check_whole(missing: float) -> None:
    if missing > MAX_MISSING_SECONDS:
        lacks = f"{missing:.2f} s" if math.isfinite(missing) else "an unknown part"
        raise AudioError(
            f"The file is cut off or corrupt: it lacks {lacks} of its audio. "
            "Copy or export it again."
        )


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
        raise AudioError(
            f"The file is cut off or corrupt ({error.strerror}). Copy or export it again."
        ) from error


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


def _with_decoder(container: av.container.InputContainer) -> list[int]:
    streams = container.streams.audio
    return [i for i, stream in enumerate(streams) if stream.codec_context is not None]


def _choose_track(file: Any, container: av.container.InputContainer, track: int | None) -> int:
    """Return the requested track, or else the only track that decodes."""
    tracks = _with_decoder(container)
    if not tracks:
        raise AudioError("The file has no audio track in a codec that FFmpeg can decode.")
    if track is None and len(tracks) > 1:
        position = file.tell()  # the container goes on reading from here
        tracks = [i for i in tracks if _decodes(file, i)] or tracks[:1]
        file.seek(position)
        if len(tracks) > 1:
            raise AudioError(
                f"The file has the audio tracks {tracks}, which may hold different people. Pick "
                f"one, as in track={tracks[0]}."
            )
    if track not in (None, *tracks):
        raise AudioError(f"There is no track={track} that FFmpeg can decode. There are {tracks}.")
    return tracks[0] if track is None else track


def _decodes(file: Any, track: int) -> bool:
    with _open(file) as container:
        stream = container.streams.audio[track]
        stream.codec_context.thread_count = 1
        for packet in islice(_packets(container, stream), TRIAL_PACKETS):
            with suppress(av.FFmpegError):
                if stream.decode(packet):
                    return True
    return False


def _shape(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _blocks(frames: Iterable[av.AudioFrame]) -> Iterator[Array]:
    """Gather frames of one shape into float32 blocks of shape (n, channels).

    NumPy converts them. PyAV's resampler leaves threads behind, on which a forked child hangs.
    """
    pending = []
    values = 0
    for frame in frames:
        dtype = SAMPLE_TYPES[frame.format.packed.name]
        shape = (frame.samples, -1)
        channels = frame.layout.nb_channels
        n_planes = channels if frame.format.is_planar else 1
        planes: Any = frame.planes[:n_planes]  # PyAV 17 may list extra planes
        count = frame.samples * channels // len(planes)
        pending.append(np.hstack([np.frombuffer(p, dtype, count).reshape(shape) for p in planes]))
        values += pending[-1].size
        if values >= BLOCK_VALUES:
            yield to_float(np.concatenate(pending))
            pending = []
            values = 0
    if values:
        yield to_float(np.concatenate(pending))
