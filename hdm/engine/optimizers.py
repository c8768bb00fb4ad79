"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Callable

from hdm.engine.parameters import Parameters
from hdm_kernels.contract import Array

OPTIMIZERS = ("adam", "sgd")

SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "one_cycle": lambda done: min(0.04 + 9.6 * done, (1 + math.cos(math.pi * max(0, done - 0.1) / 0.9)) / 2),
    "linear": lambda done: 1 - done,
    "step": lambda done: 0.1 ** ((done >= 0.5) + (done >= 0.75)),
}
"""The factor on the learning rate, from the share of training that is done."""


class Optimizer:
    """Adam, or SGD with momentum. Weight decay is decoupled from the gradient, as in AdamW."""

    def __init__(self, parameters: Parameters, name: str, momentum: float, weight_decay: float) -> None:
        self.parameters, self.name, self.momentum, self.weight_decay = parameters, name, momentum, weight_decay
        self.moments = parameters.ops.zeros(2 if name == "adam" else 1, len(parameters.values))
        self.steps = 0

    def step(self, grads: Array, rate: float) -> None:
        """Move the parameters against `grads`, and zero those."""
        ops, values = self.parameters.ops, self.parameters.values
        self.steps += 1
        if self.name == "adam":
            ops.adam(values, grads, self.moments, rate, self.weight_decay, self.steps)
        else:
            ops.sgd(values, grads, self.moments, rate, self.weight_decay, self.momentum)
        self.parameters.repack()
