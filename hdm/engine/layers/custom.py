"""The step for a layer that a user has written."""

import inspect
import zlib
from functools import cache
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm.engine.layers.base import Layer, LayerBackward, Shape
from hdm.engine.layers.step import Arrays, Step, StepBackward, Work
from hdm_kernels.contract import Array, Index, Ops
from hdm_kernels.keys import derive


def call_layer(
    layer: Layer, x: NDArray, parameters: dict[str, NDArray], rng: np.random.Generator | None
) -> tuple[NDArray, LayerBackward]:
    """Call its `forward`, with `rng` if it takes that."""
    return layer.forward(x, parameters, **{"rng": rng} if _takes_rng(type(layer).forward) else {})


@cache
def _takes_rng(forward: Any) -> bool:
    return "rng" in inspect.signature(forward).parameters


class NumPyStep(Step):
    """Calls the layer's `forward` in float64, once for each node that has any pairs."""

    can_be_rehearsed = False

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        inputs = ops.to_host(x).reshape(len(x), *self.shape)
        outputs = np.empty((len(x), *self.output_shape))
        slots, starts = np.unique(work.slots, return_index=True)
        runs = [slice(start, end) for start, end in pairwise([*starts, len(x)])]
        backwards = []
        for slot, run in zip(slots, runs, strict=True):
            parameters = self._parameters(ops, packed, slot)
            y, node_backward = call_layer(self.layer, inputs[run], parameters, self._generator(work, slot, run))
            outputs[run] = self._checked("an output", y, outputs[run].shape)
            backwards.append(node_backward)

        def backward(dy: Array, live: Index, grads: Arrays, need_dx: bool) -> Array:
            d_outputs, d_inputs = np.zeros_like(outputs), np.empty_like(inputs)
            d_outputs[live] = ops.to_host(dy).reshape(len(live), *self.output_shape)
            for slot, run, node_backward in zip(slots, runs, backwards, strict=True):
                dx, node_grads = node_backward(d_outputs[run])
                d_inputs[run] = self._checked("an input gradient", dx, inputs[run].shape)
                self._add_gradients(ops, node_grads, grads, slot)
            return ops.asarray(d_inputs[live].reshape(len(live), prod(self.shape)))

        return ops.asarray(outputs.reshape(len(x), prod(self.output_shape))), backward

    def _generator(self, work: Work, slot: int, run: slice) -> np.random.Generator | None:
        """Its seed follows from the samples' keys, the node and the layer, so threads and resuming change nothing."""
        if work.keys is None or not _takes_rng(type(self.layer).forward):
            return None
        keys = work.keys[work.samples[run]]
        seed = int(np.bitwise_xor.reduce(derive(keys, np.arange(len(keys)))))
        return np.random.default_rng([seed, int(slot), zlib.crc32(self.name.encode())])

    def _parameters(self, ops: Ops, packed: Arrays, slot: int) -> dict[str, NDArray]:
        return {
            name: array[slot] if f"{self.name}.{name}" in self.fixed else ops.to_host(array[slot : slot + 1])[0]
            for name, array in packed.items()
        }

    def _add_gradients(self, ops: Ops, node_grads: Arrays, grads: Arrays, slot: int) -> None:
        for name, shape in self.trained.items():
            key = name.removeprefix(f"{self.name}.")
            gradient = self._checked(f"a gradient for {key!r}", node_grads.get(key), shape)
            total = grads[name].reshape(len(grads[name]), -1)
            ops.add_rows(total, np.array([slot]), ops.asarray(gradient.reshape(1, -1)))

    def _checked(self, what: str, array: NDArray | None, shape: Shape) -> NDArray:
        if array is None or np.shape(array) != tuple(shape):
            got = "none" if array is None else f"shape {np.shape(array)}"
            raise ValueError(f"{self.layer._title} must return {what} of shape {shape}; got {got}")
        return np.asarray(array)
