"""A canvas from a photo: grey, resampled without aliasing, and stretched to the range of a byte."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import LUMA, Index
from hdm_kernels.cpu.memory import arena
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import full, load, multiply_add, prefetch, spaced, store, transpose
from hdm_kernels.jit import inline, kernel

_RED, _GREEN, _BLUE = np.array(LUMA, np.float32)


def crop(cpu: Processor, photo: NDArray, corner: complex, step: float, canvas: NDArray) -> None:
    lines = photo.reshape(len(photo), -1)
    lines.flags.writeable = False  # one argument type, whether or not the caller's array can be written
    with arena:
        values = cpu.empty(*canvas.shape)
        _kernel(photo.dtype.char, cpu.lanes)(lines, photo.shape[2], corner.real, corner.imag, float(step), values)
        _to_bytes(values, canvas)


@inline
def _filter(length: int, start: float, step: float, side: int) -> tuple[Index, NDArray]:
    """Return the pixels (side, taps) under the triangle around each sample of a line, and their weights."""
    radius = max(1.0, step)
    count = int(np.ceil(2 * radius))
    taps, weights = np.empty((side, count), np.int64), np.empty((side, count), np.float32)
    for sample in range(side):
        centre, total = start + step * sample, 0.0
        first = int(np.floor(centre - radius)) + 1
        for tap in range(count):
            taps[sample, tap] = min(max(first + tap, 0), length - 1)
            weights[sample, tap] = max(0.0, 1 - abs(first + tap - centre) / radius)
            total += weights[sample, tap]
        for tap in range(count):
            weights[sample, tap] /= total
    return taps, weights


@inline
def _to_grey(line: NDArray, channels: int, grey: NDArray) -> None:
    for i in range(len(grey)):
        at = i * channels
        grey[i] = _RED * line[np.uint64(at)] + _GREEN * line[np.uint64(at + 1)] + _BLUE * line[np.uint64(at + 2)]


@inline
def _blend_rows(photo: NDArray, start: int, rows: Index, weights: NDArray, total: NDArray, lanes: int) -> None:
    """Write the weighted sum of some rows of the photo to `total`, from the value `start` of each on.

    It asks for the rows below them meanwhile, since the processor does not foresee the jump to another row.
    """
    length, pitch, vectors = len(total), photo.shape[1], spaced(lanes, 4)
    if length < 4 * lanes:
        total[:] = 0
        for tap in range(len(rows)):
            for i in range(length):
                total[i] += weights[tap] * np.float32(photo[rows[tap], start + i])
        return
    for block in range(0, length, 4 * lanes):
        i = min(block, length - 4 * lanes)  # the last block overlaps the one before it
        sums = full(0, 1, 4, lanes)
        for tap in range(len(rows)):
            at = rows[tap] * pitch + start + i
            prefetch(photo, at, len(rows) * pitch)
            sums = multiply_add(weights[tap], load(photo, at, vectors, lanes), sums)
        store(total, i, vectors, sums)


@cache
def _kernel(dtype: str, lanes: int) -> Callable[..., None]:
    @kernel
    def resample(photo: NDArray, channels: int, left: float, top: float, step: float, values: NDArray) -> None:
        # Down the photo, lanes run along a row. Then `lanes` rows are transposed, so that they run down a column.
        assert photo.dtype == np.dtype(dtype)
        side = len(values)
        rows, row_weights = _filter(len(photo), top, step, side)
        columns, weights = _filter(photo.shape[1] // channels, left, step, side)
        first, width = columns[0, 0], columns[-1, -1] + 1 - columns[0, 0]
        line, grey = np.empty(width * channels, np.float32), np.zeros((lanes, width + lanes), np.float32)
        planes, sums = np.empty((width + lanes) * lanes, np.float32), np.zeros((side + lanes) * lanes, np.float32)
        finished, square = np.empty((lanes, side + lanes), np.float32), spaced(lanes, lanes)
        for upper in range(0, side, lanes):
            count = min(lanes, side - upper)
            for lane in range(count):
                row = upper + lane
                blended = line if channels > 1 else grey[lane, :width]
                _blend_rows(photo, first * channels, rows[row], row_weights[row], blended, lanes)
                if channels == 2:
                    for i in range(width):
                        grey[lane, i] = line[2 * i]
                elif channels == 3:  # a loop with a constant stride is vectorised
                    _to_grey(line, 3, grey[lane, :width])
                elif channels == 4:
                    _to_grey(line, 4, grey[lane, :width])
            for i in range(0, width, lanes):
                store(planes, square, i * lanes, transpose(load(grey, spaced(width + lanes, lanes), i, lanes)))
            for column in range(side):
                total = full(0, 1, 1, lanes)
                for tap in range(columns.shape[1]):
                    source = load(planes, (columns[column, tap] - first) * lanes, 0, lanes)
                    total = multiply_add(weights[column, tap], source, total)
                store(sums, column * lanes, 0, total)
            for i in range(0, side, lanes):
                store(finished, spaced(side + lanes, lanes), i, transpose(load(sums, square, i * lanes, lanes)))
            for lane in range(count):
                for i in range(side):
                    values[upper + lane, i] = finished[lane, i]

    return resample


@kernel
def _to_bytes(values: NDArray, canvas: NDArray) -> None:
    lows, highs = values[0].copy(), values[0].copy()  # by column, so that the loop vectorises
    for row in range(len(values)):
        for i in range(values.shape[1]):
            value = values[row, i]
            lows[i], highs[i] = value if value < lows[i] else lows[i], value if value > highs[i] else highs[i]
    low, high = lows.min(), highs.max()
    factor = np.float32(255) / (high - low) if high - low > 1e-5 * max(high, -low) else np.float32(0)
    for row in range(len(values)):
        for i in range(values.shape[1]):
            canvas[row, i] = np.uint8(np.int32((values[row, i] - low) * factor + np.float32(0.5)))
