"""Large experiments: reading trials, and time and memory as the work grows."""

import csv
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

import roe
from benchmarks.timing import KEY, RNG, cost, embeddings, grow, race


def speakers(n):
    """Return n embeddings, ten for each speaker."""
    who = np.arange(n) // 10
    x = embeddings(n)
    for start in range(10):
        x[start::10] += np.random.default_rng(1).standard_normal((n // 10, 256), np.float32)
    return roe.datasets.Embeddings(x, speakers=who)


def trials(_):
    """Read two million trials, against only splitting their lines with the csv module."""
    names = [f"id{i // 100:05}/video{i // 10:06}/{i % 10:05}.wav" for i in range(150_000)]
    pairs = RNG.integers(len(names), size=(2_000_000, 2)).tolist()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trials.txt"
        path.write_text("".join(f"{(a + b) % 2} {names[a]} {names[b]}\n" for a, b in pairs))

        def baseline():
            with path.open(newline="") as file:
                return list(csv.reader(file, delimiter=" "))

        race("read_trials, 2,000,000 lines", partial(roe.datasets.read_trials, path), baseline, 2)


def spoofs(_):
    """Evaluate a million trials of which half are spoofed, against a million with none."""
    data = speakers(20_000)
    plain = roe.datasets.make_trials(data, max_non_mated=950_000)
    spoofed = plain.replace(spoofed=~plain.labels & (RNG.random(len(plain)) < 0.5))
    work = partial(roe.evaluate, data, roe.DenseRoE(), n_keys=2)
    race("evaluate, 1,000,000 trials with spoofs", partial(work, spoofed), partial(work, plain), 2)


def network(_):
    """Evaluate a fitted network, against mapping the embeddings by hand and evaluating those."""
    from torch import nn, no_grad, tensor

    module = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))
    for n in (1000, 20_000):
        train, test = speakers(n).split_speakers()
        fitted = roe.fit(roe.DenseRoE(), train, module)

        def by_hand(test=test):
            with no_grad():
                outputs = module(tensor(test.embeddings))
            roe.evaluate(roe.datasets.Embeddings(outputs, speakers=test.speakers), roe.DenseRoE())

        work = partial(roe.evaluate, test, fitted)
        race(f"evaluate a network, {len(test):,} embeddings", work, by_hand, 3)


def results(_):
    """Time what is done with a result, at VoxCeleb1-O's size and at ten times that."""
    schemes = [kind(k=k) for kind in (roe.RoE, roe.IoM) for k in (8, 16, 32, 64)]

    @cache
    def result(n):
        data = speakers(n // 8)
        chosen = roe.datasets.make_trials(data, max_mated=n // 2, max_non_mated=n // 2)
        return roe.evaluate(data, schemes, chosen)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "result.npz"

        def loading(n):
            result(n).save(path)
            return partial(roe.evaluation.load, path)

        uses = {
            "grid, as LaTeX": lambda n: lambda: result(n).grid().to_latex(),
            "differences": lambda n: result(n).differences,
            "save": lambda n: partial(result(n).save, path),
            "load": loading,
        }
        result(400_000)
        for name, prepare in uses.items():
            grow(f"{name}: 9 rows, 400,000 trials", prepare, 400_000)

    def sizes(n):
        return partial(roe.evaluate, speakers(n), roe.DenseRoE(), n_enroll=[1, 2, 5])

    grow("n_enroll=[1, 2, 5]: 50,000 embeddings", sizes, 50_000)


def training(_):
    """Time a step through a scheme that has no stand-in, and fitting and storing a network."""
    from torch import nn, tensor

    def step(n):
        x = tensor(embeddings(n), requires_grad=True)
        return lambda: roe.nn.Hash(roe.BioHash(), KEY, 256).score_all(x, x).sum().backward()

    def stored(width):
        module = nn.Sequential(nn.Linear(256, width), nn.Tanh(), nn.Linear(width, 256))
        data = speakers(10 * width)

        def work():
            with tempfile.TemporaryDirectory() as folder:
                roe.fit(roe.DenseRoE(), data, module).save(Path(folder) / "net.json")
                roe.Fitted.load(Path(folder) / "net.json", module=module)

        return work

    grow("nn.Hash of BioHash: a step with 640 embeddings", step, 640)
    grow("fit, save and load: 5,000,000 weights", stored, 10_000)


def scaling(_):
    """Show that time is linear and memory bounded."""
    data = speakers(10_000)

    def hashing(scheme):
        return lambda n: partial(scheme.hash, embeddings(n), KEY)

    def scoring(scheme):
        def prepare(n):
            chosen = roe.datasets.make_trials(data, max_mated=1, max_non_mated=n - 1)
            return partial(roe.evaluation.score_trials, data, chosen, scheme, KEY)

        return prepare

    for scheme in (roe.RoE(), roe.DenseRoE()):
        grow(f"{type(scheme).__name__}: hash 1,000,000 embeddings", hashing(scheme), 10**6)
        grow(f"{type(scheme).__name__}: score 10,000,000 trials", scoring(scheme), 10**7)


def memory(_):
    """Evaluate at VoxCeleb1-E's size and at ten times it, and calibrate at low rates."""

    def evaluation(n):
        data = speakers(n)
        each = n * 29 // 15
        chosen = roe.datasets.make_trials(data, max_mated=each, max_non_mated=each)
        return partial(roe.evaluate, data, roe.DenseRoE(), chosen)

    grow("evaluate: 1,500,000 embeddings, 5,800,000 trials", evaluation, 1_500_000)
    grow(
        "fit: 200,000 embeddings", lambda n: partial(roe.fit, roe.DenseRoE(), speakers(n)), 200_000
    )

    def breakdown(n):
        data = speakers(n)
        result = roe.evaluate(
            data, [], roe.datasets.make_trials(data, max_mated=5 * n, max_non_mated=5 * n)
        )
        return partial(result.by, {speaker: speaker for speaker in data.speakers})

    grow("by: 5,000 speakers, each with a label", breakdown, 50_000)
    data = speakers(20_000)
    for fmr in (1e-4, 1e-5):
        seconds, extra = cost(partial(roe.calibrate, data, fmr=fmr))
        name = f"calibrate: 20,000 embeddings, FMR {fmr:g}"
        print(f"{name:<46}{seconds:7.2f} s, {extra:4.0f} MB extra")
