"""A network's loss, and what is done to its gradient before a step."""

import math
from functools import cache

import numpy as np

from hdm_kernels.contract import Array
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.cuda.language import HALF, ONE, ZERO, Floats, Kernel, block_sum, cuda, divide
from hdm_kernels.cuda.pointwise import sigmoid


def residual(gpu: Gpu, y: Array, targets: Array, logistic: bool, scale: float) -> tuple[float, Array]:
    dy, losses = gpu.empty(*y.shape), gpu.empty(gpu.blocks_for(y.size))
    gpu.each(_residual(gpu.threads), y.size, logistic, scale, y, targets, dy, losses)
    return float(gpu.to_host(losses).sum()), dy


@cache
def _residual(threads: int) -> Kernel:
    def residual(
        count: int, logistic: int, scale: np.float32, y: Floats, targets: Floats, dy: Floats, losses: Floats
    ) -> None:
        # losses is (blocks,). The host adds those up, in float64.
        scratch = cuda.shared.array(threads, np.float32)
        loss = ZERO
        for i in range(cuda.grid(1), count, cuda.gridsize(1)):
            z, target = y[i], targets[i]
            if math.isnan(target):
                error = ZERO
            elif logistic:
                error = sigmoid(z) - target
                loss += np.float32(math.log1p(math.exp(-abs(z)))) + z * ((ONE if z > ZERO else ZERO) - target)
            else:
                error = z - target
                loss += HALF * error * error
            dy[i] = scale * error
        total = block_sum(scratch, loss)
        if cuda.threadIdx.x == 0:
            losses[cuda.blockIdx.x] = total

    return Kernel(residual)


def penalize(gpu: Gpu, weights: Array, grads: Array, l1: float, l2: float) -> None:
    gpu.each(_penalize, weights.size, l1, l2, weights, grads)


@Kernel
def _penalize(count: int, l1: np.float32, l2: np.float32, weights: Floats, grads: Floats) -> None:
    # Both arrays are (count,).
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        weight = weights[i]
        grads[i] += l2 * weight + (l1 if weight > ZERO else -l1 if weight < ZERO else ZERO)


def tie(gpu: Gpu, first: Array, second: Array) -> None:
    gpu.each(_tie, first.size, *first.shape, first, second)


@Kernel
def _tie(count: int, height: int, width: int, first: Floats, second: Floats) -> None:
    # first is (height, width) and second (width, height). One thread owns both copies of an element.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        row, column = divide(i, width)
        first[i] = second[column * height + row] = first[i] + second[column * height + row]
