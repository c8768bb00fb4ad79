"""Each input's part in a prediction, as Shapley values that are estimated from a few orders of the inputs.

A sample is built up from a typical one, by putting in its own inputs one at a time. An input's part is the change in
the prediction when it comes in, averaged over the orders. So the parts add up to exactly the whole change.
"""

from collections.abc import Callable
from math import ceil

import numpy as np
from numpy.typing import NDArray

from hdm.engine.layers import Shape
from hdm_kernels.contract import Index

_PATCHES = 8  # along each side of an image
_AT_ONCE = 2**23  # values


def patches(shape: Shape) -> Index:
    """Return the number of the patch that each of an image's values is in."""
    down, across = (np.arange(side) // ceil(side / _PATCHES) for side in shape[:2])
    return np.broadcast_to((down[:, None] * (across[-1] + 1) + across)[..., None], shape).ravel()


def contributions(
    predict: Callable[[NDArray], NDArray], rows: NDArray, typical: NDArray, groups: Index, n_groups: int, n_orders: int
) -> NDArray:
    """Return (n, groups, outputs). `groups` has the group of each value in a row; a group comes in as a whole.

    Each order is also taken backwards, which makes the parts exact where inputs act alone or in pairs.
    """
    rng = np.random.default_rng(0)
    turns = [rng.permutation(n_groups) for _ in range(ceil(n_orders / 2))]  # when each group comes in
    turns += [n_groups - 1 - turn for turn in turns]
    steps, size = np.arange(n_groups + 1)[:, None], max(1, _AT_ONCE // ((n_groups + 1) * len(groups)))

    def parts(block: NDArray, turn: Index) -> NDArray:
        stages = np.where(turn[groups] < steps, block[:, None], typical)
        predictions = predict(stages.reshape(-1, len(groups))).reshape(len(block), n_groups + 1, -1)
        return np.diff(predictions, axis=1)[:, turn]

    blocks = np.split(rows, range(size, len(rows), size))
    return np.concatenate([np.mean([parts(block, turn) for turn in turns], axis=0) for block in blocks])


def spread_over_pixels(parts: NDArray, images: NDArray, typical: NDArray, shape: Shape) -> NDArray:
    """Share each patch's part among its pixels, by how far each is from typical. Return (n, height, width, outputs)."""
    patch = patches((*shape[:2], 1))
    distances = np.abs(images - typical).reshape(len(images), len(patch), -1).sum(axis=2) + 1e-30
    totals = distances @ (patch[:, None] == np.arange(parts.shape[1]))
    return (parts[:, patch] * (distances / totals[:, patch])[..., None]).reshape(len(images), *shape[:2], -1)
