"""Dense layers: products of matrices in square tiles, with 4 x 4 sums in each thread's registers.

A block stages `side` steps of the sum at a time, each as a row of both factors. Whichever way a factor lies in memory,
neighbouring threads read neighbouring values of it.
"""

from functools import cache

import numpy as np

from hdm_kernels.contract import Array, Index
from hdm_kernels.cuda.gpu import Gpu, pieces
from hdm_kernels.cuda.language import ALIGNED, ONE, ZERO, Floats, Ints, Kernel, Registers, Shared, cuda, divide, inline
from hdm_kernels.cuda.partial_sums import add_by_node
from hdm_kernels.cuda.pointwise import CODES, IDENTITY, activate_sum, activated
from hdm_kernels.cuda.runs import job
from hdm_kernels.geometry import Activation

PER_THREAD = 4  # a thread has its square of sums
_SHORTEST = 8  # stagings in a block's share of a sum; fewer are not worth a second pass


def multiply(
    gpu: Gpu, weights: Array, bias: Array | None, activation: Activation, x: Array, rows: Index, slots: Index
) -> Array:
    """Return the layer's output or, with no bias, the product of `x` with the weights the other way round."""
    side, tile, turned = gpu.sizes.side, PER_THREAD * gpu.sizes.side, bias is None
    outputs, inputs = (weights.shape[2], weights.shape[1]) if turned else weights.shape[1:]
    jobs, row_table = gpu.jobs(slots, tile, rows)
    count, columns = len(jobs), pieces(outputs, tile)
    span = side * max(_SHORTEST, pieces(inputs * count * columns, side * gpu.sizes.busy))
    spans = pieces(inputs, span)
    y = gpu.empty(len(rows), outputs) if spans == 1 else gpu.empty(spans, len(rows), outputs)
    gpu.launch(
        _multiply(side),
        (count, columns, spans),
        *(len(rows), inputs, outputs, min(span, inputs), turned, CODES[activation] if spans == 1 else IDENTITY),
        *(jobs, row_table, x, weights, weights if turned else bias, y),
    )
    return y if spans == 1 else activate_sum(gpu, activation, y)


def add_gradients(gpu: Gpu, x: Array, dz: Array, rows: Index, slots: Index, d_weights: Array, d_bias: Array) -> None:
    side = gpu.sizes.side
    _, outputs, inputs = d_weights.shape
    tiles = pieces(inputs + 1, PER_THREAD * side), pieces(outputs, PER_THREAD * side)

    def run(jobs: Array, row_table: Array, *sums: Array) -> None:
        gpu.launch(_outer(side), (len(jobs), *tiles), inputs, outputs, jobs, row_table, x, dz, *sums)

    add_by_node(gpu, slots, rows, _SHORTEST * side, tiles[0] * tiles[1], [d_weights, d_bias], run)


@inline
def clear(sums: Registers) -> None:
    for i in range(PER_THREAD):
        for j in range(PER_THREAD):
            sums[i, j] = ZERO


@inline
def accumulate(sums: Registers, left: Shared, right: Shared, major: int, minor: int) -> None:
    """Wait for the staged steps, add their products, and wait until they may be replaced."""
    step = 0
    cuda.syncthreads()
    while step < len(left):
        for i in range(PER_THREAD):
            for j in range(PER_THREAD):
                sums[i, j] += (
                    left[step, np.uint32(PER_THREAD * major + i)] * right[step, np.uint32(PER_THREAD * minor + j)]
                )
        step += 1
    cuda.syncthreads()


