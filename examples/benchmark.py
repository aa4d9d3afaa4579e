"""Measure roe's speed as ratios to plain baselines, and its memory and growth with size.

    python examples/benchmark.py [hashing matching search verify rawnet3 import scaling]

Run it in a clone: RawNet3's plain form and its synthetic weights come from the tests. Work and
baseline run in turn in this process, and each ratio is that of their best times. The whole takes
about five minutes and 6 GB. The bfloat16 target is for a processor that has that type.
"""

import ctypes
import os
import platform
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

import roe

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

KEY = roe.Key.from_seed(0)
RNG = np.random.default_rng(0)


def seconds(work):
    """Time one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(name, work, baseline, target, rounds=7, repeats=3):
    """Print how many times faster the work is than its baseline."""
    work(), baseline()
    best = [np.inf, np.inf]
    for _ in range(rounds):
        for i, run in enumerate((work, baseline)):
            time.sleep(0.15)  # BLAS and OpenMP threads keep spinning after the other's turn
            for _ in range(repeats if best[i] < 0.5 else 1):
                best[i] = min(best[i], seconds(run))
    ratio = best[1] / best[0]
    print(
        f"{name:<42}{1e3 * best[0]:9.2f} ms {1e3 * best[1]:9.2f} ms {ratio:8.2f}x"
        f"   target {target:g}x: {'met' if ratio >= target else 'MISSED'}",
        flush=True,
    )


def embeddings(n):
    """Return random embeddings of 256 dimensions."""
    return RNG.standard_normal((n, 256), np.float32)


def speech(length):
    """Return a waveform of so many seconds; an encoder's time does not depend on what is said."""
    return 0.05 * RNG.standard_normal(length * 16_000, np.float32)


def rawnet3(**options):
    """Return RawNet3 with synthetic weights, and those weights."""
    from support.rawnet3_fixture.make_checkpoint import make_state

    state = make_state()
    return roe.RawNet3(state, **options), state


def fancy_indexing(scheme, x, block):
    """Hash with NumPy, a block of embeddings at a time."""
    given, codes = scheme.parameters(KEY, x.shape[1]), []
    order = given.permutations.astype(np.intp)
    for start in range(0, len(x), block):
        rows = x[start : start + block]
        windows = rows[:, order[:, 0]]
        for factor in range(1, scheme.p):
            windows *= rows[:, order[:, factor]]
        if given.positions is None:
            codes.append(windows.argmax(axis=-1))
        else:
            chosen = windows[:, np.arange(scheme.m), given.positions]
            codes.append((windows < chosen[..., None]).sum(axis=-1))
    return np.concatenate(codes)


def bench_hashing():
    """Hash 16,384 embeddings, key expansion included, against NumPy at its best block size."""
    x = embeddings(16_384)
    for scheme in (roe.RoE(), roe.WTA(), roe.IoM()):
        np.testing.assert_array_equal(scheme.hash(x[:64], KEY), fancy_indexing(scheme, x[:64], 16))
        trial = partial(fancy_indexing, scheme, x[:1024])
        block = min((1, 4, 16, 32, 64), key=lambda size: seconds(partial(trial, size)))
        work, baseline = partial(scheme.hash, x, KEY), partial(fancy_indexing, scheme, x, block)
        race(f"{type(scheme).__name__}, 16,384 embeddings", work, baseline, 100, 4, 8)


def bench_matching():
    """Match all pairs of 2,048 codes, against the cosine of unit-length embeddings."""
    x, scheme = embeddings(2048), roe.RoE()
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    codes, y = scheme.hash(x, KEY), x.copy()
    race(
        "Soft matching, 2,048 x 2,048", lambda: scheme.match_all(codes, codes), lambda: x @ y.T, 0.5
    )


