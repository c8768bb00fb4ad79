"""Central differences in float64."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_STEPS = (1e-5, 1e-1, 1e-3, 1e-6, 1e-4, 1e-7, 1e-2, 1e-8)
_EVERY_ENTRY = 24  # an array this small is probed entry by entry
_DECADES, _MOST_BANDS = 3, 4  # entries are probed together only if their sizes are within so many powers of ten
_RESOLVED = 1e-7  # a relative gap this small is reported, even if it is all rounding
_MINOR = 1e-4  # the relative precision that will do for entries far below the largest
_ROUNDING = 4 * np.finfo(float).eps


class Estimate(NamedTuple):
    """A slope along one direction."""

    found: float
    expected: float  # by the gradient, along the step as float64 could take it
    rounding: float  # how far the rounding of the values alone may put it off
    doubt: float  # the same, and what its step's length may


def relative_error(actual: NDArray, expected: NDArray, least_size: float = 0.0) -> float:
    size = max(float(np.linalg.norm(actual)), float(np.linalg.norm(expected)), least_size)
    difference = np.linalg.norm(actual - expected)
    return float(difference / size) if difference else 0.0


def difference_error(
    value: Callable[[], float], array: NDArray, gradient: NDArray, tolerance: float, rng: np.random.Generator
) -> float:
    """Return the largest gap between `gradient` and the slopes of `value`, relative to the entries that it concerns.

    The error is relative because a deep node's gradient is tiny, and would pass any absolute limit.
    """
    if not np.isfinite(np.linalg.norm(gradient) + value()):
        return np.nan
    worst = 0.0
    for direction in _probes(gradient, rng):
        worst = max(worst, _probe_error(value, array, gradient, direction, tolerance))
        if worst >= tolerance:  # which settles it, and a probe that fails is slow
            break
    return worst


def _probe_error(
    value: Callable[[], float], array: NDArray, gradient: NDArray, direction: NDArray, tolerance: float
) -> float:
    """A long step may cross the kink of a ReLU and a short one drowns in rounding; a wrong gradient fails with all.

    If no step agrees, the surest one decides, and what float64 cannot resolve is not counted as an error.
    """
    length, best, surest = float(np.linalg.norm(gradient[direction != 0])), np.inf, None
    is_minor = length < 10.0**-_DECADES * np.linalg.norm(gradient)
    for attempt, estimate in enumerate(estimates(value, array, gradient, direction)):
        gap, size = abs(estimate.found - estimate.expected), max(length, abs(estimate.found))
        if size and estimate.rounding < size:
            best = min(best, gap / size)
        if best < tolerance / 10:
            return best
        surest = min(surest or estimate, estimate, key=lambda each: each.doubt)
        is_as_sure_as_any = attempt > 2 and surest is estimate  # the longest step has been tried
        if gap <= estimate.rounding and (is_as_sure_as_any or (is_minor and estimate.rounding < _MINOR * length)):
            break
    if surest is None:
        return np.inf
    excess = abs(surest.found - surest.expected) - 4 * min(surest.doubt, 1000 * surest.rounding)
    if excess > 0:
        return min(best, excess / max(length, abs(surest.found)))
    return best if best < _RESOLVED else 0.0


def estimates(value: Callable[[], float], array: NDArray, gradient: NDArray, direction: NDArray) -> Iterator[Estimate]:
    """Yield the slope by steps of many lengths, each as it is and then refined by Richardson's extrapolation.

    Where the array's values are far from 1, steps in proportion to them follow.
    """
    size = float(np.abs(array[direction != 0]).max())
    for unit in [1.0, size] if size and not 0.01 < size < 10 else [1.0]:
        for step in (unit * share for share in _STEPS):
            if step <= _ROUNDING * size:  # it would not move the array
                continue
            long = _difference(value, array, gradient, step * direction) / step
            if np.isfinite(long).all():
                yield Estimate(long[0], long[1], long[2], np.inf)
                short = _difference(value, array, gradient, step / 2 * direction) / (step / 2)
                found, expected, _ = (4 * short - long) / 3
                if np.isfinite(found):
                    yield Estimate(found, expected, short[2], short[2] + abs(short[0] - long[0]))


def _difference(value: Callable[[], float], array: NDArray, gradient: NDArray, step: NDArray) -> NDArray:
    """Move `array` by the step each way, in place. Return half the change, found and expected, and its rounding."""
    start = array.copy()
    try:
        with np.errstate(all="ignore"):  # a long step may leave the function's domain
            array[...] = ahead = start + step
            value_ahead = value()
            array[...] = behind = start - step
            value_behind = value()
    finally:
        array[...] = start
    rounding = _ROUNDING * max(abs(value_ahead), abs(value_behind))
    return np.array([value_ahead - value_behind, np.vdot(gradient, ahead - behind), rounding]) / 2


def _probes(gradient: NDArray, rng: np.random.Generator) -> Iterator[NDArray]:
    """Yield directions of length 1: each entry, or else random ones within each band of entries of like size.

    So a large entry cannot hide a wrong small one.
    """
    if gradient.size <= _EVERY_ENTRY:
        yield from np.eye(gradient.size).reshape(gradient.size, *gradient.shape)
        return
    with np.errstate(all="ignore"):
        below = np.log10(np.abs(gradient).max() / np.abs(gradient))
    bands = np.nan_to_num(below / _DECADES, nan=_MOST_BANDS).clip(0, _MOST_BANDS).astype(int)
    for band in np.unique(bands):
        noise = rng.standard_normal(gradient.shape)
        for direction in [gradient, noise] if band == 0 else [noise]:
            yield direction * (bands == band) / np.linalg.norm(direction[bands == band])
