"""Moving rows: into a batch, and between lists of pairs. Neighbouring threads take neighbouring columns."""

from math import prod

import numpy as np

from hdm_kernels.contract import Array, Backward, Host, Index
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.cuda.language import Floats, Ints, Kernel, Pixels, cuda, divide, unravel
from hdm_kernels.cuda.runs import add_runs, cut

_CHUNK = 2**22  # values that are converted on the host at a time


def take(gpu: Gpu, x: Array, rows: Index, columns: int | None = None) -> Array:
    y = gpu.empty(len(rows), x.shape[1] if columns is None else columns)
    gpu.each(_take, y.size, y.shape[1], x.shape[1], gpu.asarray(rows, np.int32), x, y)
    return y


@Kernel
def _take(count: int, columns: int, width: int, rows: Ints, x: Floats, y: Floats) -> None:
    # y (pairs, columns) is the first columns of some rows of x (rows, width).
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        pair, column = divide(i, columns)
        y[i] = x[rows[pair] * width + column]


def add_rows(gpu: Gpu, total: Array, rows: Index, x: Array) -> None:
    order = np.argsort(rows, kind="stable")
    jobs = cut(rows[order], len(rows))
    gpu.each(add_runs, len(jobs) * x.shape[1], x.shape[1], *gpu.tables(jobs, order), x, total)


def append(gpu: Gpu, x: Array, columns: Host) -> tuple[Array, Backward]:
    width = x.shape[1]
    y = gpu.empty(len(x), width + columns.shape[1])
    gpu.each(_join, y.size, width, columns.shape[1], x, gpu.asarray(columns), y)
    return y, lambda dy, live: take(gpu, dy, np.arange(len(live)), width)


@Kernel
def _join(count: int, width: int, more: int, x: Floats, columns: Floats, y: Floats) -> None:
    # y (rows, width + more) is x (rows, width) beside columns (rows, more).
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        row, column = divide(i, width + more)
        y[i] = x[row * width + column] if column < width else columns[row * more + column - width]


def load_batch(gpu: Gpu, data: Host, samples: Index, moves: Index, offset: Host, scale: Host) -> Array:
    form, size = (offset.tobytes(), scale.tobytes()), data.size * (1 if data.dtype == np.uint8 else 4)
    sent = gpu.held(data, form, size, lambda: _send(gpu, data, np.arange(len(data)), offset, scale))
    if sent is None:
        sent, samples = _send(gpu, data, samples, offset, scale), np.arange(len(samples))
    batch = gpu.empty(len(samples), prod(data.shape[1:]))
    gpu.each(_load.on(sent[0].dtype.type), batch.size, *data.shape[1:], *gpu.tables(samples, moves), *sent, batch)
    return batch


def _send(gpu: Gpu, data: Host, samples: Index, offset: Host, scale: Host) -> tuple[Array, Array]:
    """Return these samples on the device, and the scaling (3, channels) that they still need.

    Bytes go as they are, and their offset as the sum of two float32. Other data are scaled here, in float64, since a
    column such as a timestamp loses its variation if it is rounded first.
    """
    raw = data.dtype == np.uint8
    values = gpu.empty(len(samples), *data.shape[1:], dtype=np.uint8 if raw else np.float32)
    step = max(1, _CHUNK // prod(data.shape[1:]))
    for start in range(0, len(samples), step):
        chunk = data[samples[start : start + step]]
        gpu.write(values[start : start + step], chunk if raw else (chunk - offset) * scale)
    if not raw:
        offset, scale = np.zeros_like(offset), np.ones_like(scale)
    rounded = offset.astype(np.float32)
    return values, gpu.asarray(np.array([rounded, offset - rounded, scale]))


@Kernel
def _load(
    count: int,
    height: int,
    width: int,
    channels: int,
    samples: Ints,
    moves: Ints,
    data: Pixels,
    scaling: Floats,
    batch: Floats,
) -> None:
    # batch (pairs, height, width, channels) from data of such images. Each element looks up where it came from.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        line, column, channel = unravel(i, width, channels)
        pair, row = divide(line, height)
        top = min(max(row - moves[3 * pair], 0), height - 1)
        left = min(max(column - moves[3 * pair + 1], 0), width - 1)
        if moves[3 * pair + 2]:
            left = width - 1 - left
        value = np.float32(data[((samples[pair] * height + top) * width + left) * channels + channel])
        batch[i] = (value - scaling[channel] - scaling[channels + channel]) * scaling[2 * channels + channel]
