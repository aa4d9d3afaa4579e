"""Measure thresholds that are adapted on a few people, over many samples of them.

    python examples/adapt_threshold.py [--embeddings FILE.npz] [--scheme RoE] [--n-enroll 3]

The point is calibrated on the built-in embeddings of the same encoder, for an FMR of 0.1 %. A
sample is one recording of each of some people in the file, and the rates are on everyone else.
"""

import argparse

import numpy as np
from options import run

import roe

SIZES = (3, 5, 10, 20)
KEYS = 5


class Outcomes:
    """The scores of all trials among some people, from which the rates at any threshold follow."""

    def __init__(self, point, data):
        trials = roe.datasets.make_trials(data, n_enroll=point.n_enroll)
        keys = map(roe.Key.from_seed, range(KEYS))
        scores = [roe.evaluation.score_trials(data, trials, point.scheme, key) for key in keys]
        self.scores = np.array(scores)
        self.is_mated = trials.labels
        self.names, numbers = np.unique_inverse(trials.speakers)
        self.speakers = numbers[trials.ends()]

    def rates(self, threshold, without=()):
        """Return the FMR and the FNMR in the trials that some people have no part in."""
        counts = ~np.isin(self.names, without)[self.speakers].any(axis=1)
        accepted = np.mean(self.scores >= threshold, axis=0)
        return accepted[counts & ~self.is_mated].mean(), 1 - accepted[counts & self.is_mated].mean()


def simulate(point, data, size, samples):
    """Return the FMR and the FNMR for each sample that is not refused, in shape (n, 2)."""
    outcomes = Outcomes(point, data)
    rng = np.random.default_rng(0)
    found = []
    for _ in range(samples):
        people = rng.choice(outcomes.names, size, replace=False)
        rows = [rng.choice(np.flatnonzero(data.speakers == name)) for name in people]
        try:
            adapted = point.adapt(data[rows])
        except roe.errors.DataError:  # they sound too alike
            continue
        found.append(outcomes.rates(adapted.threshold, without=people))
    return np.array(found).reshape(-1, 2)


def main(args):
    """Print the rates without adapting, and with samples of each size."""
    known = roe.datasets.builtin(args.built_in)
    if args.embeddings:
        data = roe.datasets.load_embeddings(args.embeddings).with_speaker_prefix("users/")
    else:
        known, data = known.split_speakers(0.5)
    scheme = getattr(roe, args.scheme)()
    if args.fit:
        train, known = known.split_speakers(0.5)
        scheme = roe.fit(scheme, train)
    point = roe.calibrate(known, scheme, n_enroll=args.n_enroll)
    fmr, fnmr = Outcomes(point, data).rates(point.threshold)
    print(f"Not adapted: FMR {fmr:.2%}, FNMR {fnmr:.1%}")
    for size in SIZES:
        rates = simulate(point, data, size, args.samples)
        fmr, fnmr = rates.mean(axis=0)
        unlucky = np.quantile(rates[:, 0], 0.95)
        print(
            f"{size:>2} people: FMR {fmr:.2%}, FNMR {fnmr:.1%}. One sample in twenty gives an FMR "
            f"of {unlucky:.2%} or more. {1 - len(rates) / args.samples:.0%} are refused."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--embeddings", metavar="FILE", help="by default, half of the built-in ones"
    )
    parser.add_argument("--built-in", default="campp", help="the file's encoder: campp or ge2e")
    parser.add_argument("--scheme", default="DenseRoE", help="a built-in scheme's class")
    parser.add_argument(
        "--fit", action="store_true", help="fit it on half of the built-in speakers"
    )
    parser.add_argument("--n-enroll", type=int, default=1)
    parser.add_argument("--samples", type=int, default=300)
    run(main, parser)
