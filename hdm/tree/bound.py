"""Bounded training: leaving out the subtrees that cannot matter to a sample."""

import numpy as np
from numpy.typing import NDArray

from hdm.tree.plan import Plan
from hdm.tree.walk import Pairs
from hdm_kernels.contract import Index


class Bound:
    """Chooses the pairs that one walk keeps, and adds up what it drops.

    `best` (nodes, classes) is the most that any leaf under a node gives to each class, and `labels` has the class of
    each case. A single column of ones makes this a cut on the path weight alone.
    """

    def __init__(self, plan: Plan, tolerance: float, best: NDArray, labels: Index) -> None:
        self.tolerance, self.best, self.labels = tolerance, best, labels
        self.is_leaf = plan.tree.arity == 0
        self.free = self.is_leaf & plan.has_table
        self.found, self.dropped = np.zeros((2, len(labels)))

    def __call__(self, pairs: Pairs) -> Index:
        from hdm.tree import routing

        return routing.cut(
            pairs.node,
            pairs.case,
            np.exp(pairs.log_weight),
            self.best,
            self.labels,
            self.is_leaf,
            self.free,
            self.tolerance,
            self.found,
            self.dropped,
        )

    def dropped_share(self) -> NDArray:
        """Return, for each case, an upper limit on the share of its result that the walk left out."""
        return self.dropped / (self.found + self.dropped)
