"""Measure what a verifier's user can learn about other people from their own decisions.

    python examples/verifier_attacks.py [--embeddings FILE.npz] [--trials 10]

The attacker can submit any embedding, and sees only decisions. The data needs 40 speakers.
"""

import argparse

import numpy as np
from options import add_data_options, load_data, run
from sklearn.metrics import roc_auc_score

import roe

USERS = 20
SAMPLE_SIZE = 10
STEP = 0.15  # by which a probe is turned, to see how the bar moves
WINDOW = 0.03  # within which the bar is then looked for
ROUNDS = 3


def unit(x):
    """Scale the last axis to length 1. Zeros stay zeros."""
    return x / np.linalg.norm(x, axis=-1, keepdims=True).clip(1e-12)


def new_verifier(point, voices):
    """Return a verifier in which user "0" has the first voice, and so on."""
    users = roe.Verifier(roe.Key.generate(), point)
    for number, voice in enumerate(voices):
        users.enroll(str(number), voice)
    return users


class Insider:
    """User "0", who mixes other directions into their own voice, and watches when they pass.

    They find the bar: the least share of their own voice that passes. If decisions depended on the
    other users, the bar would rise in the direction of those users' voices.
    """

    def __init__(self, users, voice):
        self.users = users
        self.voice = voice
        self.attempts = 0

    def aside(self, direction):
        """Return the part of a direction that is orthogonal to their own voice."""
        return unit(direction - self.voice * (direction @ self.voice))

    def passes(self, probe):
        """Make one attempt."""
        self.attempts += 1
        return self.users.verify("0", probe).accepted

    def bar(self, direction, low=0.0, high=1.0, steps=9):
        """Find the bar by bisection, and end on a success, so that no lock ever comes."""
        aside = self.aside(direction)
        for _ in range(steps):
            share = (low + high) / 2
            if is_accepted := self.passes(share * self.voice + np.sqrt(1 - share**2) * aside):
                high = share
            else:
                low = share
        if not is_accepted:
            self.passes(self.voice)
        return (low + high) / 2

    def climb(self, direction):
        """Return the direction in which the bar rises fastest."""
        direction = self.aside(direction)
        bar = self.bar(direction, steps=9)
        near = bar - WINDOW, min(bar + WINDOW, 1)
        axes = np.eye(len(direction))
        rises = np.array([self.bar(direction + STEP * axis, *near, steps=5) for axis in axes])
        # Turning a probe also shortens its part along the first direction, which lowers the bar.
        return unit(direction + unit(rises - np.median(rises)))


def membership(point, first, later, count):
    """Return the bars for other recordings of enrolled people, and for those of strangers."""
    insider = Insider(new_verifier(point, first[:count]), first[0])
    return [[insider.bar(y) for y in some] for some in (later[1:count], later[count:])]


def reconstruction(point, first, known, count):
    """Return the attempts, the cosine to the nearest other user, and whether that logs in."""
    users = new_verifier(point, first[:count])
    insider = Insider(users, first[0])
    estimate = known.mean(axis=0)
    for _ in range(ROUNDS):
        estimate = insider.climb(estimate)
    estimate += first[0] * np.mean(known @ first[0])  # what is usual along their own voice
    found = set(users.find(estimate)) - {"0"}
    start = np.max(first[1:count] @ unit(known.mean(axis=0)))
    return insider.attempts, start, np.max(first[1:count] @ unit(estimate)), bool(found)


def sample_membership(point, data, samples=500):
    """Return how well the exact threshold tells whether a known voice was in the sample, as an AUC.

    A voice that is like many others raises the threshold, and an unusual voice lowers it.
    """
    x = unit(data.embeddings.astype(float))
    rows = [np.flatnonzero(data.speakers == name)[[0, -1]] for name in np.unique(data.speakers)]
    first, later = x[np.transpose(rows)]
    likeness = np.vecdot(later, later.sum(axis=0) - later)
    rng = np.random.default_rng(0)
    is_in = rng.permuted(np.tile(np.arange(len(first)) < SAMPLE_SIZE, (samples, 1)), axis=1)
    thresholds = np.array([point.adapt(first[sample]).threshold for sample in is_in])
    guesses = np.outer(thresholds - thresholds.mean(), likeness - likeness.mean())
    return roc_auc_score(is_in.ravel(), guesses.ravel())


def draws(data, trials):
    """Yield each speaker's first and last embedding, in a new order, and those of outsiders."""
    x = unit(data.embeddings.astype(float))
    rng = np.random.default_rng(0)
    for _ in range(trials):
        speakers = rng.permutation(np.unique(data.speakers))
        rows = np.array([np.flatnonzero(data.speakers == name)[[0, -1]] for name in speakers])
        yield x[rows[:, 0]], x[rows[:, 1]], x[np.isin(data.speakers, speakers[USERS:])]


def main(args):
    """Print what each attack achieves, over several sets of users."""
    data = load_data(args)
    point = roe.calibrate(data).adapt(data)
    sets = list(draws(data, args.trials))
    print("What one user learns from their own decisions")
    for count in (2, 5, USERS):
        bars = [membership(point, first, later, count) for first, later, _ in sets]
        enrolled, strangers = map(np.concatenate, zip(*bars, strict=True))
        labels = np.arange(len(enrolled) + len(strangers)) < len(enrolled)
        auc = roc_auc_score(labels, np.r_[enrolled, strangers])
        found = [reconstruction(point, first, known, count) for first, _, known in sets]
        attempts, start, cosine, passes = np.mean(found, axis=0)
        print(
            f"  {count:>2} users: tells who is enrolled with an AUC of {auc:.2f}. In "
            f"{attempts:,.0f} attempts, the cosine to the nearest other user goes from {start:.2f} "
            f"to {cosine:.2f}, and {passes:.0%} of the estimates log in."
        )
    auc = sample_membership(point, data)
    print(f"The threshold tells who was in a sample of {SAMPLE_SIZE} with an AUC of {auc:.2f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_options(parser)
    parser.add_argument("--trials", type=int, default=10, help="how many sets of users")
    run(main, parser)
