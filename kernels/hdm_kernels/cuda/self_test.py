"""A small forward and backward pass that a GPU must get right before it is given a job."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Ops
from hdm_kernels.geometry import Block, Window
from hdm_kernels.reference import ReferenceOps

_CONV = Block(Window((6, 6, 2), (3, 3)), 8, (2, 2), "relu")
_DENSE = Block(Window((1, 1, _CONV.size)), 3)
_TOLERANCE = 1e-5


def self_test(ops: Ops) -> None:
    """Raise a RuntimeError unless this back end agrees with the reference."""
    expected = _results(ReferenceOps())
    for name, actual in _results(ops).items():
        error = np.abs(actual - expected[name]).max() / np.abs(expected[name]).max()
        if not error <= _TOLERANCE:
            raise RuntimeError(f"in a small test, {name} differs from the reference's by {error:.2g} of its size")


def _results(ops: Ops) -> dict[str, NDArray]:
    """Run a convolution and a dense layer for three pairs at two nodes, and run them backward for two of the pairs."""
    rng = np.random.default_rng(0)

    def draw(*shape: int) -> Array:
        """Sums of products of eighths are exact in float32, so that a pool has the same winner everywhere."""
        return ops.asarray(rng.integers(-4, 5, shape) / 8)

    rows, slots, live = np.arange(3), np.array([0, 1, 1]), np.array([0, 2])
    x = draw(3, prod(_CONV.window.image))
    results, passes = {}, []
    for name, block in ("the convolution", _CONV), ("the dense layer", _DENSE):
        shapes = (2, block.channels, block.window.taps), (2, block.channels)
        packed = ops.pack_conv(block, *(draw(*shape) for shape in shapes))
        x, backward = ops.conv(packed, x, rows, slots, True)
        results[f"{name}'s output"] = ops.to_host(x)
        passes.append((name, shapes, backward))
    dy = draw(len(live), _DENSE.size)
    for name, shapes, backward in reversed(passes):
        d_weights, d_bias = (ops.zeros(*shape) for shape in shapes)
        dy = backward(dy, live, d_weights, d_bias, True)
        for part, gradient in ("weights", d_weights), ("bias", d_bias), ("input", dy):
            results[f"the gradient of {name}'s {part}"] = ops.to_host(gradient)
    return results
