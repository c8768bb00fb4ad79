"""From a list of layers to as few steps as possible."""

from collections.abc import Sequence

from hdm.engine.layers import Constant, Conv, Dropout, Layer, Linear, MaxPool, Pointwise, Shape, Ternary
from hdm.engine.numpy_step import NumPyStep
from hdm.engine.scenes import AppendShape, AppendShapeStep, Patches, PatchesStep
from hdm.engine.steps import (
    ActivationStep,
    ConstantStep,
    ConvStep,
    DropoutStep,
    LocalBinaryStep,
    PoolStep,
    Step,
    TernaryStep,
)
from hdm_kernels.geometry import Window

_STEPS: dict[type, type[Step]] = {
    Linear: ConvStep,
    Ternary: TernaryStep,
    MaxPool: PoolStep,
    Pointwise: ActivationStep,
    Dropout: DropoutStep,
    Constant: ConstantStep,
    Patches: PatchesStep,
    AppendShape: AppendShapeStep,
}


def fuse(name: str, layers: Sequence[Layer], shape: Shape) -> list[Step]:
    """A step is named after the position of its first layer."""
    steps: list[Step] = []
    for position, layer in enumerate(layers):
        custom = type(layer).forward is not Layer.forward
        if custom or not (steps and steps[-1].absorb(layer)):
            kinds = (step for kind, step in _STEPS.items() if isinstance(layer, kind) and not custom)
            each = len(shape) == 4 and isinstance(layer, Conv | MaxPool)
            steps.append(next(kinds, NumPyStep)(f"{name}.{position}", layer, shape[each:]))
            steps[-1].copies = shape[0] if each else 1
        shape = steps[-1].whole_shape
    return steps


def join(steps: Sequence[Step]) -> list[Step]:
    """Return the steps to run: these, with each two that make a local binary convolution as one."""
    joined: list[Step] = []
    for step in steps:
        last = joined[-1] if joined else None
        if (
            isinstance(last, TernaryStep)
            and isinstance(step, ConvStep)
            and (last.block.activation, step.block.window) == ("relu", Window(last.block.output))
        ):
            joined[-1] = LocalBinaryStep(last, step)
        else:
            joined.append(step)
    return joined
