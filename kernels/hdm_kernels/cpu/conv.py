"""A block: convolution, max-pool and activation in one pass, by whichever kernel suits its shape. Dense layers too."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hdm_kernels.contract import Array, ConvBackward, Index
from hdm_kernels.cpu import conv_backward_strips, conv_fives, conv_products, conv_winograd, dense, jumps, pointwise
from hdm_kernels.cpu.conv_backward import BackwardKernel, Saved, plan_backward
from hdm_kernels.cpu.conv_bands import AcrossBands
from hdm_kernels.cpu.conv_channels import AcrossChannels
from hdm_kernels.cpu.memory import arena
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.windows import Inputs, Outputs, crop, pad
from hdm_kernels.geometry import Block

_NO_WINNERS, _NO_DX = np.empty((0, 0), np.uint8), np.empty((0, 0), np.float32)


class _Plan(NamedTuple):
    """All that depends on a block's shape and not on its weights."""

    block: Block
    forward: AcrossBands | AcrossChannels | conv_fives.AcrossFives | conv_winograd.Winograd | dense.AcrossTaps
    backward: BackwardKernel
    backward_with_dx: BackwardKernel
    strips: conv_backward_strips.StripsKernel | None = None  # if it is faster than `backward`


class Packed(NamedTuple):
    plan: _Plan
    weights: Array
    bias: Array
    panels: Array  # the two, as the forward kernel wants them


@cache
def _plan(block: Block, lanes: int, registers: int) -> _Plan:
    if dense.is_wide(block):
        return _Plan(block, dense.AcrossTaps(lanes, registers), dense.backward, dense.backward)
    kinds: list[Any] = [AcrossChannels]
    if conv_winograd.suits(block):
        kinds.append(conv_winograd.Winograd)
    if block.output[0] > 1:  # with one band to an image, a node that has few pairs would leave the lanes empty
        kinds += [AcrossBands, *[conv_fives.AcrossFives] * conv_fives.suits(block)]
    forward = min((kind(block, lanes, registers) for kind in kinds), key=lambda candidate: candidate.cost)
    if conv_products.suits(block):
        return _Plan(block, forward, conv_products.backward, conv_products.backward)
    backward, backward_with_dx = (plan_backward(block, lanes, registers, with_dx) for with_dx in (False, True))
    return _Plan(block, forward, backward, backward_with_dx, conv_backward_strips.plan(block, lanes, registers))


def pack_conv(cpu: Processor, block: Block, weights: Array, bias: Array) -> Packed:
    plan = _plan(block, cpu.lanes, cpu.registers)
    packed = Packed(plan, weights, bias, cpu.empty(len(weights), *plan.forward.panel_shape))
    repack_conv(packed)
    return packed


def repack_conv(packed: Packed) -> None:
    packed.plan.forward.pack(packed.weights, packed.bias, packed.panels)


def new_outputs(cpu: Processor, block: Block, n: int, training: bool) -> Outputs:
    """Return room for the outputs of `n` pairs and, if a backward pass will need them, for the pools' winners."""
    y = cpu.empty(n, block.size)
    winners = cpu.empty(n, block.size, dtype=np.uint8) if training and block.pool != (1, 1) else _NO_WINNERS
    return Outputs(y, winners, pointwise.floor(block.activation))


def conv(
    cpu: Processor, packed: Packed, x: Array, rows: Index, slots: Index, training: bool
) -> tuple[Array, ConvBackward]:
    plan, weights, bias, panels = packed
    if isinstance(x, jumps.Jumps):
        return jumps.dense(cpu, weights, bias, plan.block.activation, x, rows, slots)
    y, winners, _ = outputs = new_outputs(cpu, plan.block, len(rows), training)
    winograd = plan.forward if isinstance(plan.forward, conv_winograd.Winograd) else None
    if not winograd:
        x = pad(cpu, plan.block.window, x)
    with arena:  # the kernel's buffers end with it
        compiled, arguments = launch = plan.forward.launch(Inputs(x, rows, slots), outputs, weights, bias, panels)
        if isinstance(plan.forward, dense.AcrossTaps):
            dense.forward(cpu, launch)
        else:
            compiled(*arguments)
    pointwise.squash_rows(cpu, plan.block.activation, y)

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> Array | None:
        saved = Saved(x, rows[live], slots[live], live, winners)
        if winograd and winograd.pays_backward(saved.slots):
            dz = pointwise.activation_backward(plan.block.activation, y, dy, live)
            dx = cpu.empty(len(dy), x.shape[1]) if need_dx else _NO_DX
            winograd.backward(saved, dz, weights, d_weights, d_bias, dx)
            return dx if need_dx else None
        if winograd:
            saved = saved._replace(x=pad(cpu, plan.block.window, x))
        return backpropagate(cpu, packed, saved, y, dy, d_weights, d_bias, need_dx)

    return y, backward


def backpropagate(
    cpu: Processor, packed: Packed, saved: Saved, y: Array, dy: Array, d_weights: Array, d_bias: Array, need_dx: bool
) -> Array | None:
    block = packed.plan.block
    if packed.plan.strips and not need_dx:
        packed.plan.strips(cpu, saved, pointwise.Slope.of(block.activation, y), dy, d_weights, d_bias)
        return None
    dz = pointwise.activation_backward(block.activation, y, dy, saved.live)
    if not need_dx:
        packed.plan.backward(cpu, saved, dz, packed.weights, d_weights, d_bias, _NO_DX)
        return None
    dx = cpu.empty(len(dy), saved.x.shape[1])
    packed.plan.backward_with_dx(cpu, saved, dz, packed.weights, d_weights, d_bias, dx)
    return crop(cpu, block.window, dx)
