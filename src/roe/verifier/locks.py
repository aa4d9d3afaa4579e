"""Locks that a fork waits for.

A child that is forked during another thread's transaction or embedding inherits that thread's lock,
and SQLite's record of its hold on the file. It does not inherit the thread, so neither lock would
ever be released.
"""

from __future__ import annotations

import os
import threading
import weakref
from contextlib import ExitStack

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_registering = threading.Lock()
_held = ExitStack()


def new_lock() -> threading.RLock:
    """Return a reentrant lock that no other thread holds while the process forks."""
    lock = threading.RLock()
    with _registering:
        _locks.add(lock)
    return lock


def _take_all() -> None:
    _registering.acquire()
    for lock in _locks:
        _held.enter_context(lock)


def _release_all() -> None:
    _held.close()
    _registering.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
