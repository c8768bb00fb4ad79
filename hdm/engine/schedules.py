"""Schedules: the factor on the learning rate, as a function of the share of training that is done."""

import math
from collections.abc import Callable


def _cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


def _one_cycle(done: float) -> float:
    warm_up = 0.04 + 9.6 * done
    return min(warm_up, _cosine(max(0, done - 0.1) / 0.9))


SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "cosine": _cosine,
    "one_cycle": _one_cycle,
    "linear": lambda done: 1 - done,
    "triangle": lambda done: min(0.01 + done / 0.05, (1 - done) / 0.95),
    "step": lambda done: 0.1 ** ((done >= 0.5) + (done >= 0.75)),
}
