"""Jobs: runs of pairs that share a node. One launch serves a whole level, and each block reads its job from a table."""

from typing import Any

import numpy as np

from hdm_kernels.contract import Host, Index
from hdm_kernels.cuda.language import Ints, inline
from hdm_kernels.jit import kernel


def cut(slots: Host, longest: int) -> Index:
    """Return (jobs, 3): the slot, first pair and length of each run of sorted `slots`, none above `longest`."""
    jobs = np.empty((len(slots), 3), np.int64)
    return jobs[: _cut(np.array(slots, np.int64), longest, jobs)]  # a copy, so that the kernel meets one type of array


@kernel
def _cut(slots: Index, longest: int, jobs: Index) -> int:
    count = 0
    for pair in range(len(slots)):
        if count == 0 or slots[pair] != jobs[count - 1, 0] or jobs[count - 1, 2] == longest:
            jobs[count, 0] = slots[pair]
            jobs[count, 1] = pair
            jobs[count, 2] = 0
            count += 1
        jobs[count - 1, 2] += 1
    return count


@inline
def job(jobs: Ints, number: int) -> tuple[Any, Any, Any]:
    """Return a job's slot, first pair and length."""
    return jobs[3 * number], jobs[3 * number + 1], jobs[3 * number + 2]
