"""Pooling: each channel's maximum or mean under a window."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Backward, Index
from hdm_kernels.geometry import Window
from hdm_kernels.reference.windows import unfold, unfold_backward


def max_pool(window: Window, x: NDArray) -> tuple[NDArray, Backward]:
    places, area, channels = prod(window.grid), prod(window.size), window.image[2]
    windows = unfold(window, x, fill=-np.inf).reshape(len(x), places, area, channels)

    def backward(dy: NDArray, live: Index) -> NDArray:
        won = windows[live].argmax(axis=2, keepdims=True) == np.arange(area)[:, None]
        return unfold_backward(window, won * dy.reshape(len(live), places, 1, channels))

    return windows.max(axis=2).reshape(len(x), places * channels), backward


def average_pool(window: Window, x: NDArray) -> tuple[NDArray, Backward]:
    places, area, channels = prod(window.grid), prod(window.size), window.image[2]
    windows = unfold(window, x).reshape(len(x), places, area, channels)

    def backward(dy: NDArray, live: Index) -> NDArray:
        shares = dy.reshape(len(live), places, 1, channels) / area
        return unfold_backward(window, shares.repeat(area, axis=2))

    return windows.mean(axis=2).reshape(len(x), places * channels), backward
