"""Every operation of a back end against the reference, at sizes that span many of a GPU's blocks.

The suite of gradients has three samples, and it never reaches the optimisers or the random changes to images.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hdm.checks.report import Comparison
from hdm.checks.search import relative_error
from hdm_kernels import get_ops
from hdm_kernels.contract import Array, ConvBackward, Ops
from hdm_kernels.geometry import Block, Heads, Window

Results: TypeAlias = dict[str, Array]

_NODES, _PAIRS = 3, 200
_ROWS = np.arange(_PAIRS)[::-1] // 2
_SLOTS = np.repeat(np.arange(_NODES), [150, 1, 49])
_LIVE = np.flatnonzero(np.arange(_PAIRS) % 5 < 4)
_IMAGE = 9, 8, 12
_WINDOW = Window(_IMAGE, (3, 3), (2, 1), (1, 1))


class _Trial:
    """Runs operations on one back end. Equal seeds give every back end the same inputs."""

    def __init__(self, ops: Ops, seed: int) -> None:
        self.ops, self.rng = ops, np.random.default_rng(seed)

    def eighths(self, *shape: int) -> NDArray:
        """Sums of their products are exact in float32, so that pools and ReLUs choose alike on every back end."""
        return self.rng.integers(-4, 5, shape) / 8

    def draw(self, *shape: int) -> Array:
        return self.ops.asarray(self.eighths(*shape))

    def trained(self, y: Array, backward: ConvBackward, weights: Array, bias: Array) -> Results:
        d_weights, d_bias = self.ops.zeros(*weights.shape), self.ops.zeros(*bias.shape)
        dx = backward(self.draw(len(_LIVE), y.shape[1]), _LIVE, d_weights, d_bias, True)
        return {"(output)": y, "weights": d_weights, "bias": d_bias, "input": dx}

    def conv(self, block: Block) -> Results:
        weights, bias = self.draw(_NODES, block.channels, block.window.taps), self.draw(_NODES, block.channels)
        packed, x = self.ops.pack_conv(block, weights, bias), self.draw(_PAIRS, prod(block.window.image))
        return self.trained(*self.ops.conv(packed, x, _ROWS, _SLOTS, True), weights, bias)

    def depthwise(self) -> Results:
        weights, bias = self.draw(_NODES, prod(_WINDOW.size), _IMAGE[2]), self.draw(_NODES, _IMAGE[2])
        x = self.draw(_PAIRS, prod(_IMAGE))
        return self.trained(*self.ops.depthwise(_WINDOW, "relu", weights, bias, x, _ROWS, _SLOTS), weights, bias)

    def group_norm(self) -> Results:
        gain, bias, x = self.draw(_NODES, _IMAGE[2]), self.draw(_NODES, _IMAGE[2]), self.draw(_PAIRS, prod(_IMAGE))
        return self.trained(*self.ops.group_norm(_IMAGE, 2, "tanh", gain, bias, x, _SLOTS), gain, bias)

    def layer_norm(self) -> Results:
        gain = self.draw(_NODES, _IMAGE[2])
        bias = self.draw(_NODES, _IMAGE[2])
        return self.trained(*self.ops.layer_norm(1e-5, gain, bias, self.draw(_PAIRS, prod(_IMAGE)), _SLOTS), gain, bias)

    def gelu(self) -> Results:
        y, backward = self.ops.gelu(self.draw(_PAIRS, prod(_IMAGE)))
        return {"(output)": y, "input": backward(self.draw(len(_LIVE), y.shape[1]), _LIVE)}

    def upsample(self) -> Results:
        y, backward = self.ops.upsample(_IMAGE, (2, 3), self.draw(_PAIRS, prod(_IMAGE)))
        return {"(output)": y, "input": backward(self.draw(len(_LIVE), y.shape[1]), _LIVE)}

    def concatenate(self) -> Results:
        y, split = self.ops.concatenate(9, self.draw(_PAIRS, 9 * 5), self.draw(_PAIRS, 9 * 7))
        return {"(output)": y} | dict(zip(["input", "other"], split(self.draw(_PAIRS, 9 * 12)), strict=True))

    def untrained(self, name: str, setting: Any, *more: Any) -> Results:
        y, backward = getattr(self.ops, name)(setting, self.draw(_PAIRS, prod(_IMAGE)), *more)
        return {"(output)": y, "input": backward(self.draw(len(_LIVE), y.shape[1]), _LIVE)}

    def rows(self) -> Results:
        ops, x, y = self.ops, self.draw(_PAIRS, 70), self.draw(_PAIRS, 70)
        ops.add_rows(y, _ROWS, x)
        joined, _ = ops.append(ops.take(x, _ROWS), self.eighths(_PAIRS, 3))
        return {"(added)": ops.add(x, _ROWS, y), "(joined)": joined}

    def loading(self, dtype: type) -> Results:
        images: NDArray = self.rng.integers(0, 256, (_PAIRS, 9, 8, 3)).astype(dtype)
        scaling = np.full(3, 99.5), np.ones(3)
        moves = self.rng.integers((-2, -2, 0), (3, 3, 2), (_PAIRS, 3))
        warps, colours = np.eye(2, 3) + self.eighths(_PAIRS, 2, 3), self.eighths(_PAIRS, 3, 4)
        return {
            "(moved)": self.ops.load_batch(images, _ROWS, moves, *scaling),
            "(warped)": self.ops.load_warped(images, _ROWS, warps, colours, *scaling),
        }

    def patches(self) -> Results:
        canvases = self.rng.integers(0, 256, (_PAIRS, 32, 32), np.uint8)
        centres, axes = 16 + 16j + 20 * self.eighths(_PAIRS, 4).view(complex), self.eighths(_PAIRS, 4).view(complex)
        return {"(output)": self.ops.patches(canvases, _ROWS, centres, axes, 18)}

    def losses(self) -> Results:
        loss, dy = self.ops.residual(self.draw(_PAIRS, 70), self.draw(_PAIRS, 70), False, 0.5)
        weights, grads = self.draw(70, _PAIRS), self.draw(70, _PAIRS)
        self.ops.penalize(weights, grads, 0.1, 0.2)
        self.ops.tie(grads, self.draw(_PAIRS, 70))
        return {"(loss)": self.ops.asarray(np.array([loss])), "prediction": dy, "weights": grads}

    def optimizers(self) -> Results:
        ops, size, matrices = self.ops, 600_000, (_NODES, 70, 90)
        adam, sgd, average, shards = ops.zeros(size), ops.zeros(size), self.draw(size), self.draw(3, size)
        ops.fold(shards)
        ops.adam(adam, shards[0], ops.zeros(2, size), 0.1, 0.1, 2)
        ops.sgd(sgd, self.draw(size), self.draw(1, size), 0.1, 0.1, 0.9)
        ops.blend(average, sgd, 0.3)
        muon = ops.zeros(*matrices)
        ops.muon(muon, self.draw(*matrices), self.draw(*matrices), 0.1, 0.1, 0.9, 5)
        return {"(Adam)": adam, "(SGD)": sgd, "(average)": average, "(Muon)": muon}


def _conv(window: Window, channels: int, *rest: Any) -> Callable[[_Trial], Results]:
    return partial(_Trial.conv, block=Block(window, channels, *rest))


OPERATIONS: dict[str, Callable[[_Trial], Results]] = {
    "conv of one channel": _conv(Window((28, 28, 1), (5, 5)), 6, (2, 2), "relu"),
    "conv of many channels": _conv(_WINDOW, 16),
    "dense": _conv(Window((1, 1, 300)), 70, (1, 1), "relu"),
    "depthwise conv": _Trial.depthwise,
    "group norm": _Trial.group_norm,
    "layer norm": _Trial.layer_norm,
    "attention": lambda trial: trial.untrained("attention", Heads(positions=24, number=2, width=6), True),
    "GELU": _Trial.gelu,
    "upsample": _Trial.upsample,
    "concatenate": _Trial.concatenate,
    "max-pool": lambda trial: trial.untrained("max_pool", _WINDOW),
    "average pool": lambda trial: trial.untrained("average_pool", _WINDOW),
    "sigmoid": lambda trial: trial.untrained("activate", "sigmoid"),
    "dropout": lambda trial: trial.untrained("dropout", 0.3, np.arange(_PAIRS, dtype=np.uint64)),
    "rows": _Trial.rows,
    "loading bytes": partial(_Trial.loading, dtype=np.uint8),
    "loading floats": partial(_Trial.loading, dtype=np.float32),
    "patches": _Trial.patches,
    "losses and penalties": _Trial.losses,
    "optimisers": _Trial.optimizers,
}


def compare_operations(ops: Ops, against: str, tolerance: float, seed: int) -> list[Comparison]:
    """Return a comparison of each result. One that is no gradient has its name in brackets."""
    comparisons = []
    for name, run in OPERATIONS.items():
        expected = run(_Trial(get_ops("numpy"), seed))
        for part, result in run(_Trial(ops, seed)).items():
            error = relative_error(ops.to_host(result), expected[part])
            comparisons.append(Comparison(f"kernels: {name}", part, against, error, tolerance))
    return comparisons
