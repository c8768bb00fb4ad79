"""The convolution on one thread, beside the matrix product and PyTorch: python -m bench.kernels

To try a narrower vector unit, set NUMBA_CPU_NAME and NUMBA_CPU_FEATURES.
"""

import copy
import itertools
from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from bench import hardware
from bench.markdown import header, row
from bench.timing import interleaved
from hdm_kernels import get_ops
from hdm_kernels.geometry import Block, Window

PRESETS = {  # (side, input channels, kernel, output channels)
    '"separated"': [(28, 1, 5, 6), (12, 6, 5, 8)],
    '"ndf"': [(28, 1, 5, 32), (12, 32, 5, 48)],
    '"basic", the second by Winograd\'s method': [(30, 1, 3, 16), (14, 16, 3, 16)],
}
SIDES, CHANNELS, KERNELS = (8, 32, 224), ((1, 1), (1, 8), (3, 16), (8, 8), (16, 32), (64, 64)), (1, 3, 5, 7)
_WORK, _FLOATS = 2e8, 1e6  # the most multiplications and outputs in a batch


def block_of(side: int, depth: int, size: int, channels: int, pool: int = 2) -> Block:
    return Block(Window((side, side, depth), (size, size)), channels, (pool, pool), "relu")


def multiplications(block: Block) -> int:
    return block.size * prod(block.pool) * block.window.taps


def batch_size(block: Block) -> int:
    floats = max(block.size * prod(block.pool), prod(block.window.image))
    return max(1, int(min(_WORK / multiplications(block), _FLOATS / floats)))


def ours(block: Block, training: bool) -> Callable[[], object]:
    ops, rng, n = get_ops("cpu"), np.random.default_rng(0), batch_size(block)
    shapes = (1, block.channels, block.window.taps), (1, block.channels), (n, prod(block.window.image)), (n, block.size)
    weights, bias, x, dy = (ops.asarray(rng.normal(size=shape)) for shape in shapes)
    packed, rows, grads = ops.pack_conv(block, weights, bias), np.arange(n), [ops.zeros(*shape) for shape in shapes[:2]]

    def run(_: int) -> None:
        backward = ops.conv(packed, x, rows, 0 * rows, training)[1]
        if training:
            backward(dy, rows, grads[0], grads[1], block.window.image[2] > 3)

    return partial(ops.map, run, [0])


def theirs(network: nn.Module, x: Tensor, training: bool, layout: torch.memory_format) -> Callable[[], object]:
    network = copy.deepcopy(network).to(memory_format=layout)
    x = x.detach().to(memory_format=layout).requires_grad_(x.requires_grad)
    dy = torch.randn_like(network(x))

    def run() -> None:
        with torch.set_grad_enabled(training):
            x.grad, y = None, network(x)
            if training:
                y.backward(dy)

    return run


def speed_up(own: Callable[[], object], network: nn.Module, x: Tensor, training: bool) -> float:
    """Return our speed over that of PyTorch in the faster of its two memory formats."""
    peers = [theirs(network, x, training, layout) for layout in (torch.contiguous_format, torch.channels_last)]
    taken, *others = interleaved([own, *peers], 3)
    return min(others) / taken


def report_ratios(title: str, ratios: dict[str, float]) -> None:
    values, worst = np.array(list(ratios.values())), min(ratios, key=ratios.__getitem__)
    row(title, f"{values.min():.2f}x", f"{np.median(values):.1f}x", f"{(values < 1).sum()} of {len(values)}", worst)


def efficiency() -> None:
    matrix = np.random.default_rng(0).random((1024, 1024), np.float32)
    header("Conv, pool and ReLU, forward", "Useful GFLOP/s", "Share of the matrix product's")
    for name, shapes in PRESETS.items():
        blocks = [block_of(*shape) for shape in shapes]
        product, *times = interleaved([lambda: matrix @ matrix, *(ours(block, False) for block in blocks)], 21)
        each = [taken / batch_size(block) for taken, block in zip(times, blocks, strict=True)]
        rate = 2 * sum(map(multiplications, blocks)) / sum(each)
        row(name, f"{rate / 1e9:.0f}", f"{rate * product / (2 * 1024**3):.0%}")


def block_speed_up(block: Block, training: bool) -> float:
    """An input of up to three channels is taken for an image, which needs no gradient."""
    side, _, depth = block.window.image
    pool = [nn.MaxPool2d(2)] * (block.pool != (1, 1))
    network = nn.Sequential(nn.Conv2d(depth, block.channels, block.window.size), *pool, nn.ReLU(inplace=True))
    x = torch.randn(batch_size(block), depth, side, side, requires_grad=training and depth > 3)
    return speed_up(ours(block, training), network, x, training)


def grid() -> None:
    header("Against PyTorch", "Least", "Median", "Shapes where we lose", "The worst: side, channels, kernel")
    for pool, training in itertools.product((2, 1), (False, True)):
        ratios = {}
        for side, (depth, channels), size in itertools.product(SIDES, CHANNELS, KERNELS):
            block = block_of(side, depth, size, channels, pool)
            if multiplications(block) < 15 * _WORK:
                ratios[f"{side}, {depth} to {channels}, {size}"] = block_speed_up(block, training)
        report_ratios(f"Conv{', pool' * (pool > 1)} and ReLU, forward{' and backward' * training}", ratios)


def report() -> None:
    hardware.keep_freed_memory()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        efficiency()
        grid()
    torch.set_num_threads(threads)


if __name__ == "__main__":
    print(hardware.describe(1, "torch"))
    report()
