"""The gradient of a block's weights alone, where a window has few taps: that of a network's first layer.

A row of such a window fills little of a vector. So the image is first copied into strips: each is a narrow column of
the image, whose rows lie end to end. A whole window is then a few adjacent vectors of one strip, and under a pool each
channel reads only the window that won.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Index
from hdm_kernels.cpu.conv_backward import Saved, sum_rows
from hdm_kernels.cpu.memory import LINE_BYTES, arena
from hdm_kernels.cpu.pointwise import Slope, scale_row
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import (
    accumulate,
    entries,
    full,
    load,
    look_up,
    multiply_add,
    prefetch,
    spaced,
    spaced_from,
    spread,
    store,
)
from hdm_kernels.cpu.windows import progression, run_end
from hdm_kernels.geometry import Block
from hdm_kernels.jit import inline, kernel

_CACHED = 4096  # floats in the strips of one slab
_MOST_VECTORS = 6  # of a window
_COPY_COST = 1.5  # of a vector, in multiply-adds

StripsKernel: TypeAlias = Callable[[Processor, Saved, Slope, NDArray, NDArray, NDArray], None]
"""Takes (cpu, saved, slope, dy, d_weights, d_bias). It applies the slope itself, while a row of dy is in cache."""


class _Strips(NamedTuple):
    """A slab is as many rows of the output as are done at a time. All offsets count floats."""

    n_strips: int
    step: int  # from one strip to the next, in the image
    width: int  # of a strip
    pitch: int  # from one strip to the next, in the copy
    line: int  # from one row of the image to the next
    slabs: Index  # (slabs, 3) each one's first row of the image, number of such rows, and number of output pixels
    places: Index  # (output pixels of a slab,) where the first window of each lies in the copy
    candidates: Index  # (pooling area,) where each window of a pooling tile lies, from the first
    taps: Index  # where each tap lies in a window


def _cut(block: Block, shared: int, lanes: int) -> _Strips:
    """Return strips that each hold the windows of `shared` neighbouring columns."""
    window, (out_height, out_width, _) = block.window, block.output
    (down, across), (_, image_width, depth) = window.stride, window.padded
    count, width = out_width * block.pool[1] // shared, (window.size[1] + (shared - 1) * across) * depth
    advance = block.pool[0] * down  # rows of the image for each row of the output
    overlap = window.size[0] - down
    tall = int(np.clip((_CACHED // (count * width) - overlap) // advance, 1, out_height))
    pitch = (tall * advance + overlap) * width + lanes

    def windows(rows: Index, columns: Index) -> Index:
        strip, column = np.divmod(columns, shared)
        return (rows[:, None] * down * width + strip * pitch + column * across * depth).ravel()

    tops = np.arange(0, out_height, tall)
    heights = np.minimum(tall, out_height - tops)
    return _Strips(
        n_strips=count,
        step=shared * across * depth,
        width=width,
        pitch=pitch,
        line=image_width * depth,
        slabs=np.column_stack([tops * advance, heights * advance + overlap, heights * out_width]),
        places=windows(np.arange(tall) * block.pool[0], np.arange(out_width) * block.pool[1]),
        candidates=windows(np.arange(block.pool[0]), np.arange(block.pool[1])),
        taps=(np.arange(window.size[0])[:, None] * width + np.arange(window.size[1] * depth)).ravel(),
    )


def plan(block: Block, lanes: int, registers: int) -> StripsKernel | None:
    """Return None where a window is too large to gain by it, or the output has one row, as in a dense layer."""

    def vectors_of(strips: _Strips) -> int:
        return int(strips.taps[-1]) // lanes + 1

    def cost(strips: _Strips) -> float:
        copies = strips.n_strips * strips.slabs[:, 1].sum() * -(-strips.width // lanes)
        return _COPY_COST * copies + block.size * vectors_of(strips)

    if block.output[0] == 1 or block.window.taps > _MOST_VECTORS * lanes:
        return None
    choices = [_cut(block, shared, lanes) for shared in (1, block.pool[1])]
    strips = min((choice for choice in choices if vectors_of(choice) <= _MOST_VECTORS), key=cost)
    vectors = vectors_of(strips)
    tallest = min(8, registers * 3 // 4 // vectors, block.channels)
    # Each pass over a slab costs as much as one more channel in the tile would.
    height = min(range(tallest, 0, -1), key=lambda size: -(-block.channels // size) * (size + 1))
    copy_lanes = min(lanes, 1 << (strips.width - 1).bit_length())
    compiled = _kernel(height, vectors, lanes, max(4, copy_lanes), block.pool != (1, 1))

    def backward(cpu: Processor, saved: Saved, slope: Slope, dy: NDArray, d_weights: NDArray, d_bias: NDArray) -> None:
        with arena:
            copy, sums = cpu.empty(strips.n_strips * strips.pitch + lanes), cpu.empty(block.channels, vectors * lanes)
            compiled(strips, saved, slope, dy, copy, sums, d_weights, d_bias)

    return backward


@inline
def _copy_slab(x: NDArray, start: int, rows: int, strips: _Strips, copy: NDArray, lanes: int) -> None:
    """A row's last vector spills into later rows, which overwrite it; or into the gap that `pitch` leaves for it."""
    for row in range(rows):
        for left in range(0, strips.width, lanes):
            source, target = start + row * strips.line + left, row * strips.width + left
            for strip in range(strips.n_strips):
                store(copy, target, strip * strips.pitch, load(x, source, strip * strips.step, lanes))


