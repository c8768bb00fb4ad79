"""Bands: how kernels fill their lanes with pixels, whatever the number of channels.

A band is one row of a block's output, with the rows of the image that it is computed from; both are contiguous.
A group of bands, one in each lane, is transposed into planes of shape (values, lanes), where every tap of every window
is one aligned load. Bands are counted across the pairs of a node, so even small images fill the lanes.
"""

from typing import NamedTuple

from hdm_kernels.contract import Host, Index
from hdm_kernels.cpu.tiles import load, offsets, spaced, store, transpose
from hdm_kernels.cpu.windows import lattice, tap_offsets
from hdm_kernels.geometry import Block
from hdm_kernels.jit import inline


class Bands(NamedTuple):
    starts: Index  # (output height,) where each band begins in the padded image
    size: int  # how many values of the image it reads
    windows: Index  # (pooling area x output width,) where each of its windows begins in the planes
    taps: Index  # (taps,) where each tap lies in the planes, from the window's beginning

    @classmethod
    def of(cls, block: Block, lanes: int) -> "Bands":
        window, (height, width, _) = block.window, block.output
        steps = window.stride[0] * block.pool[0], window.stride[1] * block.pool[1]
        windows = (lattice(window, block.pool, window.stride)[:, None] + lattice(window, (1, width), steps)).ravel()
        taps = tap_offsets(window).ravel()
        return cls(lattice(window, (height, 1), steps), int(windows.max() + taps.max()) + 1, windows * lanes, taps * lanes)


@inline
def to_planes(x: Host, starts: Index, size: int, planes: Host, lanes: int) -> None:
    """Transpose `size` values from each of `starts`. The last one fills any lanes that are left."""
    rows = offsets(starts, 0, lanes)
    for i in range(0, size, lanes):
        store(planes, spaced(lanes, lanes), i * lanes, transpose(load(x, rows, i, lanes)))


@inline
def back_to_front(size: int, lanes: int) -> range:
    """Step through a band's outputs. The last vector spills into the next band, so it has to be stored first."""
    return range((size - 1) // lanes * lanes, -1, -lanes)
