"""Networks that look at a picture through small patches at its landmarks: their input, layers and steps."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm.engine.layers import Conv, Layer, MaxPool, Pointwise, Shape
from hdm.engine.layers.chain import ChainStep
from hdm.engine.layers.step import Arrays, CompiledLayer, Step, StepBackward, Work, without_parameters
from hdm.errors import check_real, check_whole
from hdm.program.chain import Chain
from hdm.program.landmark_operations import CutPatches
from hdm.program.operations import Append, Buffer
from hdm_kernels.contract import Array, Index, Ops


@dataclass(frozen=True)
class Scenes:
    """A batch of shapes on pictures: the `Source` of a cascade's stage. A place is the complex number x + iy."""

    canvases: NDArray  # (pictures, side, side), bytes
    canvas: Index  # (n,) which of them each shape lies on
    anchors: NDArray  # (n, points + 1) the landmarks, and last the centre of the box
    axes: NDArray  # (n, 2) one box side to the right and one down, as the shape is turned
    features: NDArray  # (n, 2 * points) the shape itself

    def __len__(self) -> int:
        return len(self.canvas)

    def __getitem__(self, chosen: Index) -> "Scenes":
        parts = self.canvas, self.anchors, self.axes, self.features
        return Scenes(self.canvases, *(part[chosen] for part in parts))

    def load(self, ops: Ops, samples: Index) -> "Scenes":
        return self[samples]


class SceneBuffers(NamedTuple):
    """One of `Scenes`, with each complex number as x and y."""

    canvas: Buffer
    anchors: Buffer
    axes: Buffer
    features: Buffer

    @classmethod
    def of(cls, canvas: Buffer, coordinates: int, dtype: str, prefix: str = "") -> "SceneBuffers":
        sizes = {"anchors": coordinates + 2, "axes": 4, "features": coordinates}
        return cls(canvas, *(Buffer(prefix + name, (size,), dtype) for name, size in sizes.items()))


class SceneChain(Chain):
    """A program in the making whose input is a scene."""

    def __init__(self, scene: SceneBuffers, prefix: str = "") -> None:
        super().__init__(scene.features, prefix)
        self.scene = scene


@dataclass(frozen=True)
class Patches(CompiledLayer):
    """`count` squares of `size` pixels, each `width` box sides wide, at landmarks that are drawn for each node.

    The landmarks are evenly spaced in their order, from a random first one. A count of 0 takes one square at the
    centre of the box. Convolutions and pools right after this layer treat each square alone, with the same weights.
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

    def initialize(self, shape: Shape, rng: np.random.Generator) -> dict[str, NDArray]:
        points = shape[0] // 2
        if not self.count:
            return {"anchors": np.array([points])}
        return {"anchors": np.sort((rng.integers(points) + np.arange(self.count) * points // self.count) % points)}

    def _step(self, name: str, shape: Shape) -> Step:
        return _PatchesStep(name, self, shape)

    def _lower(self, chain: Chain, name: str) -> None:
        assert isinstance(chain, SceneChain)
        canvas, anchors, axes, features = chain.scene
        chosen = chain.arrays[f"{name}.anchors"].astype(np.int32)
        chain.result = canvas
        chain.append(CutPatches, name, self.output_shape(features.shape), anchors, axes, chosen, self.width)


@dataclass(frozen=True)
class AppendShape(CompiledLayer):
    """Flattens its input, and adds the `size` features of the scene's shape after it."""

    size: int

    def output_shape(self, shape: Shape) -> Shape:
        return (prod(shape) + check_whole("size", self.size, 1),)

    def _step(self, name: str, shape: Shape) -> Step:
        return _AppendShapeStep(name, self, shape)

    def _lower(self, chain: Chain, name: str) -> None:
        chain.append(Append, name, self.output_shape(chain.result.shape), chain.origin)


class _SceneStep(Step):
    """A step that reads the batch's `Scenes`."""

    can_be_rehearsed = False


class _PatchesStep(_SceneStep):
    reads_rows = True

    def fused(self, name: str, layer: Layer) -> Step | None:
        return _EachPatchStep(self).fused(name, layer) if self.layer.count > 1 else None

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        scenes, samples, size = work.batch, work.samples, self.layer.size
        centres = scenes.anchors[samples[:, None], packed["anchors"][work.slots]]
        axes = scenes.axes[samples] * (self.layer.width / size)
        y = ops.patches(scenes.canvases, scenes.canvas[samples], centres, axes, size)
        return y, lambda dy, live, grads, need_dx: None


class _EachPatchStep(_SceneStep):
    """Cuts several patches, and runs a chain of layers with each patch as a pair of its own."""

    reads_rows = True

    def __init__(self, patches: _PatchesStep) -> None:
        super().__init__(patches.name, patches.layer, patches.shape)
        self.patches, self.count = patches, patches.layer.count
        self.chain = ChainStep(self.name, (), patches.output_shape[1:])

    def fused(self, name: str, layer: Layer) -> Step | None:
        if not isinstance(layer, Conv | MaxPool | Pointwise):
            return None
        self.chain.append(name, layer)
        self.output_shape = self.count, *self.chain.output_shape
        self.trained = self.chain.trained
        self.multiplications = self.count * self.chain.multiplications
        return self

    @property
    def activations(self) -> int:
        return self.patches.activations + self.count * self.chain.activations

    def initialize(self, slots: int, rng: np.random.Generator) -> dict[str, NDArray]:
        return self.patches.initialize(slots, rng) | self.chain.initialize(slots, rng)

    def amplify(self, arrays: dict[str, NDArray]) -> None:
        self.chain.amplify(arrays)

    def pack(self, ops: Ops, arrays: Arrays) -> Any:
        return self.patches.pack(ops, arrays), self.chain.pack(ops, arrays)

    def repack(self, ops: Ops, packed: Any) -> None:
        self.chain.repack(ops, packed[1])

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        patches, _ = self.patches.forward(ops, packed[0], x, work)
        count, n = self.count, len(patches) * self.count
        each = work._replace(slots=work.slots.repeat(count), rows=np.arange(n), samples=work.samples.repeat(count))
        y, chain_backward = self.chain.forward(ops, packed[1], patches.reshape(n, -1), each)

        def backward(dy: Array, live: Index, grads: Arrays, need_dx: bool) -> None:
            live_patches = (live[:, None] * count + np.arange(count)).ravel()
            chain_backward(dy.reshape(len(live_patches), -1), live_patches, grads, False)

        return y.reshape(len(patches), -1), backward


class _AppendShapeStep(_SceneStep):
    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        return without_parameters(*ops.append(x, work.batch.features[work.samples]))
