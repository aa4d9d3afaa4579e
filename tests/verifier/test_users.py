"""What a verifier does for its users."""

import dataclasses

import numpy as np
import pytest

import roe
from roe.errors import LockedError, TwoVoicesError, UnknownUserError

from support import KEY, SCHEMES, Signs, cosine, normal, population
from support.custom_schemes import ReliableBits

FITTED = roe.fit(roe.DenseRoE(), population(seed=7))


@pytest.mark.parametrize(
    "scheme", [*SCHEMES, roe.split.Masked(), FITTED, Signs(), ReliableBits()], ids=repr
)
def test_a_whole_life_under_every_scheme(scheme, path):
    point = roe.calibrate(population(8, 4, spread=0.2), scheme, fmr=0.01)
    voices = population(3, 4, spread=0.1, seed=3).embeddings.reshape(3, 4, -1)
    with roe.Verifier(KEY, point, path=path) as users:
        for name, own in zip("abc", voices, strict=True):
            users.enroll(name, own[0])
        users.add("a", voices[0, 1:3])
        before = users.verify("a", voices[0, 3])
        users.rekey(KEY.derive("new"))
    with roe.Verifier(KEY.derive("new"), point, path=path) as users:
        assert before.accepted is True
        assert users.verify("a", voices[0, 3]) == before
        assert users.verify("a", voices[1, 3]).accepted is False
        assert users.find(voices[2, 3]) == ["c"]


def test_it_is_a_collection_of_names(users, voices):
    odd = "Zoë'); DROP TABLE users; --\0 x"
    users.enroll(odd, voices[5, 0])
    users.enroll(np.str_("007"), voices[6, 0])
    users.remove("2")
    assert list(users) == ["0", "007", "1", "3", "4", odd]
    assert len(users) == 6
    assert [name in users for name in ("0", odd, "2", "7", 0, None)] == [True] * 2 + [False] * 4
    assert users.verify(odd, voices[5, 1])


@pytest.mark.parametrize("name", ["", 7, None, b"a", "\udc80"])
def test_a_name_is_text(name, users, voices):
    with pytest.raises(roe.RoeError, match="name is valid text"):
        users.enroll(name, voices[5, 0])


def test_an_unknown_name_is_an_error(users, voices):
    for call in (users.verify, users.add):
        with pytest.raises(UnknownUserError, match="'bob'"):
            call("bob", voices[0, 0])
    for call in (users.remove, users.unlock):
        with pytest.raises(UnknownUserError):
            call("bob")


def test_a_name_is_replaced_only_on_request(users, voices):
    with pytest.raises(roe.RoeError, match="replace=True"):
        users.enroll("0", voices[9, 0])
    with pytest.raises(TwoVoicesError):
        users.enroll("0", voices[8:10, 0], replace=True)
    assert users.find(voices[0, 5]) == ["0"]
    users.enroll("0", voices[9, 0], replace=True)
    assert (users.find(voices[0, 5]), users.find(voices[9, 5])) == ([], ["0"])


def test_a_score_is_the_mean_over_the_recordings(users, voices):
    users.add("0", voices[0, 2:7])
    expected = cosine(voices[0, :7], voices[0, 7]).mean()
    assert users.verify("0", voices[0, 7]).score == pytest.approx(expected, abs=0.01)


def test_ten_failures_in_a_row_lock_until_unlock(users, voices, point, path):
    owner, stranger = voices[0, 5], voices[9, 0]
    for _ in range(2):
        assert not any(users.verify("0", stranger) for _ in range(9))
        assert users.verify("0", owner)
    assert not any(users.verify("0", stranger) for _ in range(10))
    users.rekey(KEY.derive("new"))
    users.add("0", voices[0, 2])
    for verifier in (users, roe.Verifier(KEY.derive("new"), point, path=path)):
        with pytest.raises(LockedError, match="unlock"):
            verifier.verify("0", owner)
    assert users.find(owner) == []
    assert users.verify("1", voices[1, 5])
    users.unlock("0")
    assert users.verify("0", owner)


def test_none_never_locks_and_bad_input_does_not_count(point, voices):
    patient, strict = (roe.Verifier(KEY, point, max_failures=n) for n in (None, 1))
    for users in (patient, strict):
        users.enroll("a", voices[0, 0])
    assert not any(patient.verify("a", y) for y in voices[1:30, 0])
    with pytest.raises(roe.errors.EmbeddingError):
        strict.verify("a", np.zeros(64))
    assert patient.verify("a", voices[0, 1])
    assert strict.verify("a", voices[0, 1])


def test_an_attempt_counts_before_it_is_scored(point, voices, monkeypatch):
    users = roe.Verifier(KEY, point, max_failures=1)
    users.enroll("a", voices[0, 0])
    with monkeypatch.context() as patch:
        patch.setattr(roe.DenseRoE, "probe_with", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            users.verify("a", voices[0, 1])
    with pytest.raises(LockedError):
        users.verify("a", voices[0, 1])


def test_find_is_verify_for_everyone_best_first(point, voices):
    users = roe.Verifier(KEY, point, max_failures=None)
    for number, own in enumerate(voices):  # more than a cohort holds
        users.enroll(str(number), own[0])
    counts = set()
    for y in voices[:12, 1] + 0.8 * voices[12:24, 1]:
        decisions = {name: users.verify(name, y) for name in users}
        accepted = [name for name in decisions if decisions[name]]
        assert users.find(y) == sorted(accepted, key=lambda name: -decisions[name].score)
        counts.add(len(accepted))
    assert {1, 2} <= counts


def test_a_new_key_changes_no_decision(point, voices):
    users = roe.Verifier(KEY, point, max_failures=None)
    shift = normal(64, seed=9)
    for number, own in enumerate(np.vstack([voices[:, :1], normal(60, 1, 64)]) + shift):
        users.enroll(str(number), own)
    probes = np.linspace(0, 2, 100)[:, None] * voices[0, 1] + voices[1, 1] + shift
    before = [users.verify("0", y) for y in probes]
    users.rekey(KEY.derive("new"))
    assert [users.verify("0", y) for y in probes] == before
    assert any(one.score > point.threshold and not one for one in before)
    assert any(before)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda point: point.threshold, "whole OperatingPoint"),
        (lambda point: dataclasses.replace(point, normalisation=None), "Calibrate again"),
        (lambda point: dataclasses.replace(point, scheme=None), "scheme="),
        (lambda point: dataclasses.replace(point, n_enroll=3), "without n_enroll"),
    ],
)
def test_a_point_that_does_not_suit_makes_no_file(change, cause, point, path):
    with pytest.raises(roe.RoeError, match=cause):
        roe.Verifier(KEY, change(point), path=path)
    assert not path.exists()


def test_audio_without_an_encoder_names_the_remedy(users, speech):
    for recording in ("a.wav", ["a.wav"], b"RIFF", speech):
        with pytest.raises(roe.RoeError, match="has no encoder"):
            users.enroll("a", recording)


def test_a_closed_verifier_says_so(users):
    users.close()
    with pytest.raises(roe.RoeError, match="closed"):
        len(users)
