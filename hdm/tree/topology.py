"""The shape of a tree or a forest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hdm.errors import ArchitectureError, check_memory, check_whole
from hdm.pickling import PickledByPublicName
from hdm_data.limits import Limit
from hdm_kernels.contract import Index

_BYTES_A_NODE = 100
NODES = Limit("HDM_MAX_NODES", 2**22, "nodes")
DEPTH = Limit("HDM_MAX_DEPTH", 200, "levels")


class Tree(PickledByPublicName):
    """The shape of a tree, or of a forest. Nodes are numbered level by level, left to right, with the roots first.

    Parameters
    ----------
    arity : sequence of int
        How many children each node has, in that order; 0 for a leaf. `Tree.full` and `Tree.nested` write it for you.

    Attributes
    ----------
    n_trees, n_nodes, n_leaves, depth : int
    arity, first_child, parent, level, root : ndarray of shape (n_nodes,)
        The children of a node are adjacent. A root's parent is -1.
    leaves : ndarray of shape (n_leaves,)
        The node number of each leaf.

    Examples
    --------
    >>> hdm.Tree.full(3)
    <Tree: 1 of depth 3, 15 nodes, 8 of them leaves>
    >>> hdm.Tree.nested([[], [[], []]]) == hdm.Tree([2, 0, 2, 0, 0])
    True
    """

    def __init__(self, arity: Sequence[int] | Index) -> None:
        given = np.asarray(arity)
        if given.ndim != 1 or given.dtype.kind not in "iu" or not given.size or given.min() < 0:
            raise ArchitectureError("a tree's arity must be a list of whole numbers, 0 or more, one for each node")
        NODES.check(len(given), "the tree")
        self.arity: Index = np.minimum(given.astype(np.uint64), len(given)).astype(np.int64)
        self.n_nodes, self.n_trees = len(given), len(given) - int(self.arity.sum())
        self.first_child: Index = self.n_trees + np.cumsum(self.arity) - self.arity
        if (self.first_child <= np.arange(self.n_nodes)).any():
            raise ArchitectureError("the arity does not describe a tree: it names more children than there are nodes")
        self.parent: Index = np.concatenate([np.full(self.n_trees, -1), np.repeat(np.arange(self.n_nodes), self.arity)])
        self.leaves: Index = np.flatnonzero(self.arity == 0)
        self.n_leaves = len(self.leaves)

        self.levels = [slice(0, self.n_trees)]
        while (start := self.levels[-1].stop) < self.n_nodes:
            self.levels.append(slice(start, int(self.first_child[start])))
            DEPTH.check(len(self.levels) - 1, "the tree")
        self.depth = len(self.levels) - 1
        self.level: Index = np.repeat(np.arange(self.depth + 1), [nodes.stop - nodes.start for nodes in self.levels])
        self.root: Index = np.arange(self.n_nodes)
        for nodes in self.levels[1:]:
            self.root[nodes] = self.root[self.parent[nodes]]

    @classmethod
    def full(cls, depth: int, arity: int = 2, n_trees: int = 1) -> "Tree":
        """Return trees whose leaves all lie on one level.

        Parameters
        ----------
        depth : int
            The levels below the root. A binary tree of depth 7 has 128 leaves.
        arity : int, default=2
            The children of each node that is not a leaf.
        n_trees : int, default=1
            The trees in the forest.

        Returns
        -------
        Tree
        """
        depth, arity = check_whole("depth", depth, 0), check_whole("arity", arity, 1)
        widths = [check_whole("n_trees", n_trees, 1)]
        while len(widths) <= depth:
            widths.append(widths[-1] * arity)
            check_memory(
                f"a tree of depth {depth}, by level {len(widths) - 1},", max(widths[-1], depth) * _BYTES_A_NODE
            )
        NODES.check(sum(widths), f"a tree of depth {depth}")
        return cls(np.repeat([arity] * depth + [0], widths))

    @classmethod
    def nested(cls, *roots: Sequence[Any]) -> "Tree":
        """Return the trees in which each node is written as the list of its children.

        `Tree.nested([[], [[], [], []]])` is a root over a leaf and a node with three leaves.

        Parameters
        ----------
        *roots : list
            One for each tree.

        Returns
        -------
        Tree
        """
        nodes = list(roots)
        for node in nodes:
            if not isinstance(node, list | tuple):
                raise ArchitectureError(f"write each node as the list of its children, and a leaf as []; got {node!r}")
            nodes.extend(node)
        return cls([len(node) for node in nodes])

    def best_below(self, values: np.ndarray) -> np.ndarray:
        """Return for each node the maximum of `values`, of shape (n_leaves, ...), over the leaves under it."""
        from hdm.tree import routing

        best = np.full((self.n_nodes, *values.shape[1:]), -np.inf)
        best[self.leaves] = values
        routing.pass_maxima_up(best.reshape(self.n_nodes, -1), self.parent)
        return best

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and np.array_equal(self.arity, other.arity)

    def __hash__(self) -> int:
        return hash(self.arity.tobytes())

    def __getstate__(self) -> list[int]:
        return self.arity.tolist()

    def __setstate__(self, arity: list[int]) -> None:
        Tree.__init__(self, arity)

    def __repr__(self) -> str:
        return f"<Tree: {self.n_trees} of depth {self.depth}, {self.n_nodes} nodes, {self.n_leaves} of them leaves>"
