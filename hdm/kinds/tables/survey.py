"""A survey of a table by a few ordinary decision trees: at which values of which inputs the target changes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor

from hdm_kernels.contract import Index

_TREES, _LEAVES, _ROWS, _INPUT_SHARE = 12, 128, 5000, 0.5


class Splits(NamedTuple):
    """All of the trees' splits."""

    input: Index
    threshold: NDArray
    worth: NDArray  # the squared error that each removes, as a share of that of all


def survey(inputs: NDArray, targets: NDArray, threads: int) -> Splits:
    """`inputs` is (n, inputs), and `targets` is (n, outputs)."""
    forest = RandomForestRegressor(
        _TREES,
        max_leaf_nodes=_LEAVES,
        min_samples_leaf=3,
        max_features=_INPUT_SHARE,
        max_samples=min(_ROWS, len(inputs)),
        random_state=0,
        n_jobs=threads,
    )
    found = []
    for tree in (
        member.tree_ for member in forest.fit(inputs, targets.squeeze(1) if targets.shape[1] == 1 else targets)
    ):
        errors, divides = tree.impurity * tree.weighted_n_node_samples, tree.children_left >= 0
        worth = errors - errors[tree.children_left] - errors[tree.children_right]
        found.append([tree.feature[divides], tree.threshold[divides], np.maximum(worth[divides], 0)])
    input, threshold, worth = map(np.concatenate, zip(*found, strict=True))
    return Splits(input, threshold, worth / (worth.sum() or 1))
