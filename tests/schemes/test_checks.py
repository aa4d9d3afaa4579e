"""A custom scheme is known by what it does: before an experiment, and by a saved threshold."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import torch

import roe
from roe.errors import SchemeError
from roe.schemes.behaviour import Behaviour
from roe.schemes.checks import check_scheme

from support import KEY, Signs, adapted, normal, population
from support.custom_schemes import LargestProjections, ReliableBits

DATA = population(dim=32)
EXPERIMENTS = {
    "calibrate": lambda scheme: roe.calibrate(DATA, scheme),
    "evaluate": lambda scheme: roe.evaluate(DATA, scheme),
    "identify": lambda scheme: roe.evaluation.identify(DATA, scheme),
    "audit": lambda scheme: roe.privacy.audit(DATA, scheme, progress=False),
}


class PeakOfAll(Signs):
    def hash_with(self, x, matrix):
        z = x @ matrix
        return np.rint(4 * z / np.abs(z).max()).astype(np.int8)


class CentredProbes(Signs):
    def probe_with(self, y, matrix):
        return self.hash_with(y - y.mean(axis=0), matrix)


class ScaledScores(Signs):
    def match(self, a, b):
        scores = np.mean(a == b, axis=-1)
        return scores / scores.max()


class Noisy(Signs):
    """Flips a tenth of its bits at random."""

    rng = np.random.default_rng(0)

    def hash_with(self, x, matrix):
        bits = super().hash_with(x, matrix)
        return bits ^ (self.rng.random(bits.shape) < 0.1)


class NoisyAndCentred(Noisy):
    def hash_with(self, x, matrix):
        return super().hash_with(x - np.atleast_2d(x).mean(axis=0) / 0.9, matrix)


class NoisyDecisions(Noisy):
    def match(self, a, b):
        return np.mean(a == b, axis=-1) > 0.68


class Rounded(Signs):
    """Rounds as a batch in bfloat16 might, and one row would not."""

    def hash_with(self, x, matrix):
        return super().hash_with(x.astype(np.float16) if x.ndim > 1 else x, matrix)


class Network(roe.Scheme):
    def __init__(self, activation):
        layer = torch.nn.Linear(32, 32, bias=False)
        layer.load_state_dict({"weight": torch.tensor(normal(32, 32))})
        self.network = torch.nn.Sequential(layer, activation)

    def hash_with(self, x, key):
        with torch.no_grad():
            return self.network(torch.tensor(x)).numpy() @ key.normal("a", (32, 128)) > 0


@dataclass(frozen=True)
class Hidden(Signs):
    weights: np.ndarray = field(repr=False)

    def hash_with(self, x, matrix):
        return super().hash_with(x * self.weights, matrix)


@pytest.mark.parametrize("experiment", EXPERIMENTS.values(), ids=EXPERIMENTS)
@pytest.mark.parametrize("kind", [PeakOfAll, CentredProbes, ScaledScores, NoisyAndCentred])
def test_a_score_that_depends_on_other_rows_is_refused(kind, experiment):
    for scheme in (kind(), roe.fit(kind(), population(dim=32, seed=5))):
        with pytest.raises(SchemeError, match="alone and among others.*axis=-1"):
            experiment(scheme)


@pytest.mark.parametrize(
    "scheme", [Noisy(), NoisyDecisions(), Rounded(), ReliableBits(), LargestProjections()], ids=repr
)
def test_random_numbers_and_rounding_are_allowed(scheme):
    x = roe.datasets.builtin("campp").embeddings
    behaviour = Behaviour.of(scheme, x, 1)
    for start in range(0, 400, 20):
        assert check_scheme(scheme, x[start:]) is None
        assert behaviour.fits(scheme, 192)


@pytest.mark.parametrize("experiment", EXPERIMENTS.values(), ids=EXPERIMENTS)
@pytest.mark.parametrize(("bits", "cause"), [(256, "limit of 8"), (2, "do not fit in 2 bits")])
def test_codes_must_fit_their_bits_as_in_enroll(bits, cause, experiment):
    scheme = type("Levels", (roe.RoE,), {"bits": bits})(k=8)
    with pytest.raises(SchemeError, match=cause) as refusal:
        roe.enroll(DATA.embeddings[0], KEY, scheme, context="a")
    with pytest.raises(SchemeError) as again:
        experiment(scheme)
    assert str(again.value) == str(refusal.value)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda: Network(torch.nn.Tanh()), lambda: Network(torch.nn.Sigmoid())),
        (lambda: Hidden(np.ones(32)), lambda: Hidden(np.geomspace(1, 9, 32))),
        (Noisy, type("Noisy", (Signs,), {})),
    ],
    ids=["activation", "hidden weights", "random"],
)
def test_a_saved_threshold_refuses_a_scheme_that_gives_other_scores(first, second, tmp_path):
    roe.calibrate(DATA, first(), fmr=0.01).save(path := tmp_path / "point.json")
    point = roe.OperatingPoint.load(path)
    x = DATA.embeddings[0]

    def verify(scheme):
        template = roe.enroll(x, KEY, scheme, context="a")
        return roe.verify(template, x, KEY, threshold=point, context="a")

    assert verify(first())
    assert roe.OperatingPoint.load(path, first()) == point
    for call in (verify, lambda scheme: roe.OperatingPoint.load(path, scheme)):
        with pytest.raises(roe.RoeError, match="gives other scores"):
            call(second())


def test_a_verifier_refuses_a_scheme_that_gives_other_scores(tmp_path):
    tanh, sigmoid = Network(torch.nn.Tanh()), Network(torch.nn.Sigmoid())
    users = roe.Verifier(KEY, adapted(DATA, tanh, fmr=0.1), path=tmp_path / "users")
    users.enroll("a", DATA.embeddings[0])
    with pytest.raises(roe.RoeError, match="gives other scores"):
        roe.Verifier(KEY, adapted(DATA, sigmoid, fmr=0.1), path=tmp_path / "users")
    tanh.network[1] = torch.nn.Sigmoid()
    with pytest.raises(roe.RoeError, match="gives other scores"):
        users.verify("a", DATA.embeddings[9])


def test_the_synthetic_pairs_suit_a_scheme_for_non_negative_embeddings():
    class Roots(Signs):
        def hash_with(self, x, matrix):
            assert x.min() >= 0
            assert np.allclose(np.linalg.norm(x, axis=-1), 1, atol=0.01)
            return super().hash_with(np.sqrt(x), matrix)

    assert roe.calibrate(roe.datasets.builtin()[:80], Roots(), fmr=0.01).behaviour.fits(
        Roots(), 256
    )
