"""A step is what a layer becomes for an input of known shape: the calls to a back end that compute it.

One step may stand for several layers, and may contain other steps. It keeps nothing between calls: its forward pass
returns its backward pass as a function.
"""

from collections.abc import Callable, Iterator, Mapping
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hdm.engine.layers.base import Layer, LayerBackward, Shape
from hdm.program.chain import Chain, refusal
from hdm_kernels import get_ops
from hdm_kernels.contract import Array, Backward, Index, Keys, Ops

Arrays: TypeAlias = Mapping[str, Array]
"""Arrays by name. Along its first axis, each has one entry (a slot) for each node that has this layer."""

StepBackward: TypeAlias = Callable[[Array, Index, Arrays, bool], Array | None]
"""Takes (dy, live, grads, need_dx), where `live` lists the pairs that `dy` has a row for.

It adds to `grads`, and returns dx; or None, if dx is zero or is not needed. It may overwrite `dy`.
"""


INPUT = "input"
"""If `grads` has this entry, layers that read `Work.batch` add the batch's gradient to it."""


class Work(NamedTuple):
    """A list of (sample, node) pairs for a step to process."""

    slots: Index  # whose weights each pair uses; sorted
    rows: Index  # which row of the input it reads
    samples: Index  # which sample of the batch it belongs to
    keys: Keys | None  # each sample's random key in training; with None, nothing is random
    batch: Array = None  # the batch as it entered the model, for a layer that looks at it again
    differentiable: bool = False  # whether a backward pass may follow even though there are no keys

    @classmethod
    def of_one_node(cls, batch: Array, keys: Keys | None, differentiable: bool = False) -> "Work":
        rows = np.arange(len(batch))
        return cls(np.zeros_like(rows), rows, rows, keys, batch, differentiable)

    @property
    def needs_backward(self) -> bool:
        """Whether the forward pass must keep what its backward pass reads."""
        return self.differentiable or self.keys is not None

    def in_order(self) -> "Work":
        """Return the same pairs, for an input that has one row for each."""
        return self._replace(rows=np.arange(len(self.rows)))


