"""A network's loss, and what is done to its gradient before a step."""

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array
from hdm_kernels.cpu.optimizers import update
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.jit import kernel

_ZERO, _ONE, _HALF = np.float32(0), np.float32(1), np.float32(0.5)
_SQUARE = 32  # the side of a part that is transposed within the first cache


def residual(cpu: Processor, y: Array, targets: Array, logistic: bool, scale: float) -> tuple[float, Array]:
    dy = cpu.empty(*y.shape)
    return (_cross_entropy if logistic else _squared_error)(y, targets, np.float32(scale), dy), dy


@kernel
def _squared_error(y: NDArray, targets: NDArray, scale: np.float32, dy: NDArray) -> float:
    sums = np.zeros(y.shape[1])  # by column, so that the loop vectorises
    for row in range(len(y)):
        for i in range(y.shape[1]):
            error = _ZERO if np.isnan(targets[row, i]) else y[row, i] - targets[row, i]
            sums[i] += _HALF * error * error
            dy[row, i] = scale * error
    return sums.sum()


@kernel
def _cross_entropy(y: NDArray, targets: NDArray, scale: np.float32, dy: NDArray) -> float:
    total = 0.0
    for row in range(len(y)):
        for i in range(y.shape[1]):
            logit, target, dy[row, i] = y[row, i], targets[row, i], 0
            if not np.isnan(target):
                odds = np.exp(-abs(logit))
                total += np.log1p(odds) + logit * (np.float32(logit > 0) - target)
                dy[row, i] = scale * ((_ONE if logit > 0 else odds) / (_ONE + odds) - target)
    return total


def penalize(cpu: Processor, weights: Array, grads: Array, l1: float, l2: float) -> None:
    update(cpu, _penalize, [weights.reshape(-1), grads.reshape(-1)], (np.float32(l1), np.float32(l2)))


@kernel
def _penalize(weights: NDArray, grads: NDArray, l1: np.float32, l2: np.float32) -> None:
    for i in range(len(weights)):
        grads[i] += l2 * weights[i] + (l1 if weights[i] > 0 else -l1 if weights[i] < 0 else _ZERO)


@kernel
def tie(first: Array, second: Array) -> None:
    height, width = first.shape
    for top in range(0, height, _SQUARE):
        for left in range(0, width, _SQUARE):
            for row in range(top, min(height, top + _SQUARE)):
                for column in range(left, min(width, left + _SQUARE)):
                    first[row, column] = second[column, row] = first[row, column] + second[column, row]
