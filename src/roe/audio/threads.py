"""Running a small recurrent network on one thread, without touching torch's settings.

An LSTM's threads wait for each other at every step. They gain little, and once another process
wants the same cores the waiting makes it tens of times slower. OpenMP's limit belongs to the
calling thread, so other threads do not notice it.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    """Return a context in which torch computes on the calling thread alone."""
    torch.get_num_threads()  # a thread's first call to torch sets its limit, so make that now
    limited: AbstractContextManager[object] = _openmp().limit(limits=1)
    return limited


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")