class Step:
    """The base of all steps. The names of its arrays begin with `name`, and its sizes are those of one node."""

    reads_rows = False
    """Whether the operation follows `Work.rows` itself, or needs an input with one row for each pair."""

    is_random = False
    """Whether it draws random numbers in training."""

    can_be_rehearsed = True
    """Whether it may be run on a made-up array of zeros, to see which kernels it calls."""

    def __init__(self, name: str, layer: Any, shape: Shape) -> None:
        self.name = name
        self.layer = layer
        self.shape = shape
        self.output_shape: Shape = tuple(layer.output_shape(shape))
        self.trained: dict[str, Shape] = self._named(layer.parameter_shapes(shape))
        self.fixed: dict[str, tuple[Shape, range]] = self._named(layer._fixed_shapes(shape))
        self.multiplications: int = layer.multiplications(shape)
        self.additions = 0  # those that come with no multiplication

    def _named(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {f"{self.name}.{name}": value for name, value in values.items()}

    @property
    def activations(self) -> int:
        """How many values it stores for a pair."""
        return prod(self.output_shape)

    def nested(self) -> Iterator["Step"]:
        """Yield the innermost steps that this one is made of."""
        yield self

    def needs_dy(self, grads: Arrays, need_dx: bool) -> bool:
        """Whether the backward pass has anything to do."""
        return need_dx or bool(self.trained)

    def fused(self, name: str, layer: Layer) -> "Step | None":
        """Return one step that does this one's work and the next layer's, if there is such a step."""
        return None

    def initialize(self, slots: int, rng: np.random.Generator) -> dict[str, NDArray]:
        drawn = [self.layer.initialize(self.shape, rng) for _ in range(slots)]
        return self._named({name: np.stack([node[name] for node in drawn]) for name in drawn[0]})

    def amplify(self, arrays: dict[str, NDArray]) -> None:
        """Scale new arrays up, so that the output varies as much as the input."""

    def pack(self, ops: Ops, arrays: Arrays) -> Any:
        """Return this step's arrays in the form that `forward` takes."""
        return {name.removeprefix(f"{self.name}."): arrays[name] for name in (*self.trained, *self.fixed)}

    def repack(self, ops: Ops, packed: Any) -> None:
        """Bring that form up to date after a change to the trained arrays."""

    def forward(self, ops: Ops, packed: Any, x: Array, work: Work) -> tuple[Array, StepBackward]:
        """Return one row of output for each pair, and the backward pass."""
        raise NotImplementedError


class CompiledLayer(Layer):
    """A built-in layer: one whose step calls the back end's kernels.

    Its dataclass fields are its description in a model file.
    """

    def _step(self, name: str, shape: Shape) -> Step:
        """Return what runs the layer on a back end. The names of its arrays begin with `name`."""
        raise NotImplementedError

    def _lower(self, chain: Chain, name: str) -> None:
        """Add the layer's operations to a program, for compiled prediction and for export."""
        raise refusal(name, self, "has no exported form")

    def forward(self, x: NDArray, parameters: dict[str, NDArray], *, rng: Any = ...) -> tuple[NDArray, LayerBackward]:
        """Apply the layer in NumPy, as `Layer.forward` describes. So a layer of your own can call a built-in one."""
        ops = get_ops("numpy")
        x = np.asarray(x, np.float64)
        step = self._step(type(self).__name__, x.shape[1:])
        for part in step.nested():
            if part.is_random and rng is ...:
                raise TypeError(
                    f"{type(part.layer).__name__} must know whether the model is training; "
                    "pass on the rng of your own layer's forward(self, x, parameters, *, rng)"
                )
        arrays = _as_one_slot(step, parameters)
        keys = None if rng is None or rng is ... else rng.integers(2**63, size=len(x), dtype=np.uint64)
        work = Work.of_one_node(x.reshape(len(x), -1), keys, differentiable=True)
        y, step_backward = step.forward(ops, step.pack(ops, arrays), work.batch, work)

        def backward(dy: NDArray) -> tuple[NDArray, dict[str, NDArray]]:
            if np.shape(dy) != (len(x), *step.output_shape):
                raise ValueError(f"{self} needs a gradient of shape {(len(x), *step.output_shape)}; got {np.shape(dy)}")
            grads = {name: np.zeros((1, *shape)) for name, shape in step.trained.items()}
            d_batch = np.zeros_like(work.batch)
            dx = step_backward(ops.asarray(dy).reshape(y.shape), work.rows, grads | {INPUT: d_batch}, True)
            by_name = {name.removeprefix(f"{step.name}."): gradient[0] for name, gradient in grads.items()}
            return (d_batch if dx is None else d_batch + dx).reshape(x.shape), by_name

        return y.reshape(len(x), *step.output_shape), backward


def _as_one_slot(step: Step, parameters: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """Check a user's parameters, and return them as the arrays of a step that serves one node."""
    fixed_shapes = {name: shape for name, (shape, _) in step.fixed.items()}
    arrays = {}
    for name, shape in (step.trained | fixed_shapes).items():
        key = name.removeprefix(f"{step.name}.")
        if key not in parameters or np.shape(parameters[key]) != shape:
            found = f"shape {np.shape(parameters[key])}" if key in parameters else "none"
            raise ValueError(f"{step.layer} needs parameters[{key!r}] of shape {shape}; got {found}")
        arrays[name] = np.asarray(parameters[key])[None]
    return arrays


def is_compiled(layer: Layer) -> bool:
    """Whether a layer runs in kernels. A subclass that has a `forward` of its own does not."""
    return type(layer).forward is CompiledLayer.forward


def without_parameters(y: Array, backward: Backward) -> tuple[Array, StepBackward]:
    """Give the backward pass of an operation that trains nothing the form of a step's."""
    return y, lambda dy, live, grads, need_dx: backward(dy, live) if need_dx else None
