"""Layers: descriptions of sizes, which hold no weights and no state."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from hdm.errors import ArchitectureError, check_real, check_whole
from hdm_kernels.contract import Host
from hdm_kernels.geometry import Activation, Window

Shape: TypeAlias = tuple[int, ...]
"""The shape of one sample: (features,) or (height, width, channels)."""

Sides: TypeAlias = int | tuple[int, int]


class Layer:
    """The base of all layers. Subclass it, as a dataclass, and write `forward` to define one in NumPy.

    In every method `shape` is the shape of one input: (features,) or (height, width, channels).
    """

    def output_shape(self, shape: Shape) -> Shape:
        """Return the shape of one output; by default, that of the input."""
        return shape

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        """Return the name and shape of each trained array of one node."""
        return {}

    def _fixed_shapes(self, shape: Shape) -> dict[str, tuple[Shape, range]]:
        """Return the name, shape and allowed values of each array of indices that is drawn once and never trained."""
        return {}

    def initialize(self, shape: Shape, rng: np.random.Generator) -> dict[str, Host]:
        """Draw one node's arrays; by default uniformly within 1 / sqrt(size of a row of the first array)."""
        shapes = self.parameter_shapes(shape)
        limit = math.prod(next(iter(shapes.values()), ())[1:]) ** -0.5
        return {name: rng.uniform(-limit, limit, size) for name, size in shapes.items()}

    def multiplications(self, shape: Shape) -> int:
        """Return the number of multiplications to count for one input."""
        return 0

    def forward(
        self, x: Host, parameters: dict[str, Host]
    ) -> tuple[Host, Callable[[Host], tuple[Host, dict[str, Host]]]]:
        """Apply one node's `parameters` to the float64 inputs `x`, of shape (n, *shape), each on its own.

        Returns
        -------
        y : ndarray of shape (n, *output_shape)
        backward : callable
            Takes dL/dy. Returns dL/dx, and a dict of dL/d(parameter) summed over the n inputs.
        """
        raise NotImplementedError(f"{type(self).__name__} must define forward(x, parameters)")


class Sliding(Layer):
    """A layer that slides a window over its input."""

    def window(self, shape: Shape) -> Window:
        raise NotImplementedError

    def _slide(self, shape: Shape, size: Sides, stride: Sides, padding: Sides | str) -> Window:
        if len(shape) != 3:
            raise ArchitectureError(f"{self} needs an image, and its input is a row of {shape[0]} features")
        size = _sides("size", size, 1)
        if padding == "same":
            if not size[0] % 2 == size[1] % 2 == 1:
                raise ArchitectureError(f"{self} needs an odd size for the padding 'same'")
            padding = size[0] // 2, size[1] // 2
        window = Window(
            (shape[0], shape[1], shape[2]), size, _sides("stride", stride, 1), _sides("padding", padding, 0)
        )
        if min(window.grid) < 1:
            raise ArchitectureError(
                f"the image is too small for {self}: it is {shape[0]}x{shape[1]} when it gets there"
            )
        return window


def _sides(name: str, value: object, low: int) -> tuple[int, int]:
    down, across = value if isinstance(value, tuple | list) and len(value) == 2 else (value, value)
    return check_whole(name, down, low), check_whole(name, across, low)


class Linear(Sliding):
    """A layer with a weight for each output channel and each value under its window."""

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        output, window = self.output_shape(shape), self.window(shape)
        taps = (*window.size, window.image[2]) if len(output) == 3 else (window.taps,)
        return {"weights": (output[-1], *taps), "bias": (output[-1],)}

    def multiplications(self, shape: Shape) -> int:
        return math.prod(self.output_shape(shape)) * self.window(shape).taps


@dataclass(frozen=True)
class Dense(Linear):
    """A fully connected layer of `units` outputs. An image is flattened first, as (height, width, channels)."""

    units: int

    def window(self, shape: Shape) -> Window:
        return Window((1, 1, math.prod(shape)))

    def output_shape(self, shape: Shape) -> Shape:
        return (check_whole("units", self.units, 1),)


@dataclass(frozen=True)
class Conv(Linear):
    """A convolution to `channels` outputs, padded with zeros. Each size is a number or (down, across)."""

    channels: int
    size: Sides
    stride: Sides = 1
    padding: Sides | Literal["same"] = 0

    def window(self, shape: Shape) -> Window:
        return self._slide(shape, self.size, self.stride, self.padding)

    def output_shape(self, shape: Shape) -> Shape:
        return *self.window(shape).grid, check_whole("channels", self.channels, 1)