@cache
def _kernel(height: int, vectors: int, lanes: int, copy_lanes: int, pooled: bool) -> Callable[..., None]:
    """Compile for a tile of `height` channels, each with the `vectors` of a window."""

    @kernel
    def conv_backward_strips(
        strips: _Strips,
        saved: Saved,
        slope: Slope,
        dz: NDArray,
        copy: NDArray,
        sums: NDArray,
        d_weights: NDArray,
        d_bias: NDArray,
    ) -> None:
        # `sums` is (channels, lanes of a window) for one node; its lanes that are no tap are never read.
        # Tiles go from the last channel down. The final one may overlap its neighbour, and adds only its new rows.
        x, rows, slots, live, winners = saved
        channels, places, candidates = d_bias.shape[1], strips.places, strips.candidates
        pixels, start = progression(0, channels, len(places)), 0
        copy.fill(0)
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            sums.fill(0)
            for pair in range(start, end):
                scale_row(slope, live[pair], dz, pair)
                coming = live[min(pair + 1, len(live) - 1)] * dz.shape[1]  # the next pair's outputs and winners
                done = 0  # outputs of this pair
                for top, image_rows, count in strips.slabs:
                    _copy_slab(x, rows[pair] * x.shape[1] + top * strips.line, image_rows, strips, copy, copy_lanes)
                    in_dz, in_winners = pair * dz.shape[1] + done, live[pair] * dz.shape[1] + done
                    sum_rows(dz, in_dz, pixels[:count], d_bias[slot], lanes)
                    if pooled:
                        for i in range(done, done + count * channels, LINE_BYTES):
                            prefetch(winners, coming, i)
                    ahead = done
                    for right in range(channels, 0, -height):
                        left, total = max(0, right - height), full(0, height, vectors, lanes)
                        for pixel in range(np.uint64(count)):
                            cell = np.int64(pixel) * channels + left
                            prefetch(dz, (pair + 1) * dz.shape[1], ahead)
                            prefetch(slope.y, coming, ahead)
                            ahead += height
                            columns = spaced_from(places[pixel], lanes, vectors, vectors)
                            gradients = spread(dz, spaced(1, height), in_dz + cell, 1, lanes)
                            if pooled:
                                won = look_up(candidates, entries(winners, in_winners + cell, height))
                                total = multiply_add(gradients, load(copy, won, columns, lanes), total)
                            else:
                                total = multiply_add(gradients, load(copy, 0, columns, lanes), total)
                        own = spaced_from(left * sums.shape[1], sums.shape[1], height, height)
                        accumulate(sums, own, spaced(lanes, vectors), total, right - left)
                    done += count * channels
            for channel in range(channels):
                for tap in range(len(strips.taps)):
                    d_weights[slot, channel, tap] += sums[channel, strips.taps[tap]]
            start = end

    return conv_backward_strips
