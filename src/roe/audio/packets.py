"""Checks on a stream's packets, which are cheap to read without decoding."""

from collections.abc import Iterator
from typing import Any

import av

from roe.errors import AudioError

# Streams of bare frames have no framing but the frames' own sizes. The value is how many leading
# bytes of a frame fix its size.
BARE_FRAMES = {"mp3": 3, "ac3": 0, "eac3": 0, "dts": 0}
# Only these flag a packet as corrupt for damage; PCM readers also flag a short last read.
FLAGS_DAMAGE = {"flv", "mpeg", "mpegts"}
# The first frame type that holds comfort noise or nothing, which FFmpeg's decoders refuse.
AMR_PAUSES = {"amrnb": 8, "amrwb": 9}


def damaged(how: str) -> AudioError:
    """Return the error for a file that is not whole."""
    return AudioError(f"The file is {how}. Copy or export it again.")


def audio_packets(container: av.container.InputContainer, stream: av.AudioStream) -> Iterator[Any]:
    """Yield the packets that hold sound, and raise at any sign that some are missing."""
    demuxer, pause = container.format.name, AMR_PAUSES.get(stream.codec_context.name)
    sizes: dict[bytes, int] = {}
    junk = short = False
    for packet in container.demux(stream):
        if not packet.size:
            continue
        if junk or (packet.is_corrupt and demuxer in FLAGS_DAMAGE):
            raise damaged("corrupt or cut off: a stretch of it is not audio")
        head = bytes(memoryview(packet)[:3])
        if demuxer == "mp3" and head < b"\xff\xe0":
            junk = head not in (b"ID3", b"TAG")  # harmless at the very end, as padding
        elif pause is None or head[0] >> 3 & 15 < pause:
            if demuxer in BARE_FRAMES:
                short = packet.size + 2 < sizes.setdefault(
                    head[: BARE_FRAMES[demuxer]], packet.size
                )
            yield packet
    if short:
        raise damaged("cut off in the middle of a frame")
