import pickle

import numpy as np
import pytest
from hypothesis import given

import hdm
from drawn import seeds, trees
from hdm.tree.plan import Plan


def test_nodes_are_numbered_level_by_level():
    tree = hdm.Tree.nested([[], [[], [], []]], [[]])
    assert tree.arity.tolist() == [2, 1, 0, 3, 0, 0, 0, 0]
    assert tree.parent.tolist() == [-1, -1, 0, 0, 1, 3, 3, 3]
    assert tree.root.tolist() == [0, 1, 0, 0, 1, 0, 0, 0]
    assert (tree.n_trees, tree.depth, tree.leaves.tolist()) == (2, 2, [2, 4, 5, 6, 7])
    assert pickle.loads(pickle.dumps(tree)) == tree != hdm.Tree.full(2)


def test_full_trees():
    assert (hdm.Tree.full(7).n_nodes, hdm.Tree.full(2, 3, 5).n_leaves, hdm.Tree.full(0).n_nodes) == (255, 45, 1)


@pytest.mark.parametrize(
    "arity", [[], [2, 0], [1, 1], [0, 0, 1], [-1], [2.0, 0, 0], [[1], [0]], [2**62, 2**62, 2**62, 2**62, 0]]
)
def test_an_arity_that_is_no_tree_is_refused(arity):
    with pytest.raises(hdm.ArchitectureError, match="arity"):
        hdm.Tree(arity)


@given(trees, seeds)
def test_best_below(tree, seed):
    values, expected = np.random.default_rng(seed).random((tree.n_leaves, 2)), np.zeros((tree.n_nodes, 2))
    for node, own in zip(tree.leaves, values, strict=True):
        while node >= 0:
            expected[node], node = np.maximum(expected[node], own), tree.parent[node]
    np.testing.assert_array_equal(tree.best_below(values), expected)


def test_best_below_passes_on_a_nan():
    np.testing.assert_array_equal(hdm.Tree.full(1).best_below(np.array([np.nan, 0.5])), [np.nan, np.nan, 0.5])


def test_picked_gates_take_different_features():
    plan = Plan(hdm.Architecture(hdm.Tree.full(4), stem=[hdm.Dense(15)], gates="picked"), (3,), 2)
    picks = [
        block.ravel() for name, block in plan.initialize(np.random.default_rng(0)).items() if name.endswith("terms")
    ]
    assert sorted(np.concatenate(picks)) == list(range(1, 16))


@pytest.mark.parametrize(
    "parts", [{"stem": hdm.ReLU()}, {"router": [hdm.ReLU]}, {"mapping": [hdm.ReLU(), [hdm.ReLU()]]}, {"leaf": "linear"}]
)
def test_parts_must_be_lists_of_layers(parts):
    with pytest.raises(hdm.ArchitectureError, match="must be a list of layers"):
        hdm.Architecture(hdm.Tree.full(1), **parts)
