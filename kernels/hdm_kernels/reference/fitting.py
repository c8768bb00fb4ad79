"""A network's loss, and what is done to its gradient before a step."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit


def residual(y: NDArray, targets: NDArray, logistic: bool, scale: float) -> tuple[float, NDArray]:
    known = ~np.isnan(targets)
    error = np.where(known, (expit(y) if logistic else y) - targets, 0)
    losses = np.logaddexp(0, y) - y * targets if logistic else error**2 / 2
    return float(losses[known].sum()), scale * error


def penalize(weights: NDArray, grads: NDArray, l1: float, l2: float) -> None:
    grads += l1 * np.sign(weights) + l2 * weights


def tie(first: NDArray, second: NDArray) -> None:
    first += second.T
    second[...] = first.T
