"""Steps on the flat vector of parameters."""

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import ADAM_BETAS, ADAM_EPSILON, MUON_COEFFICIENTS, MUON_EPSILON


def fold(grads: NDArray) -> None:
    for row in grads[1:]:
        grads[0] += row
    grads[1:] = 0


def adam(values: NDArray, grads: NDArray, moments: NDArray, rate: float, decay: float, step: int) -> None:
    beta1, beta2 = ADAM_BETAS
    moments[0] = beta1 * moments[0] + (1 - beta1) * grads
    moments[1] = beta2 * moments[1] + (1 - beta2) * grads**2
    mean, square = moments[0] / (1 - beta1**step), moments[1] / (1 - beta2**step)
    values -= rate * (mean / (np.sqrt(square) + ADAM_EPSILON) + decay * values)
    grads[:] = 0


def sgd(values: NDArray, grads: NDArray, moments: NDArray, rate: float, decay: float, momentum: float) -> None:
    moments[0] = momentum * moments[0] + grads
    values -= rate * (moments[0] + decay * values)
    grads[:] = 0


def muon(
    weights: NDArray, grads: NDArray, velocity: NDArray, rate: float, decay: float, momentum: float, steps: int
) -> None:
    _, rows, columns = weights.shape
    velocity += (1 - momentum) * (grads - velocity)
    directions = grads + momentum * (velocity - grads)
    weights *= 1 - rate * decay
    for matrix, direction in zip(weights, directions, strict=True):
        matrix -= rate * max(1, rows / columns) ** 0.5 * _orthogonalize(direction, steps)
    grads[:] = 0


def _orthogonalize(matrix: NDArray, steps: int) -> NDArray:
    """Return the matrix with its singular values moved near to 1, by the Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:  # the transpose has the smaller Gram matrix
        return _orthogonalize(matrix.T, steps).T
    x = matrix / np.maximum(np.linalg.norm(matrix), MUON_EPSILON)
    for a, b, c in MUON_COEFFICIENTS[steps]:
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


def blend(average: NDArray, values: NDArray, share: float) -> None:
    average += share * (values - average)
