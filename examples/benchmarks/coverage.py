"""How often the 95 % intervals cover the truth, by drawing speakers from real embeddings.

All the embeddings are the population, and its rates are the truth. Each run draws some speakers and
some of their recordings, and asks roe for its intervals.
"""

from collections import defaultdict

import numpy as np

import roe
from roe import metrics
from roe.evaluation import difference, from_scores

DESIGNS = {
    "10 × 8": [8] * 10,
    "20 × 4": [4] * 20,
    "20 × 10": [10] * 20,
    "40 × 8": [8] * 40,
    "2 × 30, 18 × 3": [30] * 2 + [3] * 18,
}
NOISE = 0.5  # in a simulated system, for the average speaker, as a share of an embedding's length


class Population:
    """Every pair's cosine, and the true rates."""

    def __init__(self, data):
        self.data = data
        cosines = cosine_matrix(data.embeddings)
        same = data.speakers[:, None] == data.speakers
        self.mated = cosines[same & (data.groups[:, None] != data.groups)]
        self.non_mated = cosines[np.triu(~same)]
        self.rows_of = [np.flatnonzero(data.speakers == name) for name in np.unique(data.speakers)]

    def draw(self, design, rng):
        """Return some recordings of some speakers, of whom five or more have mated trials."""
        while True:
            speakers = rng.choice(len(self.rows_of), len(design), replace=False)
            counts = zip(speakers, design, strict=True)
            rows = [rng.permutation(self.rows_of[speaker])[:count] for speaker, count in counts]
            if sum(len(set(self.data.groups[own])) > 1 for own in rows) >= 5:
                return self.data[np.concatenate(rows)]


def cosine_matrix(x):
    """Return the cosine of every pair of rows."""
    x = x / np.linalg.norm(x.astype(float), axis=1, keepdims=True)
    return x @ x.T


def intervals_and_truths(population, sample, fmr, seed):
    """Return each interval that roe gives for a sample, with the value that it should cover."""
    both = population.mated, population.non_mated
    row = roe.evaluate(sample, [], fmr=fmr, seed=seed).baseline
    # Masked scores the cosine, to within its rounding.
    point = roe.calibrate(sample, scheme=roe.split.Masked(), fmr=fmr, seed=seed)
    return {
        "EER": (row.intervals.eer, metrics.eer(*both)),
        "TMR": (row.intervals.tmr, metrics.tmr_at_fmr(*both, fmr)),
        "minDCF": (row.intervals.min_dcf, metrics.min_dcf(*both)),
        "FMR": (point.fmr_interval, np.mean(both[1] >= point.threshold)),
        "FNMR": (point.fnmr_interval, np.mean(both[0] < point.threshold)),
        "Threshold": (point.interval, metrics.threshold_at_fmr(both[1], fmr)),
    }


def equal_systems(sample, names, rng):
    """Return the result of equally good systems, of which each has its own hard speakers."""
    trials = roe.datasets.make_trials(sample)
    left, right = trials.ends().T
    who = np.unique(sample.speakers, return_inverse=True)[1]
    x = sample.embeddings / np.linalg.norm(sample.embeddings.astype(float), axis=1, keepdims=True)
    scores = {}
    for name in names:
        spread = NOISE * rng.lognormal(0, 0.5, who.max() + 1)[who, None] / np.sqrt(x.shape[1])
        scores[name] = cosine_matrix(x + spread * rng.standard_normal(x.shape))[left, right]
    return from_scores(trials, scores)


def rejects_a_true_null(sample, rng):
    """Tell whether `difference` finds two equal systems to differ."""
    return difference(*equal_systems(sample, "ab", rng), resamples=200).p_value < 0.05


def family_wise_error(data, design, runs, seed=0):
    """Return how often any of eight equal systems differs from a ninth, before and after Holm."""
    population = Population(data)
    rng = np.random.default_rng(seed)
    results = (equal_systems(population.draw(design, rng), "abcdefghi", rng) for _ in range(runs))
    tables = [result.differences("a").tables[0] for result in results]
    return [
        np.mean([min(row[p] for row in table) <= 0.05 for table in tables]) for p in ("p", "Holm p")
    ]


def simulate(data, design, runs, seed=0):
    """Return each interval's coverage, the EER's mean upper limit, and the share of rejections."""
    population = Population(data)
    rng = np.random.default_rng(seed)
    fmr = 0.001 if len(design) >= 40 else 0.01
    found = defaultdict(list)
    for run in range(runs):
        sample = population.draw(design, rng)
        for name, ((low, high), truth) in intervals_and_truths(
            population, sample, fmr, run
        ).items():
            found[name].append(low <= truth <= high)
            if name == "EER":
                found["EER high"].append(high)
        found["Rejected"].append(rejects_a_true_null(sample, rng))
    return {name: float(np.mean(values)) for name, values in found.items()}


def coverage(args):
    """Print the results of 200 runs for each design, in per cent."""
    data = (
        roe.datasets.load_embeddings(args.embeddings)
        if args.embeddings
        else roe.datasets.builtin("campp")
    )
    for name, design in DESIGNS.items():
        results = simulate(data, design, runs=200)
        print(f"{name:<16}", *(f"{n} {100 * value:.1f}" for n, value in results.items()), sep="  ")
    for count in (10, 40):
        plain, holm = family_wise_error(data, [8] * count, runs=400)
        print(
            f"{count} × 8, any of eight tests: {100 * plain:.1f}, or with Holm's {100 * holm:.1f}"
        )
