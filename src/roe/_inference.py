"""Running a torch network independently of the caller's torch settings, which are restored."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from operator import attrgetter
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from roe._forks import watch_this_thread

_BACKENDS = {
    "cuda": ("cudnn.conv", "cudnn.rnn", "cuda.matmul"),
    "cpu": ("mkldnn.conv", "mkldnn.rnn", "mkldnn.matmul"),
}


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """Compute without gradients, in full float32: lower precision makes results vary by batch."""
    watch_this_thread()
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode())
        if torch.amp.is_autocast_available(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(_precision.full(device.type))
        yield


def one_thread() -> AbstractContextManager[object]:
    """Return a context in which torch computes on the calling thread alone.

    An LSTM's threads wait for each other at every step. They gain little, and once another process
    wants the same cores the waiting makes the LSTM tens of times slower. OpenMP's limit is per
    thread, so other threads are not affected.
    """
    watch_this_thread()
    torch.get_num_threads()  # a thread's first call to torch would overwrite the limit below
    limited: AbstractContextManager[object] = _openmp().limit(limits=1)
    return limited


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


class _Precision:
    """torch's precision settings are process-wide, so the last thread to leave restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    @contextmanager
    def full(self, device_type: str) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if hasattr(torch.backends, "fp32_precision"):
                for name in _BACKENDS.get(device_type, ()):
                    self._use_ieee(attrgetter(name)(torch.backends))
            elif device_type == "cuda":  # before torch 2.9
                for backend in attrgetter("cudnn", "cuda.matmul")(torch.backends):
                    self._undo.callback(setattr, backend, "allow_tf32", backend.allow_tf32)
                    backend.allow_tf32 = False
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()

    def _use_ieee(self, backend: Any) -> None:
        def restore(precision: str) -> None:
            backend.fp32_precision = "none"  # "none" inherits the parent setting
            if backend.fp32_precision != precision:
                backend.fp32_precision = precision

        if backend.fp32_precision not in ("ieee", "none"):
            self._undo.callback(restore, backend.fp32_precision)
            backend.fp32_precision = "ieee"


def _after_fork() -> None:
    """A child inherits OpenMP's pool without its threads, and would wait on them for ever."""
    torch.set_num_threads(1)  # as DataLoader does in its workers
    _precision._lock = threading.Lock()


_precision = _Precision()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
