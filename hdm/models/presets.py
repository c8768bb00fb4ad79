"""Ready-made architectures, and the recipe for each.

The paper gives its layer sizes in a figure only, so those here are reconstructed from its multiplication counts.
On a table, which the paper does not treat, its presets keep their wiring and use dense layers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from hdm.engine.layers import Conv, Dense, Dropout, Layer, MaxPool, ReLU, Shape, TernaryConv
from hdm.errors import check_choice
from hdm.models.recipe import TreeRecipe
from hdm.tree.architecture import Architecture
from hdm.tree.topology import Tree

LEAVES = ("constant", "linear", "network")
_SMALL_TABLE = 6000  # rows


class Problem(NamedTuple):
    """What a preset may know of the data."""

    shape: Shape
    n_samples: int
    classifies: bool

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3


@dataclass(frozen=True)
class Design:
    """The options that shape a preset's architecture. The defaults are the paper's."""

    depth: int = 7
    n_trees: int = 1
    leaves: str = "constant"
    dropout: float = 0.0
    density: float = 0.5

    def assemble(self, **parts: object) -> Architecture:
        check_choice("leaves", self.leaves, LEAVES)
        leaf = {"constant": None, "linear": [], "network": [Dense(64), ReLU()]}[self.leaves]
        return Architecture(Tree.full(self.depth, n_trees=self.n_trees), leaf=leaf, **parts)  # type: ignore[arg-type]

    @property
    def drop(self) -> list[Layer]:
        return [Dropout(self.dropout)] if self.dropout != 0 else []


def _separated(problem: Problem, design: Design) -> Architecture:
    image = [Conv(6, 5), MaxPool(), ReLU(), Conv(8, 5), MaxPool(), ReLU()]
    return design.assemble(router=[*(image if problem.is_image else [Dense(32), ReLU()]), *design.drop])


def _sparse(problem: Problem, design: Design) -> Architecture:
    def local_binary(channels: int) -> list[Layer]:
        return [TernaryConv(16, 5, design.density), ReLU(), Conv(channels, 1), MaxPool(), ReLU()]

    table = [TernaryConv(64, 1, design.density), ReLU(), Dense(32), ReLU()]
    return design.assemble(router=[*(local_binary(6) + local_binary(8) if problem.is_image else table), *design.drop])


def _connected(problem: Problem, design: Design) -> Architecture:
    if not problem.is_image:
        return design.assemble(mapping=[Dense(32), ReLU()], router=design.drop)
    node = [Conv(16, 3, padding="same"), ReLU()]
    return design.assemble(mapping=[[*node, MaxPool(), *node, MaxPool()], node], router=design.drop)


def _ndf(problem: Problem, design: Design) -> Architecture:
    image = [Conv(32, 5), MaxPool(), ReLU(), Conv(48, 5), MaxPool(), ReLU()]
    features = image if problem.is_image else [Dense(128), ReLU()]
    gates = Tree.full(design.depth, n_trees=design.n_trees).arity.astype(bool).sum()
    return design.assemble(stem=[*features, *design.drop, Dense(max(256, int(gates)))], gates="picked")


def _auto(problem: Problem, design: Design) -> Architecture:
    """One set of features that all paths share, which matters more than anything else, under light routers."""
    if not problem.is_image:  # each tree of a forest has its own features, or averaging them would gain little
        width = 256 if design.n_trees == 1 else 128
        features = [Dense(width), ReLU(), *design.drop] * 2
        return design.assemble(mapping=[features, []]) if design.depth else design.assemble(stem=features)
    stem: list[Layer] = []
    shape, width = problem.shape, 16 if problem.shape[2] == 1 else 32
    while not stem or max(shape[:2]) > 7:  # halve the image until it is small, with more channels from the third time
        size = min(3, shape[0] | 1), min(3, shape[1] | 1)
        padded = not stem or min(shape[:2]) < 12
        conv = Conv(min(64, width << max(0, len(stem) // 3 - 1)), size, padding="same" if padded else 0)
        shape = conv.output_shape(shape)
        pool = MaxPool((2 if shape[0] > 4 else 1, 2 if shape[1] > 4 else 1))
        stem, shape = [*stem, conv, pool, ReLU()], pool.output_shape(shape)
    return design.assemble(stem=[*stem, *design.drop])


def _auto_defaults(problem: Problem) -> tuple[Design, TreeRecipe]:
    """Chosen on validation splits of MNIST, Fashion-MNIST, Letter and Wine. Small sets get smaller batches."""
    batch_size = min(128, max(16, problem.n_samples // 32))
    steps = math.ceil(problem.n_samples / batch_size)
    recipe = TreeRecipe(batch_size=batch_size, schedule="cosine", objective="each", balance=0.1, tolerance=1e-3)
    if problem.is_image:
        shift = min(problem.shape[:2]) // 14 if problem.classifies else 0  # a value may well be a position
        batch_size = min(256, max(16, math.isqrt(problem.n_samples)))
        recipe = replace(recipe, epochs=30, batch_size=batch_size, learning_rate=5e-4 * batch_size**0.5, shift=shift)
        recipe = replace(recipe, schedule="one_cycle", weight_decay=0.05, balance=0.3)
        return Design(depth=2, leaves="network", dropout=0.1), recipe
    if problem.n_samples < _SMALL_TABLE:  # one network would overfit, and a forest of them costs little here
        recipe = replace(recipe, epochs=30, learning_rate=5e-3, weight_decay=0.1)
        return Design(depth=2, n_trees=16, leaves="linear", dropout=0.15), recipe
    recipe = replace(recipe, epochs=max(5, min(40, 50_000 // steps)), learning_rate=3e-3)
    return Design(depth=3, leaves="linear", dropout=0.1), recipe


class Preset(NamedTuple):
    architecture: Callable[[Problem, Design], Architecture]
    defaults: Callable[[Problem], tuple[Design, TreeRecipe]] = lambda problem: (Design(), TreeRecipe())


PRESETS = {
    "auto": Preset(_auto, _auto_defaults),
    "separated": Preset(_separated),
    # Without the bonus its gates saturate before the deep nodes have learned anything, and classes stay merged.
    "connected": Preset(_connected, lambda problem: (Design(), TreeRecipe(balance=0.1))),
    "sparse": Preset(_sparse),
    "ndf": Preset(_ndf),
}
