"""Jobs: runs of pairs that share a node. One launch serves a whole level, and each block reads its job from a table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hdm_kernels.contract import Array, Host, Index
from hdm_kernels.cuda.gpu import Gpu, pieces
from hdm_kernels.cuda.language import Floats, Ints, Kernel, cuda, divide, inline
from hdm_kernels.jit import kernel


def cut(slots: Host, longest: int) -> Index:
    """Return (jobs, 3): the slot, first pair and length of each run of sorted `slots`, none above `longest`."""
    return _cut(np.require(slots, np.int64, ["C", "W"]), longest)


@kernel
def _cut(slots: Index, longest: int) -> Index:
    jobs, count = np.empty((len(slots), 3), np.int64), 0
    for pair in range(len(slots)):
        if count == 0 or slots[pair] != jobs[count - 1, 0] or jobs[count - 1, 2] == longest:
            jobs[count, 0], jobs[count, 1], jobs[count, 2] = slots[pair], pair, 0
            count += 1
        jobs[count - 1, 2] += 1
    return jobs[:count]


@inline
def job(jobs: Ints, number: int) -> tuple[Any, Any, Any]:
    return jobs[3 * number], jobs[3 * number + 1], jobs[3 * number + 2]


@Kernel
def add_runs(count: int, width: int, jobs: Ints, order: Ints, x: Floats, total: Floats) -> None:
    # Each job adds its run of the rows x[order] to one row of total (rows, width). One thread owns each element of
    # that row, so there are no atomics and the order of the sum is fixed.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        number, column = divide(i, width)
        row, first, length = job(jobs, number)
        value, done = total[row * width + column], 0
        while done < length:
            value += x[order[first + done] * width + column]
            done += 1
        total[row * width + column] = value


def add_by_node(
    gpu: Gpu, rows: Index, slots: Index, unit: int, blocks: int, totals: list[Array], add: Callable[..., None]
) -> None:
    """Have `add(jobs, rows, *totals)` sum over each node's pairs, with `blocks` blocks for each job.

    Where that would leave the GPU idle, a node's pairs are split into several jobs, of a multiple of `unit` each. They
    add to rows of their own, which are then summed in order.
    """
    jobs = cut(slots, unit * max(1, pieces(len(slots) * blocks, unit * gpu.sizes.busy)))
    nodes = cut(jobs[:, 0], len(jobs))
    if len(nodes) == len(jobs):
        add(*gpu.tables(jobs, rows), *totals)
        return
    jobs[:, 0] = order = np.arange(len(jobs))
    own_jobs, own_rows, own_nodes, own_order = gpu.tables(jobs, rows, nodes, order)
    parts = [gpu.zeros(len(jobs), total.size // len(total)) for total in totals]
    add(own_jobs, own_rows, *parts)
    for part, total in zip(parts, totals, strict=True):
        gpu.each(add_runs, len(nodes) * part.shape[1], part.shape[1], own_nodes, own_order, part, total)
