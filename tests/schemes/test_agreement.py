"""Whatever a subclass or a mixin redefines, everything that scores gets the same score."""

import functools
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roe
from roe.calibration.measurement import Measurement
from roe.datasets import Trials
from roe.errors import SchemeError
from roe.evaluation.verification import experiment_keys
from roe.experiment.population import Population
from roe.templates.verification import enroll_with_salt

from support import KEY, Signs, each_scheme, normal, population

DATA = population(speakers=6, each=4, dim=16, spread=0.3)


class Parameters:
    def parameters(self, key, dim):
        return super().parameters(key.derive("mine"), dim)


class HashWith:
    def hash_with(self, x, parameters):
        x -= 0.3
        return super().hash_with(x, parameters)


class EnrollWith:
    def enroll_with(self, x, parameters):
        x += 0.1
        return super().enroll_with(x, parameters)


class ProbeWith:
    def probe_with(self, y, parameters):
        y += 0.2
        return super().probe_with(y, parameters)


class Match:
    def match(self, a, b):
        return -np.abs(np.float64(a) - b).mean(axis=-1)


class MatchProbe:
    def match_probe(self, codes, probes):
        return np.mean(np.float64(codes) * probes, axis=-1)


class Bits:
    bits = 8


MIXINS = [Parameters, HashWith, EnrollWith, ProbeWith, Match, MatchProbe, Bits]
BASES = {roe.DenseRoE: {"m": 64, "k": 8}, roe.RoE: {"m": 64, "k": 8}, roe.BioHash: {}, Signs: {}}


@given(
    st.lists(st.sampled_from(MIXINS), max_size=3, unique=True),
    st.sampled_from(list(BASES)),
    st.booleans(),
)
def test_verify_calibrate_evaluate_and_search_agree(mixins, base, fitted):
    lacks_probe_with = HashWith in mixins and ProbeWith not in mixins
    lacks_match_probe = Match in mixins and MatchProbe not in mixins
    if base is roe.DenseRoE and (lacks_probe_with or lacks_match_probe):
        with pytest.raises(SchemeError, match="Define (probe_with|match_probe) too"):
            type("Mine", (*mixins, base), {})
        return
    scheme = type("Mine", (*mixins, base), {})(**BASES[base])
    scheme = roe.fit(scheme, population(dim=16, seed=7)) if fitted else scheme
    x, (key,) = DATA.embeddings.copy(), experiment_keys(0, 1)

    def verified(row, key):
        template = enroll_with_salt(x[row], KEY, scheme, "a", bytes(16), key)
        return np.array([roe.verify(template, y, KEY, threshold=0, context="a").score for y in x])

    expected = verified(0, key)
    trials = Trials(DATA.speakers[1:] == "0", ["0"] * 23, DATA.ids[1:])
    evaluated = roe.evaluate(DATA, scheme, trials, n_keys=1)[scheme].scores[0]
    gallery = scheme.hash(x[:1], key)
    assert (gallery == enroll_with_salt(x[0], KEY, scheme, "a", bytes(16), key).codes).all()
    searched = roe.search(scheme, gallery, x, key).scores[:, 0]
    np.testing.assert_allclose([evaluated, searched[1:]], [expected[1:]] * 2, rtol=1e-5, atol=1e-6)

    # calibrate's first block: speaker 0's recordings against everyone else's, under its first key.
    measurement = Measurement(Population(DATA, 1), scheme, 0)
    calibrated = next(measurement.impostors(0.1)).scores
    expected = [
        verified(row, roe.Key.from_seed(0).derive("calibrate", "0"))[4:] for row in range(4)
    ]
    sorted_both = [np.sort(scores, axis=None) for scores in (calibrated, expected)]
    np.testing.assert_allclose(*sorted_both, rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal([x, DATA.embeddings], [population(6, 4, 16, 0.3).embeddings] * 2)


def test_a_mixins_matcher_is_the_one_that_counts_and_holds_its_fmr():
    scheme, data = type("Mine", (Match, roe.RoE), {})(k=16), population(spread=0.3)
    point = roe.calibrate(data, scheme=scheme, fmr=0.01)
    codes = scheme.hash(data.embeddings, KEY)
    scores = Match().match(codes[:, None], codes)[data.speakers[:, None] != data.speakers]
    assert np.mean(scores >= point.threshold) == pytest.approx(0.01, abs=0.004)


def test_a_subclass_that_shifts_its_probes_itself_is_not_shifted_twice():
    class Centred(roe.DenseRoE):
        def hash_with(self, x, parameters):
            return super().hash_with(x - 3, parameters)

        def probe_with(self, y, parameters):
            return super().probe_with(y - 3, parameters)

    x = 3 + normal(256)
    assert Centred().score(Centred().hash(x, KEY), x, KEY) > 0.98


def test_what_a_plain_subclass_sets_tells_it_from_another():
    class Centred(roe.DenseRoE):
        def __init__(self, mean):
            super().__init__()
            self.mean = mean

    a, b, x = Centred(np.zeros(16)), Centred(np.ones(16)), DATA.embeddings[0]
    stored, point = roe.enroll(x, KEY, a, context="a").to_bytes(), roe.calibrate(DATA, b, fmr=0.1)
    assert roe.verify(roe.Template(stored, Centred(np.zeros(16))), x, KEY, threshold=0, context="a")
    with pytest.raises(roe.errors.AuthenticationError):
        roe.verify(roe.Template(stored, b), x, KEY, threshold=0, context="a")
    with pytest.raises(roe.RoeError, match="calibrated for"):
        roe.verify(roe.Template(stored, a), x, KEY, threshold=point, context="a")


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("hash", "Rename it to hash_with"),
        ("match_all", r"Define match\("),
        ("score", "probe_with.*match_probe"),
        ("score_all", "probe_with.*match_probe"),
    ],
)
def test_a_final_method_cannot_be_defined(name, remedy):
    method = {name: lambda self, *arguments: 0}
    for bases, members in (((Signs,), method), ((type("Mixin", (), method), roe.RoE), {})):
        with pytest.raises(SchemeError, match=f"Mine defines {name}, which is final.*{remedy}"):
            type("Mine", bases, members)