@cache
def _multiply(side: int) -> Kernel:
    tile, pitch = (
        PER_THREAD * side,
        PER_THREAD * (side + 1),
    )  # the spare columns spread a column's values over the banks

    def multiply(
        n: int,
        inputs: int,
        outputs: int,
        span: int,
        turned: int,
        activation: int,
        jobs: Ints,
        rows: Ints,
        x: Floats,
        weights: Floats,
        bias: Floats,
        y: Floats,
    ) -> None:
        # The grid is (jobs, tiles of outputs, spans of inputs), and y (spans, n, outputs): a small batch has too few
        # tiles to fill a GPU, so its sums are split. Weights are (slots, outputs, inputs), or the reverse if turned.
        left = cuda.shared.array((side, pitch), np.float32, ALIGNED)
        right = cuda.shared.array((side, pitch), np.float32, ALIGNED)
        sums = cuda.local.array((PER_THREAD, PER_THREAD), np.float32)
        major, minor = divide(cuda.threadIdx.x, side)
        slot, first, count = job(jobs, cuda.blockIdx.x)
        lowest, begin, node = cuda.blockIdx.y * tile, cuda.blockIdx.z * span, slot * inputs * outputs
        end = min(begin + span, inputs)
        clear(sums)
        for start in range(begin, end, side):
            for i in range(PER_THREAD):
                line, step = i * side + major, start + minor
                left[minor, line] = x[rows[first + line] * inputs + step] if line < count and step < end else ZERO
                down, across = (major, i * side + minor) if turned else (minor, line)
                step, output = start + down, lowest + across
                at = step * outputs + output if turned else output * inputs + step
                right[down, across] = weights[node + at] if output < outputs and step < end else ZERO
            accumulate(sums, left, right, major, minor)
        for j in range(PER_THREAD):  # apart from the next loops, since older compilers do not unroll long ones
            output = min(lowest + PER_THREAD * minor + j, outputs - 1)
            shift = ZERO if turned or begin else bias[slot * outputs + output]
            for i in range(PER_THREAD):
                sums[i, j] = activated(activation, sums[i, j] + shift)
        for i in range(PER_THREAD):
            for j in range(PER_THREAD):
                line, output = PER_THREAD * major + i, lowest + PER_THREAD * minor + j
                if line < count and output < outputs:
                    y[(cuda.blockIdx.z * n + first + line) * outputs + output] = sums[i, j]

    return Kernel(multiply)


@cache
def _outer(side: int) -> Kernel:
    tile = PER_THREAD * side

    def outer(
        inputs: int, outputs: int, jobs: Ints, rows: Ints, x: Floats, dz: Floats, d_weights: Floats, d_bias: Floats
    ) -> None:
        # The grid is (jobs, tiles of inputs, tiles of outputs), and the sum is over a job's pairs. d_weights is
        # (jobs, outputs, inputs). The bias is the weight of one more input, which is always 1.
        left = cuda.shared.array((side, tile), np.float32, ALIGNED)
        right = cuda.shared.array((side, tile), np.float32, ALIGNED)
        sums = cuda.local.array((PER_THREAD, PER_THREAD), np.float32)
        major, minor = divide(cuda.threadIdx.x, side)
        _, first, count = job(jobs, cuda.blockIdx.x)
        lowest_input, lowest_output = cuda.blockIdx.y * tile, cuda.blockIdx.z * tile
        clear(sums)
        for start in range(first, first + count, side):
            for i in range(PER_THREAD):
                pair, across = start + major, i * side + minor
                output, column, present = lowest_output + across, lowest_input + across, pair < first + count
                left[major, across] = dz[pair * outputs + output] if present and output < outputs else ZERO
                right[major, across] = x[rows[pair] * inputs + column] if present and column < inputs else ONE
            accumulate(sums, left, right, major, minor)
        for i in range(PER_THREAD):
            for j in range(PER_THREAD):
                output, column = lowest_output + PER_THREAD * major + i, lowest_input + PER_THREAD * minor + j
                if output < outputs and column < inputs:
                    d_weights[(cuda.blockIdx.x * outputs + output) * inputs + column] = sums[i, j]
                elif output < outputs and column == inputs:
                    d_bias[cuda.blockIdx.x * outputs + output] = sums[i, j]

    return Kernel(outer)
