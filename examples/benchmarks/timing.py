"""Timing work against a baseline, and measuring its memory."""

import ctypes
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np

import roe

KEY = roe.Key.from_seed(0)
RNG = np.random.default_rng(0)


def seconds(work):
    """Time one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(name, work, baseline, rounds=7, repeats=3):
    """Print how many times faster the work is than its baseline."""
    work(), baseline()
    best = [np.inf, np.inf]
    for _ in range(rounds):
        for i, run in enumerate((work, baseline)):
            time.sleep(0.15)  # BLAS and OpenMP threads keep spinning after the other's turn
            for _ in range(repeats if best[i] < 0.5 else 1):
                best[i] = min(best[i], seconds(run))
    report(name, *best)


def report(name, ours, theirs):
    """Print two times in seconds, and their ratio."""
    print(
        f"{name:<46}{1e3 * ours:9.2f} ms {1e3 * theirs:9.2f} ms {theirs / ours:8.2f}x", flush=True
    )


def peer(name):
    """Return a peer's module, or say that it is left out."""
    try:
        return import_module(name)
    except ImportError as error:
        print(f"Left out: {name} is not installed, or cannot be imported ({error}).")
        return None


def embeddings(n):
    """Return random embeddings of 256 dimensions."""
    return RNG.standard_normal((n, 256), np.float32)


def speech(length):
    """Return a waveform of so many seconds; an encoder's time does not depend on what is said."""
    return 0.05 * RNG.standard_normal(length * 16_000, np.float32)


def resident(field):
    """Return a line of /proc/self/status, in MB."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1e3


def cost(work):
    """Return one call's seconds, and its peak MB beyond its result. This reads Linux's /proc."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would hide what this takes
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    start = time.perf_counter()
    kept = getattr(work(), "nbytes", 0) / 1e6
    return time.perf_counter() - start, resident("VmHWM") - before - kept


def grow(name, prepare, size):
    """Print the time and memory at one size, and at a tenth of it."""
    prepare(size // 10)()
    small, little = cost(prepare(size // 10))
    large, extra = cost(prepare(size))
    print(
        f"{name:<46}{large:7.2f} s, {extra:4.0f} MB extra; a tenth: {small:.2f} s, {little:.0f} MB",
        flush=True,
    )
