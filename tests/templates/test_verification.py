import numpy as np
import pytest
import torch

import roe
from roe.errors import AuthenticationError

from support import KEY, each_scheme, normal

CONTEXT = ("alice", "encoder", "1")
X = normal(256)


def verify(template, y=X, key=KEY, context=CONTEXT, threshold=0.5):
    return roe.verify(template, y, key, threshold=threshold, context=context)


@each_scheme
def test_the_owner_scores_above_a_stranger(scheme):
    template = roe.enroll(X, KEY, scheme=scheme, context=CONTEXT)
    derived, y = template.derived_key(KEY, CONTEXT), X + 0.3 * normal(256, seed=1)
    np.testing.assert_array_equal(template.codes, scheme.hash(X, derived))
    score = verify(template, y).score
    assert score == scheme.score(template.codes, y, derived)
    assert score > verify(template, normal(256, seed=2)).score + (
        0.1 if scheme == roe.MLPHash() else 0.2
    )
    assert verify(template.to_bytes(), torch.tensor(y)[None], threshold=score)
    assert not verify(template, y, threshold=np.nextafter(score, 2))


def test_several_embeddings_count_equally():
    x = normal(3, 256) * [[1], [10], [1000]]
    template = roe.enroll(x, KEY, context=CONTEXT)
    mean = (x / np.linalg.norm(x, axis=1, keepdims=True)).mean(axis=0)
    expected = template.scheme.hash(mean, template.derived_key(KEY, CONTEXT))
    assert template.scheme.match(template.codes, expected) > 0.999


def test_an_average_has_the_mean_length_of_its_recordings():
    class Itself(roe.Scheme):
        def hash_with(self, x, key):
            return x

    x = normal(3, 1, 1, 256) * np.reshape([1, 10, 1000], (3, 1, 1, 1))  # as SpeechBrain shapes them
    codes = roe.enroll(x, KEY, Itself(), context=CONTEXT).codes
    assert np.linalg.norm(codes) == pytest.approx(np.linalg.norm(x, axis=-1).mean(), rel=1e-5)


def test_an_integer_in_a_context_is_its_digits():
    assert verify(roe.enroll(X, KEY, context=("alice", "encoder", np.int64(1))))
    assert verify(roe.enroll(X, KEY, context=0), context="0")


def test_a_decision_never_prints_its_score():
    decision = verify(roe.enroll(X, KEY, context=CONTEXT))
    assert f"{decision} {decision!r}" == "Decision(accepted=True) Decision(accepted=True)"


def test_decisions_can_be_counted_as_booleans():
    decisions = [roe.Decision(0.9, True), roe.Decision(0.8, True), roe.Decision(0.1, False)]
    assert [decisions.count(value) for value in (True, False, np.True_)] == [2, 1, 2]
    assert decisions.count(roe.Decision(0.9, True)) == 1


def test_no_two_templates_share_parameters_and_none_holds_its_context():
    first, second = (roe.enroll(X, KEY, context=CONTEXT) for _ in range(2))
    assert abs(roe.rank_match(first.codes, second.codes, 256)) < 0.4
    assert b"alice" not in first.to_bytes()
    assert len(first.to_bytes()) <= 380


@pytest.mark.parametrize(
    "change",
    [
        {"key": KEY.derive("other")},
        {"context": ("bob", "encoder", "1")},
        {"context": ("alice", "encoder", "2")},
        {"context": ("alice", "encoder1")},
        {"context": ("alice", "encoder", "1", "")},
    ],
)
def test_a_wrong_key_or_context_is_an_error_and_not_a_low_score(change):
    with pytest.raises(AuthenticationError):
        verify(roe.enroll(X, KEY, context=CONTEXT), **change)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"y": normal(192)}, "192 dimensions"),
        ({"y": normal(2, 256)}, "one embedding"),
        ({"y": np.zeros(256)}, "all zeros"),
        ({"threshold": float("nan")}, "threshold"),
        ({"threshold": None}, "threshold"),
        ({"context": ""}, "not empty"),
        ({"context": ("alice", 1.0)}, "tuple of strings"),
    ],
)
def test_bad_probes_and_arguments(change, cause):
    with pytest.raises(roe.RoeError, match=cause):
        verify(roe.enroll(X, KEY, context=CONTEXT), **change)


@pytest.mark.parametrize("x", [[X, -X], [X, 0 * X], normal(0, 256), normal(2, 2, 256)])
def test_enrolments_with_no_direction_are_refused(x):
    with pytest.raises(roe.errors.EmbeddingError):
        roe.enroll(x, KEY, context=CONTEXT)
