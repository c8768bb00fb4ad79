"""The depthwise convolution. It has few products for each value, so memory limits it, and nothing is staged.

Neighbouring threads take neighbouring channels, which are neighbours in the images and in the weights alike.
"""

from functools import cache
from math import prod

import numpy as np

from hdm_kernels.contract import Array, ConvBackward, Index
from hdm_kernels.cuda.gpu import Gpu, pieces
from hdm_kernels.cuda.language import ZERO, Floats, Ints, Kernel, cuda, divide, lane_sum, unravel
from hdm_kernels.cuda.partial_sums import add_by_node
from hdm_kernels.cuda.pointwise import CODES, activated, activation_backward
from hdm_kernels.cuda.pool import covering
from hdm_kernels.cuda.runs import job
from hdm_kernels.cuda.tiling import Slide
from hdm_kernels.geometry import Activation, Window


def depthwise(
    gpu: Gpu, window: Window, activation: Activation, weights: Array, bias: Array, x: Array, rows: Index, slots: Index
) -> tuple[Array, ConvBackward]:
    slide = Slide.of(window, window.grid, window.image[2])
    row_table, slot_table = gpu.table(rows), gpu.table(slots)
    y = gpu.empty(len(rows), prod(window.grid) * slide.depth)
    gpu.each(_depthwise, y.size, slide, CODES[activation], row_table, slot_table, x, weights, bias, y)

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> Array | None:
        dz = activation_backward(gpu, activation, y, dy, live)
        columns = window.taps + slide.depth
        lanes = gpu.lanes_for(columns)
        blocks = pieces(columns, lanes)

        def run(jobs: Array, live_rows: Array, *sums: Array) -> None:
            gpu.launch(_gradients(gpu.threads), (len(jobs), blocks, 1), slide, lanes, jobs, live_rows, x, dz, *sums)

        add_by_node(gpu, slots[live], rows[live], 1, blocks, [d_weights, d_bias], run)
        if not need_dx:
            return None
        dx = gpu.empty(len(live), prod(window.image))
        gpu.each(_depthwise_backward, dx.size, slide, gpu.table(slots[live]), weights, dz, dx)
        return dx

    return y, backward


@Kernel
def _depthwise(
    count: int, s: Slide, activation: int, rows: Ints, slots: Ints, x: Floats, weights: Floats, bias: Floats, y: Floats
) -> None:
    # y is (pairs, grid, depth), and weights (slots, window, depth).
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        line, across, channel = unravel(i, s.grid_width, s.depth)
        pair, down = divide(line, s.grid_height)
        top, left = down * s.stride_down - s.top, across * s.stride_across - s.left
        image, slot = rows[pair], slots[pair]
        total = bias[slot * s.depth + channel]
        for row in range(max(top, 0), min(top + s.window_height, s.height)):
            for column in range(max(left, 0), min(left + s.window_width, s.width)):
                pixel = (image * s.height + row) * s.width + column
                tap = (slot * s.window_height + row - top) * s.window_width + column - left
                total += x[pixel * s.depth + channel] * weights[tap * s.depth + channel]
        y[i] = activated(activation, total)


@Kernel
def _depthwise_backward(count: int, s: Slide, slots: Ints, weights: Floats, dz: Floats, dx: Floats) -> None:
    # dx is (live, image). Each pixel gathers from the windows that cover it, and so needs no atomics.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        line, column, channel = unravel(i, s.width, s.depth)
        pair, row = divide(line, s.height)
        top, bottom = covering(row + s.top, s.window_height, s.stride_down, s.grid_height)
        left, right = covering(column + s.left, s.window_width, s.stride_across, s.grid_width)
        total = ZERO
        for down in range(top, bottom):
            window_row = slots[pair] * s.window_height + row + s.top - down * s.stride_down
            for across in range(left, right):
                place = (pair * s.grid_height + down) * s.grid_width + across
                tap = window_row * s.window_width + column + s.left - across * s.stride_across
                total += dz[place * s.depth + channel] * weights[tap * s.depth + channel]
        dx[i] = total


@cache
def _gradients(threads: int) -> Kernel:
    def gradients(
        s: Slide, lanes: int, jobs: Ints, rows: Ints, x: Floats, dz: Floats, d_weights: Floats, d_bias: Floats
    ) -> None:
        # The grid is (jobs, groups of `lanes` columns). The columns are a node's weights and then its biases. The
        # threads of one lane take the places of the job's pairs in turn.
        scratch = cuda.shared.array(threads, np.float32)
        _, first, count = job(jobs, cuda.blockIdx.x)
        turn, lane = divide(cuda.threadIdx.x, lanes)
        taps = s.window_height * s.window_width * s.depth
        tap = cuda.blockIdx.y * lanes + lane
        window_row, window_column, channel = unravel(tap, s.window_width, s.depth)
        area = s.grid_height * s.grid_width
        total = ZERO
        for place in range(first * area + turn, (first + count) * area, divide(threads, lanes)[0]):
            pair, down, across = unravel(place, s.grid_height, s.grid_width)
            row = down * s.stride_down - s.top + window_row
            column = across * s.stride_across - s.left + window_column
            gradient = dz[place * s.depth + channel]
            if tap >= taps:
                total += gradient
            elif 0 <= row < s.height and 0 <= column < s.width:
                total += gradient * x[((rows[pair] * s.height + row) * s.width + column) * s.depth + channel]
        total = lane_sum(scratch, total, lanes)
        if turn == 0 and tap < taps:
            d_weights[cuda.blockIdx.x * taps + tap] = total
        elif turn == 0 and tap < taps + s.depth:
            d_bias[cuda.blockIdx.x * s.depth + channel] = total

    return Kernel(gradients)
