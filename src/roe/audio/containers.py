"""Detecting truncated and joined files from their container's structure.

FFmpeg tolerates damage: given a file that is cut off, or an Ogg page that fails its checksum,
it returns what it can and reports nothing. These checks read the sizes and checksums of the common
containers. Each returns the seconds that are missing, or infinity if it cannot tell how many.
"""

from __future__ import annotations

import math
import re
import struct
import zlib
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from roe.errors import AudioError

_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_MP3_COUNT = re.compile(rb"(?:(?:Xing|Info)\0{3}[\1\3\5\7\11\13\15\17]|VBRI.{10})(.{4})", re.DOTALL)
_EBML_SHORT_NAMES = {0xA0, 0xA3, 0xA7, 0xAB, 0xBF, 0xE7, 0xEC, 0x5854}  # in or between clusters
_FEW_BYTES = 4  # a faulty copy may lose this many from the last frame
_EBML_SEGMENT = 0x18538067
_EBML_CLUSTER = 0x1F43B675
# The signatures of formats in which FFmpeg reads only the first of several concatenated files.
_STARTS = {
    "aiff": rb"FORM.{4}AIF",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "flv": rb"FLV\x01",
    "tta": rb"TTA1[\x01\x02]\0",
    "voc": rb"Creative Voice File",
    "w64": rb"riff\x2e\x91\xcf\x11",
    "wav": rb"(RIFF|RF64).{4}WAVE",
}
_MISREAD = {
    rb"RIFX": "big-endian WAV (RIFX). Convert it: sox in.wav -L out.wav",
    rb"RIFF.{4}WAVEfmt .{4}\x40\0": "G.721 ADPCM. Convert it with sndfile-convert.",
    rb"NIST_1A.*[ua]-?law,embedded-shorten": "µ-law SPHERE compressed with shorten. Convert it "
    "with LDC's sph2pipe: sph2pipe -p -f wav in.sph out.wav",
}


class Track(NamedTuple):
    """An audio track's sample rate, the seconds in its packets, and its stated duration."""

    rate: float
    held: float
    stated: float


def missing_seconds(file: Any, demuxer: str, track: Track) -> float:
    """Return how much is missing from a file that FFmpeg reads with this demuxer."""
    check = _CHECKS.get(demuxer)
    return check(file, track) if check else 0.0


def refuse_another_file(file: Any, demuxer: str, end: int) -> None:
    """Refuse a file in which a second file starts after `end`, the end of the last packet."""
    if demuxer in _STARTS:
        _refuse_joined(_read(file, max(end, 1), 2**20), _STARTS[demuxer])


def refuse_misread_forms(file: Any) -> None:
    """Refuse the formats that FFmpeg decodes to noise, or not at all."""
    head = _read(file, 0, 1024)
    for pattern, form in _MISREAD.items():
        if re.match(pattern, head, re.DOTALL):
            raise AudioError(f"FFmpeg cannot read this file right: it is {form}")


def between_tags(file: IO[bytes], start: int, stop: int) -> tuple[int, int]:
    """Return the span between ID3 and APE tags, whose pictures FFmpeg can mistake for audio."""
    while len(head := _read(file, start, 10)) == 10 and head[:3] == b"ID3":
        length = sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
        if start + length + 20 >= stop:
            break
        start += 10 + length + 10 * bool(head[5] & 16)
    for end in (stop, stop - 128):  # an ID3v1 tag may follow
        if end - 32 > start and (foot := _read(file, end - 32, 32))[:8] == b"APETAGEX":
            length, flags = struct.unpack("<12xI4xI8x", foot)
            return start, max(start, end - length - 32 * (flags >> 31))
    return start, stop


def is_placeholder(length: float) -> bool:
    """Tell whether a length in bytes is a placeholder, as written when streaming to a pipe."""
    return 0x7EFFFF00 <= length <= 0x80000100 or 0xFFFFFF00 <= length <= 2**32


def _read(file: Any, position: int, count: int) -> bytes:
    file.seek(position)
    return bytes(file.read(count))


def _wav(file: Any, track: Track) -> float:
    form = _read(file, 0, 4)
    position = 12
    while len(head := _read(file, position, 8)) == 8 and head[:4] != b"data":
        length = int.from_bytes(head[4:], "little")
        position += 8 + length + length % 2
    length = int.from_bytes(head[4:] if form == b"RIFF" else _read(file, 28, 8), "little")
    present: int = file.size - position - 8
    if not length or not track.held or is_placeholder(length):
        return 0.0
    beyond = (present - length) * track.held / min(length, present)
    rest = _read(file, position + 8 + length, 4096)
    if beyond > 0.25 and any(rest) and not re.match(rb"\0{0,8}[\w ]{3}", rest):
        raise AudioError(
            f"The file is {beyond:.2f} s longer than its header says, as if the recorder had been "
            "stopped by force. Repair it with: ffmpeg -ignore_length 1 -i in.wav out.wav"
        )
    return -beyond


def _w64(file: Any, track: Track) -> float:
    return _missing_bytes(file, _number(file, 16, 8), track)


def _avi(file: Any, track: Track) -> float:
    size = _number(file, 4, 4)
    return 0.0 if is_placeholder(size) else _missing_bytes(file, 8 + size, track)


def _caf(file: Any, track: Track) -> float:
    position = 8
    while position < file.size and len(head := _read(file, position, 12)) == 12:
        _refuse_joined(head, rb"^caff")
        length = int.from_bytes(head[4:], "big", signed=True)
        if length < 0:  # runs to the end of the file
            return 0.0
        position += 12 + length
        if position > file.size and head[:4] == b"data":
            return _missing_bytes(file, position, track)
    return 0.0


