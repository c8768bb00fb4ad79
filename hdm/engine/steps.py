"""Steps: what a list of layers becomes for a back end. One step is one operation, and may stand for several layers."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hdm.engine.layers import Layer, Linear, MaxPool, Pointwise, Shape, Ternary
from hdm_kernels.contract import Array, Backward, Call, ConvBackward, Host, HostOps, Index, Keys, Ops
from hdm_kernels.geometry import Block
from hdm_kernels.keys import derive

Blocks: TypeAlias = Mapping[str, Array]
"""Arrays by name, each with one entry for each node along its first axis."""

StepBackward: TypeAlias = Callable[[Array, Index, Blocks, bool], Array | None]
"""Takes (dy, live, grads, need_dx); adds to `grads` and returns dx, or None if there is none or it is not needed."""


class Work(NamedTuple):
    """A list of pairs for a network to process."""

    slots: Index  # whose weights each pair uses; sorted
    rows: Index  # which row of the input it reads
    samples: Index  # which sample of the batch it belongs to
    keys: Keys | None  # each sample's random key in training, and None in prediction
    source: Array = None  # the batch as it entered the tree


class Alone:
    """One sample at one node. Prepared calls read this when they run, so set `slots` and `source` in between."""

    def __init__(self, copies: int) -> None:
        self.slots = np.zeros(copies, np.int64)  # the node's, once for each patch
        self.source: Array = None


class Step:
    """A layer's name, input shape and operation. A step keeps nothing between calls."""

    reads_rows = False
    """Whether the operation follows `Work.rows` itself, or needs its input laid out pair by pair."""

    copies = 1
    """How many patches its input has, if it treats each alone. Its shapes are then those of one patch."""

    def __init__(self, name: str, layer: Any, shape: Shape) -> None:
        self.name, self.layer, self.shape = name, layer, shape
        self.output_shape: Shape = tuple(layer.output_shape(shape))
        self.trains = bool(layer.parameter_shapes(shape))

    @property
    def whole_shape(self) -> Shape:
        return (self.copies, *self.output_shape) if self.copies > 1 else self.output_shape

    def absorb(self, layer: Layer) -> bool:
        """Take over the next layer too, if this step's operation can."""
        return False

    def initialize(self, slots: int, rng: np.random.Generator) -> dict[str, Host]:
        drawn = [self.layer.initialize(self.shape, rng) for _ in range(slots)]
        return {f"{self.name}.{name}": np.stack([own[name] for own in drawn]) for name in drawn[0]}

    def amplify(self, blocks: dict[str, Host]) -> None:
        """Scale new arrays up, so that the output varies as much as the input."""

    def pack(self, ops: Ops, blocks: Blocks) -> Any:
        """Return this step's arrays in the form that `forward` takes."""
        return {name: blocks[f"{self.name}.{name}"] for name in self.layer.parameter_shapes(self.shape)}

    def repack(self, ops: Ops, packed: Any) -> None:
        """Catch up with a change to the trained arrays."""

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        raise NotImplementedError

    def prepare(self, ops: HostOps, packed: Any, x: Array, alone: Alone) -> tuple[Array, list[Call]]:
        """Return an output, and calls that fill it from whatever `x` then holds; `x` has a row for each patch."""
        y, slots, rows = ops.zeros(len(x), prod(self.output_shape)), alone.slots[: len(x)], np.arange(len(x))

        def fill(samples: Index) -> None:
            y[...] = self.forward(ops, packed, x, Work(slots, rows, samples, None, alone.source))[0]

        return y, [partial(ops.map, fill, [np.zeros_like(rows)])]


def without_parameters(y: Array, backward: Backward) -> tuple[Array, StepBackward]:
    return y, lambda dy, live, grads, need_dx: backward(dy, live) if need_dx else None


class _BlockStep(Step):
    reads_rows = True

    def __init__(self, name: str, layer: Linear | Ternary, shape: Shape) -> None:
        super().__init__(name, layer, shape)
        self.block = Block(layer.window(shape), self.output_shape[-1])

    def absorb(self, layer: Layer) -> bool:
        if isinstance(layer, Pointwise) and self.block.activation == "identity":
            self.block = replace(self.block, activation=layer.activation)
            return True
        return False


