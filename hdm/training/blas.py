"""Keeping BLAS to one thread, for small matrices.

NumPy and SciPy each bring a pool of threads that spin while they wait. Taking turns, they starve each other and the
kernels, so that a small factorisation takes five times as long as on one thread.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_users = 0  # the limit holds for the whole process, so fits in several threads share it


@contextmanager
def on_one_thread() -> Iterator[None]:
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_pools().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
