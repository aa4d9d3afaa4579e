"""The hashes, matchers and key expansion as plain loops, written from the docs."""

import hashlib
from statistics import NormalDist

import numpy as np


def shake(n, *parts):
    parts = [part.encode() if isinstance(part, str) else part for part in ("roe/1", *parts)]
    return hashlib.shake_256(b"".join(len(p).to_bytes(8, "big") + p for p in parts)).digest(n)


def permutations(secret, label, count, n, keep):
    stream = shake(8 * count * keep, "stream", secret, label)
    words = (int.from_bytes(stream[i : i + 8], "little") for i in range(0, len(stream), 8))
    result = []
    for _ in range(count):
        deck = list(range(n))
        for i in range(keep):
            j = i + (next(words) >> 16) * (n - i) // 2**48
            deck[i], deck[j] = deck[j], deck[i]
        result.append(deck[:keep])
    return result


def windows(x, order):
    for copies in order:
        window = np.float32(x)[copies[0]]
        for permutation in copies[1:]:
            window = window * np.float32(x)[permutation]
        yield window.tolist()


def roe_hash(x, order, positions):
    pairs = zip(windows(x, order), positions, strict=True)
    return [sum(value < window[position] for value in window) for window, position in pairs]


def argmax_hash(x, order):
    return [window.index(max(window)) for window in windows(x, order)]


def rotate(x, signs):
    z = np.zeros(len(signs[0]), np.float32)
    z[: len(x)] = x
    for round_signs in signs:
        z, stride = z * np.float32(round_signs), 1
        while stride < len(z):
            for i in range(len(z)):
                if not i & stride:
                    z[i], z[i + stride] = z[i] + z[i + stride], z[i] - z[i + stride]
            stride *= 2
    return z


def dense_hash(x, signs, permutation, k):
    m, z = len(permutation), rotate(x, signs)
    by_rank = sorted(range(m), key=lambda i: z[i])
    return [k * by_rank.index(i) // m for i in permutation]


def soft_match(a, b, t):
    differences = [abs(int(u) - int(v)) for u, v in zip(a, b, strict=True)]
    return 1 - sum(d / (t + 1) if d <= t else 1 for d in differences) / len(a)


def bin_mean(code, k):
    normal = NormalDist()
    low, high = (normal.pdf(normal.inv_cdf(c / k)) if 0 < c < k else 0 for c in (code, code + 1))
    return k * (low - high)


def filter_bank(wave, scale, window):
    """Kaldi's, from its documentation: 80 bands, each less its mean over time."""
    frames = np.lib.stride_tricks.sliding_window_view(np.float64(wave) * scale, 400)[::160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.hstack([frames[:, :1], frames[:, :-1]])
    taper = np.hamming(400) if window == "hamming" else np.hanning(400) ** 0.85
    power = np.abs(np.fft.rfft(frames * taper, 512)) ** 2
    mels, ends = (1127 * np.log1p(f / 700) for f in (np.arange(257) * 31.25, np.array([20, 8000])))
    edges = np.linspace(*ends, 82)
    triangles = np.stack([np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(80)], 1)
    bands = np.log(np.maximum(power @ triangles, np.finfo(np.float32).eps))
    return bands - bands.mean(axis=0)
