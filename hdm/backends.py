"""Choosing a job's back end, with its GPU or its number of threads."""

import os
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, cast

import joblib
import psutil

from hdm_kernels import choose, get_ops
from hdm_kernels.contract import Ops

if TYPE_CHECKING:
    from hdm_kernels.cuda import CudaOps

_cores = cache(joblib.cpu_count)
_THREAD_LIMITS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")  # joblib sets these in its workers
_LOCAL_RANKS = (  # Slurm's is last, since the ranks of an mpiexec inside a Slurm job all inherit one value of it
    "MPI_LOCALRANKID",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PMI_LOCAL_RANK",
    "SLURM_LOCALID",
)


def choose_ops(backend: str, n_jobs: int | None, multiplications: float, local_size: int = 1) -> Ops:
    """`local_size` counts the processes that share the job on this computer."""
    device = local_rank()
    return get_ops(choose(backend, multiplications, device), count_threads(n_jobs, local_size), device)


@cache
def local_rank() -> int:
    """Return this process's number among those that mpiexec or srun has started on this computer. It picks the GPU.

    The launcher's variables have it. MPI would tell it only to all ranks at once, and one rank may predict alone.
    """
    return next((int(text) for text in map(os.environ.get, _LOCAL_RANKS) if text and text.isdecimal()), 0)


def release_idle_memory(backend: str) -> None:
    """Give the driver back the GPU memory that a finished job has left in the pool."""
    if backend == "cuda":
        cast("CudaOps", get_ops(backend, device=local_rank())).pool.release()


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, int | Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}")


def count_threads(n_jobs: int | None, processes: int = 1) -> int:
    check_n_jobs(n_jobs)
    if n_jobs is None:  # a launcher may have bound this process to its share of the cores already
        share = _cores() if processes == 1 else min(_cores(), psutil.cpu_count() // processes)
        limits = [int(text) for text in map(os.environ.get, _THREAD_LIMITS) if text and text.isdecimal()]
        return max(1, min([share, *limits]))
    return int(n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs))
