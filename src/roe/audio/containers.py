"""Checks that a file's own framing is whole.

FFmpeg is built to play on: given a file that is cut off, or an Ogg page that fails its checksum,
it returns what it can and reports nothing. These checks read the sizes and checksums that the
containers carry. Each takes the file and its size, and returns what is wrong, or None.
"""

import re
import struct
import zlib
from collections.abc import Callable
from typing import IO, Literal

File = IO[bytes]

CUT_OFF = "cut off: it holds less than its own framing declares"

_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MP3_COUNT = re.compile(rb"(?:(?:Xing|Info)\0{3}[\1\3\5\7\11\13\15\17]|VBRI.{10})(.{4})", re.DOTALL)
_EBML_SHORT_NAMES = {0xA0, 0xA3, 0xA7, 0xAB, 0xBF, 0xE7, 0xEC, 0x5854}  # in or between clusters
_EBML_SEGMENT, _EBML_CLUSTER = 0x18538067, 0x1F43B675


def find_damage(file: File, size: int, demuxer: str) -> str | None:
    """Return how a file that FFmpeg reads with this demuxer is damaged, if it is."""
    check = _CHECKS.get(demuxer.partition(",")[0])
    return check(file, size) if check else None


def mp3_frames(file: File) -> int:
    """Return the count of frames that an MP3's first frame states, or 0 if it states none."""
    head, start = _read(file, 0, 10), 0
    if head[:3] == b"ID3":
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
    found = _MP3_COUNT.search(_read(file, start, 64))
    return int.from_bytes(found[1], "big") if found else 0


