"""Steps on the flat vector of parameters. Each reads and writes every array once, which is all that it costs."""

import math

import numpy as np

from hdm_kernels.contract import ADAM_BETAS, ADAM_EPSILON, Array
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.cuda.language import ZERO, Floats, Kernel, cuda

_BETA1, _BETA2, _EPSILON = map(np.float32, (*ADAM_BETAS, ADAM_EPSILON))
_GAIN1, _GAIN2 = (np.float32(1 - beta) for beta in ADAM_BETAS)


def fold(gpu: Gpu, grads: Array) -> None:
    gpu.each(_fold, grads.shape[1], len(grads), grads)


@Kernel
def _fold(count: int, shards: int, grads: Floats) -> None:
    # grads is (shards, count).
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        total = grads[i]
        for shard in range(1, shards):
            total += grads[shard * count + i]
            grads[shard * count + i] = ZERO
        grads[i] = total


def adam(gpu: Gpu, values: Array, grads: Array, moments: Array, rate: float, decay: float, step: int) -> None:
    first, second = (1 - beta**step for beta in ADAM_BETAS)
    gpu.each(_adam, values.size, rate / first, 1 / second, 1 - rate * decay, values, grads, moments)


@Kernel
def _adam(
    count: int, rate: np.float32, unbias: np.float32, keep: np.float32, values: Floats, grads: Floats, moments: Floats
) -> None:
    # moments is (2, count): the means, and then the squares.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        value, gradient = values[i], grads[i]
        mean = _BETA1 * moments[i] + _GAIN1 * gradient
        square = _BETA2 * moments[count + i] + _GAIN2 * gradient * gradient
        values[i] = keep * value - rate * mean / (np.float32(math.sqrt(square * unbias)) + _EPSILON)
        moments[i], moments[count + i], grads[i] = mean, square, ZERO


def sgd(gpu: Gpu, values: Array, grads: Array, moments: Array, rate: float, decay: float, momentum: float) -> None:
    gpu.each(_sgd, values.size, rate, momentum, 1 - rate * decay, values, grads, moments)


@Kernel
def _sgd(
    count: int, rate: np.float32, momentum: np.float32, keep: np.float32, values: Floats, grads: Floats, moments: Floats
) -> None:
    # moments is (1, count): the velocities.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        velocity = momentum * moments[i] + grads[i]
        values[i] = keep * values[i] - rate * velocity
        moments[i], grads[i] = velocity, ZERO


def blend(gpu: Gpu, average: Array, values: Array, share: float) -> None:
    gpu.each(_blend, average.size, share, values, average)


@Kernel
def _blend(count: int, share: np.float32, values: Floats, average: Floats) -> None:
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        average[i] += share * (values[i] - average[i])
