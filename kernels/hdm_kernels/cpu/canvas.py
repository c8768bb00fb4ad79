"""The canvas: a few rows of an image amid zeros, on which each channel has a window of its own.

An image is copied there one band of rows at a time, so that the canvas stays in cache. Lanes run along a row, through
one pixel's channels and into the next's. A run is a stretch of outputs whose windows are adjacent on the canvas too.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Index
from hdm_kernels.cpu.tiles import load, store
from hdm_kernels.geometry import Window
from hdm_kernels.jit import inline

_CACHED = 1 << 15  # floats on a canvas
_FEWEST_ROWS = 4  # of outputs in a band, however long they are
_FEW_CHANNELS = 4  # up to which a pixel is copied value by value


class Layout(NamedTuple):
    sources: Index  # (bands, rows of the canvas) where each row begins in the image, or -1 for a row of zeros
    copies: Index  # where each piece of an image's row goes, in a row of the canvas
    piece: int  # the length of such a piece
    pitch: int  # and of a row of the canvas
    places: Index  # where the first window of each of a band's runs lies
    length: int  # of a run
    taps: Index  # where each tap lies in a window


class _Axis(NamedTuple):
    """Positions along one side of the canvas, in pixels."""

    inputs: Index
    outputs: Index
    taps: Index

    @property
    def size(self) -> int:
        return int(max(self.inputs.max(), self.outputs.max() + self.taps.max())) + 1


def _axis(window: Window, side: int, backward: bool) -> _Axis:
    """Backward, each gradient lies at the far end of its window, and an input finds them by the taps in reverse."""
    pixels = np.arange(window.image[side]) + window.padding[side]
    corners, taps = np.arange(window.grid[side]) * window.stride[side], np.arange(window.size[side])
    return _Axis(corners + taps[-1], pixels, taps[::-1]) if backward else _Axis(pixels, corners, taps)


@cache
def layout_of(window: Window, lanes: int, backward: bool) -> Layout:
    """With `backward`, the canvas takes the gradient of the outputs, and its windows give that of the inputs."""
    down, across, channels = _axis(window, 0, backward), _axis(window, 1, backward), window.image[2]
    stride = 1 if backward else window.stride[1]
    width = -(-across.size // stride) * stride
    if 2 * channels < lanes:  # Sort the columns by their remainder, so that windows a stride apart become adjacent.
        across = _Axis(*(columns % stride * (width // stride) + columns // stride for columns in across))
    pitch, count = -(-width * channels // lanes) * lanes, len(across.outputs)

    copies, piece = across.inputs * channels, channels
    if _adjacent(across.inputs):
        copies, piece = copies[:1], len(copies) * channels
    elif channels <= _FEW_CHANNELS:
        copies, piece = (copies[:, None] + np.arange(channels)).ravel(), 1
    whole_vectors = (run for run in range(1, count) if count % run == 0 and run * channels % lanes == 0)
    run = next(whole_vectors, count) if _adjacent(across.outputs) else 1

    step = 1 if backward else window.stride[0]
    rows = min(len(down.outputs), max(_FEWEST_ROWS, _CACHED // (pitch * step)))
    height, tops = (rows - 1) * step + len(down.taps), down.outputs[::rows]
    sources = np.full(down.size + height, -1)
    sources[down.inputs] = np.arange(len(down.inputs)) * len(across.inputs) * channels
    return Layout(
        sources=sources[tops[:, None] + np.arange(height)],
        copies=copies,
        piece=piece,
        pitch=pitch,
        places=(np.arange(rows)[:, None] * step * pitch + across.outputs[::run] * channels).ravel(),
        length=run * channels,
        taps=(down.taps[:, None] * pitch + across.taps * channels).ravel(),
    )


def _adjacent(positions: Index) -> bool:
    return bool((np.diff(positions) == 1).all())


@inline
def copy_band(x: NDArray, image: int, layout: Layout, band: int, canvas: NDArray, lanes: int) -> None:
    """Fill the canvas, which began as zeros and may hold any other band of this layout."""
    sources, copies, piece, flat = layout.sources, layout.copies, layout.piece, x.reshape(-1)
    whole = piece // lanes * lanes
    for row in range(sources.shape[1]):
        source, target = image * x.shape[1] + sources[band, row], row * layout.pitch
        if sources[band, row] < 0:
            if len(sources) > 1:
                canvas[row].fill(0)
        elif piece == 1:
            for i in range(len(copies)):
                canvas[row, np.uint64(copies[i])] = flat[np.uint64(source + i)]
        else:
            for number in range(len(copies)):
                for i in range(0, whole, lanes):
                    store(canvas, target + copies[number], i, load(x, source + number * piece, i, lanes))
                for i in range(whole, piece):
                    canvas[row, np.uint64(copies[number] + i)] = flat[np.uint64(source + number * piece + i)]
