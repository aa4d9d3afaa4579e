"""Samples that remember that they are mono at 16 kHz, and whether they were preprocessed.

A bare array does not say its sample rate, and an encoder that is given the wrong rate finds all
voices alike. So roe's own functions return a `Waveform`, which an encoder can take as it is.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from roe._checks import Array
from roe.errors import AudioError


@dataclass(frozen=True)
class Origin:
    """The history of samples at 16 kHz, which decides how an encoder treats them.

    Attributes
    ----------
    is_ready : bool
        Whether an encoder takes the samples without preprocessing them.
    may_be_short : bool
        Whether the caller has turned preprocessing off, and with it the minimum length.
    sides : tuple of int
        The channels that were mixed although each carries different speech.
    is_interleaved : bool
        Whether the samples were given as mono, but look like two interleaved channels.
    """

    is_ready: bool = False
    may_be_short: bool = False
    sides: tuple[int, ...] = ()
    is_interleaved: bool = False


LOADED = Origin()
READY = Origin(is_ready=True)
UNPROCESSED = Origin(is_ready=True, may_be_short=True)


class Waveform(np.ndarray[Any, Any]):
    """A NumPy array of mono samples that knows its rate, from `roe.load_audio` or `preprocess`.

    It needs no ``sample_rate``. Nor does a slice of it, a copy, the result of arithmetic on it, or
    what the functions of `roe.audio` make of it. Anything else, such as ``wave[::2]`` or
    ``np.zeros_like(wave)``, may hold other samples or have another rate, and is bare samples again.
    """

    origin: Origin | None = None

    def __array_finalize__(self, source: Any) -> None:
        is_same_view = not self.flags.owndata and _layout(source) == _layout(self)
        self.origin = origin_of(source) if is_same_view else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.ndim == 0:  # such as wave.max(), which should be a number
            return array[()]
        is_arithmetic = context is not None and array.shape == self.shape
        return with_origin(array, self.origin if is_arithmetic else None)

    def copy(self, *args: Any, **options: Any) -> Any:  # noqa: D102
        return with_origin(np.asarray(self).copy(*args, **options), self.origin)

    def astype(self, *args: Any, **options: Any) -> Any:  # noqa: D102
        return with_origin(np.asarray(self).astype(*args, **options), self.origin)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        last = index[-1] if isinstance(index, tuple) and index else index
        if isinstance(last, slice) and last.step in (None, 1) and part.ndim == 1:
            part.origin = self.origin
        return part

    def __reduce__(self) -> tuple[Any, ...]:
        return with_origin, (np.asarray(self), self.origin)


def origin_of(samples: object) -> Origin | None:
    """Return the `Origin` of a `Waveform`, or None for bare samples."""
    return samples.origin if isinstance(samples, Waveform) else None


def with_origin(samples: Array, origin: Origin | None) -> Array:
    """Return a view of samples that carries an origin."""
    if origin is None:
        return np.asarray(samples)
    wave = samples.view(Waveform)
    wave.origin = origin
    return wave


def derived_from(source: object, samples: Array) -> Array:
    """Give `samples` the origin of `source`, from which they were made at the same rate."""
    return with_origin(samples, origin_of(source))


def check_one_voice(origin: Origin | None) -> None:
    """Refuse a mix of the sides of a call, and stereo that was taken for mono."""
    if origin is None:
        return
    if origin.sides:
        raise AudioError(
            f"Channels {list(origin.sides)} carry different speech, as the sides of a call do. "
            "Mixed, they would match each of the speakers. Pick one where the recording is "
            f"read, as in channel={origin.sides[0]}. If they are rows of a batch of recordings, "
            "pass list(batch) to embed."
        )
    if origin.is_interleaved:
        raise AudioError(
            "These samples look like two interleaved channels, as pydub and np.frombuffer give "
            "them. As one channel they would play at half speed, where all voices sound alike. "
            "Pass np.asarray(samples).reshape(-1, 2). If they are mono that was upsampled by "
            "repeating each sample, pass samples[::2] at half the rate."
        )


def _layout(samples: Any) -> tuple[object, object]:
    return getattr(samples, "shape", None), getattr(samples, "strides", None)
