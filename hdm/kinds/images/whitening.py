"""A head start for a network's first layer.

Neighbouring pixels are much alike, so random filters see little but a patch's brightness. Whitened filters see its
edges and colours as strongly, which a network would otherwise take its first epochs to learn.
"""

from math import prod
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hdm.engine.layers import Conv
from hdm.inputs.samples import Samples
from hdm.models.tree_model import TreeModel
from hdm.training import blas
from hdm_kernels.contract import Ops

_VALUES, _LEAST_IMAGES = 2**19, 16  # of the images that stand for all
_MOST_TAPS = 256
_NOISE = 0.01  # added to the variance along every direction, so that none is blown up; a pixel's is 1


@blas.on_one_thread()
def whitened_filters(network: TreeModel, data: Samples, ops: Ops) -> dict[str, NDArray]:
    """Return the weights of a plain network's first convolution, by name. Its outputs keep their overall variance.

    There are none if its window is larger than the image, or so large that this would take long.
    """
    shape = network.plan.shape
    window = cast(Conv, network.plan.architecture.stem[0]).window(shape)
    if window.taps > _MOST_TAPS or window.size[0] > shape[0] or window.size[1] > shape[1]:
        return {}
    count = min(len(data), max(_LEAST_IMAGES, _VALUES // prod(shape)))
    some = data[np.linspace(0, len(data) - 1, count, dtype=np.int64)]
    images = ops.to_host(some.load(ops, np.arange(len(some)))).reshape(-1, *shape)
    patches = sliding_window_view(images, (*window.size, shape[2]), (1, 2, 3))
    patches = patches[:, :: window.stride[0], :: window.stride[1]].reshape(-1, window.taps)
    moments = patches.T @ patches / len(patches)
    variances, axes = np.linalg.eigh(moments)

    name, weights = next(iter(network.weights.arrays().items()))
    filters = weights.reshape(-1, window.taps)
    whitened = filters @ (axes / np.sqrt(np.maximum(variances, 0) + _NOISE)) @ axes.T
    before, after = ((own @ moments * own).sum() for own in (filters, whitened))
    gain = np.sqrt(before / after) if after else 1
    return {name: (gain * whitened).astype(weights.dtype).reshape(weights.shape)}
