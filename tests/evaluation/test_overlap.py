"""Data that is on both sides of a measurement is refused."""

import base64
import json
import re

import numpy as np
import pytest

import roe
from roe.datasets import Embeddings, Trials, make_trials

from support import normal, population

BASE = population()
DATA = Embeddings(BASE.embeddings, BASE.ids, [f"person-{s}" for s in BASE.speakers], BASE.groups)
IS_EVEN = np.arange(len(DATA)) % 2 == 0
FIRST, SECOND = DATA[IS_EVEN], DATA[~IS_EVEN]  # the same people, and other recordings
AUDIT = {"sections": "revocability", "n_victims": 2, "progress": False}


def fitted(train):
    return roe.fit(roe.DenseRoE(), train)


@pytest.mark.parametrize(
    "use",
    [
        lambda train, test: roe.evaluate(test, fitted(train), n_keys=1),
        lambda train, test: roe.evaluate(test, [], cohort=train),
        lambda train, test: roe.calibrate(test, scheme=fitted(train), fmr=0.01),
        lambda train, test: roe.evaluation.identify(test, fitted(train), n_keys=1),
        lambda train, test: roe.privacy.audit(test, fitted(train), **AUDIT),
    ],
    ids=["evaluate", "cohort", "calibrate", "identify", "audit"],
)
def test_shared_speakers_are_refused_until_they_are_told_apart(use):
    with pytest.raises(
        roe.RoeError, match="(?s)30 of these speakers.*with_speaker_prefix.*person-0"
    ):
        use(FIRST, SECOND)
    with pytest.raises(roe.RoeError, match="120 of these recordings"):
        use(FIRST, FIRST.with_speaker_prefix("b/"))
    assert re.search("EER|FMR|Rank 1|Renewal", str(use(FIRST, SECOND.with_speaker_prefix("b/"))))


def test_a_saved_map_knows_its_speakers_and_encoder_without_naming_the_speakers(tmp_path):
    train = Embeddings(FIRST.embeddings, None, FIRST.speakers, info={"encoder": "first"})
    fitted(train).save(path := tmp_path / "map.json")
    stored = path.read_bytes() + base64.b64decode(json.loads(path.read_text())["speakers"])
    assert b"person" not in stored
    with pytest.raises(roe.RoeError, match="30 of these speakers"):
        roe.evaluate(SECOND, roe.Fitted.load(path))
    other = population(seed=4)
    other.info["encoder"] = "second"
    with pytest.raises(roe.RoeError, match="encoder of the data is second"):
        roe.evaluate(other, roe.Fitted.load(path))


def test_only_the_speakers_of_the_trials_count():
    trials = make_trials(DATA[:120])
    assert roe.evaluate(DATA, [], trials, cohort=DATA[120:]).baseline.eer < 0.01
    with pytest.raises(roe.RoeError, match="also in the cohort"):
        roe.evaluate(DATA, [], trials, cohort=DATA[119:])


def test_a_probe_that_is_part_of_its_own_model():
    trials = Trials([1, 0], ["model", "model"], ["2", "9"])
    assert roe.evaluate(DATA, [], trials.with_models({"model": ["0", "1"]})).baseline.eer == 0
    with pytest.raises(roe.RoeError, match="(?s)part of its own enrolment.*2"):
        roe.evaluate(DATA, [], trials.with_models({"model": ["0", "1", "2"]}))


def test_a_degraded_probe_of_the_enrolled_recording():
    noisy = Embeddings(DATA.embeddings + normal(240, 64, seed=9), DATA.ids, DATA.speakers)
    with pytest.raises(roe.RoeError, match="part of its own enrolment"):
        roe.evaluate(DATA, [], Trials([1, 0], ["0", "0"], ["0", "9"]), probes=noisy)


@pytest.mark.parametrize(
    "measure", [lambda d: roe.evaluate(d, []).baseline.eer, lambda d: roe.calibrate(d).fnmr]
)
def test_one_recording_stored_twice(measure):
    x = DATA.embeddings.copy()
    x[7] = np.float16(3 * x[0])
    with pytest.raises(roe.RoeError, match="(?s)with itself.*(0 and 7|7 and 0)"):
        measure(Embeddings(x, DATA.ids, DATA.speakers, DATA.groups))
    x[7] += 0.1 * normal(64, seed=3)
    assert measure(Embeddings(x, DATA.ids, DATA.speakers, DATA.groups)) < 0.1