def _read(file: File, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def _is_placeholder(length: int) -> bool:
    """Tell whether a 32-bit length is one that a program streaming to a pipe leaves behind."""
    return 0x7F000000 <= length <= 0x80000100 or length >= 0xFFFFFF00


def _declared(start: int, length: int, size: int) -> str | None:
    return CUT_OFF if start + length > size and not _is_placeholder(length) else None


def _chunks(file: File, size: int) -> str | None:
    """WAV, RF64 and AIFF: four-letter chunks, one of which holds the samples."""
    form, position = _read(file, 0, 4), 12
    order: Literal["big", "little"] = "big" if form in (b"FORM", b"RIFX") else "little"
    while len(head := _read(file, position, 8)) == 8:
        length = int.from_bytes(head[4:], order)
        if head[:4] in (b"data", b"SSND"):
            if form in (b"RF64", b"BW64"):
                length = int.from_bytes(_read(file, 28, 8), "little")
            return _declared(position + 8, length, size) or _stale(file, position + 8, length)
        position += 8 + length + length % 2
    return None


def _stale(file: File, start: int, length: int) -> str | None:
    """Notice samples after the declared end, which a recorder that was killed leaves behind."""
    rest = _read(file, start + length, 4096)
    if length and len(rest) == 4096 and any(rest) and not re.match(rb"\0{0,8}[\w ]{3}", rest):
        return "longer than its header says, as if the recorder had been stopped by force"
    return None


def _wave64(file: File, size: int) -> str | None:
    length = int.from_bytes(_read(file, 16, 8), "little")
    return CUT_OFF if size < length < 2**62 else None


def _caf(file: File, size: int) -> str | None:
    position = 8
    while len(head := _read(file, position, 12)) == 12:
        length = int.from_bytes(head[4:], "big", signed=True)
        if length < 0:  # runs to the end of the file
            return None
        position += 12 + length
        if position > size:
            return CUT_OFF
    return None


def _au(file: File, size: int) -> str | None:
    start, length = struct.unpack(">II", _read(file, 4, 8))
    return _declared(start, length, size)


def _sphere(file: File, size: int) -> str | None:
    head = _read(file, 0, 1024)
    fields = dict(re.findall(rb"(sample_count|sample_n_bytes|channel_count) -\w+ (\d{1,18})", head))
    if len(fields) < 3 or b"shorten" in head:
        return None
    count, width, channels = map(int, fields.values())
    return _declared(len(head), count * width * channels, size)


def _boxes(file: File, size: int) -> str | None:
    """MP4 and its kin, fragmented or not."""
    position, name = 0, b""
    while len(head := _read(file, position, 16)) >= 8 and head[4:8].isalnum():
        length, name = int.from_bytes(head[:4], "big"), head[4:8]
        length = int.from_bytes(head[8:], "big") if length == 1 else length
        if length < 8:  # runs to the end of the file
            return None
        position += length
        if position > size and name in (b"mdat", b"moof", b"moov"):
            return CUT_OFF
        position = min(position, size)
    return CUT_OFF if name == b"moof" else None


def _ogg(file: File, size: int) -> str | None:
    position, expected, ended = 0, dict[int, int](), False
    while len(head := _read(file, position, 27)) == 27 and head[:4] == b"OggS":
        lacing = file.read(head[26])
        body = file.read(sum(lacing))
        if len(lacing) + len(body) < head[26] + sum(lacing):
            return CUT_OFF
        stream, number, checksum = struct.unpack("<III", head[14:26])
        if checksum != _ogg_checksum(head[:22] + bytes(4) + head[26:] + lacing + body):
            return f"corrupt: the page at byte {position} fails its checksum"
        if not head[5] & 2 and number > expected.get(stream, number) > 2:
            return f"corrupt: a page is missing before byte {position}"
        expected[stream], ended = number + 1, bool(head[5] & 4)
        position += len(head) + len(lacing) + len(body)
    # Messengers write whole files with no end-of-stream mark, and taggers append to marked ones.
    if position in (0, size) or (ended and b"OggS" not in _read(file, position, 2**20)):
        return None
    return CUT_OFF if len(head) < 27 else f"corrupt: no page starts at byte {position}"


def _ogg_checksum(page: bytes) -> int:
    """Return Ogg's CRC, which is zlib's with the bits in the other order and no inversions."""
    mirrored = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int(f"{mirrored:032b}"[::-1], 2)


def _ebml(file: File, size: int) -> str | None:
    """Matroska and WebM. A browser leaves the sizes of its segment and clusters open."""
    position, end = 0, size
    while position < end:
        if len(head := _read(file, position, 12)) < 2:
            return CUT_OFF
        head = head.ljust(12, b"\x80")
        name_bytes = 9 - head[0].bit_length()
        length_bytes = 9 - head[name_bytes].bit_length()
        name = int.from_bytes(head[:name_bytes], "big")
        if length_bytes > 8 or (name_bytes != 4 and name not in _EBML_SHORT_NAMES):
            return f"corrupt: no element starts at byte {position}"
        unknown = (1 << 7 * length_bytes) - 1
        length = int.from_bytes(head[name_bytes : name_bytes + length_bytes], "big") & unknown
        position += name_bytes + length_bytes
        if position + (0 if length == unknown else length) > size:
            return CUT_OFF
        if name == _EBML_SEGMENT and length not in (0, unknown):
            end = position + length
        if name not in (_EBML_SEGMENT, _EBML_CLUSTER) and length != unknown:
            position += length
    return None


def _riff(file: File, size: int) -> str | None:
    return _declared(8, int.from_bytes(_read(file, 4, 4), "little"), size)


def _asf(file: File, size: int) -> str | None:
    head = _read(file, 0, 2**16)
    at = head.find(_ASF_PROPERTIES)
    broadcast = at < 0 or head[at + 88 : at + 89] in (b"\1", b"\3")
    return (
        None if broadcast else _declared(0, int.from_bytes(head[at + 40 : at + 48], "little"), size)
    )


def _flv(file: File, size: int) -> str | None:
    position = 13
    while position < size:
        position += 15 + int.from_bytes(_read(file, position + 1, 3), "big")
    return None if position == size else CUT_OFF


def _transport_stream(file: File, size: int) -> str | None:
    return CUT_OFF if all(size % packet for packet in (188, 192, 204)) else None


_CHECKS: dict[str, Callable[[File, int], str | None]] = {
    "aiff": _chunks,
    "asf": _asf,
    "au": _au,
    "avi": _riff,
    "caf": _caf,
    "flv": _flv,
    "matroska": _ebml,
    "mov": _boxes,
    "mpegts": _transport_stream,
    "nistsphere": _sphere,
    "ogg": _ogg,
    "w64": _wave64,
    "wav": _chunks,
}