@each_scheme
@pytest.mark.parametrize("dtype", [None, float])
def test_codes_are_not_taken_for_probes_and_quantised_embeddings_are(scheme, dtype):
    x = normal(5, 256)
    codes = scheme.hash(x, KEY)
    for call in (scheme.score, scheme.score_all, lambda *rest: roe.search(scheme, *rest)):
        with pytest.raises(roe.RoeError, match="probes are codes"):
            call(codes, np.asarray(codes, dtype), KEY)
    for quantised in (np.int8(25 * x), np.uint8(128 + 25 * x)):
        assert scheme.score(scheme.hash(quantised, KEY), quantised, KEY).min() > 0.8


@dataclass(frozen=True)
class Peppered(Signs):
    pepper: object = field(repr=False, compare=False)

    def parameters(self, key, dim):
        return super().parameters(key.derive(str(self.pepper)), dim)


@pytest.mark.parametrize("make", [str, lambda text: np.frombuffer(text.encode(), np.uint8)])
def test_each_scheme_finds_its_own_row(make):
    schemes = [Peppered(make("one")), Peppered(make("two"))]
    result = roe.evaluate(DATA, schemes, scenarios=["per-user", "stolen"], n_keys=1)
    assert result[schemes[1]] is result[Peppered(make("two"))] is result.rows[4]
    assert (result.rows[4].scenario, result[schemes[0], "per-user"]) == ("stolen", result.rows[1])
    assert Peppered(make("six")) not in result
    with pytest.raises(roe.RoeError, match="several rows"):
        roe.evaluation.compare({"A": result, "B": roe.evaluate(DATA, schemes)})[schemes[0]]


def test_a_hidden_field_is_checked_and_never_shown(tmp_path):
    scheme, x = Peppered("hunter2"), DATA.embeddings[0]
    fitted = roe.fit(scheme, population(dim=16, seed=7))
    result, point = (
        roe.evaluate(DATA, [scheme, fitted]),
        roe.calibrate(DATA, scheme=fitted, fmr=0.1),
    )
    fitted.save(tmp_path / "a")
    point.save(tmp_path / "b")
    stored = [roe.enroll(x, KEY, one, context="a").to_bytes() for one in (scheme, fitted)]
    files = [path.read_text() for path in tmp_path.iterdir()]
    assert "hunter2" not in str([result, result.to_json(), result.to_csv(), point, stored, files])
    assert roe.verify(roe.Template(stored[0], scheme), x, KEY, threshold=1, context="a")
    with pytest.raises(roe.errors.AuthenticationError):
        roe.verify(roe.Template(stored[0], Peppered("other")), x, KEY, threshold=1, context="a")


def test_probes_that_are_not_codes_must_follow_a_change():
    with pytest.raises(SchemeError, match="Mine overrides hash_with"):
        type("Mine", (HashWith, roe.DenseRoE), {})
    for base in (roe.split.Masked, roe.Fitted):
        with pytest.raises(SchemeError, match="Define match_probe"):
            type("Mine", (Match, base), {})
    half = type("Mine", (HashWith, roe.DenseRoE), {"probe_with": roe.Scheme.probe_with})
    with pytest.raises(roe.RoeError, match="these are codes"):
        roe.evaluate(DATA, half())


def test_the_module_of_a_subclass_does_not_matter():
    inside = type("Mine", (roe.RoE,), {"match": Match.match, "__module__": "roe.schemes.builtin"})
    outside = type("Mine", (Match, roe.RoE), {})
    first, second = roe.evaluate(DATA, [inside(k=8), outside(k=8)], n_keys=1).rows[1:]
    np.testing.assert_array_equal(first.scores, second.scores)
    assert b"custom:Mine" in roe.enroll(normal(16), KEY, inside(k=8), context="a").to_bytes()


def test_a_wrapped_matcher_does_not_inherit_the_all_pairs_form():
    doubled = functools.wraps(roe.RoE.match)(lambda self, a, b: 2 * roe.RoE.match(self, a, b))
    scheme = type("Mine", (roe.RoE,), {"match": doubled})(k=8)
    codes = scheme.hash(DATA.embeddings, KEY)
    assert (scheme.match_all(codes, codes).diagonal() == 2).all()


def test_a_matcher_can_be_called_through_its_class():
    assert roe.RoE.match(roe.RoE(), [5, 5], [5, 90]) == roe.Scheme.match(Signs(), [5, 5], [5, 9])
