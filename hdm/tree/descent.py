"""One sample down one path. It gives what the walk gives, without the lists that cost more than the sample does."""

import numpy as np

from hdm.engine.network import Network
from hdm.engine.parameters import Parameters
from hdm.engine.steps import Work
from hdm.tree.architecture import Plan
from hdm_kernels.contract import Array, Host

_FIRST = np.zeros(1, np.int64)
_TIE = 1e-9


def descend(plan: Plan, parameters: Parameters, x: Array) -> tuple[int, Host | None] | None:
    """Return the leaf's node, and its output if it is a network; or None at a tie, where Algorithm 1 may keep both."""
    tree, source, node = plan.tree, x, 0

    def apply(network: Network | None, x: Array) -> Array:
        work = Work(plan.slot[node : node + 1], _FIRST, _FIRST, None, source)
        return network.forward(parameters, x, work)[0] if network else x

    x = apply(plan.stem, x)
    for level in plan.levels:
        if not (arity := tree.arity[node]):
            break
        x = apply(level.mapping, x)
        logits = [*parameters.ops.to_host(apply(level.router, x))[0, : arity - 1].tolist(), 0.0]
        best = max(logits)
        if sum(not logit < best - _TIE for logit in logits) > 1:  # a NaN counts as a tie
            return None
        node = tree.first_child[node] + logits.index(best)
    return node, parameters.ops.to_host(apply(level.leaf, x)) if level.leaf else None
