"""Moving rows: into a batch, and between lists of pairs."""

import numpy as np

from hdm_kernels.contract import Backward, Host, Index


def take(x: Host, rows: Index) -> Host:
    return x[rows]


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
