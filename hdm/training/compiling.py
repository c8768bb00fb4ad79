"""Compiling the kernels of a training step before it is first taken, on all cores."""

from math import prod

import numpy as np

from hdm.engine.gradients import Gradients
from hdm.engine.layers.step import Work
from hdm.engine.optimizers import Optimizer, rehearse_step

_MOST_SAMPLES = 16  # enough to choose the kernels of a micro-batch


def compile_step(gradients: Gradients, optimizer: Optimizer, batch_size: int, cores: int) -> None:
    """Rehearse each network, forward and backward, and the optimiser. No code of the user's is called."""
    parameters, ops = gradients.parameters, gradients.parameters.ops
    if ops.name != "cpu" or not parameters.networks:
        return
    from hdm_kernels.rehearsal import compile_for  # which brings Numba

    rows, input_shape = np.arange(min(batch_size, _MOST_SAMPLES)), parameters.networks[0].shape

    def rehearse() -> None:
        with ops.workspace():  # a new one, whose arrays start as zeros
            work = Work.of_one_node(ops.zeros(len(rows), prod(input_shape)), None, True)
            for network in parameters.networks:
                if all(step.can_be_rehearsed for step in network.chain.nested()):
                    y, backward = parameters.forward(network, ops.zeros(len(rows), prod(network.shape)), work)
                    backward(ops.zeros(*y.shape), rows, gradients.by_name, network.shape != input_shape)
            rehearse_step(optimizer, gradients)

    compile_for(rehearse, cores)
