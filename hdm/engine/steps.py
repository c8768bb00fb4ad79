"""Steps: what a list of layers becomes for a back end. One step is one operation, and may stand for several layers."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hdm.engine.layers import Constant, Conv, Dropout, Layer, Linear, MaxPool, Pointwise, Shape, Ternary
from hdm.engine.scenes import AppendShape, Patches
from hdm_kernels.contract import Array, Backward, ConvBackward, Host, Index, Keys, Ops
from hdm_kernels.geometry import Block, Window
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


def _without_parameters(y: Array, backward: Backward) -> tuple[Array, StepBackward]:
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


class _ConvStep(_BlockStep):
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

    def into_grads(self, backward: ConvBackward) -> StepBackward:
        return lambda dy, live, grads, need_dx: backward(dy, live, *self._own(grads), need_dx)


class _TernaryStep(_BlockStep):
    def pack(self, ops: Ops, blocks: Blocks) -> Any:
        return ops.pack_ternary(self.block, blocks[f"{self.name}.terms"])

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        return _without_parameters(*ops.ternary(packed, x, work.rows, work.slots))


class _LocalBinaryStep(Step):
    """A ternary convolution with its ReLU, and the learned 1x1 convolution after it."""

    reads_rows = True

    def __init__(self, fixed: _TernaryStep, learned: _ConvStep) -> None:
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


class _PoolStep(Step):
    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        return _without_parameters(*ops.max_pool(self.layer.window(self.shape), x))


class _ActivationStep(Step):
    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        return _without_parameters(*ops.activate(self.layer.activation, x))


class _DropoutStep(Step):
    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        if work.keys is None:
            return _without_parameters(x, lambda dy, live: dy)
        keys = derive(work.keys[work.samples], (work.slots << 32) + zlib.crc32(self.name.encode()))
        return _without_parameters(*ops.dropout(self.layer.rate, x, keys))


class _ConstantStep(Step):
    reads_rows = True

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        def backward(dy: Array, live: Index, grads: Blocks, need_dx: bool) -> None:
            ops.add_rows(grads[f"{self.name}.value"], work.slots[live], dy)

        return ops.take(packed["value"], work.slots), backward


class _PatchesStep(Step):
    reads_rows = True

    def pack(self, ops: Ops, blocks: Blocks) -> Any:
        return blocks[f"{self.name}.anchors"]

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        scenes, samples, size = work.source, work.samples, self.layer.size
        centres, axes = scenes.anchors[samples[:, None], packed[work.slots]], scenes.axes[samples]
        y = ops.patches(scenes.canvases, scenes.canvas[samples], centres, axes * (self.layer.width / size), size)
        return y, lambda dy, live, grads, need_dx: None


class _AppendShapeStep(Step):
    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        y, size = ops.zeros(len(x), *self.output_shape), x.shape[1]
        y[:, :size], y[:, size:] = x, ops.asarray(work.source.features[work.samples])

        def backward(dy: Array, live: Index) -> Array:
            dx = ops.zeros(len(dy), size)
            dx[:] = dy[:, :size]
            return dx

        return _without_parameters(y, backward)


class _NumPyStep(Step):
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


_STEPS: dict[type, type[Step]] = {
    Linear: _ConvStep,
    Ternary: _TernaryStep,
    MaxPool: _PoolStep,
    Pointwise: _ActivationStep,
    Dropout: _DropoutStep,
    Constant: _ConstantStep,
    Patches: _PatchesStep,
    AppendShape: _AppendShapeStep,
}


def fuse(name: str, layers: Sequence[Layer], shape: Shape) -> list[Step]:
    """Turn layers into as few steps as possible. A step is named after the position of its first layer."""
    steps: list[Step] = []
    for position, layer in enumerate(layers):
        custom = type(layer).forward is not Layer.forward
        if custom or not (steps and steps[-1].absorb(layer)):
            kinds = (step for kind, step in _STEPS.items() if isinstance(layer, kind) and not custom)
            each = len(shape) == 4 and isinstance(layer, Conv | MaxPool)
            steps.append(next(kinds, _NumPyStep)(f"{name}.{position}", layer, shape[each:]))
            steps[-1].copies = shape[0] if each else 1
        shape = steps[-1].whole_shape
    return steps


def join(steps: Sequence[Step]) -> list[Step]:
    """Return the steps to run: these, with each two that make a local binary convolution as one."""
    joined: list[Step] = []
    for step in steps:
        last = joined[-1] if joined else None
        if (
            isinstance(last, _TernaryStep)
            and isinstance(step, _ConvStep)
            and (last.block.activation, step.block.window) == ("relu", Window(last.block.output))
        ):
            joined[-1] = _LocalBinaryStep(last, step)
        else:
            joined.append(step)
    return joined
