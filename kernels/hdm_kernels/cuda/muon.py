"""Muon's step. Each launch serves the matrices of all nodes, and nothing is read back."""

import math
from functools import cache

import numpy as np

from hdm_kernels.contract import MUON_COEFFICIENTS, MUON_EPSILON, Array
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.cuda.language import ZERO, Floats, Kernel, block_sum, cuda, divide
from hdm_kernels.cuda.matrices import product

_EPSILON = np.float32(MUON_EPSILON)
_MOST_PARTS = 64  # blocks that share the norm of one matrix; every element adds up their sums


def muon(
    gpu: Gpu, weights: Array, grads: Array, velocity: Array, rate: float, decay: float, momentum: float, steps: int
) -> None:
    slots, rows, columns = weights.shape
    size = rows * columns
    parts = min(_MOST_PARTS, gpu.blocks_for(size))
    x, squares = gpu.empty(*weights.shape), gpu.empty(slots, parts)
    gpu.launch(_direction(gpu.threads), (slots, parts, 1), size, momentum, grads, velocity, x, squares)
    gpu.each(_divide_by_norm, x.size, size, parts, squares, x)
    tall = rows > columns  # then the Gram matrix of the columns is the smaller
    for a, b, c in MUON_COEFFICIENTS[steps]:
        gram = product(gpu, x, tall, x, not tall)
        polynomial = product(gpu, gram, False, gram, True, scale=c, added=gram, share=b)
        left, right = (x, polynomial) if tall else (polynomial, x)
        x = product(gpu, left, False, right, False, added=x, share=a)
    gpu.each(_move, x.size, 1 - rate * decay, rate * max(1, rows / columns) ** 0.5, x, weights)


@cache
def _direction(threads: int) -> Kernel:
    def direction(size: int, momentum: np.float32, grads: Floats, velocity: Floats, x: Floats, squares: Floats) -> None:
        # The grid is (slots, parts), and so is squares. The other arrays are (slots, size).
        scratch = cuda.shared.array(threads, np.float32)
        total = ZERO
        for element in range(cuda.blockIdx.y * threads + cuda.threadIdx.x, size, cuda.gridDim.y * threads):
            i = cuda.blockIdx.x * size + element
            gradient = grads[i]
            velocity[i] = mean = gradient + momentum * (velocity[i] - gradient)
            x[i] = value = gradient + momentum * (mean - gradient)
            grads[i] = ZERO
            total += value * value
        total = block_sum(scratch, total)
        if cuda.threadIdx.x == 0:
            squares[cuda.blockIdx.x * cuda.gridDim.y + cuda.blockIdx.y] = total

    return Kernel(direction)


@Kernel
def _divide_by_norm(count: int, size: int, parts: int, squares: Floats, x: Floats) -> None:
    # x is (slots, size), and squares (slots, parts).
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        slot = divide(i, size)[0]
        total = ZERO
        for part in range(parts):
            total += squares[slot * parts + part]
        norm = np.float32(math.sqrt(total))
        x[i] /= _EPSILON if norm < _EPSILON else norm


@Kernel
def _move(count: int, keep: np.float32, rate: np.float32, x: Floats, weights: Floats) -> None:
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        weights[i] = keep * weights[i] - rate * x[i]
