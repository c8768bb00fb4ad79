"""The depthwise convolution: each channel has a kernel of its own, and sees no other channel."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import ConvBackward, Index
from hdm_kernels.geometry import Activation, Window
from hdm_kernels.reference.pointwise import activate
from hdm_kernels.reference.windows import unfold, unfold_backward


def depthwise(
    window: Window, activation: Activation, weights: NDArray, bias: NDArray, x: NDArray, rows: Index, slots: Index
) -> tuple[NDArray, ConvBackward]:
    places, area, channels = prod(window.grid), prod(window.size), window.image[2]
    windows = unfold(window, x[rows]).reshape(len(rows), places, area, channels)
    z = (windows * weights[slots, None]).sum(axis=2) + bias[slots, None]
    y, activation_backward = activate(activation, z.reshape(len(rows), places * channels))

    def backward(dy: NDArray, live: Index, d_weights: NDArray, d_bias: NDArray, need_dx: bool) -> NDArray | None:
        dz = activation_backward(dy, live).reshape(len(live), places, 1, channels)
        np.add.at(d_weights, slots[live], (dz * windows[live]).sum(axis=1))
        np.add.at(d_bias, slots[live], dz.sum(axis=(1, 2)))
        return unfold_backward(window, dz * weights[slots[live], None]) if need_dx else None

    return y, backward
