"""What a fork waits for, so that the child does not hang.

A child inherits every lock that another thread holds, but not the thread that would release it.
There are two kinds:

- roe's own locks, and with a verifier's lock SQLite's record of its hold on the file.
- The locks of MKL, which torch computes with. A thread that has used MKL takes them all as it ends,
  and before Python 3.13 it may do so after `Thread.join` has returned.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import deque
from contextlib import ExitStack
from pathlib import Path

PATIENCE = 2.0  # seconds, in case the id of an ended thread has gone to a new one

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_registering = threading.Lock()
_held = ExitStack()
_watched: deque[int | None] = deque(maxlen=256)  # the system's ids of the latest threads


def new_lock() -> threading.RLock:
    """Return a reentrant lock that no other thread holds while the process forks."""
    lock = threading.RLock()
    with _registering:
        _locks.add(lock)
    return lock


def watch_this_thread() -> None:
    """Once Python has ended the calling thread, make a fork wait until the system has too."""
    thread_id = threading.current_thread().native_id
    if thread_id not in _watched:
        _watched.append(thread_id)


def _is_a_thread_ending() -> bool:
    ended = set(_watched) - {thread.native_id for thread in threading.enumerate()}
    return any(Path(f"/proc/self/task/{thread_id}").exists() for thread_id in ended)


def _before_fork() -> None:
    _registering.acquire()
    for lock in _locks:
        _held.enter_context(lock)
    deadline = time.monotonic() + PATIENCE
    while _is_a_thread_ending() and time.monotonic() < deadline:
        time.sleep(0.001)


def _after_fork() -> None:
    _held.close()
    _registering.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
