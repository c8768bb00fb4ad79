"""Muon's step. Threads share the matrices and no sum is split between them, so their number changes nothing.

For a tall direction x, a Newton-Schulz step is x = x p, where p = a + b gram + c gram^2 and gram = x' x. The next gram
is gram p p. So a round of several steps needs only small matrices, and multiplies x once, by the `total` of their p.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import MUON_COEFFICIENTS, MUON_EPSILON, Array
from hdm_kernels.cpu.matrices import Matrix, matrix_product, new_rows, product_tile
from hdm_kernels.cpu.optimizers import flush, in_memory
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import load, spaced, spaced_from, store, transpose
from hdm_kernels.jit import inline, kernel

_COEFFICIENTS = {steps: np.array(table, np.float32) for steps, table in MUON_COEFFICIENTS.items()}
_ROUND = 3  # steps, at most; over more, rounding errors would grow
_TINY = np.float32(1e-17)  # smaller entries become zero, before their products become denormal numbers
_BLOCK = 96  # rows of a tall matrix that stay in cache while every tile visits them; a multiple of each tile's height

# The symmetric products c = a' b of a round, as rows (a, b, c) of places among the kernel's `matrices`.
# The kernel loops over them, so that it compiles only one.
_TALL, _GRAM, _POLYNOMIAL, _TOTAL = range(4)
_FIRST_STEP = [(_TALL, _TALL, _GRAM), (_GRAM, _GRAM, _POLYNOMIAL)]
_LATER_STEP = [*[(_GRAM, _POLYNOMIAL, _GRAM)] * 2, (_GRAM, _GRAM, _POLYNOMIAL), (_TOTAL, _POLYNOMIAL, _TOTAL)]
_PRODUCTS = np.array(_FIRST_STEP + _LATER_STEP * (_ROUND - 1))


def muon(
    cpu: Processor,
    weights: Array,
    grads: Array,
    velocity: Array,
    rate: float,
    decay: float,
    momentum: float,
    steps: int,
) -> None:
    slots, rows, columns = weights.shape
    short, long = sorted((rows, columns))
    height, vectors = product_tile(2 * cpu.lanes, cpu.lanes, cpu.registers)
    compiled = _kernel(height, vectors, cpu.lanes)
    factors = in_memory(rate), max(1, rows / columns) ** 0.5, float(decay), np.float32(momentum), _COEFFICIENTS[steps]

    def room(n_rows: int, n_columns: int) -> NDArray:
        """Return a matrix with spare rows and columns, for whole squares and whole tiles."""
        return new_rows(n_rows + -n_rows % cpu.lanes, n_columns + -n_columns % (vectors * cpu.lanes))

    def run(first: int, last: int) -> None:
        direction, product = room(rows, columns), room(rows, columns)
        tall = direction if rows > columns else room(long, short)
        matrices = tall, *(room(short, short)[:short] for _ in range(4))
        compiled(weights[first:last], grads[first:last], velocity[first:last], *factors, direction, product, matrices)

    cpu.divide(run, slots, 2 * steps * short * short * long, multiple=1)


@inline
def _symmetric_product(
    a: NDArray, b: NDArray, c: NDArray, work: NDArray, height: int, vectors: int, lanes: int
) -> None:
    """Set `c`, which may be `a`, to a' b. That is symmetric, so its lower half is computed, and mirrored."""
    size, pitch = c.shape
    for top in range(0, len(a), _BLOCK):
        for left in range(0, size, vectors * lanes):
            first, second = Matrix(a, top * pitch + left, 1, pitch), Matrix(b, top * pitch + left, pitch, 1)
            shape = size - left, min(_BLOCK, len(a) - top), 1
            matrix_product(
                first, second, Matrix(work, left * pitch + left, pitch, 1), shape, top > 0, height, vectors, lanes
            )
    for left in range(0, size, lanes):
        for top in range(left, size, lanes):
            rows = spaced_from(top * pitch, pitch, lanes, size - top)
            square = load(work, rows, left, lanes)
            store(c, spaced_from(left * pitch, pitch, lanes, size - left), top, transpose(square))
            store(c, rows, left, square)


@inline
def _unless_tiny(value: np.float32) -> np.float32:
    return np.float32(0) if abs(value) < _TINY else value


@cache
def _kernel(height: int, vectors: int, lanes: int) -> Callable[..., None]:
    @kernel
    def muon_step(
        weights: NDArray,
        grads: NDArray,
        velocity: NDArray,
        learning_rate: NDArray,
        gain: float,
        decay: float,
        momentum: np.float32,
        coefficients: NDArray,
        x: NDArray,
        product: NDArray,
        matrices: tuple[NDArray, ...],
    ) -> None:
        # The direction x lies as the weights do. `tall` is x itself, or its transpose.
        _, rows, columns = weights.shape
        rate = np.float32(learning_rate[0] * gain)
        keep = np.float32(1 - learning_rate[0] * decay)
        tall, gram, polynomial, total, work = matrices
        short, pitch = gram.shape
        line = x.shape[1]
        x.fill(0)
        for matrix in matrices:
            matrix.fill(0)
        for slot in range(len(weights)):
            for row in range(rows):
                for column in range(columns):
                    gradient = grads[slot, row, column]
                    mean = flush(gradient + momentum * (velocity[slot, row, column] - gradient))
                    velocity[slot, row, column] = mean
                    x[row, column] = _unless_tiny(gradient + momentum * (mean - gradient))
                    grads[slot, row, column] = 0

            step = 0
            while step < len(coefficients):
                for top in range(0, rows if rows <= columns else 0, lanes):
                    for left in range(0, columns, lanes):
                        square = load(x, spaced(line, lanes), top * line + left, lanes)
                        store(tall, spaced(pitch, lanes), left * pitch + top, transpose(square))

                scale = np.float32(1)  # of x, which the first round divides by its norm
                later_steps = (len(coefficients) - step - 1) % _ROUND
                for number in range(2 + 4 * later_steps):
                    left, right, result = _PRODUCTS[number, 0], _PRODUCTS[number, 1], _PRODUCTS[number, 2]
                    _symmetric_product(matrices[left], matrices[right], matrices[result], work, height, vectors, lanes)
                    if step == 0 and number == 0:
                        squares = 0.0
                        for i in range(short):
                            squares += gram[i, i]
                        scale = np.float32(1 / max(np.sqrt(squares), MUON_EPSILON))
                        for i in range(short):
                            for j in range(short):
                                gram[i, j] = _unless_tiny(scale * gram[i, j] * scale)
                    if result == _POLYNOMIAL:
                        a, b, c = coefficients[step, 0], coefficients[step, 1], coefficients[step, 2]
                        for i in range(short):
                            for j in range(short):
                                polynomial[i, j] = b * gram[i, j] + c * polynomial[i, j]
                            polynomial[i, i] += a
                            for j in range(short if number == 1 else 0):
                                total[i, j] = polynomial[i, j]
                        step += 1

                first, second = (x, total) if rows > columns else (total, x)
                for top in range(0, rows, _BLOCK):
                    some = Matrix(first, top * first.shape[1], first.shape[1], 1)
                    other, target = Matrix(second, 0, second.shape[1], 1), Matrix(product, top * line, line, 1)
                    shape = min(_BLOCK, rows - top), short, columns
                    matrix_product(some, other, target, shape, False, height, vectors, lanes)
                for row in range(rows):
                    for column in range(columns):
                        x[row, column] = _unless_tiny(scale * product[row, column])

            for row in range(rows):
                for column in range(columns):
                    weights[slot, row, column] = flush(keep * weights[slot, row, column] - rate * x[row, column])

    return muon_step
