"""Choosing a back end and its number of threads for a job."""

import os
from functools import cache
from numbers import Integral

import joblib
import psutil

from hdm_kernels import choose, get_ops
from hdm_kernels.contract import Ops

_cores = cache(joblib.cpu_count)
_THREAD_LIMITS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")  # joblib sets these in its workers


def choose_ops(
    backend: str, n_jobs: int | None, multiplications: float, local_rank: int = 0, local_size: int = 1
) -> Ops:
    """`local_size` counts the processes that share the job on this computer, and `local_rank` is this one's number."""
    return get_ops(choose(backend, multiplications, local_rank), _threads(n_jobs, local_size), local_rank)


def _threads(n_jobs: int | None, processes: int) -> int:
    if n_jobs is None:  # a launcher may have bound this process to its share of the cores already
        share = _cores() if processes == 1 else min(_cores(), psutil.cpu_count() // processes)
        limits = [int(text) for text in map(os.environ.get, _THREAD_LIMITS) if text and text.isdecimal()]
        return max(1, min([share, *limits]))
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int | Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}")
    return int(n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs))
