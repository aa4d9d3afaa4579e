"""What a verifier does for its users."""

import dataclasses
from contextlib import nullcontext

import numpy as np
import pytest

import roe
from roe.errors import LockedError, TwoVoicesError, UnknownUserError

from support import KEY, SCHEMES, Signs, adapted, cosine, normal, population
from support.custom_schemes import ReliableBits

FITTED = roe.fit(roe.DenseRoE(), population(seed=7))


@pytest.mark.parametrize(
    "scheme", [*SCHEMES, roe.split.Masked(), FITTED, Signs(), ReliableBits()], ids=repr
)
def test_a_whole_life_under_every_scheme(scheme, path):
    point = adapted(population(8, 4, spread=0.2), scheme, fmr=0.01, n_enroll=2)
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
    for call in (users.remove, users.unlock, users.__getitem__):
        with pytest.raises(UnknownUserError):
            call("bob")
    with pytest.raises(KeyError, match="^Nobody is enrolled as 'bob'.$"):
        users["bob"]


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


@pytest.mark.parametrize(("count", "sizes"), [(1, [1]), (3, [3]), (4, [2, 2]), (7, [3, 2, 2])])
def test_recordings_are_averaged_in_groups_before_they_are_hashed(count, sizes, voices):
    users = roe.Verifier(KEY, adapted(population(60), n_enroll=3))
    x = voices[0] / np.linalg.norm(voices[0], axis=1, keepdims=True)
    users.enroll("a", voices[0, :count])
    averages = [group.mean(axis=0) for group in np.split(x[:count], np.cumsum(sizes)[:-1])]
    assert users.verify("a", x[7]).score == pytest.approx(cosine(averages, x[7]).mean(), abs=0.01)
    assert users["a"].n_recordings == count


def test_add_takes_what_verify_accepts_and_counts_as_an_attempt(point, voices):
    users = roe.Verifier(KEY, point, max_failures=None)
    taken = []
    for y in voices[1, 0] + np.linspace(0, 1.5, 40)[:, None] * voices[0, 1]:
        users.enroll("a", voices[0, 0], replace=True)
        accepted = users.verify("a", y).accepted
        with nullcontext() if accepted else pytest.raises(TwoVoicesError, match="force=True"):
            users.add("a", y)
        assert users["a"] == roe.UserStatus(1 + accepted, 0 if accepted else 2, False)
        taken.append(accepted)
    assert 5 < sum(taken) < 35


def test_add_stores_nothing_unless_every_recording_passes(users, voices):
    between = voices[0, 2] + voices[9, 0]
    with pytest.raises(TwoVoicesError, match=r"recordings\[1\] does not sound like .* as '0'"):
        users.add("0", [between, voices[9, 0]])
    assert users["0"] == roe.UserStatus(2, 1, False)
    users.add("0", voices[9, :2], force=True)
    assert users["0"] == roe.UserStatus(4, 1, False)


def test_add_does_not_reach_an_enrolment_that_it_was_not_checked_against(
    users, point, voices, path, monkeypatch
):
    other = roe.Verifier(KEY, point, path=path)
    attempt = users._attempt

    def attempt_then_replace(*arguments):
        outcome = attempt(*arguments)
        other.enroll("0", voices[9, 0], replace=True)
        return outcome

    monkeypatch.setattr(users, "_attempt", attempt_then_replace)
    with pytest.raises(roe.RoeError, match="enrolled anew"):
        users.add("0", voices[0, 2])
    assert users["0"].n_recordings == 1


def test_ten_failures_in_a_row_lock_until_unlock(users, voices, point, path):
    owner, stranger = voices[0, 5], voices[9, 0]
    for _ in range(2):
        assert not any(users.verify("0", stranger) for _ in range(9))
        assert users.verify("0", owner)
    assert not any(users.verify("0", stranger) for _ in range(10))
    users.rekey(KEY.derive("new"))
    with pytest.raises(LockedError):
        users.add("0", voices[0, 2])
    users.add("0", voices[0, 2], force=True)
    assert users["0"] == roe.UserStatus(n_recordings=3, failures=10, is_locked=True)
    for verifier in (users, roe.Verifier(KEY.derive("new"), point, path=path)):
        with pytest.raises(LockedError, match="unlock"):
            verifier.verify("0", owner)
    assert users.find(owner) == []
    assert users.verify("1", voices[1, 5])
    users.unlock("0")
    assert users["0"] == roe.UserStatus(n_recordings=3, failures=0, is_locked=False)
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
    for number, own in enumerate(voices):
        users.enroll(str(number), own[0])
    counts = set()
    for y in voices[:12, 1] + 0.8 * voices[12:24, 1]:
        decisions = {name: users.verify(name, y) for name in users}
        accepted = [name for name in decisions if decisions[name]]
        assert users.find(y) == sorted(accepted, key=lambda name: -decisions[name].score)
        counts.add(len(accepted))
    assert {1, 2} <= counts


@pytest.mark.filterwarnings("ignore:The new voice would pass")
def test_no_other_user_and_no_new_key_changes_a_decision(point, voices):
    users = roe.Verifier(KEY, point, max_failures=None)
    users.enroll("a", voices[0, 0])
    probes = np.linspace(0, 2, 100)[:, None] * voices[0, 1] + voices[1, 1]
    alone = [users.verify("a", y) for y in probes]
    assert 20 < sum(map(bool, alone)) < 80
    others = np.vstack([voices[:2].reshape(16, -1), probes[::4], -probes[::4], voices[2:, 0]])
    changes = [
        lambda: [users.enroll(str(number), x) for number, x in enumerate(others)],
        lambda: users.rekey(KEY.derive("new")),
        lambda: [users.remove(str(number)) for number in range(0, len(others), 2)],
    ]
    for change in changes:
        change()
        assert [users.verify("a", y) for y in probes] == alone


def test_one_person_logs_in_to_both_of_their_accounts(users, voices):
    users.enroll("also 0", voices[0, 2:4])
    assert all(users.verify(name, y) for name in ("0", "also 0") for y in voices[0, 4:])


def test_the_operator_is_warned_of_a_sample_that_was_not_like_the_users(point, voices, recwarn):
    calls = voices[:, 0] + normal(64, seed=9)
    right = roe.Verifier(KEY, point.adapt(calls[:10]))
    for number, x in enumerate(calls):
        right.enroll(f"user{number}", x)
    assert not recwarn
    wrong = roe.Verifier(KEY, point)
    for number in range(3):
        wrong.enroll(f"user{number}", calls[number] + normal(64, seed=9))
    assert not recwarn
    with pytest.warns(UserWarning, match="pass as 3 of 3 other users.*point.adapt") as caught:
        wrong.enroll("user3", calls[3] + normal(64, seed=9))
    assert not any(name in str(caught[0].message) for name in wrong)
    assert (len(wrong), caught[0].filename) == (4, __file__)


def test_matches_that_a_high_fmr_explains_give_no_warning(voices, recwarn):
    users = roe.Verifier(KEY, adapted(population(60), fmr=0.1))
    for number, own in enumerate(voices):
        users.enroll(str(number), own[0])
    assert max(len(users.find(own[0])) for own in voices) > 5
    assert not recwarn


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda point: point.threshold, "whole OperatingPoint"),
        (lambda point: roe.calibrate(population()), r"pass point.adapt\(sample\)"),
        (lambda point: dataclasses.replace(point, scheme=None), "scheme="),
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
