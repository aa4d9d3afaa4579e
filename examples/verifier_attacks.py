"""Attack a verifier without any leak: with master probes, and as one of its own users.

    python examples/verifier_attacks.py [--embeddings FILE.npz] [--trials 10]

The attacker can submit any embedding, and sees only decisions. The data needs 40 speakers.
"""

import argparse

import numpy as np
from options import add_data_options, load_data, run
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

import roe

USERS = 20
STEP = 0.15  # by which a probe is turned, to see how the bar moves
WINDOW = 0.03  # within which the bar is then looked for
ROUNDS = 3


def unit(x):
    """Scale the last axis to length 1."""
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def new_verifier(point, voices, **options):
    """Return a verifier in which user "0" has the first voice, and so on."""
    users = roe.Verifier(roe.Key.generate(), point, **options)
    for number, voice in enumerate(voices):
        users.enroll(str(number), voice)
    return users


def master_probes(point, victims, known, count):
    """Return the shares of users that some probes pass: by the threshold alone, and in all.

    The probes are the centres of clusters of other people. A verifier discounts what all voices
    share, so the attacker also tries them with some of the mean voice taken out.
    """
    users = new_verifier(point, victims, max_failures=None)
    centres = KMeans(count, n_init=1, random_state=0).fit(known).cluster_centers_
    shares = []
    for removed in (0, 0.25, 0.5):
        probes = centres - removed * known.mean(axis=0)
        decisions = [[users.verify(name, probe) for probe in probes] for name in users]
        plain = [any(one.score >= point.threshold for one in own) for own in decisions]
        shares.append([np.mean(plain), np.mean([any(own) for own in decisions])])
    return shares


class Insider:
    """User "0", who mixes other directions into their own voice, and watches when they pass.

    The least share of their own voice that passes, the bar, rises with the other users' scores.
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
        """Return the direction in which the bar rises fastest, which leans toward other users."""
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
    point = roe.calibrate(data)
    sets = list(draws(data, args.trials))
    print(f"Users passed by master probes, of {USERS}: by the threshold alone, and by the verifier")
    for count in (1, 10, 100):
        shares = [master_probes(point, first[:USERS], known, count) for first, _, known in sets]
        print("  {:>3} probes: {:.1%}, {:.1%}".format(count, *np.mean(shares, axis=0).max(axis=0)))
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_options(parser)
    parser.add_argument("--trials", type=int, default=10, help="how many sets of users")
    run(main, parser)
