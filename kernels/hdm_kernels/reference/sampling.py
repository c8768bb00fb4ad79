"""Sampling pictures: a canvas from a photo, and patches from a canvas."""

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import CONTRAST_FLOOR, LUMA, Index


def _filter(length: int, start: float, step: float, side: int) -> NDArray:
    """Return the weight (side, length) of each pixel of a line in each sample of it."""
    radius = max(1.0, step)
    centres = start + step * np.arange(side)[:, None]
    taps = np.floor(centres - radius) + 1 + np.arange(np.ceil(2 * radius))
    weights, matrix = np.maximum(0, 1 - np.abs(taps - centres) / radius), np.zeros((side, length))
    np.add.at(matrix, (np.arange(side)[:, None], np.clip(taps, 0, length - 1).astype(int)), weights)
    return matrix / matrix.sum(axis=1, keepdims=True)


def crop(photo: NDArray, corner: complex, step: float, canvas: NDArray) -> None:
    height, width, channels = photo.shape
    grey = photo[..., :3] @ np.array(LUMA) if channels >= 3 else photo[..., 0]
    values = _filter(height, corner.imag, step, len(canvas)) @ grey @ _filter(width, corner.real, step, len(canvas)).T
    low, high = values.min(), values.max()
    canvas[...] = (values - low) * (255 / (high - low)) + 0.5 if high - low > 1e-5 * max(high, -low) else 0


def patches(canvases: NDArray, rows: Index, centres: NDArray, axes: NDArray, size: int) -> NDArray:
    _, height, width = canvases.shape
    down, right = np.indices((size, size)).reshape(2, -1) - (size - 1) / 2
    places = centres[:, :, None] + (axes[:, :1] * right + axes[:, 1:] * down)[:, None]
    x, y = np.clip(places.real, 0, width - 1), np.clip(places.imag, 0, height - 1)
    left, top = np.minimum(x.astype(int), width - 2), np.minimum(y.astype(int), height - 2)
    values = sum(
        canvases[rows[:, None, None], row, column] * (1 - np.abs(y - row)) * (1 - np.abs(x - column))
        for row in (top, top + 1)
        for column in (left, left + 1)
    )
    centred = values - np.mean(values, axis=2, keepdims=True)
    return (centred / (centred.std(axis=2, keepdims=True) + CONTRAST_FLOOR)).reshape(
        len(rows), centres.shape[1] * size**2
    )
