"""The step for a layer that a user has written."""

from math import prod
from typing import Any

import numpy as np

from hdm.engine.layers import Shape
from hdm.engine.steps import Blocks, Step, StepBackward, Work
from hdm_kernels.contract import Array, Host, Index, Ops


class NumPyStep(Step):
    """A user's layer, which runs on the host in float64, one node at a time."""

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        inputs = ops.to_host(x).reshape(len(x), *self.shape)
        outputs = np.empty((len(x), *self.output_shape))
        slots, starts = np.unique(work.slots, return_index=True)
        runs = [slice(start, end) for start, end in zip(starts, [*starts[1:], len(x)], strict=False)]
        backwards = []
        for slot, run in zip(slots, runs, strict=True):
            own = {name: ops.to_host(block[slot : slot + 1])[0] for name, block in packed.items()}
            y, own_backward = self.layer.forward(inputs[run], own)
            outputs[run] = self._checked("an output", y, outputs[run].shape)
            backwards.append(own_backward)

        def backward(dy: Array, live: Index, grads: Blocks, need_dx: bool) -> Array:
            d_outputs, d_inputs = np.zeros_like(outputs), np.empty_like(inputs)
            d_outputs[live] = ops.to_host(dy).reshape(len(live), *self.output_shape)
            for slot, run, own_backward in zip(slots, runs, backwards, strict=True):
                dx, own_grads = own_backward(d_outputs[run])
                d_inputs[run] = self._checked("an input gradient", dx, inputs[run].shape)
                for name, block in packed.items():
                    gradient = self._checked(f"a gradient for {name!r}", own_grads.get(name), block.shape[1:])
                    total = grads[f"{self.name}.{name}"].reshape(len(block), -1)
                    ops.add_rows(total, np.array([slot]), ops.asarray(gradient.reshape(1, -1)))
            return ops.asarray(d_inputs[live].reshape(len(live), prod(self.shape)))

        return ops.asarray(outputs.reshape(len(x), prod(self.output_shape))), backward

    def _checked(self, what: str, array: Host | None, shape: Shape) -> Host:
        if array is None or np.shape(array) != shape:
            got = "none" if array is None else f"shape {np.shape(array)}"
            raise ValueError(f"{type(self.layer).__name__} must return {what} of shape {shape}; got {got}")
        return np.asarray(array)
