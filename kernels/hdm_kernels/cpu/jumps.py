"""A dense layer on rows in which most values equal the one before, as a table's ramps and one-hot features do.

Such a row is kept as its jumps: the places where it changes, and by how much. Each value is the sum of the jumps up
to it, so a jump adds to the output its size times the sum of the weights from its place on. That sum is its tail.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import gcd

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, ConvBackward, Index
from hdm_kernels.cpu import pointwise
from hdm_kernels.cpu.memory import arena
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import (
    accumulate,
    add,
    full,
    load,
    multiply_add,
    spaced,
    store,
    transpose,
    where_greater,
)
from hdm_kernels.cpu.windows import run_end
from hdm_kernels.geometry import Activation
from hdm_kernels.jit import kernel

_MOST_VECTORS = 8  # of channels, at a time


@dataclass(frozen=True)
class Jumps:
    """A batch of rows. `conv` takes it in place of an array, for a dense layer that gives its input no gradient."""

    places: NDArray  # (rows, width), of which each row uses the first `counts`
    sizes: NDArray
    counts: Index

    @classmethod
    def empty(cls, n: int, width: int) -> "Jumps":
        return cls(arena.empty((n, width), np.uint32), arena.empty((n, width), np.float32), arena.empty((n,), np.int64))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, part: slice) -> "Jumps":
        return Jumps(self.places[part], self.sizes[part], self.counts[part])

    def set(self, x: Array) -> None:
        """Take the jumps of these rows."""
        _find(x, self.places, self.sizes, self.counts)


@kernel
def _find(x: NDArray, places: NDArray, sizes: NDArray, counts: Index) -> None:
    for row in range(len(x)):
        found, last = np.uint64(0), np.float32(0)
        for i in range(x.shape[1]):
            places[row, found], sizes[row, found] = i, x[row, i] - last
            found += np.uint64(x[row, i] != last)
            last = x[row, i]
        counts[row] = found


def dense(
    cpu: Processor, weights: Array, bias: Array, activation: Activation, x: Jumps, rows: Index, slots: Index
) -> tuple[Array, ConvBackward]:
    """As `conv`. Vectors are narrowed until the channels fill them, so none spills into the next row."""
    _, channels, taps = weights.shape
    lanes = gcd(channels, cpu.lanes)
    vectors = max(count for count in range(1, _MOST_VECTORS + 1) if channels % (count * lanes) == 0)
    forward_kernel, backward_kernel = _kernels(vectors, lanes)
    tails = taps + lanes, vectors * lanes
    y = cpu.empty(len(rows), channels)
    with arena:
        forward_kernel(
            x.places, x.sizes, x.counts, rows, slots, weights, bias, pointwise.floor(activation), cpu.empty(*tails), y
        )
    pointwise.squash(activation, y)

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> None:
        assert not need_dx
        dz = pointwise.activation_backward(activation, y, dy, live)
        with arena:
            backward_kernel(
                x.places, x.sizes, x.counts, rows[live], slots[live], dz, cpu.empty(*tails), d_weights, d_bias
            )

    return y, backward


@cache
def _kernels(vectors: int, lanes: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """Compile for `vectors` of channels at a time. `tails` has a row of those for each tap, and some spare rows."""
    width = vectors * lanes

    @kernel
    def jumps_forward(
        places: NDArray,
        sizes: NDArray,
        counts: Index,
        rows: Index,
        slots: Index,
        weights: NDArray,
        bias: NDArray,
        floor: np.float32,
        tails: NDArray,
        y: NDArray,
    ) -> None:
        _, channels, taps = weights.shape
        strip, start = spaced(lanes, vectors), 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            for left in range(0, channels, width):
                for channel in range(0, width, lanes):
                    for tap in range(0, taps, lanes):
                        corner = (slot * channels + left + channel) * taps + tap
                        square = transpose(load(weights, spaced(taps, lanes), corner, lanes))
                        store(tails, spaced(width, lanes), tap * width + channel, square)
                tail = full(0, 1, vectors, lanes)
                for tap in range(taps - 1, -1, -1):
                    tail = add(tail, load(tails, tap * width, strip, lanes))
                    store(tails, tap * width, strip, tail)
                for pair in range(start, end):
                    row, total = rows[pair], load(bias, slot * channels + left, strip, lanes)
                    for i in range(counts[row]):
                        total = multiply_add(sizes[row, i], load(tails, places[row, i] * width, strip, lanes), total)
                    store(y, pair * channels + left, strip, where_greater(floor, total, floor, total))
            start = end

    @kernel
    def jumps_backward(
        places: NDArray,
        sizes: NDArray,
        counts: Index,
        rows: Index,
        slots: Index,
        dz: NDArray,
        tails: NDArray,
        d_weights: NDArray,
        d_bias: NDArray,
    ) -> None:
        # `tails` takes their gradients. A weight is in the tail of every place up to its own.
        _, channels, taps = d_weights.shape
        strip, start = spaced(lanes, vectors), 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            for left in range(0, channels, width):
                tails.fill(0)
                for pair in range(start, end):
                    row, gradient = rows[pair], load(dz, pair * channels + left, strip, lanes)
                    accumulate(d_bias, slot * channels + left, strip, gradient, 1)
                    for i in range(counts[row]):
                        at = places[row, i] * width
                        store(tails, at, strip, multiply_add(sizes[row, i], gradient, load(tails, at, strip, lanes)))
                total = full(0, 1, vectors, lanes)
                for tap in range(taps):
                    total = add(total, load(tails, tap * width, strip, lanes))
                    store(tails, tap * width, strip, total)
                for channel in range(0, width, lanes):
                    for tap in range(0, taps, lanes):  # past the last tap, it adds the zeros of the spare rows
                        square = transpose(load(tails, spaced(width, lanes), tap * width + channel, lanes))
                        corner = (slot * channels + left + channel) * taps + tap
                        accumulate(d_weights, spaced(taps, lanes), corner, square, lanes)
            start = end

    return jumps_forward, jumps_backward
