"""Functions, losses, layers and whole machines, each as a number and its gradient."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hdm.engine.layers import Layer
from hdm.engine.losses import Loss
from hdm.engine.network import Network
from hdm.engine.parameters import Parameters
from hdm.engine.steps import Work
from hdm.training.array_task import Examples
from hdm.training.tree_loss import TreeLoss
from hdm_kernels.contract import Host, Ops


class Subject(NamedTuple):
    arrays: dict[str, Host]  # on the reference back end, `value` sees a change that is made to these in place
    value: Callable[[], float]
    gradients: dict[str, Host]


OnBackEnd: TypeAlias = Callable[[Ops], Subject]


def of_function(function: Callable[[Host], tuple[Any, Any]], point: Host) -> Subject:
    point = np.array(point, np.float64)
    gradient = np.array(function(point.copy())[1], np.float64)
    if gradient.shape != point.shape:
        raise ValueError(f"the function's gradient has shape {gradient.shape}, and its argument {point.shape}")
    return Subject({"x": point}, lambda: float(function(point.copy())[0]), {"x": gradient})


def of_loss(loss: Loss, prediction: Host, target: Host, rng: np.random.Generator) -> Subject:
    prediction, weights = np.array(prediction, np.float64), rng.uniform(0.5, 1.5, len(prediction))
    gradient = weights[:, None] * loss.checked(prediction.copy(), target)[1]
    return Subject(
        {"prediction": prediction},
        lambda: float(loss.checked(prediction.copy(), target)[0] @ weights),
        {"prediction": gradient},
    )


def of_layers(layers: Sequence[Layer], samples: Host, rng: np.random.Generator) -> OnBackEnd:
    """The number is a random weighting of the outputs of two nodes, which both read all samples."""
    n, network = len(samples), Network("layer", layers, samples.shape[1:], slots=2)
    blocks, pairs = network.initialize(rng), np.arange(2 * n)
    work = Work(pairs // n, pairs % n, pairs % n, rng.integers(2**63, size=n, dtype=np.uint64))
    weighting = rng.standard_normal((2 * n, prod(network.output_shape)))

    def on(ops: Ops) -> Subject:
        parameters, x = Parameters(ops, [network], blocks), ops.asarray(samples.reshape(n, -1))
        grads, dx = parameters.views(ops.zeros(len(parameters.values))), ops.zeros(*x.shape)
        by_pair = network.forward(parameters, x, work)[1](ops.asarray(weighting), pairs, grads, True)
        if by_pair is not None:
            ops.add_rows(dx, work.rows, by_pair)
        return Subject(
            {"input": x} | parameters.views(parameters.values),
            lambda: float(np.vdot(ops.to_host(network.forward(parameters, x, work)[0]), weighting)),
            {name: ops.to_host(gradient) for name, gradient in ({"input": dx} | grads).items()},
        )

    return on


def of_machine(loss: TreeLoss, examples: Examples, rng: np.random.Generator, prune: float = 0.0) -> OnBackEnd:
    keys = rng.integers(2**63, size=len(examples.data), dtype=np.uint64)

    def on(ops: Ops) -> Subject:
        parameters = Parameters(ops, loss.machine.plan.networks, loss.machine.blocks)
        x, grads = (
            loss.machine.load(ops, examples.data, np.arange(len(keys))),
            parameters.views(ops.zeros(len(parameters.values))),
        )
        loss(parameters, x, examples.targets, examples.weights, keys, grads, prune=prune)
        return Subject(
            parameters.views(parameters.values),
            lambda: loss(parameters, x, examples.targets, examples.weights, keys, prune=prune)["loss"],
            {name: ops.to_host(gradient) for name, gradient in grads.items()},
        )

    return on
