"""From layers and their named arrays to operations."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hdm.engine import layers
from hdm.engine.layers import Layer, Shape
from hdm.engine.layers.step import is_compiled
from hdm.program import operations as ops
from hdm.program.operations import Buffer, LoweringError, Operation
from hdm_kernels.contract import NORM_EPSILON
from hdm_kernels.geometry import Window

_MOST_POOLED = 4  # pixels of a max-pool that a convolution takes in, since their sums must all fit in registers
_LOWEST = float(np.finfo(np.float32).min)


class Chain:
    """Operations in the making, each of which reads the `result` of the one before.

    `origin` is the model's input, and `prefix` starts the names of buffers.
    """

    def __init__(self, origin: Buffer, prefix: str = "") -> None:
        self.operations: list[Operation] = []
        self.origin = self.result = origin
        self.prefix = prefix
        self.arrays: Mapping[str, NDArray] = {}  # of the layers that are to be added

    def branch(self, start: Buffer) -> Self:
        """Return an empty chain of the same model, which reads `start`."""
        chain = copy(self)
        chain.operations = []
        chain.result = start
        return chain

    def append(self, kind: type[Operation], name: str, shape: Shape, *settings: object, dtype: str = "float32") -> None:
        """Add an operation, whose `settings` are its fields after x and y."""
        output = Buffer(self.prefix + name.replace(".", "_"), shape, dtype)
        self.operations.append(kind(self.result, output, *settings))
        self.result = output

    def add_layers(self, name: str, sequence: Sequence[Layer]) -> None:
        start = len(self.operations)  # results from before this may have other readers, and so cannot be fused
        for position, layer in enumerate(sequence):
            if not is_compiled(layer):
                raise _refusal(name, layer, "is written in NumPy")
            if not (len(self.operations) > start and self._fuse(layer)):
                self.add_layer(f"{name}.{position}", layer)

    def _fuse(self, layer: Layer) -> bool:
        """Make a ReLU or a small max-pool a part of the convolution before it, if there is one."""
        last = self.operations[-1]
        if not isinstance(last, ops.Convolve) or last.y != self.result:
            return False
        if isinstance(layer, layers.ReLU):
            self.operations[-1] = replace(last, relu=True)
            return True
        if isinstance(layer, layers.MaxPool) and last.pool == (1, 1):
            window = layer.window(self.result.shape[-3:])
            if window.size == window.stride and window.padding == (0, 0) and prod(window.size) <= _MOST_POOLED:
                self.result = replace(self.result, shape=_output_shape(layer, self.result.shape))
                self.operations[-1] = replace(last, y=self.result, pool=window.size)
                return True
        return False

    def add_layer(self, name: str, layer: Layer) -> None:
        shape = _output_shape(layer, self.result.shape)
        before = self.result.shape[-3:] if len(shape) == 4 else self.result.shape

        def array(part: str) -> NDArray:
            return np.asarray(self.arrays[f"{name}.{part}"], np.float32)

        match layer:
            case layers.Dense() | layers.Conv():
                window = self._pad(name, layer, layer.window(before))
                weights = array("weights").reshape(-1, shape[-1], window.taps)
                self.append(ops.Convolve, name, shape, window, weights, array("bias"))
            case layers.TernaryConv():
                window = self._pad(name, layer, layer.window(before))
                weights = _ternary_weights(self.arrays[f"{name}.terms"], window.taps)
                self.append(ops.Convolve, name, shape, window, weights, np.zeros(weights.shape[:2], np.float32))
            case layers.Pick():
                terms = self.arrays[f"{name}.terms"][..., 0]
                index = np.maximum(np.abs(terms) - 1, 0).astype(np.int32)
                self.append(ops.Select, name, shape, index, np.sign(terms).astype(np.float32))
            case layers.MaxPool():
                self.append(ops.Pool, name, shape, self._pad(name, layer, layer.window(before), _LOWEST), "max")
            case layers.AveragePool():
                self.append(ops.Pool, name, shape, self._pad(name, layer, layer.window(before)), "mean")
            case layers.DepthwiseConv():
                window = self._pad(name, layer, layer.window(before))
                weights = array("weights").reshape(-1, prod(window.size), shape[-1])
                self.append(ops.ConvolveDepthwise, name, shape, window, weights, array("bias"))
            case layers.GroupNorm():
                self.append(ops.Normalize, name, shape, layer.groups, NORM_EPSILON, array("gain"), array("bias"))
            case layers.Residual():
                short_cut = self.result
                self.add_layers(name, layer.layers)
                self.append(ops.Add, name, shape, short_cut)
            case layers.Input():
                self.result = self.origin
            case layers.ReLU() | layers.Sigmoid() | layers.Tanh():
                self.append(ops.Activate, name, shape, layer.activation)
            case layers.Constant():
                self.append(ops.Lookup, name, shape, array("value"))
            case layers.Dropout():
                pass
            case _:
                raise _refusal(name, layer, "has no exported form")

    def _pad(self, name: str, layer: Layer, window: Window, fill: float = 0.0) -> Window:
        """Apply the window's padding, and return the window on the result."""
        if window.padding != (0, 0):
            if len(self.result.shape) != 3:
                raise _refusal(name, layer, "pads something other than one image")
            self.append(ops.Pad, f"{name}.padded", window.padded, fill)
        return Window(window.padded, window.size, window.stride)


def _refusal(name: str, layer: Layer, cause: str) -> LoweringError:
    return LoweringError(f"the layer {type(layer).__name__} in {name.split('.')[0]}", cause)


def _output_shape(layer: Layer, shape: Shape) -> Shape:
    """Convolutions and max-pools treat each of a stack of images alone."""
    if len(shape) == 4 and isinstance(layer, layers.Conv | layers.MaxPool):
        return shape[0], *layer.output_shape(shape[1:])
    return layer.output_shape(shape)


def _ternary_weights(terms: NDArray, taps: int) -> NDArray:
    weights = np.zeros((*terms.shape[:2], taps), np.float32)
    used = np.nonzero(terms)
    np.add.at(weights, (used[0], used[1], np.abs(terms[used]) - 1), np.sign(terms[used]))
    return weights
