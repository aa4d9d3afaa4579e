"""Classifying an input as a file, samples, samples with their rate, or a collection of those."""

from __future__ import annotations

import array
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import IO, Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import PathLike, described, shortened, whole
from roe.audio.waveform import origin_of
from roe.audio.waves import SAMPLE_RATE, check_rate
from roe.errors import AudioError

Recording: TypeAlias = PathLike | IO[bytes] | bytes | ArrayLike | Mapping[str, Any]

# The keys of Hugging Face's datasets, and of pyannote.
MAPPINGS = (("array", "sampling_rate"), ("waveform", "sample_rate"))
ACCEPTED = (
    "A recording is a path, a binary file, a file's bytes, an array of samples, a pair of samples "
    "and their rate, torchcodec's AudioDecoder, or a mapping with the keys array and "
    "sampling_rate, bytes and path, or waveform and sample_rate. embed also takes any iterable of "
    "those."
)


@dataclass(frozen=True)
class File:
    """A path, an open binary file, or the bytes of a file."""

    content: Any

    @property
    def is_path(self) -> bool:
        """Whether the file is only named, and not yet open."""
        return isinstance(self.content, str | os.PathLike)

    @property
    def name(self) -> str | None:
        """The file's name for a message, if it has one."""
        name = self.content if self.is_path else getattr(self.content, "name", None)
        return shortened(os.fsdecode(name)) if isinstance(name, str | os.PathLike) else None


@dataclass(frozen=True)
class Samples:
    """Samples in memory, with their rate and the channel to read, where the input gave them."""

    values: Any
    rate: float | None
    channel: int | None = None
    name = None

    def chosen(self, channel: int | None) -> int | None:
        """Return the channel to read, given the one that the caller asks for."""
        if None not in (channel, self.channel) and channel != self.channel:
            raise AudioError(
                f"This recording names its channel {self.channel}, so leave channel={channel} out."
            )
        return self.channel if channel is None else channel

    def known_rate(self) -> float:
        """Return the rate, which is never guessed."""
        if self.rate is None:
            raise AudioError(
                "The sample rate of these samples is unknown. It is never guessed, because at a "
                "wrong rate all voices sound alike. Pass sample_rate=..., or the file itself. To "
                "embed 16 kHz samples exactly as they are, call embed with preprocess=False."
            )
        return self.rate


Source: TypeAlias = File | Samples


def as_source(given: Any, sample_rate: float | None = None) -> Source:
    """Return one recording. `sample_rate` must agree with the recording's own rate, if any."""
    source = _classify(given)
    if source is None:
        raise _refusal(given)
    if sample_rate is None:
        return source
    if isinstance(source, File):
        raise AudioError(
            "A file states its own sample rate, so leave sample_rate out. If these are raw bytes "
            "of 16-bit mono PCM, pass np.frombuffer(data, np.int16). Any other raw format, such as "
            "µ-law, must be decoded first."
        )
    if source.rate not in (None, check_rate(sample_rate)):
        how = "roe has already resampled it" if origin_of(source.values) else "it says so itself"
        raise AudioError(
            f"This recording is at {source.rate:g} Hz, because {how}, and not at {sample_rate} Hz. "
            "Leave sample_rate out."
        )
    return replace(source, rate=check_rate(sample_rate))


def as_sources(
    given: Any, sample_rate: float | None, *, rows_are_recordings: bool = False
) -> tuple[Iterator[Source], bool]:
    """Return an iterator of recordings, and whether the input was a single recording.

    A collection is read lazily, and `sample_rate` applies to its items that have no rate.
    """
    source = _classify(given)
    is_batch = rows_are_recordings and getattr(given, "ndim", 1) > 1
    if source is not None and not is_batch:
        return iter([as_source(source, sample_rate)]), True
    is_collection = isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0
    if not is_collection or isinstance(given, Mapping) or hasattr(given, "columns"):
        raise _refusal(given)
    return (_with_default_rate(as_source(item), sample_rate) for item in given), False


def is_file(given: object) -> bool:
    """Tell whether this is a path, bytes or an open file."""
    if isinstance(given, memoryview):
        return given.format in "Bc"
    return isinstance(given, str | os.PathLike | bytes | bytearray) or hasattr(given, "read")


def _classify(given: Any) -> Source | None:
    """Return a single recording as a `File` or as `Samples`, and None for anything else."""
    if isinstance(given, File | Samples):
        return given
    if isinstance(given, np.ndarray) and given.ndim == 0:  # as a name comes back from an .npz file
        given = given.item()
    if is_file(given):
        return File(given)
    if hasattr(given, "get_all_samples"):
        return _decoded(given)
    source: Source | None = None
    if hasattr(given, "keys") and not hasattr(given, "columns"):  # a mapping, or a frame's row
        source = _from_mapping(given)
    elif isinstance(given, list | tuple) and len(given) == 2:
        source = _with_rate(*given) or _with_rate(*given[::-1])
    if source is None and _are_samples(given):
        return Samples(given, SAMPLE_RATE if origin_of(given) else None)
    return source


def _decoded(decoder: Any) -> Source:
    """Return the samples of torchcodec's AudioDecoder, which Hugging Face's datasets give."""
    try:
        samples = decoder.get_all_samples()
    except RuntimeError as error:
        raise AudioError(f"The AudioDecoder cannot read it: {described(error)}") from error
    return as_source(samples.data, samples.sample_rate)


def _from_mapping(given: Any) -> Source | None:
    for values, rate in MAPPINGS:
        if values in given and rate in given and (source := _with_rate(given[values], given[rate])):
            return replace(source, channel=_channel_in(given))
    if "bytes" in given and "path" in given:  # Hugging Face's, before it is decoded
        content = given["path"] if given["bytes"] is None else given["bytes"]
        return File(content) if is_file(content) else None
    return None


def _channel_in(given: Any) -> int | None:
    """Return the channel that a mapping names as pyannote does, counted from 0."""
    channel = _unwrapped(given["channel"]) if "channel" in given else None
    return None if channel in (None, "downmix") else whole(channel, "The recording's channel", 0)


def _with_rate(values: Any, rate: Any) -> Samples | None:
    if not _is_number(rate) or not _are_samples(values):
        return None
    return cast(Samples, as_source(values, _unwrapped(rate)))


def _are_samples(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return bool(given) and all(map(_is_number, given[:2]))
    if hasattr(given, "detach") or isinstance(given, array.array | memoryview):
        return True
    is_array = hasattr(given, "__array__") and not hasattr(given, "columns")
    return is_array and not _is_number(given) and np.asarray(given).dtype.kind in "biufc"


def _is_number(value: object) -> bool:
    return isinstance(_unwrapped(value), numbers.Number)


def _unwrapped(value: Any) -> Any:
    """Return the scalar in a 0-d array, which is how an .npz file or torch gives a number."""
    return value.item() if getattr(value, "ndim", None) == 0 and hasattr(value, "item") else value


def _with_default_rate(source: Source, sample_rate: float | None) -> Source:
    is_bare = isinstance(source, Samples) and source.rate is None
    return as_source(source, sample_rate) if is_bare else source


def _refusal(given: object) -> AudioError:
    kind = type(given)
    name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")
    return AudioError(f"A {name} is not a recording. {ACCEPTED}")
