"""Networks that look at a picture through patches at its landmarks: their input, layers and steps."""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from hdm.engine.layers import Layer, Shape
from hdm.engine.steps import Alone, Blocks, Step, StepBackward, Work, without_parameters
from hdm.errors import check_real, check_whole
from hdm_kernels.contract import Array, Call, Host, HostOps, Index, Ops


@dataclass(frozen=True)
class Scenes:
    """A batch of shapes on pictures. It stands for the matrix `features`. A place is the complex number x + iy."""

    canvases: Host  # (pictures, side, side), bytes
    canvas: Index  # (n,) which of them each shape lies on
    anchors: Host  # (n, points + 1) the landmarks, and last the centre of the box
    axes: Host  # (n, 2) one box side to the right and one down, as the shape is turned
    features: Host  # (n, 2 * points) the shape itself

    def __len__(self) -> int:
        return len(self.canvas)

    def __getitem__(self, chosen: Index) -> "Scenes":
        parts = self.canvas, self.anchors, self.axes, self.features
        return Scenes(self.canvases, *(part[chosen] for part in parts))


@dataclass(frozen=True)
class Patches(Layer):
    """`count` squares of `size` pixels, each `width` box sides wide, at landmarks that are drawn for each node.

    The landmarks are evenly spaced in their order, from a random first one. A count of 0 takes one square at the
    centre of the box. Convolutions after this layer treat each square alone, with the same weights.
    """

    count: int
    size: int
    width: float

    def output_shape(self, shape: Shape) -> Shape:
        check_real("width", self.width, 0, ends="()")
        square = check_whole("size", self.size, 1), self.size, 1
        return (self.count, *square) if check_whole("count", self.count, 0) > 1 else square

    def _fixed_shapes(self, shape: Shape) -> dict[str, tuple[Shape, range]]:
        return {"anchors": ((max(1, self.count),), range(shape[0] // 2 + 1))}

    def initialize(self, shape: Shape, rng: np.random.Generator) -> dict[str, Host]:
        points = shape[0] // 2
        if not self.count:
            return {"anchors": np.array([points])}
        return {"anchors": np.sort((rng.integers(points) + np.arange(self.count) * points // self.count) % points)}


@dataclass(frozen=True)
class AppendShape(Layer):
    """Flattens its input, and adds the `size` features of the scene's shape after it."""

    size: int

    def output_shape(self, shape: Shape) -> Shape:
        return (prod(shape) + check_whole("size", self.size, 1),)


class PatchesStep(Step):
    reads_rows = True

    def pack(self, ops: Ops, blocks: Blocks) -> Any:
        return blocks[f"{self.name}.anchors"]

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        scenes, samples, size = work.source, work.samples, self.layer.size
        centres, axes = scenes.anchors[samples[:, None], packed[work.slots]], scenes.axes[samples]
        y = ops.patches(scenes.canvases, scenes.canvas[samples], centres, axes * (self.layer.width / size), size)
        return y, lambda dy, live, grads, need_dx: None

    def prepare(self, ops: HostOps, packed: Any, x: Array, alone: Alone) -> tuple[Array, list[Call]]:
        y, size = ops.zeros(1, prod(self.output_shape)), self.layer.size

        def fill(step: float) -> None:
            scenes = alone.source
            centres = scenes.anchors.take(packed[alone.slots.item(0)], axis=1)
            y[...] = ops.patches(scenes.canvases, scenes.canvas, centres, scenes.axes * step, size)

        return y, [partial(ops.map, fill, [self.layer.width / size])]


class AppendShapeStep(Step):
    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        return without_parameters(*ops.append(x, work.source.features[work.samples]))

    def prepare(self, ops: HostOps, packed: Any, x: Array, alone: Alone) -> tuple[Array, list[Call]]:
        y = ops.zeros(1, *self.output_shape)
        own, added = np.split(y, [x.shape[1]], axis=1)
        return y, [partial(np.copyto, own, x), lambda: np.copyto(added, alone.source.features)]