class ConvStep(_BlockStep):
    def absorb(self, layer: Layer) -> bool:
        if isinstance(layer, MaxPool) and self.block.pool == (1, 1):
            window = layer.window(self.output_shape)
            if window.stride == window.size and window.padding == (0, 0) and prod(window.size) <= Block.MAX_POOL:
                self.block = replace(self.block, pool=window.size)
                self.output_shape = self.block.output
                return True
        return super().absorb(layer)

    def amplify(self, blocks: dict[str, Host]) -> None:
        if self.block.activation == "relu":  # He's scale
            blocks[f"{self.name}.weights"] *= 6**0.5
            if len(self.output_shape) == 1:  # spread a dense layer's kinks over the data
                blocks[f"{self.name}.bias"] *= 4

    def _own(self, blocks: Blocks) -> tuple[Array, Array]:
        bias = blocks[f"{self.name}.bias"]
        return blocks[f"{self.name}.weights"].reshape(*bias.shape, -1), bias

    def pack(self, ops: Ops, blocks: Blocks) -> Any:
        return ops.pack_conv(self.block, *self._own(blocks))

    def repack(self, ops: Ops, packed: Any) -> None:
        ops.repack_conv(packed)

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        y, backward = ops.conv(packed, x, work.rows, work.slots, work.keys is not None)
        return y, self.into_grads(backward)

    def prepare(self, ops: HostOps, packed: Any, x: Array, alone: Alone) -> tuple[Array, list[Call]]:
        return ops.prepare_conv(packed, x, alone.slots[: len(x)])

    def into_grads(self, backward: ConvBackward) -> StepBackward:
        return lambda dy, live, grads, need_dx: backward(dy, live, *self._own(grads), need_dx)


class TernaryStep(_BlockStep):
    def pack(self, ops: Ops, blocks: Blocks) -> Any:
        return ops.pack_ternary(self.block, blocks[f"{self.name}.terms"])

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        return without_parameters(*ops.ternary(packed, x, work.rows, work.slots))


class LocalBinaryStep(Step):
    """A ternary convolution with its ReLU, and the learned 1x1 convolution after it."""

    reads_rows = True

    def __init__(self, fixed: TernaryStep, learned: ConvStep) -> None:
        self.name, self.trains, self.output_shape = fixed.name, True, learned.output_shape
        self.fixed, self.learned = fixed, learned

    def initialize(self, slots: int, rng: np.random.Generator) -> dict[str, Host]:
        """The learned weights start smaller by as much as the fixed sums are larger than their terms."""
        blocks = self.fixed.initialize(slots, rng) | self.learned.initialize(slots, rng)
        blocks[f"{self.learned.name}.weights"] /= blocks[f"{self.name}.terms"].shape[2] ** 0.5
        return blocks

    def amplify(self, blocks: dict[str, Host]) -> None:
        self.learned.amplify(blocks)

    def pack(self, ops: Ops, blocks: Blocks) -> Any:
        return self.fixed.pack(ops, blocks), self.learned.pack(ops, blocks)

    def repack(self, ops: Ops, packed: Any) -> None:
        self.learned.repack(ops, packed[1])

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        y, backward = ops.local_binary(packed[0], packed[1], x, work.rows, work.slots, work.keys is not None)
        return y, self.learned.into_grads(backward)


class PoolStep(Step):
    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        return without_parameters(*ops.max_pool(self.layer.window(self.shape), x))


class ActivationStep(Step):
    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        return without_parameters(*ops.activate(self.layer.activation, x))


class DropoutStep(Step):
    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        if work.keys is None:
            return without_parameters(x, lambda dy, live: dy)
        keys = derive(work.keys[work.samples], (work.slots << 32) + zlib.crc32(self.name.encode()))
        return without_parameters(*ops.dropout(self.layer.rate, x, keys))

    def prepare(self, ops: HostOps, packed: Any, x: Array, alone: Alone) -> tuple[Array, list[Call]]:
        return x, []


class ConstantStep(Step):
    reads_rows = True

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        def backward(dy: Array, live: Index, grads: Blocks, need_dx: bool) -> None:
            ops.add_rows(grads[f"{self.name}.value"], work.slots[live], dy)

        return ops.take(packed["value"], work.slots), backward
