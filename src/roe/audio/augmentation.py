"""Random channels, for training a fitted map to ignore the channel.

Half of the draws are a chain of effects. The other half are the telephone band or a codec, some of
them after such a chain. Without the second half, telephone voices stay much more alike.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import av
import numpy as np
import soxr
from numpy.typing import ArrayLike

from roe._checks import Array
from roe.audio.degrade import add_noise, generator_for, reverberate, telephone, thread_safe
from roe.audio.loading import load_audio
from roe.audio.waveform import derived_from
from roe.audio.waves import SAMPLE_RATE, as_wave
from roe.errors import AudioError

PEAK = 0.5  # well within full scale, beyond which a codec clips
Random: TypeAlias = np.random.Generator

TRANSMITTED_SHARE = 0.5
CHAIN_BEFORE_TRANSMISSION = 0.4
MAX_DELAY = 1024  # samples in the longest frame of a codec


class Codec(NamedTuple):
    """FFmpeg's encoder, a container that records its delay, and some usual rates in kbit/s."""

    encoder: str
    container: str
    bit_rates: tuple[int, ...]


OPUS = Codec("libopus", "ogg", (6, 8, 12, 16, 24))
MP3 = Codec("libmp3lame", "matroska", (8, 16, 24, 32))
AAC = Codec("aac", "mp4", (10, 16, 24, 32))


@thread_safe
def random_channel(wave: ArrayLike, seed: int = 0) -> Array:
    """Degrade a waveform by a random room, noise, microphone, line or codec.

    Parameters
    ----------
    wave : array_like of shape (n,)
        Samples at 16 kHz.
    seed : int
        The channel depends on the seed and the waveform, so each recording gets its own channel.

    Returns
    -------
    ndarray of shape (n,)
    """
    samples = as_wave(wave)
    length = len(samples)
    if not samples.any():
        raise AudioError("The waveform is silent, so there is nothing to degrade.")
    rng = generator_for(samples, seed)
    is_transmitted = rng.random() < TRANSMITTED_SHARE
    if not is_transmitted or rng.random() < CHAIN_BEFORE_TRANSMISSION:
        samples = _chain(samples, rng)
    if is_transmitted:
        samples = _transmit(samples, rng)
    samples = np.pad(samples[:length], (0, max(0, length - len(samples))))
    return derived_from(wave, samples.astype(np.float32))


def _chain(samples: Array, rng: Random) -> Array:
    effects: list[Callable[[Array, Random], Array]] = []
    while not effects:
        effects = [effect for effect, chance in _CHANCES.items() if rng.random() < chance]
    for effect in effects:
        samples = effect(samples, rng)
    return samples


def _transmit(samples: Array, rng: Random) -> Array:
    codec = (None, OPUS, MP3, AAC)[rng.integers(4)]
    # A line has its own loss, and a codec's frames start anywhere.
    delay = int(rng.integers(MAX_DELAY))
    sent = np.pad(samples, (delay, 0)) * 10 ** (rng.uniform(-6, 0) / 20)
    if codec is None:
        return telephone(sent)[delay:]
    return round_trip(sent, codec, int(rng.choice(codec.bit_rates)))[delay:]


def _room(samples: Array, rng: Random) -> Array:
    return reverberate(samples, rt60=rng.uniform(0.15, 0.8), seed=int(rng.integers(2**32)))


def _coloured_noise(samples: Array, rng: Random) -> Array:
    slope = rng.uniform(0, 2)  # of the power spectrum: 0 is white, 1 is pink and 2 is brown
    white = rng.standard_normal(len(samples))
    noise = _filtered(white, lambda hertz: np.maximum(hertz, 50) ** (-slope / 2))
    return add_noise(samples, rng.uniform(5, 30), noise=noise)


def _equaliser(samples: Array, rng: Random) -> Array:
    bands = np.geomspace(100, SAMPLE_RATE / 2, 8)
    decibels = rng.uniform(-12, 12, len(bands))
    return _filtered(samples, lambda hertz: 10 ** (np.interp(hertz, bands, decibels) / 20))


def _high_pass(samples: Array, rng: Random) -> Array:
    from scipy.signal import butter, sosfilt

    sections = butter(4, rng.uniform(100, 600), "highpass", fs=SAMPLE_RATE, output="sos")
    return np.asarray(sosfilt(sections, samples))


def _clipping(samples: Array, rng: Random) -> Array:
    limit = rng.uniform(0.1, 0.5) * np.abs(samples).max()
    return np.asarray(np.clip(samples, -limit, limit))


def _lower_rate(samples: Array, rng: Random) -> Array:
    rate = 1000 * int(rng.integers(6, 13))
    return np.asarray(soxr.resample(soxr.resample(samples, SAMPLE_RATE, rate), rate, SAMPLE_RATE))


def _filtered(samples: Array, gain: Callable[[Array], Array]) -> Array:
    """Multiply the spectrum by a function of the frequency in Hz."""
    from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

    size = next_fast_len(len(samples), real=True)
    spectrum = rfft(samples, size) * gain(rfftfreq(size, 1 / SAMPLE_RATE))
    return np.asarray(irfft(spectrum, size)[: len(samples)])


_CHANCES = {
    _room: 0.35,
    _coloured_noise: 0.5,
    _equaliser: 0.5,
    _high_pass: 0.35,
    _clipping: 0.15,
    _lower_rate: 0.45,
}


def round_trip(samples: Array, codec: Codec, bit_rate: int) -> Array:
    """Return 16 kHz samples as they sound after a codec at `bit_rate` kbit/s."""
    gain = PEAK / np.abs(samples).max()
    frame = av.AudioFrame.from_ndarray((gain * samples).astype(np.float32)[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    frame.pts = 0
    file = io.BytesIO()
    with av.open(file, "w", codec.container) as output:
        stream = output.add_stream(codec.encoder, rate=SAMPLE_RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.bit_rate = 1000 * bit_rate
        stream.codec_context.thread_count = 1
        output.mux([*stream.encode(frame), *stream.encode(None)])
    decoded = load_audio(file.getvalue(), max_seconds=len(samples) / SAMPLE_RATE + 1)
    return np.asarray(decoded / gain)
