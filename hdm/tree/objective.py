"""What a tree is trained on: a loss on the blend of its leaves, or on each leaf."""

from typing import NamedTuple

from numpy.typing import NDArray

from hdm.engine.losses import Loss
from hdm.tree.leaves import Reached


class Terms(NamedTuple):
    loss: NDArray  # for each case
    d_log_weight: NDArray  # for each leaf reached, like the next
    d_prediction: NDArray


def evaluate(objective: str, loss: Loss, reached: Reached, targets: NDArray) -> Terms:
    """Return a loss and its derivatives, given the target of each case.

    "blend" is the paper's loss(sum of w p). "each" is the sum of w loss(p), under which leaves cannot learn to cancel
    each other's errors, so that one path is as good as all.
    """
    weight = reached.weight
    if objective == "blend":
        values, gradient = loss.checked(reached.blend(), targets)
        return Terms(values, *reached.blend_backward(gradient))
    values, gradient = loss.checked(reached.prediction, targets[reached.case])
    return Terms(reached.per_case(weight * values), weight * values, weight[:, None] * gradient)


def normalized_backward(normalized: Reached, d_log_weight: NDArray) -> NDArray:
    """Carry a gradient back through `Reached.normalized`. Without it, a dropped leaf would look like a perfect one."""
    return d_log_weight - normalized.weight * normalized.per_case(d_log_weight)[normalized.case]
