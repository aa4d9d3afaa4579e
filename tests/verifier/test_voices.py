"""A verifier with an encoder, and its refusal of enrolments with two voices."""

import numpy as np
import pytest

import roe
from roe.errors import NoSpeechError, TwoVoicesError

from support import KEY, SHARED, VOICES, Bands, adapted, needs_shared

CORI, JOHN, LINDA = (sorted(folder.iterdir()) for folder in sorted(VOICES.glob("synthetic-*")))


@pytest.fixture(scope="module")
def ge2e_point(ge2e):
    sample = ge2e.embed([CORI[0], JOHN[0], LINDA[0]])
    return roe.calibrate(roe.datasets.builtin(), fmr=0.01, n_enroll=3).adapt(sample)


def test_recordings_of_every_kind_lead_to_right_decisions(ge2e, ge2e_point):
    users = roe.Verifier(KEY, ge2e_point, ge2e)
    users.enroll("cori", CORI[:2])
    users.enroll("john", np.array(roe.load_audio(JOHN[0])), sample_rate=16_000)
    users.add("john", [JOHN[1].read_bytes(), roe.preprocess(JOHN[2])])
    assert users.verify("cori", str(CORI[3]))
    assert users.verify("john", np.array(roe.load_audio(JOHN[3])), sample_rate=16_000)
    assert not users.verify("cori", JOHN[3])
    assert (users.find(CORI[2]), users.find(LINDA[0])) == (["cori"], [])
    for call in (users.verify, users.add):
        with pytest.raises(roe.RoeError, match="looks like an embedding"):
            call("cori", ge2e.embed(CORI[3]))
    with pytest.raises(roe.RoeError, match="one recording, not several"):
        users.verify("cori", CORI[:2])
    with pytest.raises(roe.RoeError, match="at least one"):
        users.enroll("linda", [])
    with pytest.raises(NoSpeechError, match=r"recordings\[1\].*silent"):
        users.enroll("linda", [roe.load_audio(LINDA[0]), np.zeros(32_000)], sample_rate=16_000)
    assert list(users) == ["cori", "john"]


def test_the_encoder_must_be_the_points(ge2e):
    with pytest.raises(roe.RoeError, match=f"3d-speaker.*{ge2e.id}"):
        roe.Verifier(KEY, adapted(roe.datasets.builtin("campp"), fmr=0.1), ge2e)
    with pytest.raises(roe.RoeError, match="An encoder is"):
        roe.Verifier(KEY, adapted(roe.datasets.builtin(), fmr=0.1), "users.db")


def test_a_custom_encoder_gets_preprocessed_waveforms():
    data = roe.datasets.embed(roe.datasets.folder(VOICES), Bands(), progress=False)
    point = adapted(data, fmr=0.1)
    users = roe.Verifier(KEY, point, Bands())
    users.enroll("cori", roe.preprocess(CORI[0])[:60_000])
    expected = roe.Verifier(KEY, point)
    expected.enroll("cori", Bands().embed(roe.preprocess(CORI[0])[:60_000]))
    score = expected.verify("cori", data.embeddings[1]).score
    assert users.verify("cori", CORI[1]).score == pytest.approx(score, abs=0.01)


def test_two_people_in_one_recording(ge2e):
    # The synthetic voices are more alike than most people, so take the limit from them.
    data = roe.datasets.embed(roe.datasets.folder(VOICES), ge2e, progress=False)
    users = roe.Verifier(KEY, adapted(data, fmr=0.1), ge2e)
    a, b, c = (np.array(roe.preprocess(path)) for path in (CORI[0], CORI[1], LINDA[0]))
    in_turn = np.concatenate([a[:32_000], c[:32_000], b[:32_000], c[32_000:]])
    with pytest.raises(TwoVoicesError, match=r"two voices in recordings\[1\]"):
        users.enroll("cori", [a, in_turn], sample_rate=16_000)
    users.enroll("cori", np.concatenate([a, b]), sample_rate=16_000)
    with pytest.raises(TwoVoicesError, match=r"two voices in recordings\[0\]"):
        users.add("cori", in_turn, sample_rate=16_000)
    with pytest.raises(TwoVoicesError, match=r"voice in recordings\[2\] \(.*ljspeech.1.opus\)"):
        users.enroll("both", [*CORI[:2], LINDA[0]])


@pytest.mark.parametrize(
    ("speakers", "named"),
    [
        ([0, 1], r"recordings\[0\] .* one in recordings\[1\]|recordings\[1\] .*recordings\[0\]"),
        ([0, 1, 0], r"in recordings\[1\] does"),
        ([0, 1, 0, 1, 0, 1, 0], r"in recordings\[1\], recordings\[3\], recordings\[5\] does"),
    ],
)
def test_two_people_across_recordings(speakers, named, point, voices):
    users = roe.Verifier(KEY, point)
    with pytest.raises(TwoVoicesError, match=named):
        users.enroll("a", voices[speakers, np.arange(len(speakers))])
    assert "a" not in users


def share_refused(point, data, counts):
    """Return the share of enrolments that are refused, with so many recordings of each person."""
    voices = [data.embeddings[data.speakers == name] for name in np.unique(data.speakers)]
    rng = np.random.default_rng(0)
    refused = []
    for _ in range(40):
        sample, others = np.split(rng.permutation(len(voices)), [10])
        users = roe.Verifier(KEY, point.adapt([rng.choice(voices[who]) for who in sample]))
        for _ in range(10):
            people = zip(rng.permutation(others), counts, strict=False)
            x = np.vstack([rng.permutation(voices[who])[:count] for who, count in people])
            try:
                users.enroll("a", x, replace=True)
                refused.append(False)
            except TwoVoicesError:
                refused.append(True)
    return np.mean(refused)


@needs_shared
@pytest.mark.parametrize(
    ("corpus", "encoder", "caught"),
    [("librispeech", "campp", 0.9), ("librispeech", "ge2e", 0.3), ("telephone", "campp", 0.75)],
)
def test_real_speakers_who_did_not_calibrate(corpus, encoder, caught):
    built_in = roe.datasets.builtin(encoder)
    data = roe.datasets.load_embeddings(SHARED / "embeddings" / f"{corpus}-{encoder}.npz")
    data = data[~np.isin(data.speakers, built_in.speakers)]
    point = roe.calibrate(built_in)
    assert max(share_refused(point, data, counts) for counts in [(2,), (3,), (5,)]) <= 0.03
    assert min(share_refused(point, data, counts) for counts in [(1, 1), (2, 1), (2, 2)]) >= caught
