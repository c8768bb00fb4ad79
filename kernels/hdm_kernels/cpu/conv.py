"""A block: convolution, max-pool and activation in one pass, by whichever kernel suits its shape. Dense layers too."""

from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from hdm_kernels.contract import Array, ConvBackward, Index
from hdm_kernels.cpu import pointwise
from hdm_kernels.cpu.conv_backward import Backprop, plan_backward
from hdm_kernels.cpu.conv_bands import AcrossBands
from hdm_kernels.cpu.conv_channels import AcrossChannels
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.windows import crop, pad
from hdm_kernels.geometry import Block

NO_WINNERS, _NO_DX = np.empty((0, 0), np.uint8), np.empty((0, 0), np.float32)


class _Plan(NamedTuple):
    """All that depends on a block's shape and not on its weights."""

    block: Block
    size: int  # of one output
    forward: AcrossBands | AcrossChannels
    backward: Backprop


class Packed(NamedTuple):
    plan: _Plan
    weights: Array
    bias: Array
    panels: Array  # the two, as the forward kernel wants them


@cache
def _plan(block: Block, lanes: int, registers: int) -> _Plan:
    forward: AcrossBands | AcrossChannels = AcrossChannels(block, lanes, registers)
    if block.output[0] > 1:  # with one band to an image, a node that has few pairs would leave the lanes empty
        forward = min(forward, AcrossBands(block, lanes, registers), key=lambda candidate: candidate.cost)
    return _Plan(block, prod(block.output), forward, plan_backward(block, lanes, registers))


def pack_conv(cpu: Processor, block: Block, weights: Array, bias: Array) -> Packed:
    plan = _plan(block, cpu.lanes, cpu.registers)
    packed = Packed(plan, weights, bias, cpu.empty(len(weights), *plan.forward.panel_shape))
    repack_conv(packed)
    return packed


def repack_conv(packed: Packed) -> None:
    packed.plan.forward.pack(packed.weights, packed.bias, packed.panels)


def new_outputs(cpu: Processor, packed: Packed, n: int, training: bool) -> tuple[Array, Array]:
    """Return room for the outputs of `n` pairs and, if a backward pass will need them, for the pools' winners."""
    size, pooled = packed.plan.size, packed.plan.block.pool != (1, 1)
    return cpu.empty(n, size), cpu.empty(n, size, dtype=np.uint8) if training and pooled else NO_WINNERS


def conv(
    cpu: Processor, packed: Packed, x: Array, rows: Index, slots: Index, training: bool
) -> tuple[Array, ConvBackward]:
    plan, weights, bias, panels = packed
    x, (y, winners) = pad(cpu, plan.block.window, x), new_outputs(cpu, packed, len(rows), training)
    plan.forward(x, rows, slots, weights, bias, panels, pointwise.floor(plan.block.activation), y, winners)
    pointwise.squash(plan.block.activation, y)
    return y, lambda dy, live, *rest: backward(cpu, packed, x, rows[live], slots[live], y, winners, dy, live, *rest)


def backward(  # fmt: skip
    cpu: Processor, packed: Packed, x: Array, rows: Index, slots: Index, y: Array, winners: Array,
    dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool,
) -> Array | None:  # fmt: skip
    """`x` is padded. `rows` and `slots` are those of the live pairs alone; `y` and `winners` are those of all."""
    block = packed.plan.block
    dz = pointwise.activation_backward(block.activation, y, dy, live)
    dx = cpu.zeros(len(live), x.shape[1]) if need_dx else _NO_DX
    packed.plan.backward(x, rows, slots, live, dz, winners, packed.weights, d_weights, d_bias, dx)
    return crop(cpu, block.window, dx) if need_dx else None
