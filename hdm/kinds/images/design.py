"""The networks of a ladder and their recipes: one rule for every set of images, from its size and its difficulty.

The constants were chosen on validation splits of MNIST, Fashion-MNIST, CIFAR-10, CIFAR-100 and Flowers.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from hdm.engine.layers import AveragePool, Conv, Dense, Dropout, Layer, MaxPool, ReLU, Residual, Shape
from hdm.options.trees import TreeRecipe
from hdm.training.fit import Problem

_EASY, _HARD = 0.04, 0.22  # of `Findings.difficulty`
_MANY = 20_000  # samples, from which the widest network pays
_TINY_GRID, _FINEST_GRID, _LAST_GRID = 15, 64, 4  # pixels along the longer side
_MOST_FEATURES = 512
TURN = 10.0
"""The degrees by which easy images are turned, if that is harmless."""


class Findings(NamedTuple):
    """What a short training of a tiny network has shown about the data."""

    difficulty: float = 1.0  # its error, as a share of the error of a constant answer
    may_mirror: bool = False
    may_turn: bool = False
    may_shift: bool = True
    may_expose: bool = False

    @property
    def is_easy(self) -> bool:
        return self.difficulty < _EASY


class Size(NamedTuple):
    """A network, by the channels of its stages. One number is a tiny network; three are a residual network."""

    widths: tuple[int, ...]
    coarseness: int = 1  # a factor on the stride of a residual network's first layer, which saves memory

    @property
    def is_tiny(self) -> bool:
        return len(self.widths) == 1


SIZES = [
    *(Size((width,)) for width in (1, 2, 4, 8, 16)),
    *map(Size, [(8, 16, 16), (16, 16, 32), (16, 32, 32), (16, 32, 64), (32, 48, 96), (32, 64, 128)]),
]
"""All that a budget can choose from."""
PROBE = Size((8,))


def sizes_for(problem: Problem, findings: Findings) -> list[Size]:
    """Return the rungs to try, from the first to the last."""
    if findings.is_easy:
        return [Size((8,)), Size((16, 32, 32))]
    sizes = [Size((16,)), Size((16, 32, 64))]
    return [*sizes, Size((32, 64, 128))] if is_demanding(problem, findings) else sizes


def is_demanding(problem: Problem, findings: Findings) -> bool:
    """Say whether the images are both many and hard, as those of CIFAR-10 are."""
    return findings.difficulty > _HARD and problem.n_samples >= _MANY


def layers_of(size: Size, problem: Problem, n_outputs: int, dropout: float = 0.0) -> list[Layer]:
    layers = _tiny(problem.shape, *size.widths) if size.is_tiny else _residual(problem, size)
    if problem.classifies and not size.is_tiny:  # a value may well be a position, which an average would lose
        layers += [*_widening(size.widths[-1], n_outputs), AveragePool()]
    return [*layers, Dropout(dropout)] if dropout else layers


def _tiny(shape: Shape, width: int) -> list[Layer]:
    """Below half a million multiplications, a strided first layer and a dense last one do best."""
    first = _first_conv(shape, width, max(1, round(max(shape[:2]) / _TINY_GRID)))
    pool = _halving(first.output_shape(shape))
    height, across, _ = pool.output_shape(first.output_shape(shape))
    second = Conv(2 * width, (3 if height > 3 else 1, 3 if across > 3 else 1))
    return [first, pool, ReLU(), second, ReLU(), Dense(min(64, 8 * width)), ReLU()]


def _residual(problem: Problem, size: Size) -> list[Layer]:
    """Stages of a convolution and a halving, until the image is tiny. The last two also have a residual block."""
    shape = problem.shape
    first, middle, last = size.widths
    stride = size.coarseness * math.ceil(max(shape[:2]) / (1.5 * _FINEST_GRID))
    n_stages = max(2, (max(shape[:2]) // stride // (_LAST_GRID + 2)).bit_length())
    layers: list[Layer] = []
    for stage, width in enumerate([first, *[middle] * (n_stages - 2), last]):
        conv = _same_conv(shape, width) if stage else _first_conv(shape, width, stride)
        pool = _halving(conv.output_shape(shape))
        shape = pool.output_shape(conv.output_shape(shape))
        layers += [conv, pool, ReLU()]
        if stage >= max(1, n_stages - 2):
            layers.append(Residual([_same_conv(shape, width), ReLU()]))
    return layers


def _widening(channels: int, n_classes: int) -> list[Layer]:
    """Many classes need more features than the last stage has. A 1x1 convolution of its tiny image costs little."""
    return [Conv(min(_MOST_FEATURES, 4 * n_classes), 1), ReLU()] if 2 * n_classes > channels else []


def _first_conv(shape: Shape, width: int, stride: int) -> Conv:
    if stride == 1:
        return _same_conv(shape, width)
    down, across = (stride if side >= 2 * stride else 1 for side in shape[:2])
    size = (2 * down if down > 1 else 1, 2 * across if across > 1 else 1)
    return Conv(width, size, (down, across), (down // 2, across // 2))


def _same_conv(shape: Shape, width: int) -> Conv:
    return Conv(width, (min(3, shape[0] | 1), min(3, shape[1] | 1)), padding="same")


def _halving(shape: Shape) -> MaxPool:
    return MaxPool((2 if shape[0] > 3 else 1, 2 if shape[1] > 3 else 1))


def recipe_for(size: Size, problem: Problem, findings: Findings) -> TreeRecipe:
    """Fewer samples get more epochs. A tiny network cannot overfit much, so its images are changed less."""
    is_easy, side = findings.is_easy, min(problem.shape[:2])
    epochs = round((20 if is_easy else 28) * (50_000 / problem.n_samples) ** 0.25)
    batch_size = min(256, max(16, math.isqrt(problem.n_samples)))
    shift = round(side**0.5 / 2) if findings.difficulty > _HARD and not size.is_tiny else round(side / 28)
    warps = is_easy and findings.may_turn and not size.is_tiny
    return TreeRecipe(
        epochs=min(100, epochs),
        batch_size=batch_size,
        optimizer="muon",
        learning_rate=(0.03 if size.is_tiny else 0.05) * (batch_size / 256) ** 0.5,
        momentum=0.85,
        weight_decay=0.04,
        schedule="triangle",
        objective="each",
        tolerance=0.0,
        label_smoothing=0.05 if problem.classifies else 0.0,
        shift=shift
        if findings.may_shift and problem.classifies and side >= 14
        else 0,  # a value may well be a position
        flip=findings.may_mirror,
        rotation=TURN if warps else 0.0,
        zoom=0.1 if warps else 0.0,
        exposure=0.35 if findings.may_expose else 0.0,
    )


def hastened(recipe: TreeRecipe, is_last: bool) -> TreeRecipe:
    """Return the shorter recipe of a rung that starts from whitened filters. The last rung sets the accuracy."""
    epochs = round(recipe.epochs * (0.82 if is_last else 0.5))
    return replace(recipe, epochs=epochs, learning_rate=1.3 * recipe.learning_rate, newton_steps=3, flips_in_turn=True)
