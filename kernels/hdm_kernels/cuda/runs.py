"""Sharing a list of pairs among blocks. A *job* is a run of pairs at one node, so its block needs one weight set."""

from typing import Any

from numpy.typing import NDArray

from hdm_kernels.contract import Index
from hdm_kernels.cuda.language import Ints, inline
from hdm_kernels.jit import kernel

MOST_INTS = 4
"""That `write_jobs` writes for each pair: its row and, at worst, a job."""


@kernel
def write_jobs(slots: Index, longest: int, rows: Index, table: NDArray, start: int) -> int:
    """Write `rows` into `table` from `start`, and after them the jobs of sorted `slots`. Return the number of jobs.

    A job is a slot, a first pair and a length of at most `longest`.
    """
    n = len(slots)
    copy, jobs = table[start:], table[start + n :]
    for pair in range(n):
        copy[pair] = rows[pair]
    first = count = 0
    while first < n:
        end, limit = first + 1, min(n, first + longest)
        while end < limit and slots[end] == slots[first]:
            end += 1
        jobs[3 * count] = slots[first]
        jobs[3 * count + 1] = first
        jobs[3 * count + 2] = end - first
        first, count = end, count + 1
    return count


@inline
def job(jobs: Ints, number: int) -> tuple[Any, Any, Any]:
    """Return a job's slot, first pair and length."""
    return jobs[3 * number], jobs[3 * number + 1], jobs[3 * number + 2]