def bench_search():
    """Find the best 10 of a million."""
    x, scheme = embeddings(1_000_000), roe.DenseRoE()
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    gallery, probe = scheme.hash(x, KEY), embeddings(1)[0]

    def baseline():
        scores = x @ probe
        best = np.argpartition(scores, -10)[-10:]
        return best[np.argsort(-scores[best])]

    name = f"Search of 1,000,000 in {gallery.nbytes / x.nbytes:.0%} of the memory"
    race(name, lambda: roe.search(scheme, gallery, probe, KEY), baseline, 1)


def bench_verify():
    """Verify from a template's bytes, against embedding 3 s with GE2E. 2 % of the time is 50x."""
    encoder, wave = roe.GE2E.from_pretrained(), speech(3)
    y, context = encoder.embed(wave), ("alice", encoder.id, "1")
    stored = roe.enroll(y, KEY, context=context).to_bytes()

    def work():
        return roe.verify(roe.Template.from_bytes(stored), y, KEY, threshold=0.5, context=context)

    race("verify", work, lambda: encoder.embed(wave), 50, repeats=20)


def bench_rawnet3():
    """Embed 4 s and 8 s, against the specification written plainly."""
    from support.plain_rawnet3 import PlainRawNet3

    for precision, target in (("float32", 1.5), ("bfloat16", 2.5)):
        encoder, state = rawnet3(precision=precision)
        plain = PlainRawNet3(state)
        for length in (4, 8):
            wave = speech(length)
            a, b = encoder.embed(wave), plain.embed(wave)
            cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
            name = f"RawNet3 {precision}, {length} s (cosine {cosine:.4f})"
            race(name, partial(encoder.embed, wave), partial(plain.embed, wave), target)


def bench_import():
    """Import roe and numpy, each in a new interpreter. Twice the time is 0.5x."""

    def run(module):
        check = "import sys; assert not {'torch', 'numba'} & set(sys.modules)"
        subprocess.run([sys.executable, "-c", f"import {module}; {check}"], check=True)

    race("import roe", lambda: run("roe"), lambda: run("numpy"), 0.5)


def resident(field):
    """Return a line of /proc/self/status, in MB."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1e3


def grow(name, prepare, size, limit):
    """Print the time at one size and at ten times it, and the peak memory beyond the result."""
    prepare(size // 10)()
    small, work = min(seconds(prepare(size // 10)) for _ in range(3)), prepare(size)
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would hide what this takes
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = resident("VmRSS"), time.perf_counter()
    result = work()
    large, extra = time.perf_counter() - start, resident("VmHWM") - before - result.nbytes / 1e6
    print(
        f"{name:<42}{large:7.2f} s, {large / small:4.1f}x the time of a tenth; "
        f"{extra:4.0f} MB extra   target {limit} MB: {'met' if extra <= limit else 'MISSED'}",
        flush=True,
    )


def bench_scaling():
    """Show that time is linear and memory bounded. This reads Linux's /proc."""
    data = roe.datasets.Embeddings(embeddings(10_000), speakers=np.arange(10_000) // 10)
    encoder, _ = rawnet3()

    def hashing(scheme):
        return lambda n: partial(scheme.hash, embeddings(n), KEY)

    def scoring(scheme):
        def prepare(n):
            trials = roe.datasets.make_trials(data, max_mated=1, max_non_mated=n - 1)
            return partial(roe.evaluation.score_trials, data, trials, scheme, KEY)

        return prepare

    for scheme in (roe.RoE(), roe.DenseRoE()):
        grow(f"{type(scheme).__name__}: hash 1,000,000 embeddings", hashing(scheme), 10**6, 500)
        grow(f"{type(scheme).__name__}: score 10,000,000 trials", scoring(scheme), 10**7, 500)
    grow("RawNet3: ten minutes", lambda n: partial(encoder.embed, speech(n)), 600, 1000)


if __name__ == "__main__":
    benches = {name[6:]: run for name, run in list(globals().items()) if name.startswith("bench_")}
    if set(sys.argv[1:]) - set(benches):
        sys.exit(__doc__)
    print(f"{platform.platform()}, {os.cpu_count()} cores\n{'':<42}{'roe':>12} {'baseline':>12}")
    for chosen in sys.argv[1:] or benches:
        benches[chosen]()
