import ctypes
import os
import signal
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import roe
from roe import _forks, _inference
from roe.split.logs import MemoryLogs

from support import VOICES, linux_only
from support.parties import HOLDER_KEY

pytestmark = [linux_only, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]


def succeeds_in_a_child(work=lambda: None):
    child = os.fork()
    if child == 0:
        signal.alarm(30)
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


class SlowEnds:
    """Gives threads a clean-up in C, as MKL does, which lasts long enough to be seen."""

    def __init__(self):
        self.libc, self.key, self.ids = ctypes.CDLL(None), ctypes.c_uint(), set()
        self.libc.pthread_key_create(ctypes.byref(self.key), self.libc.usleep)

    def mark(self, *_):
        self.ids.add(threading.get_native_id())
        self.libc.pthread_setspecific(self.key, ctypes.c_void_p(200_000))  # usleep's argument

    def left(self):
        assert self.ids
        return [one for one in self.ids if Path(f"/proc/self/task/{one}").exists()]


@pytest.fixture
def ends(monkeypatch):
    monkeypatch.setattr(_forks, "PATIENCE", 60)
    return SlowEnds()


def test_a_fork_waits_until_the_threads_that_embedded_a_list_are_gone(ends, ge2e):
    with torch.nn.modules.module.register_module_forward_pre_hook(ends.mark):
        ge2e.embed(sorted(VOICES.glob("synthetic-john/*.opus")))
    assert succeeds_in_a_child()
    assert not ends.left()


def custom_encoders_turn(_):
    with _inference.one_thread():
        pass


@pytest.mark.parametrize("work", [roe.audio.keep_speech, roe.audio.telephone, custom_encoders_turn])
def test_a_fork_waits_until_a_users_thread_is_gone(work, ends, speech):
    with ThreadPoolExecutor(1, initializer=ends.mark) as pool:
        pool.submit(work, speech).result()
    assert succeeds_in_a_child()
    assert not ends.left()


def test_a_fork_does_not_wait_for_a_thread_that_goes_on(speech, monkeypatch):
    monkeypatch.setattr(_forks, "_watched", deque())
    with ThreadPoolExecutor(1) as pool:
        pool.submit(roe.audio.keep_speech, speech).result()
        roe.audio.keep_speech(speech)
        assert len(_forks._watched) == 2
        assert not _forks._is_a_thread_ending()


def test_a_fork_goes_ahead_if_a_thread_never_goes(monkeypatch):
    monkeypatch.setattr(_forks, "_is_a_thread_ending", lambda: True)
    monkeypatch.setattr(_forks, "PATIENCE", 0.01)
    assert succeeds_in_a_child()


@pytest.mark.parametrize("make", [lambda: roe.split.KeyHolder(HOLDER_KEY), MemoryLogs])
def test_a_child_finds_the_key_holders_locks_free(make):
    lock, taken = make()._lock, threading.Event()

    def hold():
        with lock:
            taken.set()
            time.sleep(0.2)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold)
        taken.wait()
        assert succeeds_in_a_child(lock.acquire)
