"""What a back end must do.

Activations are matrices with one row for each (sample, node) pair. Weights are stacked, one set for each node, and
pair `i` applies set `slots[i]` to input row `rows[i]`; `slots` is sorted, so the pairs of one node are adjacent.

An operation returns its output and its backward pass. That pass takes `dy` for the pairs listed in `live` alone, in
ascending order, and returns one row of input gradient for each of them. It may overwrite `dy`.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.geometry import Activation, Block, Heads, Window

Array: TypeAlias = Any
"""An array that this back end made. Above the back end it is only sliced, reshaped and handed back."""

Index: TypeAlias = NDArray[np.int64]
Keys: TypeAlias = NDArray[np.uint64]

Call: TypeAlias = Callable[[], object]
Backward: TypeAlias = Callable[[Array, Index], Array]
ConvBackward: TypeAlias = Callable[[Array, Index, Array, Array, bool], Array | None]
"""Takes (dy, live, d_weights, d_bias, need_dx), and adds to d_weights and d_bias."""
SplitBackward: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""Takes dy, and returns the gradients of two inputs."""

Task = TypeVar("Task")
Result = TypeVar("Result")

HOST_BUDGET = (2.0**29, 2.0**22, 2.0**25)
"""The limits of a micro-batch. About 20 ms of arithmetic, beside which the Python of one walk is small; floats that the
last cache holds; and the arithmetic below which a second thread would mostly wait for the GIL."""

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
MUON_COEFFICIENTS = {
    5: [(3.4445, -4.775, 2.0315)] * 5,
    3: [(7.2076, -19.507, 13.7009), (3.8893, -3.2753, 0.7242), (2.6748, -1.9246, 0.4206)],
}
"""The (a, b, c) of each Newton-Schulz step, which takes a singular value s to a s + b s^3 + c s^5.

The usual five take all from 0.0015 to 1 to between 0.7 and 1.2. The three take all from 0.01 to 1 to between 0.7 and
1.3; each is the polynomial that comes closest to 1 on what the last has left."""
MUON_EPSILON = 1e-7  # the least norm that a matrix is divided by
NORM_EPSILON = 1e-5
# For x >= 0, the normal distribution's tail beyond x is exp(-x^2 / 2) (a1 t + ... + a5 t^5) to within 7.5e-8, where
# t = 1 / (1 + scale x). This is formula 26.2.17 of Abramowitz and Stegun.
NORMAL_TAIL_SCALE = 0.2316419
NORMAL_TAIL_COEFFICIENTS = tuple(
    b / math.sqrt(2 * math.pi) for b in (0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429)
)
LUMA = (0.299, 0.587, 0.114)
CONTRAST_FLOOR = 6.0  # grey levels; it keeps the noise of a flat patch small


