"""Optimisers."""

from hdm.engine.weights import Parameters
from hdm_kernels.contract import Array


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
        self.parameters.changed()
