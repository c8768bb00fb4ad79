"""A network: one list of layers, with a set of weights for each of several nodes."""

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from hdm.engine.layers import Layer, Shape, Ternary
from hdm.engine.steps import Blocks, StepBackward, Work, fuse, join
from hdm_kernels.contract import Array, Host, Index

if TYPE_CHECKING:
    from hdm.engine.parameters import Parameters


class Network:
    """The steps and sizes of `slots` copies of `layers`, on inputs of `shape`. The weights are kept elsewhere."""

    def __init__(self, name: str, layers: Sequence[Layer], shape: Shape, slots: int = 1) -> None:
        self.name, self.layers, self.slots = name, tuple(layers), slots
        self.steps = fuse(name, layers, shape)
        self.program = join(self.steps)
        self.output_shape = self.steps[-1].output_shape
        self.multiplications: int = sum(step.layer.multiplications(step.shape) for step in self.steps)
        self.activations = sum(prod(step.output_shape) for step in self.program)
        self.trained: dict[str, Shape] = {
            f"{step.name}.{block}": (slots, *size)
            for step in self.steps
            for block, size in step.layer.parameter_shapes(step.shape).items()
        }
        self._ternary = {f"{step.name}.terms": step for step in self.steps if isinstance(step.layer, Ternary)}
        self.fixed: dict[str, Shape] = {
            block: (slots, *step.layer.terms_shape(step.shape)) for block, step in self._ternary.items()
        }
        terms = sum(prod(step.output_shape) * self.fixed[block][-1] for block, step in self._ternary.items())
        self.operations = self.multiplications + terms

    def initialize(self, rng: np.random.Generator, amplified: bool = True) -> dict[str, Host]:
        blocks = {name: block for step in self.program for name, block in step.initialize(self.slots, rng).items()}
        for step in self.program if amplified else ():
            step.amplify(blocks)
        return blocks

    def check(self, blocks: Blocks) -> None:
        """Refuse arrays that do not fit this network; kernels check no bounds."""
        for name, shape in (self.trained | self.fixed).items():
            if name not in blocks:
                raise ValueError(f"the array {name} is missing")
            if blocks[name].shape != shape:
                raise ValueError(f"the array {name} has shape {blocks[name].shape}, and its layer needs {shape}")
        for name, step in self._ternary.items():
            terms, taps = blocks[name], step.layer.window(step.shape).taps
            if terms.dtype.kind != "i" or terms.min() < -taps or terms.max() > taps:
                raise ValueError(f"the array {name} must hold whole numbers from {-taps} to {taps}")

    def forward(self, parameters: "Parameters", x: Array, work: Work) -> tuple[Array, StepBackward]:
        """Return one row of output for each pair, and the backward pass through all steps."""
        ops, backwards = parameters.ops, []
        in_order = work._replace(rows=np.arange(len(work.rows)))
        if not self.program[0].reads_rows:
            x, work = ops.take(x, work.rows), in_order
        for step in self.program:
            x, step_backward = step.forward(ops, parameters.packed[step.name], x, work)
            backwards.append(step_backward)
            work = in_order

        def backward(dy: Array, live: Index, grads: Blocks, need_dx: bool) -> Array | None:
            for position in reversed(range(len(backwards))):
                wanted = need_dx or any(step.trains for step in self.program[:position])
                dy = backwards[position](dy, live, grads, wanted)
                if dy is None or not wanted:
                    return None
            return dy

        return x, backward