def _adts(file: Any, track: Track) -> float:
    """Only the frames state lengths, so truncation is detectable but the amount lost is not."""
    position = 0
    while len(head := _read(file, position, 6)) == 6 and head[0] == 0xFF:
        position += max(7, int.from_bytes(head[3:], "big") >> 5 & 0x1FFF)
    return math.inf if position > file.size + _FEW_BYTES else 0.0


def _missing_bytes(file: Any, stated: int, track: Track) -> float:
    """Return the seconds that a file lacks, given the size that it states."""
    is_open_ended = stated >= 2**62
    return 0.0 if is_open_ended else float(track.held * (stated - file.size) / file.size)


def _refuse_joined(following: bytes, signature: bytes) -> None:
    if re.search(signature, following, re.DOTALL):
        raise AudioError(
            "This is several whole files, one after another, of which only the first would be "
            "read. Join their samples instead: load each with roe.load_audio, and pass "
            "np.concatenate(waves) with sample_rate=16000."
        )


def _number(file: Any, position: int, size: int) -> int:
    return int.from_bytes(_read(file, position, size), "little")


def _sphere(file: Any, track: Track) -> float:
    count = re.search(rb"sample_count -\w+ (\d{1,18})", _read(file, 0, 1024))
    return int(count[1]) / track.rate - track.held if count else 0.0


def _mp3(file: Any, track: Track) -> float:
    count = _MP3_COUNT.search(_read(file, 0, 64))
    # Some encoders count the frame that holds this number, so one is taken off.
    frames = int.from_bytes(count[1], "big") - 1 if count else 0
    return frames * (1152 if track.rate >= 32_000 else 576) / track.rate - track.held


def _mp4(file: Any, track: Track) -> float:
    position = 0
    name = b""
    fragmented = False
    while len(head := _read(file, position, 16)) >= 8 and head[4:8].isalnum():
        length = int.from_bytes(head[:4], "big")
        name = head[4:8]
        length = int.from_bytes(head[8:], "big") if length == 1 else length
        if length < 8:  # runs to the end of the file
            return 0.0
        if position and not fragmented:
            _refuse_joined(name, rb"ftyp")
        position += length
        fragmented = fragmented or name == b"moof"
        if position > file.size and name in (b"mdat", b"moof", b"moov"):
            return math.inf if fragmented else track.stated - track.held
    return math.inf if name == b"moof" else 0.0


def _ogg(file: Any, track: Track) -> float:
    """FFmpeg drops a damaged page whole. Only the page marked last tells the true length."""
    if _ogg_is_whole(file):
        return 0.0
    tail = _read(file, max(0, file.size - 2**16), 2**16)
    last = re.findall(rb"OggS\0[\4\5](.{8})", tail, re.DOTALL)
    return int.from_bytes(last[-1], "little") / track.rate - track.held if last else math.inf


def _ogg_is_whole(file: Any) -> bool:
    position = 0
    expected = dict[int, int]()
    ended = False
    while len(head := _read(file, position, 27)) == 27 and head[:4] == b"OggS":
        lacing = file.read(head[26])
        page = head[:22] + bytes(4) + head[26:] + lacing + file.read(sum(lacing))
        stream, number, checksum = struct.unpack("<III", head[14:26])
        follows_a_gap = not head[5] & 2 and number > expected.get(stream, number) > 2
        if checksum != _ogg_checksum(page) or follows_a_gap:
            return False
        expected[stream] = number + 1
        ended = bool(head[5] & 4)
        position += len(page)
    # Messaging apps omit the end-of-stream mark, and taggers append data after the marked page.
    return position in (0, file.size) or (ended and b"OggS" not in _read(file, position, 2**20))


def _ogg_checksum(page: bytes) -> int:
    """Return Ogg's CRC, which is zlib's with the bits in the other order and no inversions."""
    mirrored = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int(f"{mirrored:032b}"[::-1], 2)


def _webm(file: Any, track: Track) -> float:
    """Matroska too. A browser states no duration, and leaves its segment and clusters open."""
    position = 0
    end = file.size
    missing = (track.stated or math.inf) - track.held
    while position < end:
        if len(head := _read(file, position, 12)) < 2:
            return missing
        head = head.ljust(12, b"\x80")
        name_bytes = 9 - head[0].bit_length()
        length_bytes = 9 - head[name_bytes].bit_length()
        name = int.from_bytes(head[:name_bytes], "big")
        if length_bytes > 8 or (name_bytes != 4 and name not in _EBML_SHORT_NAMES):
            return missing
        unknown = (1 << 7 * length_bytes) - 1
        length = int.from_bytes(head[name_bytes : name_bytes + length_bytes], "big") & unknown
        position += name_bytes + length_bytes
        if position + (0 if length == unknown else length) > file.size:
            return missing
        if name == _EBML_SEGMENT and length not in (0, unknown):
            end = position + length
        if name not in (_EBML_SEGMENT, _EBML_CLUSTER) and length != unknown:
            position += length
    return 0.0


_CHECKS: dict[str, Callable[[Any, Track], float]] = {
    "aac": _adts,
    "avi": _avi,
    "caf": _caf,
    "matroska": _webm,
    "mov": _mp4,
    "mp3": _mp3,
    "nistsphere": _sphere,
    "ogg": _ogg,
    "w64": _w64,
    "wav": _wav,
}
