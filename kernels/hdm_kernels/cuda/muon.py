"""Muon's step. Each launch serves the matrices of all nodes, and nothing is read back."""

import math
from functools import cache

import numpy as np

from hdm_kernels.contract import MUON_COEFFICIENTS, MUON_EPSILON, MUON_STEPS, Array
from hdm_kernels.cuda.dense import PER_THREAD, accumulate, clear
from hdm_kernels.cuda.gpu import Gpu, pieces
from hdm_kernels.cuda.language import ALIGNED, ZERO, Floats, Kernel, Shared, block_sum, cuda, divide, inline

_EPSILON = np.float32(MUON_EPSILON)
_MOST_PARTS = 64  # blocks that share the norm of one matrix; every element adds up their sums


def muon(gpu: Gpu, weights: Array, grads: Array, velocity: Array, rate: float, decay: float, momentum: float) -> None:
    slots, rows, columns = weights.shape
    size = rows * columns
    parts = min(_MOST_PARTS, gpu.blocks_for(size))
    x, squares = gpu.empty(*weights.shape), gpu.empty(slots, parts)
    gpu.launch(_direction(gpu.threads), (slots, parts, 1), size, momentum, grads, velocity, x, squares)
    gpu.each(_divide_by_norm, x.size, size, parts, squares, x)
    a, b, c = MUON_COEFFICIENTS
    tall = rows > columns  # then the Gram matrix of the columns is the smaller
    for _ in range(MUON_STEPS):
        gram = _product(gpu, x, tall, x, not tall)
        polynomial = _product(gpu, gram, False, gram, True, scale=c, added=gram, share=b)
        left, right = (x, polynomial) if tall else (polynomial, x)
        x = _product(gpu, left, False, right, False, added=x, share=a)
    gpu.each(_move, x.size, 1 - rate * decay, rate * max(1, rows / columns) ** 0.5, x, weights)


@cache
def _direction(threads: int) -> Kernel:
    def direction(size: int, momentum: np.float32, grads: Floats, velocity: Floats, x: Floats, squares: Floats) -> None:
        # The grid is (slots, parts), and so is squares. The other arrays are (slots, size).
        scratch = cuda.shared.array(threads, np.float32)
        total = ZERO
        for element in range(cuda.blockIdx.y * threads + cuda.threadIdx.x, size, cuda.gridDim.y * threads):
            i = cuda.blockIdx.x * size + element
            gradient = grads[i]
            velocity[i] = mean = gradient + momentum * (velocity[i] - gradient)
            x[i] = value = gradient + momentum * (mean - gradient)
            grads[i] = ZERO
            total += value * value
        total = block_sum(scratch, total)
        if cuda.threadIdx.x == 0:
            squares[cuda.blockIdx.x * cuda.gridDim.y + cuda.blockIdx.y] = total

    return Kernel(direction)


@Kernel
def _divide_by_norm(count: int, size: int, parts: int, squares: Floats, x: Floats) -> None:
    # x is (slots, size), and squares (slots, parts).
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        slot = divide(i, size)[0]
        total = ZERO
        for part in range(parts):
            total += squares[slot * parts + part]
        norm = np.float32(math.sqrt(total))
        x[i] /= _EPSILON if norm < _EPSILON else norm


@Kernel
def _move(count: int, keep: np.float32, rate: np.float32, x: Floats, weights: Floats) -> None:
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        weights[i] = keep * weights[i] - rate * x[i]


def _product(
    gpu: Gpu,
    left: Array,
    transpose_left: bool,
    right: Array,
    transpose_right: bool,
    scale: float = 1,
    added: Array = None,
    share: float = 0,
) -> Array:
    """Return `scale * left @ right + share * added`, for stacks of matrices."""
    height, steps = left.shape[:0:-1] if transpose_left else left.shape[1:]
    width = right.shape[1 if transpose_right else 2]
    result = gpu.empty(len(left), height, width)
    tile = PER_THREAD * gpu.sizes.side
    gpu.launch(
        _multiply(gpu.sizes.side),
        (len(left), pieces(height, tile), pieces(width, tile)),
        *(height, width, steps, transpose_left, not transpose_right, scale, share),
        *(left, right, result if added is None else added, result),
    )
    return result


@inline
def _stage(side: int, lines: int, steps: int, turned: int, lowest: int, start: int, matrix: Floats, to: Shared) -> None:
    """Copy a tile of the block's matrix (lines, steps), or (steps, lines) if `turned`, as (steps, lines)."""
    major, minor = divide(cuda.threadIdx.x, side)
    for i in range(PER_THREAD):
        down, across = (major, i * side + minor) if turned else (minor, i * side + major)
        step, line = start + down, lowest + across
        at = cuda.blockIdx.x * lines * steps + (step * lines + line if turned else line * steps + step)
        to[down, across] = matrix[at] if line < lines and step < steps else ZERO


@cache
def _multiply(side: int) -> Kernel:
    tile, pitch = PER_THREAD * side, PER_THREAD * (side + 1)

    def multiply(
        height: int,
        width: int,
        steps: int,
        left_turned: int,
        right_turned: int,
        scale: np.float32,
        share: np.float32,
        left: Floats,
        right: Floats,
        added: Floats,
        result: Floats,
    ) -> None:
        # The grid is (slots, tiles down, tiles across). The tiles are those of `dense`.
        left_tile = cuda.shared.array((side, pitch), np.float32, ALIGNED)
        right_tile = cuda.shared.array((side, pitch), np.float32, ALIGNED)
        sums = cuda.local.array((PER_THREAD, PER_THREAD), np.float32)
        major, minor = divide(cuda.threadIdx.x, side)
        top, leftmost = cuda.blockIdx.y * tile, cuda.blockIdx.z * tile
        clear(sums)
        for start in range(0, steps, side):
            _stage(side, height, steps, left_turned, top, start, left, left_tile)
            _stage(side, width, steps, right_turned, leftmost, start, right, right_tile)
            accumulate(sums, left_tile, right_tile, major, minor)
        for i in range(PER_THREAD):
            for j in range(PER_THREAD):
                row, column = top + PER_THREAD * major + i, leftmost + PER_THREAD * minor + j
                if row < height and column < width:
                    at = (cuda.blockIdx.x * height + row) * width + column
                    result[at] = scale * sums[i, j] + (ZERO if share == ZERO else share * added[at])

    return Kernel(multiply)