class Ops(Protocol):
    """The back-end contract. Nothing is inherited, so a missing kernel is an error and never a slow path."""

    name: str
    dtype: type
    on_host: bool  # whether its arrays are NumPy's
    budget: tuple[float, float, float]  # of a micro-batch: most operations, most floats, operations worth a second one

    def holding(self) -> AbstractContextManager[None]:
        """Within this, the calling thread changes no array that it has given to a `load_` method or `patches`."""

    def scratch(self) -> AbstractContextManager[None]:
        """The arrays that are made within this end with it, and their memory is used again."""

    def workspace(self) -> AbstractContextManager[None]:
        """Return new memory. The arrays that are made within it last until it is entered again, even in a task."""

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Run tasks, perhaps at once and each within `scratch`, and return the results in order."""

    def asarray(self, host: NDArray) -> Array:
        """Copy a NumPy array in."""

    def to_host(self, array: Array, dtype: type = np.float64) -> NDArray:
        """Copy an array out."""

    def zeros(self, *shape: int) -> Array: ...

    def take(self, x: Array, rows: Index) -> Array:
        """Return `x[rows]`."""

    def add(self, x: Array, rows: Index, y: Array) -> Array:
        """Return `x[rows] + y`, as a new array."""

    def add_rows(self, total: Array, rows: Index, x: Array) -> None:
        """Add each row of `x` to row `rows[i]` of `total`; rows may repeat."""

    def append(self, x: Array, columns: NDArray) -> tuple[Array, Backward]:
        """Return `x` with constant columns after its own."""

    def load_batch(self, data: NDArray, samples: Index, moves: Index, offset: NDArray, scale: NDArray) -> Array:
        """Return `(data[samples] - offset) * scale`, flattened, for data of shape (n, height, width, channels).

        `offset` and `scale` are per channel. Row `i` of `moves` is (down, right, mirrored): the image is mirrored and
        then moved by so many pixels, with its edge repeated into the gap.
        """

    def load_warped(
        self, data: NDArray, samples: Index, warps: NDArray, colours: NDArray, offset: NDArray, scale: NDArray
    ) -> Array:
        """Return a batch as `load_batch` does, with an affine map of each image's places and another of its colours.

        `warps` (n, 2, 3) takes an output pixel's (row, column, 1) to the place that it is sampled from, bilinearly and
        with the edge repeated. Both are measured from the image's centre, ((height - 1) / 2, (width - 1) / 2).
        `colours` (n, channels, channels + 1) takes a pixel's scaled channels, followed by a 1, to its new channels.
        """

    def crop(self, photo: NDArray, corner: complex, step: float, canvas: NDArray) -> None:
        """Fill a square canvas of bytes from a photo (height, width, channels), whose edge is repeated outwards.

        The canvas's first pixel lies at `corner`, x + iy, and the others `step` apart. Each is a mean under a triangle
        of radius `max(1, step)`, in grey by `LUMA`. The values are stretched to fill 0 to 255; a flat canvas is 0.
        """

    def patches(self, canvases: NDArray, rows: Index, centres: NDArray, axes: NDArray, size: int) -> Array:
        """Return (pairs, patches x size x size): bilinear samples of `canvases[rows]` at `centres` (pairs, patches).

        `axes` (pairs, 2) has the step to the next column and to the next row, as x + iy. Each patch has its mean taken
        away, and is divided by its deviation plus `CONTRAST_FLOOR`.
        """

    def pack_conv(self, block: Block, weights: Array, bias: Array) -> Any:
        """Lay out weights (slots, channels, taps) and bias (slots, channels) for `conv`."""

    def repack_conv(self, packed: Any) -> None:
        """Catch up with a change to the arrays that were packed."""

    def conv(self, packed: Any, x: Array, rows: Index, slots: Index, training: bool) -> tuple[Array, ConvBackward]:
        """Apply a block. The backward pass may be called only if `training` is true."""

    def pack_ternary(self, block: Block, terms: NDArray) -> Any:
        """Lay out a fixed kernel, of a block without pooling, for `ternary`.

        `terms` is (slots, channels, terms): `t + 1` adds tap `t`, `-(t + 1)` subtracts it and 0 is unused.
        """

    def ternary(self, packed: Any, x: Array, rows: Index, slots: Index) -> tuple[Array, Backward]:
        """Apply a block whose kernel is -1, 0 or 1."""

    def local_binary(
        self, fixed: Any, learned: Any, x: Array, rows: Index, slots: Index, training: bool
    ) -> tuple[Array, ConvBackward]:
        """Apply `ternary`, whose activation is ReLU, and then `conv`, whose window is a plain 1x1."""

    def depthwise(
        self, window: Window, activation: Activation, weights: Array, bias: Array, x: Array, rows: Index, slots: Index
    ) -> tuple[Array, ConvBackward]:
        """Convolve each channel with a kernel of its own, and apply the activation.

        Weights are (slots, window height x width, channels) and bias is (slots, channels). They need no packing.
        """

    def group_norm(
        self,
        image: tuple[int, int, int],
        groups: int,
        activation: Activation,
        gain: Array,
        bias: Array,
        x: Array,
        slots: Index,
    ) -> tuple[Array, ConvBackward]:
        """Standardise each group of adjacent channels of each row, and apply the gain, the bias and the activation.

        `NORM_EPSILON` is added to the variance. Gain and bias are (slots, channels), and in the backward pass their
        gradients take the places of d_weights and d_bias.
        """

    def layer_norm(
        self, epsilon: float, gain: Array, bias: Array, x: Array, slots: Index
    ) -> tuple[Array, ConvBackward]:
        """Standardise the channels of each position alone, and apply the gain and the bias, as `group_norm` does."""

    def attention(self, heads: Heads, x: Array, training: bool) -> tuple[Array, Backward]:
        """Return softmax(scale * queries @ keys.T) @ values for each head, as (positions, heads, width).

        A row of `x` is (positions, 3, heads, width): at each position its queries, then its keys, then its values.
        The backward pass may be called only if `training` is true.
        """

    def upsample(self, image: tuple[int, int, int], size: tuple[int, int], x: Array) -> tuple[Array, Backward]:
        """Repeat each pixel `size` times, down and across."""

    def concatenate(self, pixels: int, x: Array, other: Array) -> tuple[Array, SplitBackward]:
        """Join two images of so many pixels. Each pixel has its channels from `x`, and then those from `other`."""

    def average_pool(self, window: Window, x: Array) -> tuple[Array, Backward]:
        """Take each channel's mean under the window. Padding counts as zeros."""

    def max_pool(self, window: Window, x: Array) -> tuple[Array, Backward]:
        """Take each channel's maximum under the window. The first of equal values wins; padding never does."""

    def activate(self, activation: Activation, x: Array) -> tuple[Array, Backward]: ...

    def gelu(self, x: Array) -> tuple[Array, Backward]:
        """Return x times the normal distribution function at x."""

    def dropout(self, rate: float, x: Array, keys: Keys) -> tuple[Array, Backward]:
        """Zero a share of each row, chosen by its key as `keys.kept` says, and scale the rest up to match."""

    def residual(self, y: Array, targets: Array, logistic: bool, scale: float) -> tuple[float, Array]:
        """Return a summed loss, and `scale` times its gradient. A target that is NaN adds nothing.

        The loss is half the squared error or, if `logistic`, the cross-entropy of the sigmoid of `y`.
        """

    def penalize(self, weights: Array, grads: Array, l1: float, l2: float) -> None:
        """Add to `grads` the gradient of l1 |w| + l2 w^2 / 2."""

    def tie(self, first: Array, second: Array) -> None:
        """Add the transpose of each matrix to the other."""

    def fold(self, grads: Array) -> None:
        """Add the later rows to the first, in order, and zero them."""

    def adam(self, values: Array, grads: Array, moments: Array, rate: float, decay: float, step: int) -> None:
        """Take Adam's step number `step` (from 1), with decoupled weight decay, and zero `grads`."""

    def sgd(self, values: Array, grads: Array, moments: Array, rate: float, decay: float, momentum: float) -> None:
        """Take a step with momentum and decoupled weight decay, and zero `grads`."""

    def muon(
        self, weights: Array, grads: Array, velocity: Array, rate: float, decay: float, momentum: float, steps: int
    ) -> None:
        """Take Muon's step on each matrix of contiguous arrays (slots, rows, columns), and zero `grads`.

        The velocity is a running mean of the gradients. The direction, `grads + momentum * (velocity - grads)`, is
        divided by its norm and made nearly orthogonal by so many Newton-Schulz `steps`. The weights shrink by the
        share `rate * decay`, and move against the direction by `rate * sqrt(max(1, rows / columns))`.
        """

    def blend(self, average: Array, values: Array, share: float) -> None:
        """Move a flat vector `share` of the way to `values`."""
