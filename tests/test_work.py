"""Threads give results in order, and long work shows its progress."""

import os
import threading
import time
from functools import partial

import joblib
import pytest

import roe
from roe import _work

from support import KEY, VOICES, Bands, adapted, population, python


def test_tasks_run_side_by_side_and_are_taken_only_a_little_ahead():
    barrier, taken = threading.Barrier(2, timeout=30), []

    def task(i):
        return (barrier.wait(), i)[1] if i < 2 else i

    results = _work.in_threads((taken.append(i) or partial(task, i) for i in range(50)), 2)
    assert next(results) == 0
    assert len(taken) == 5
    assert list(results) == list(range(1, 50))


def test_a_joblib_backend_that_cannot_stream_is_refused_by_name():
    data = population(8, 4)
    calls = [
        lambda: roe.evaluate(data, []),
        lambda: roe.evaluation.identify(data, []),
        lambda: roe.privacy.audit(data, roe.BioHash(), fmr=0.1, progress=False),
        lambda: roe.compare_schemes(data, roe.BioHash(), progress=False),
        lambda: roe.datasets.embed(roe.datasets.folder(VOICES), Bands(), progress=False),
    ]
    for call in calls:
        with (
            joblib.parallel_config("multiprocessing", n_jobs=2),
            pytest.raises(roe.RoeError, match='use backend="loky"'),
        ):
            call()
    with joblib.parallel_config("threading", n_jobs=2):
        assert calls[0]().baseline.eer == roe.evaluate(data, [], n_jobs=1).baseline.eer


def test_only_long_work_shows_a_bar(monkeypatch, capsys):
    assert list(_work.with_progress(range(3), "Quick", True)) == [0, 1, 2]
    monkeypatch.setattr(_work, "QUIET_SECONDS", 0.01)
    for _ in _work.with_progress(range(2), "Slow", True):
        time.sleep(0.15)
    for _ in _work.with_progress(range(2), "Hidden", False):
        time.sleep(0.15)
    shown = capsys.readouterr().err
    assert [name for name in ("Quick", "Slow", "Hidden") if name in shown] == ["Slow"]


@pytest.mark.parametrize("progress", [True, False])
def test_every_long_call_obeys_progress(progress, ge2e, monkeypatch, capsys):
    monkeypatch.setattr(_work, "QUIET_SECONDS", 0)
    data = population(8, 4)
    point = adapted(data, fmr=0.1, progress=False)
    users = roe.Verifier(KEY, point)
    calls = [
        partial(roe.evaluate, data, []),
        partial(roe.evaluation.identify, data, []),
        partial(roe.calibrate, data, fmr=0.1),
        partial(point.rates, data),
        partial(users.find, data.embeddings[0]),
        partial(users.rekey, KEY.derive("new")),
        partial(ge2e.embed, list(VOICES.glob("*john/[12].opus"))),
        partial(roe.compare_schemes, data, roe.BioHash(), fmr=0.1, effort=0.01, n_jobs=1),
    ]
    for call in calls:
        call(progress=progress)
        assert bool(capsys.readouterr().err) == progress, call


def test_tqdms_variable_hides_a_bar_that_is_wanted():
    code = "from roe import _work; print(_work.progress_bar(True).disable)"
    assert python("-c", code, env=os.environ | {"TQDM_DISABLE": "1"}) == "True\n"
    assert python("-c", code, env=os.environ | {"TQDM_DISABLE": ""}) == "False\n"
