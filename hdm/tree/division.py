"""One level's division: from its routers' outputs to the children that each pair goes on to, and back."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm.tree.gates import Exits, Gate, checked_forward
from hdm.tree.topology import Tree
from hdm_kernels.contract import Index


class Division(NamedTuple):
    scores: NDArray  # (pairs, widest arity), after pruning
    node: Index  # of each child that is kept, like the next two
    parent: Index  # the pair that it came from
    log_weight: NDArray
    backward: Callable[[Index, Index, NDArray], NDArray]
    """Takes some children's nodes and parents, and G, the sum of dL/d(log w) under each. Returns dL/d(logits)."""


def divide(tree: Tree, gate: Gate | None, logits: NDArray, node: Index, log_weight: NDArray, prune: float) -> Division:
    """Without a `gate`, the scores are the softmax of the logits and a 0."""
    from hdm.tree import routing

    if gate is not None:
        return _divide_by_gate(tree, gate, logits, node, log_weight, prune)
    scores, log_scores = routing.recommend(logits, node, tree.arity, prune)

    def backward(child: Index, parent: Index, below: NDArray) -> NDArray:
        return routing.recommend_backward(scores, node, tree.arity, tree.first_child, child, parent, below)

    return Division(scores, *routing.children(log_scores, node, log_weight, tree.arity, tree.first_child), backward)


def _divide_by_gate(
    tree: Tree, gate: Gate, logits: NDArray, node: Index, log_weight: NDArray, prune: float
) -> Division:
    from hdm.tree import routing

    arity = tree.arity[node]
    given, calls = np.zeros((len(node), arity.max())), []
    given[arity == 1, 0] = 1
    for count in np.unique(arity[arity > 1]):
        rows, columns = arity == count, logits.shape[1] if isinstance(gate, Exits) else count - 1
        given[rows, :count], gate_backward = checked_forward(gate, logits[rows, :columns], count)
        calls.append((rows, columns, count, gate_backward))

    pruned = given < prune
    pruned[np.arange(len(node)), given.argmax(axis=1)] = False
    kept = np.where(pruned, 0, given)
    total = kept.sum(axis=1, keepdims=True)
    scores = kept / total

    def backward(child: Index, parent: Index, below: NDArray) -> NDArray:
        """A kept child's weight is s_j / S, where S sums the kept scores. So dL/ds_j = G_j / s_j - sum(G) / S."""
        sums = np.zeros_like(kept)
        sums[parent, child - tree.first_child[node[parent]]] = below
        d_scores = (sums / np.where(kept > 0, kept, 1) - sums.sum(axis=1, keepdims=True) / total) * (kept != 0)
        d_logits = np.zeros_like(logits)
        for rows, columns, count, gate_backward in calls:
            d_logits[rows, :columns] = gate_backward(d_scores[rows, :count])
        return d_logits

    with np.errstate(divide="ignore"):
        log_scores = np.log(scores)
    return Division(scores, *routing.children(log_scores, node, log_weight, tree.arity, tree.first_child), backward)
