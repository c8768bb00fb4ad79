"""Where a tree adds most, at equal cost a path: python -m bench.regimes MNIST FASHION TABLES WORK

Each tree is set beside a plain network of the same kind, whose last hidden layer is as wide as that cost allows.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import hdm
from bench.command import command_line
from bench.data import images, letter
from bench.markdown import header, row
from bench.results import Results
from hdm import Architecture, Conv, Dense, MaxPool, ReLU, Tree
from hdm.tree.plan import Plan


class Regime(NamedTuple):
    data: str
    depth: int
    build: Callable[[Tree, int], Architecture]  # from the tree, and the width of the last hidden layer
    width: int
    epochs: int


def dense(tree: Tree, width: int) -> Architecture:
    return Architecture(tree, stem=[Dense(width), ReLU()], leaf=[])


def convolutions_in_leaves(tree: Tree, width: int) -> Architecture:
    return Architecture(
        tree, stem=[Conv(8, 3), MaxPool(), ReLU()], leaf=[Conv(8, 3), MaxPool(), ReLU(), Dense(width), ReLU()]
    )


REGIMES = {
    "Letter, 26 classes: 16 shared features, linear leaves": Regime("letter", 7, dense, 16, 30),
    "MNIST: 12 shared features, linear leaves": Regime("mnist", 6, dense, 12, 10),
    "Fashion-MNIST: a convolution in each leaf": Regime("fashion", 3, convolutions_in_leaves, 16, 8),
}


def arrays(name: str, options: argparse.Namespace) -> tuple[Any, ...]:
    if name == "letter":
        return letter(options.tables)
    return *images(getattr(options, name), "train"), *images(getattr(options, name), "test")


def measure(regime: Regime, depth: int, options: argparse.Namespace) -> dict[str, Any]:
    X, y, *test = arrays(regime.data, options)
    shape = X.shape[1:] + (1,) * (X.ndim == 3)

    def cost(depth: int, width: int) -> float:
        return Plan(regime.build(Tree.full(depth), width), shape, len(set(y))).path_cost.multiplications

    width = next(width for width in range(regime.width, 999) if cost(depth, width) >= cost(regime.depth, regime.width))
    model = hdm.DHMClassifier(architecture=regime.build(Tree.full(depth), width), epochs=regime.epochs, random_state=0)
    model.set_params(shift=0, batch_size=256, learning_rate=0.02, balance=0.1, n_jobs=options.threads).fit(X, y)
    return {
        "accuracy": model.score(*test),
        "multiplications": model.multiplications(test[0]),
        "parameters": model.n_parameters_,
    }


def main() -> None:
    parser = command_line(__doc__, "mnist", "fashion", "tables", "work")
    options = parser.parse_args()
    results = Results(options.work / "regimes.jsonl")
    header("Regime", "Depth", "Accuracy", "Multiplications", "Parameters")
    for title, regime in REGIMES.items():
        for depth in 0, regime.depth:
            run = results.get(f"{title} {depth}", measure, regime, depth, options)
            row(
                title * (not depth),
                depth,
                f"{run['accuracy']:.2%}",
                f"{run['multiplications']:,.0f}",
                f"{run['parameters']:,}",
            )


if __name__ == "__main__":
    main()
