"""Moving rows: into a batch, and between lists of pairs."""

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Backward, Index


def take(x: NDArray, rows: Index) -> NDArray:
    return x[rows]


def add(x: NDArray, rows: Index, y: NDArray) -> NDArray:
    return x[rows] + y


def add_rows(total: NDArray, rows: Index, x: NDArray) -> None:
    np.add.at(total, rows, x)


def append(x: NDArray, columns: NDArray) -> tuple[NDArray, Backward]:
    return np.hstack([x, columns]), lambda dy, live: dy[:, : x.shape[1]]


def load_batch(data: NDArray, samples: Index, moves: Index, offset: NDArray, scale: NDArray) -> NDArray:
    _, height, width, channels = data.shape
    down, right, mirrored = moves.T[:, :, None]
    rows = np.clip(np.arange(height) - down, 0, height - 1)
    columns = np.clip(np.arange(width) - right, 0, width - 1)
    columns = np.where(mirrored, width - 1 - columns, columns)
    moved = data[samples[:, None, None], rows[:, :, None], columns[:, None, :]]
    return ((moved - offset) * scale).reshape(len(samples), height * width * channels)


def load_warped(
    data: NDArray, samples: Index, warps: NDArray, colours: NDArray, offset: NDArray, scale: NDArray
) -> NDArray:
    _, height, width, channels = data.shape
    centre = np.array([[height - 1], [width - 1]]) / 2
    pixels = np.indices((height, width)).reshape(2, -1) - centre
    places = np.clip(warps[:, :, :2] @ pixels + warps[:, :, 2:] + centre, 0, 2 * centre)
    top, left = np.moveaxis(places.astype(int), 1, 0)
    below, across = np.moveaxis(places % 1, 1, 0)[..., None]
    bottom, right = np.minimum(top + 1, height - 1), np.minimum(left + 1, width - 1)

    def scaled(rows: Index, columns: Index) -> NDArray:
        return (data[samples[:, None], rows, columns] - offset) * scale

    upper = (1 - across) * scaled(top, left) + across * scaled(top, right)
    lower = (1 - across) * scaled(bottom, left) + across * scaled(bottom, right)
    values = (1 - below) * upper + below * lower
    coloured = values @ colours[:, :, :channels].transpose(0, 2, 1) + colours[:, None, :, channels]
    return coloured.reshape(len(samples), height * width * channels)
