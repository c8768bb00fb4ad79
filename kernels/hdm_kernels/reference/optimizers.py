"""Steps on the flat vector of parameters."""

import numpy as np

from hdm_kernels.contract import ADAM_BETAS, ADAM_EPSILON, Host


def fold(grads: Host) -> None:
    for row in grads[1:]:
        grads[0] += row
    grads[1:] = 0


def adam(values: Host, grads: Host, moments: Host, rate: float, decay: float, step: int) -> None:
    beta1, beta2 = ADAM_BETAS
    moments[0] = beta1 * moments[0] + (1 - beta1) * grads
    moments[1] = beta2 * moments[1] + (1 - beta2) * grads**2
    mean, square = moments[0] / (1 - beta1**step), moments[1] / (1 - beta2**step)
    values -= rate * (mean / (np.sqrt(square) + ADAM_EPSILON) + decay * values)
    grads[:] = 0


def sgd(values: Host, grads: Host, moments: Host, rate: float, decay: float, momentum: float) -> None:
    moments[0] = momentum * moments[0] + grads
    values -= rate * (moments[0] + decay * values)
    grads[:] = 0
