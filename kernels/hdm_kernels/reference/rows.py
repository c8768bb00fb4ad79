"""Moving rows: into a batch, and between lists of pairs."""

import numpy as np

from hdm_kernels.contract import Backward, Host, Index


def take(x: Host, rows: Index) -> Host:
    return x[rows]


def add(x: Host, rows: Index, y: Host) -> Host:
    return x[rows] + y


def add_rows(total: Host, rows: Index, x: Host) -> None:
    np.add.at(total, rows, x)


def append(x: Host, columns: Host) -> tuple[Host, Backward]:
    return np.hstack([x, columns]), lambda dy, live: dy[:, : x.shape[1]]


def load_batch(data: Host, samples: Index, moves: Index, offset: Host, scale: Host) -> Host:
    _, height, width, channels = data.shape
    down, right, mirrored = moves.T[:, :, None]
    rows = np.clip(np.arange(height) - down, 0, height - 1)
    columns = np.clip(np.arange(width) - right, 0, width - 1)
    columns = np.where(mirrored, width - 1 - columns, columns)
    moved = data[samples[:, None, None], rows[:, :, None], columns[:, None, :]]
    return ((moved - offset) * scale).reshape(len(samples), height * width * channels)


def load_warped(data: Host, samples: Index, warps: Host, colours: Host, offset: Host, scale: Host) -> Host:
    _, height, width, channels = data.shape
    centre = np.array([[height - 1], [width - 1]]) / 2
    pixels = np.indices((height, width)).reshape(2, -1) - centre
    places = np.clip(warps[:, :, :2] @ pixels + warps[:, :, 2:] + centre, 0, 2 * centre)
    top, left = np.moveaxis(places.astype(int), 1, 0)
    below, across = np.moveaxis(places % 1, 1, 0)[..., None]
    bottom, right = np.minimum(top + 1, height - 1), np.minimum(left + 1, width - 1)

    def scaled(rows: Index, columns: Index) -> Host:
        return (data[samples[:, None], rows, columns] - offset) * scale

    upper = (1 - across) * scaled(top, left) + across * scaled(top, right)
    lower = (1 - across) * scaled(bottom, left) + across * scaled(bottom, right)
    values = (1 - below) * upper + below * lower
    coloured = values @ colours[:, :, :channels].transpose(0, 2, 1) + colours[:, None, :, channels]
    return coloured.reshape(len(samples), height * width * channels)
