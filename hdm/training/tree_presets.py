"""Ready-made architectures, and the recipe for each.

The paper gives its layer sizes in a figure only, so those here are reconstructed from its multiplication counts.
On a table, which the paper does not treat, its presets keep their wiring and use dense layers.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from hdm.engine.layers import Conv, Dense, Dropout, Layer, MaxPool, ReLU, Shape, TernaryConv
from hdm.options.trees import TreeDesign, TreeRecipe
from hdm.tree.architecture import Architecture
from hdm.tree.topology import Tree

LEAVES: dict[str, list[Layer] | None] = {"constant": None, "linear": [], "network": [Dense(64), ReLU()]}
_SMALL_TABLE = 6000  # rows


class Problem(NamedTuple):
    """What a preset may know of the data."""

    shape: Shape
    n_samples: int
    classifies: bool

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3


def _assemble(design: TreeDesign, **parts: Any) -> Architecture:
    return Architecture(Tree.full(design.depth, n_trees=design.n_trees), leaf=LEAVES[design.leaves], **parts)


def _dropout(design: TreeDesign) -> list[Layer]:
    return [Dropout(design.dropout)] if design.dropout else []


def _separated(problem: Problem, design: TreeDesign) -> Architecture:
    image = [Conv(6, 5), MaxPool(), ReLU(), Conv(8, 5), MaxPool(), ReLU()]
    return _assemble(design, router=[*(image if problem.is_image else [Dense(32), ReLU()]), *_dropout(design)])


def _sparse(problem: Problem, design: TreeDesign) -> Architecture:
    def local_binary(channels: int) -> list[Layer]:
        return [TernaryConv(16, 5, design.density), ReLU(), Conv(channels, 1), MaxPool(), ReLU()]

    table = [TernaryConv(64, 1, design.density), ReLU(), Dense(32), ReLU()]
    return _assemble(
        design, router=[*(local_binary(6) + local_binary(8) if problem.is_image else table), *_dropout(design)]
    )


def _connected(problem: Problem, design: TreeDesign) -> Architecture:
    if not problem.is_image:
        return _assemble(design, mapping=[Dense(32), ReLU()], router=_dropout(design))
    node = [Conv(16, 3, padding="same"), ReLU()]
    return _assemble(design, mapping=[[*node, MaxPool(), *node, MaxPool()], node], router=_dropout(design))


def _ndf(problem: Problem, design: TreeDesign) -> Architecture:
    image = [Conv(32, 5), MaxPool(), ReLU(), Conv(48, 5), MaxPool(), ReLU()]
    features = image if problem.is_image else [Dense(128), ReLU()]
    gates = Tree.full(design.depth, n_trees=design.n_trees).arity.astype(bool).sum()
    return _assemble(design, stem=[*features, *_dropout(design), Dense(max(256, int(gates)))], gates="picked")


def _basic(problem: Problem, design: TreeDesign) -> Architecture:
    """One set of features that all paths share, which matters more than anything else, under light routers."""
    if not problem.is_image:  # each tree of a forest has its own features, or averaging them would gain little
        width = 256 if design.n_trees == 1 else 128
        features = [Dense(width), ReLU(), *_dropout(design)] * 2
        return _assemble(design, mapping=[features, []]) if design.depth else _assemble(design, stem=features)
    stem: list[Layer] = []
    shape, width = problem.shape, 16 if problem.shape[2] == 1 else 32
    while not stem or max(shape[:2]) > 7:  # halve the image until it is small, with more channels from the third time
        size = min(3, shape[0] | 1), min(3, shape[1] | 1)
        padded = not stem or min(shape[:2]) < 12
        conv = Conv(min(64, width << max(0, len(stem) // 3 - 1)), size, padding="same" if padded else 0)
        shape = conv.output_shape(shape)
        pool = MaxPool((2 if shape[0] > 4 else 1, 2 if shape[1] > 4 else 1))
        stem, shape = [*stem, conv, pool, ReLU()], pool.output_shape(shape)
    return _assemble(design, stem=[*stem, *_dropout(design)])


def _basic_defaults(problem: Problem) -> tuple[TreeDesign, TreeRecipe]:
    """Chosen on validation splits of MNIST, Fashion-MNIST, Letter and Wine. Small sets get smaller batches."""
    batch_size = min(128, max(16, problem.n_samples // 32))
    steps = math.ceil(problem.n_samples / batch_size)
    recipe = TreeRecipe(batch_size=batch_size, schedule="cosine", objective="each", balance=0.1, tolerance=1e-3)
    if problem.is_image:
        shift = min(problem.shape[:2]) // 14 if problem.classifies else 0  # a value may well be a position
        batch_size = min(256, max(16, math.isqrt(problem.n_samples)))
        recipe = replace(recipe, epochs=30, batch_size=batch_size, learning_rate=5e-4 * batch_size**0.5, shift=shift)
        recipe = replace(recipe, schedule="one_cycle", weight_decay=0.05, balance=0.3)
        return TreeDesign(depth=2, leaves="network", dropout=0.1), recipe
    if problem.n_samples < _SMALL_TABLE:  # one network would overfit, and a forest of them costs little here
        recipe = replace(recipe, epochs=30, learning_rate=5e-3, weight_decay=0.1)
        return TreeDesign(depth=2, n_trees=16, leaves="linear", dropout=0.15), recipe
    recipe = replace(recipe, epochs=max(5, min(40, 50_000 // steps)), learning_rate=3e-3)
    return TreeDesign(depth=3, leaves="linear", dropout=0.1), recipe


class Preset(NamedTuple):
    architecture: Callable[[Problem, TreeDesign], Architecture]
    defaults: Callable[[Problem], tuple[TreeDesign, TreeRecipe]] = lambda problem: (TreeDesign(), TreeRecipe())


PRESETS = {
    "basic": Preset(_basic, _basic_defaults),
    "separated": Preset(_separated),
    # Without the bonus its gates saturate before the deep nodes have learned anything, and classes stay merged.
    "connected": Preset(_connected, lambda problem: (TreeDesign(), TreeRecipe(balance=0.1))),
    "sparse": Preset(_sparse),
    "ndf": Preset(_ndf),
}