@dataclass(frozen=True)
class MaxPool(Sliding):
    """Each channel's maximum under a window. The stride is the size unless it is given."""

    size: Sides = 2
    stride: Sides | None = None
    padding: Sides = 0

    def window(self, shape: Shape) -> Window:
        window = self._slide(shape, self.size, self.size if self.stride is None else self.stride, self.padding)
        if any(2 * padding > size for padding, size in zip(window.padding, window.size, strict=True)):
            raise ArchitectureError(f"{self} may pad by half its size at most")
        return window

    def output_shape(self, shape: Shape) -> Shape:
        return *self.window(shape).grid, shape[2]


class Ternary(Sliding):
    """A layer that adds and subtracts fixed taps of its window, and so has no multiplications to count."""

    def terms_shape(self, shape: Shape) -> Shape:
        """Return (channels, terms) for the array "terms", whose meaning `Ops.pack_ternary` gives."""
        raise NotImplementedError

    def _fixed_shapes(self, shape: Shape) -> dict[str, tuple[Shape, range]]:
        taps = self.window(shape).taps
        return {"terms": (self.terms_shape(shape), range(-taps, taps + 1))}


@dataclass(frozen=True)
class TernaryConv(Ternary):
    """A convolution with a fixed random kernel of -1, 0 and 1, drawn for each node.

    `density` is the share of its entries that are not zero, which the paper calls the sparsity level. With a size
    of 1 the layer also takes a row of features. Followed by `ReLU()` and `Conv(n, 1)`, it is a local binary
    convolution.
    """

    channels: int
    size: Sides
    density: float = 0.5
    stride: Sides = 1
    padding: Sides | Literal["same"] = 0

    def window(self, shape: Shape) -> Window:
        image = (1, 1, *shape) if len(shape) == 1 and self.size == 1 else shape
        return self._slide(image, self.size, self.stride, self.padding)

    def output_shape(self, shape: Shape) -> Shape:
        channels, grid = check_whole("channels", self.channels, 1), self.window(shape).grid
        return (*grid, channels) if len(shape) == 3 else (channels,)

    def terms_shape(self, shape: Shape) -> Shape:
        return self.channels, math.ceil(check_real("density", self.density, 0, 1, "(]") * self.window(shape).taps)

    def initialize(self, shape: Shape, rng: np.random.Generator) -> dict[str, Host]:
        (channels, most), taps = self.terms_shape(shape), self.window(shape).taps
        chosen = rng.permuted(np.tile(np.arange(1, taps + 1), (channels, 1)), axis=1)[:, :most]
        terms = chosen * rng.choice([-1, 1], chosen.shape)
        if most > 1:  # some channels go without their last term, to meet the density over the whole kernel
            terms[: channels * most - round(self.density * channels * taps), -1] = 0
        return {"terms": terms}


@dataclass(frozen=True)
class Pick(Ternary):
    """Fixed, randomly chosen features of the input: the gates of a neural decision forest."""

    units: int

    def window(self, shape: Shape) -> Window:
        return Window((1, 1, math.prod(shape)))

    def output_shape(self, shape: Shape) -> Shape:
        return (self.units,)

    def terms_shape(self, shape: Shape) -> Shape:
        return self.units, 1

    def initialize(self, shape: Shape, rng: np.random.Generator) -> dict[str, Host]:
        return {"terms": 1 + rng.integers(math.prod(shape), size=(self.units, 1))}


@dataclass(frozen=True)
class Constant(Layer):
    """A trained vector, whatever the input: a constant leaf that learns by gradient descent."""

    units: int

    def output_shape(self, shape: Shape) -> Shape:
        return (self.units,)

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"value": (self.units,)}


class Pointwise(Layer):
    """An activation. All of them increase, so they commute with a max-pool."""

    activation: ClassVar[Activation]


@dataclass(frozen=True)
class ReLU(Pointwise):
    """max(x, 0)."""

    activation = "relu"


@dataclass(frozen=True)
class Sigmoid(Pointwise):
    """1 / (1 + exp(-x))."""

    activation = "sigmoid"


@dataclass(frozen=True)
class Tanh(Pointwise):
    """tanh(x)."""

    activation = "tanh"


@dataclass(frozen=True)
class Dropout(Layer):
    """In training, sets the share `rate` of its inputs to zero and scales the others up to match."""

    rate: float

    def output_shape(self, shape: Shape) -> Shape:
        check_real("dropout", self.rate, 0, 1)
        return shape
