"""Adding up the gradients of weights, without atomics.

Each job of a kernel writes its sum to a row of a scratch buffer. The rows wait there until something uses the memory of
the gradients. Then one launch adds each node's rows to its gradient, in order, for all the layers of a backward pass.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hdm_kernels.contract import Array, Index
from hdm_kernels.cuda.gpu import Gpu, pieces
from hdm_kernels.cuda.language import ZERO, Floats, Kernel, Longs, cuda
from hdm_kernels.cuda.memory import DeviceArray, Lease
from hdm_kernels.cuda.runs import cut

_FLOAT = np.dtype(np.float32)


def add_by_node(gpu: Gpu, slots: Index, unit: int, blocks: int, totals: list[Array], run: Callable[..., None]) -> None:
    """Add a sum over each node's pairs to that node's row of each of `totals`.

    `run(jobs, *parts)` launches a kernel with `blocks` blocks for each job, which writes row `j` of each part from
    job `j`. A node's pairs are split into enough jobs to keep the GPU busy, each of a multiple of `unit` pairs.
    """
    if not len(slots):
        return
    jobs = cut(slots, unit * pieces(len(slots) * blocks, unit * gpu.sizes.busy))
    widths = [total.size // len(total) for total in totals]
    size = len(jobs) * sum(widths)
    for total in totals:
        if total.lease.pending and not total.lease.pending.admits(total, size):
            total.settle()
    for total in totals:
        total.lease.pending = total.lease.pending or _PartialSums(gpu, max(size, gpu.sizes.scratch))
    waiting: list[Any] = [total.lease.pending for total in totals]
    parts = [sums.reserve(len(jobs) * width) for sums, width in zip(waiting, widths, strict=True)]
    run(jobs, *parts)
    nodes = cut(jobs[:, 0], len(jobs))
    for sums, total, part in zip(waiting, totals, parts, strict=True):
        sums.note(total, part, nodes)


class _Target(NamedTuple):
    """An array of gradients (slots, width) whose rows are waiting. Places count floats."""

    start: int  # in its allocation
    end: int
    width: int
    source: int  # where its rows begin in the scratch buffer


class _PartialSums:
    """The rows that wait to be added to one allocation, such as a flat gradient; a `memory.Pending`."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self._gpu = gpu
        self._scratch = gpu.empty(size)
        self._used = 0
        self._targets: list[_Target] = []
        self._nodes: list[Index] = []  # for each target, every node's slot, first row and number of rows

    def admits(self, total: DeviceArray, size: int) -> bool:
        """Return whether so many more floats fit, and no element would be added to twice in one launch."""
        start = _place(total)
        end = start + total.size
        apart = all(target.end <= start or end <= target.start for target in self._targets)
        return apart and self._used + size <= self._scratch.size

    def reserve(self, size: int) -> DeviceArray:
        self._used += size
        return self._scratch[self._used - size : self._used]

    def note(self, total: DeviceArray, part: DeviceArray, nodes: Index) -> None:
        start = _place(total)
        self._targets.append(_Target(start, start + total.size, total.size // len(total), _place(part)))
        self._nodes.append(nodes)
        total.lease.pending = self  # anew, if the launch read another part of that allocation and so settled it

    def finish(self, lease: Lease) -> None:
        if not self._targets:
            return
        gpu = self._gpu
        start, end, width, source = np.repeat(self._targets, [len(nodes) for nodes in self._nodes], axis=0).T
        slot, first, rows = np.concatenate(self._nodes).T
        self._targets, self._nodes = [], []
        ends = np.cumsum(width)
        table = np.array([ends, width, rows, source + first * width, start + slot * width]).T
        whole = DeviceArray(lease, lease.address, (int(end.max()),), _FLOAT)
        gpu.each(_add_parts, int(ends[-1]), len(table), gpu.asarray(table, np.int64), self._scratch, whole)


def _place(array: DeviceArray) -> int:
    return (array.address - array.lease.address) // _FLOAT.itemsize


@Kernel
def _add_parts(count: int, nodes: int, table: Longs, parts: Floats, totals: Floats) -> None:
    # A thread takes one element of one node's gradient, and finds that node by bisection. A row of the table has where
    # a node's elements end among all `count`, how many they are, its number of rows, its first row and its gradient.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        low, high = 0, nodes - 1
        while low < high:
            middle = (low + high) >> 1
            if table[5 * middle] > i:
                high = middle
            else:
                low = middle + 1
        width = table[5 * low + 1]
        column = i - (table[5 * low] - width)
        source = table[5 * low + 3] + column
        total = ZERO
        for row in range(table[5 * low + 2]):
            total += parts[source + row * width]
        totals[table[5 * low + 4] + column] += total
