"""Adding up the gradients of weights, without atomics.

Each job of a kernel writes its sum to a row of a scratch buffer. The rows wait there until something uses the memory of
the gradients. Then one launch adds each node's rows to its gradient, in order, for all the layers of a backward pass.
"""

from bisect import bisect
from collections.abc import Callable
from typing import Any

import numpy as np

from hdm_kernels.contract import Array, Index
from hdm_kernels.cuda.gpu import Gpu, pieces
from hdm_kernels.cuda.language import ZERO, Floats, Kernel, Longs, cuda
from hdm_kernels.cuda.memory import DeviceArray, Lease
from hdm_kernels.jit import kernel

_FLOAT = np.dtype(np.float32)
_BYTES = _FLOAT.itemsize


def add_by_node(
    gpu: Gpu, slots: Index, rows: Index, unit: int, blocks: int, totals: list[Array], run: Callable[..., None]
) -> None:
    """Add a sum over each node's pairs to that node's row of each of `totals`.

    `run(jobs, rows, *parts)` gets those two tables on the device. It launches a kernel with `blocks` blocks for each
    job, which writes row `j` of each part from job `j`. A node's pairs are split into enough jobs to keep the GPU busy,
    each of a multiple of `unit` pairs.
    """
    if not len(slots):
        return
    longest = unit * pieces(len(slots) * blocks, unit * gpu.sizes.busy)
    jobs, row_table = gpu.jobs(slots, longest, rows)
    count, widths = len(jobs), [total.size // total.shape[0] for total in totals]
    size = count * sum(widths)
    for total in totals:
        if total.lease.pending and not total.lease.pending.admits(total, size):
            total.settle()
    waiting: list[Any] = []
    parts = []
    for total, width in zip(totals, widths, strict=True):
        total.lease.pending = total.lease.pending or _PartialSums(gpu, max(size, gpu.sizes.scratch))
        waiting.append(total.lease.pending)
        parts.append(total.lease.pending.reserve(count, width))
    run(jobs, row_table, *parts)
    for sums, total, part in zip(waiting, totals, parts, strict=True):
        sums.note(total, part, slots, longest)


class _PartialSums:
    """The rows that wait to be added to one allocation, such as a flat gradient; a `memory.Pending`."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self._gpu = gpu
        self._scratch = gpu.empty(size)
        self._used = 0
        self._edges: list[int] = []  # in order, the start and the end of each array of gradients, in floats
        self._arrays: list[int] = []  # for each: its start, that of its rows, their width, its pairs, its longest job
        self._slots: list[Index] = []

    def admits(self, total: DeviceArray, size: int) -> bool:
        """Return whether so many more floats fit, and no element would be added to twice in one launch."""
        start = _place(total)
        after = bisect(self._edges, start)
        apart = after % 2 == 0 and after == bisect(self._edges, start + total.size - 1)
        return apart and self._used + size <= self._scratch.size

    def reserve(self, rows: int, width: int) -> DeviceArray:
        part = DeviceArray(self._scratch.lease, self._scratch.address + self._used * _BYTES, (rows, width), _FLOAT)
        self._used += part.size
        return part

    def note(self, total: DeviceArray, part: DeviceArray, slots: Index, longest: int) -> None:
        start = _place(total)
        after = bisect(self._edges, start)
        self._edges[after:after] = start, start + total.size
        self._arrays += start, _place(part), part.shape[1], len(slots), longest
        self._slots.append(slots)
        total.lease.pending = self  # anew, if the launch read another part of that allocation and so settled it

    def finish(self, lease: Lease) -> None:
        if not self._slots:
            return
        table = _tabulate(np.array(self._arrays).reshape(-1, 5), np.concatenate(self._slots))
        whole = DeviceArray(lease, lease.address, (self._edges[-1],), _FLOAT)
        self._edges, self._arrays, self._slots = [], [], []
        gpu = self._gpu
        gpu.each(_add_parts, int(table[-1, 0]), len(table), gpu.asarray(table, np.int64), self._scratch, whole)


def _place(array: DeviceArray) -> int:
    """Return how many floats into its allocation an array starts."""
    return (array.address - array.lease.address) // _BYTES


@kernel
def _tabulate(arrays: Index, slots: Index) -> Index:
    """Return a line for each node of each array.

    It has the number of elements up to the node's end, the number in one row, its number of rows, the place of its
    first row, and the place of its gradient.
    """
    table = np.empty((len(slots), 5), np.int64)
    lines = elements = pair = 0
    for start, source, width, pairs, longest in arrays:
        end = pair + pairs
        while pair < end:
            first = pair
            while pair < end and slots[pair] == slots[first]:
                pair += 1
            rows = -((first - pair) // longest)
            elements += width
            table[lines, 0], table[lines, 1], table[lines, 2] = elements, width, rows
            table[lines, 3], table[lines, 4] = source, start + slots[first] * width
            source += rows * width
            lines += 1
    return table[:lines]


@Kernel
def _add_parts(count: int, lines: int, table: Longs, parts: Floats, totals: Floats) -> None:
    # A thread takes one element of one node's gradient, and finds that node's line of the table by bisection.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        low, high = 0, lines - 1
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
