"""A network: one list of layers, with a set of weights for each of several nodes."""

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hdm.engine.fusion import fuse, join
from hdm.engine.layers import Layer, Shape, Ternary
from hdm.engine.steps import Alone, Blocks, Step, StepBackward, Work
from hdm_kernels.contract import Array, Call, Host, HostOps, Index, Ops

if TYPE_CHECKING:
    from hdm.engine.parameters import Parameters


class Network:
    """The steps and sizes of `slots` copies of `layers`, on inputs of `shape`. The weights are kept elsewhere."""

    def __init__(self, name: str, layers: Sequence[Layer], shape: Shape, slots: int = 1) -> None:
        self.name, self.layers, self.slots = name, tuple(layers), slots
        if not layers:
            raise ValueError(f"the {name} has no layers")
        self.steps = fuse(name, layers, shape)
        self.program = join(self.steps)
        self.output_shape = self.steps[-1].whole_shape
        self.multiplications: int = sum(step.copies * step.layer.multiplications(step.shape) for step in self.steps)
        self.activations = sum(prod(step.whole_shape) for step in self.program)
        self.trained: dict[str, Shape] = {
            f"{step.name}.{block}": (slots, *size)
            for step in self.steps
            for block, size in step.layer.parameter_shapes(step.shape).items()
        }
        self._indices: dict[str, tuple[Shape, range]] = {
            f"{step.name}.{block}": form
            for step in self.steps
            for block, form in step.layer._fixed_shapes(step.shape).items()
        }
        self.fixed: dict[str, Shape] = {name: (slots, *size) for name, (size, _) in self._indices.items()}
        ternary = [step for step in self.steps if isinstance(step.layer, Ternary)]
        terms = sum(prod(step.output_shape) * step.layer.terms_shape(step.shape)[1] for step in ternary)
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
        for name, (_, allowed) in self._indices.items():
            if blocks[name].dtype.kind != "i" or blocks[name].min() < allowed[0] or blocks[name].max() > allowed[-1]:
                raise ValueError(f"the array {name} must hold whole numbers from {allowed[0]} to {allowed[-1]}")

    def forward(self, parameters: "Parameters", x: Array, work: Work) -> tuple[Array, StepBackward]:
        """Return one row of output for each pair, and the backward pass through all steps."""
        ops, backwards = parameters.ops, []
        in_order = work._replace(rows=np.arange(len(work.rows)))
        if not self.program[0].reads_rows:
            x, work = ops.take(x, work.rows), in_order
        for step in self.program:
            packed = parameters.packed[step.name]
            x, step_backward = (
                step.forward(ops, packed, x, work) if step.copies == 1 else _on_each_patch(step, ops, packed, x, work)
            )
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

    def prepare(self, parameters: "Parameters", x: Array, alone: Alone) -> tuple[Array, list[Call]]:
        """Return one row of output, and calls that fill it from whatever the one row of `x` then holds."""
        ops, calls = cast(HostOps, parameters.ops), list[Call]()
        for step in self.program:
            x, own = step.prepare(ops, parameters.packed[step.name], x.reshape(step.copies, -1), alone)
            calls += own
        return x.reshape(1, -1), calls


def _on_each_patch(step: Step, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
    """Run a step with each patch as a pair of its own; `x` is laid out pair by pair."""
    copies, n = step.copies, len(x) * step.copies
    each = Work(work.slots.repeat(copies), np.arange(n), work.samples.repeat(copies), work.keys)
    y, step_backward = step.forward(ops, packed, x.reshape(n, -1), each)

    def backward(dy: Array, live: Index, grads: Blocks, need_dx: bool) -> Array | None:
        patches = (live[:, None] * copies + np.arange(copies)).ravel()
        dx = step_backward(dy.reshape(len(patches), -1), patches, grads, need_dx)
        return None if dx is None else dx.reshape(len(live), -1)

    return y.reshape(len(x), -1), backward
