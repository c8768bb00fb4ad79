"""Central differences in float64."""

from collections.abc import Callable, Iterator

import numpy as np

from hdm_kernels.contract import Host

_STEPS = (1e-5, 1e-4, 1e-6, 1e-3, 1e-7, 3e-6, 3e-7, 3e-8)
_LONG_STEPS = (1e-2, 1e-1)
_EVERY_ENTRY = 24  # an array this small is probed entry by entry


def relative_error(actual: Host, expected: Host) -> float:
    size = max(np.linalg.norm(actual), np.linalg.norm(expected))
    difference = np.linalg.norm(actual - expected)
    return float(difference / size) if difference else 0.0


def slope(value: Callable[[], float], array: Host, direction: Host, step: float) -> float:
    """Return the central difference of `value` as `array` moves, in place, along `direction`."""
    start = array.copy()
    try:
        array[...] = start + step * direction
        ahead = value()
        array[...] = start - step * direction
        return (ahead - value()) / (2 * step)
    finally:
        array[...] = start


def difference_error(
    value: Callable[[], float], array: Host, gradient: Host, tolerance: float, rng: np.random.Generator
) -> float:
    """Return the largest gap between `gradient` and the slopes of `value`, relative to the gradient's length.

    The error is relative because a deep node's gradient is tiny, and would pass any absolute limit. A long step may
    cross the kink of a ReLU or a pool and a short one drowns in rounding, so a probe that disagrees is repeated with
    other steps; a wrong gradient disagrees with all of them.
    """
    length, worst = float(np.linalg.norm(gradient)), 0.0
    rounding = 8 * np.finfo(float).eps * abs(value()) / _STEPS[0]
    if not np.isfinite(length + rounding):
        return np.nan
    for direction in _probes(gradient, rng):
        expected, best = float(np.vdot(gradient, direction)), np.inf
        for attempt, found in enumerate(_estimates(value, array, direction)):
            size = max(length, abs(found))
            if size == 0 or (attempt == 0 and size <= rounding):  # both are zero, as far as float64 can tell
                best = 0.0
            elif not np.isnan(found):
                best = min(best, abs(found - expected) / size)
            if best < tolerance / 10:
                break
        worst = max(worst, best)
    return worst


def _estimates(value: Callable[[], float], array: Host, direction: Host) -> Iterator[float]:
    """Yield the slope by each step and then, for gradients too small for those, by Richardson's extrapolation."""
    yield from (slope(value, array, direction, step) for step in _STEPS)
    for step in _LONG_STEPS:
        yield (4 * slope(value, array, direction, step / 2) - slope(value, array, direction, step)) / 3


def _probes(gradient: Host, rng: np.random.Generator) -> Iterator[Host]:
    """Yield directions of length 1: the gradient's own, and each entry or else random ones that involve all entries."""
    if gradient.any():
        yield gradient / np.linalg.norm(gradient)
    if gradient.size <= _EVERY_ENTRY:
        yield from np.eye(gradient.size).reshape(gradient.size, *gradient.shape)
    else:
        for direction in rng.standard_normal((3, *gradient.shape)):
            yield direction / np.linalg.norm(direction)
