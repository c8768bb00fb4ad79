"""Saying how a wrong gradient is wrong."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hdm.checks.differences import estimates, relative_error

_MOST_ENTRIES = 48
_ALIKE = 1e-3


def diagnose(value: Callable[[], float], array: NDArray, gradient: NDArray, rng: np.random.Generator) -> str:
    """Find the slope along some entries, and name the usual slip that explains them all, or else the worst entry."""
    if not np.isfinite(gradient).all():
        return f"entry {_place(int(np.isfinite(gradient).argmin()), gradient)} is not finite"
    chosen = np.sort(rng.permutation(gradient.size)[:_MOST_ENTRIES])
    true, given = np.array([_slope(value, array, gradient, entry) for entry in chosen]), gradient.ravel()[chosen]
    if not np.isfinite(true).all():
        return "the value is not finite"
    if relative_error(-given, true) < _ALIKE:
        return "its sign is flipped"
    errors = [relative_error(other.ravel()[chosen], true) for other in _transposed(gradient)]
    if min(errors, default=1) < _ALIKE <= relative_error(given, true):
        return "it is transposed"
    factor = given @ true / (true @ true) if true.any() else 1.0
    if abs(factor - 1) > _ALIKE and relative_error(given, factor * true) < _ALIKE:
        return f"it is off by a factor: {factor:.4g} times the true one"
    sizes = np.maximum(np.abs(given), np.abs(true))
    worst = int((np.abs(given - true) / (sizes + 1e-12 * sizes.max() + 1e-300)).argmax())
    return f"entry {_place(chosen[worst], gradient)} is {given[worst]:.6g}, and should be {true[worst]:.6g}"


def _slope(value: Callable[[], float], array: NDArray, gradient: NDArray, entry: int) -> float:
    direction = (np.arange(array.size) == entry).reshape(array.shape).astype(np.float64)
    tried = []
    for estimate in estimates(value, array, gradient, direction):
        tried.append(estimate)
        if estimate.doubt < _ALIKE / 100 * abs(estimate.found):
            break
    return min(tried, key=lambda each: each.doubt).found if tried else np.nan


def _transposed(gradient: NDArray) -> list[NDArray]:
    """Return the gradient with its last two axes swapped, in each way that leaves its shape as it is."""
    if gradient.ndim < 2:
        return []
    *rest, rows, columns = gradient.shape
    return [gradient.swapaxes(-1, -2), gradient.reshape(*rest, columns, rows).swapaxes(-1, -2)]


def _place(entry: int, array: NDArray) -> list[int]:
    return list(map(int, np.unravel_index(entry, array.shape)))
