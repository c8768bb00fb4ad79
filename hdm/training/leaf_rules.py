"""Update rules for constant leaves. Each turns sums over samples into a new table, with the routers held fixed."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hdm.tree.leaves import Reached

_UNREACHED = 1e-200  # a leaf with less weight than this keeps its value
FLOOR = 1e-3
"""The share of each distribution that is spread evenly over the classes; eq. 8 multiplies, so a zero would stay."""


class Rule(Protocol):
    def sums(self, reached: Reached, targets: NDArray, weights: NDArray) -> NDArray:
        """Return sums (leaves, ...) over a batch, given the target and weight of each case."""

    def solve(self, sums: NDArray, table: NDArray) -> NDArray:
        """Return the new table."""

    def prior(self, table: NDArray) -> NDArray:
        """Return the sums of one sample at each leaf that agrees with `table`."""


def _ratio(sums: NDArray, totals: NDArray, table: NDArray) -> NDArray:
    return np.divide(sums, totals, out=table.copy(), where=totals > _UNREACHED)


def _routes(reached: Reached, n_leaves: int, weights: NDArray) -> sparse.coo_array:
    """Return (cases, leaves): the path weights, times each case's own weight."""
    entries = reached.weight * weights[reached.case], (reached.case, reached.leaf)
    return sparse.coo_array(entries, (reached.n_cases, n_leaves))


class Distributions:
    """Eq. 8, which counts each sample at a leaf by that leaf's posterior.

    A leaf that is trained on its own loss counts it by the path weight instead, which minimises that loss.
    """

    def __init__(self, n_leaves: int, posterior: bool, floor: float = FLOOR) -> None:
        self.n_leaves, self.posterior, self.floor = n_leaves, posterior, floor

    def sums(self, reached: Reached, targets: NDArray, weights: NDArray) -> NDArray:
        labels, n_classes, share = targets[reached.case], reached.prediction.shape[1], reached.weight
        if self.posterior:
            share = share * reached.prediction[np.arange(len(labels)), labels]
            share = share / reached.per_case(share)[reached.case]
        counts = np.bincount(
            reached.leaf * n_classes + labels, share * weights[reached.case], self.n_leaves * n_classes
        )
        return counts.reshape(self.n_leaves, n_classes)

    def solve(self, sums: NDArray, table: NDArray) -> NDArray:
        totals = sums.sum(axis=1, keepdims=True)
        return _ratio((1 - self.floor) * sums + self.floor * totals / table.shape[1], totals, table)

    def prior(self, table: NDArray) -> NDArray:
        return table


class Means:
    """Eq. 12: the mean of the targets, weighted by the path weight. A target that is NaN is left out."""

    def __init__(self, n_leaves: int) -> None:
        self.n_leaves = n_leaves

    def sums(self, reached: Reached, targets: NDArray, weights: NDArray) -> NDArray:
        known = ~np.isnan(targets)
        rows = np.hstack([np.where(known, targets, 0), known])
        return _routes(reached, self.n_leaves, weights).T @ rows

    def solve(self, sums: NDArray, table: NDArray) -> NDArray:
        return _ratio(sums[:, : table.shape[1]], sums[:, table.shape[1] :], table)

    def prior(self, table: NDArray) -> NDArray:
        return np.hstack([table, np.ones_like(table)])


class LeastSquares:
    """The leaves that minimise eq. 10, which eq. 12 does not.

    Routers start out undecided, which leaves the system nearly singular. So each leaf is pulled towards its value
    under eq. 12, by `ridge` times its own weight.
    """

    def __init__(self, n_leaves: int, ridge: float = 1e-4) -> None:
        self.means, self.ridge = Means(n_leaves), ridge

    def sums(self, reached: Reached, targets: NDArray, weights: NDArray) -> NDArray:
        routes = _routes(reached, self.means.n_leaves, np.sqrt(weights))
        return np.hstack([(routes.T @ routes).toarray(), self.means.sums(reached, targets, weights)])

    def solve(self, sums: NDArray, table: NDArray) -> NDArray:
        gram, weighted = sums[:, : len(table)], sums[:, len(table) :]
        start, totals = self.means.solve(weighted, table), weighted[:, -1]
        pull = np.diag(self.ridge * totals + 1e-12 * totals.sum())
        return start + np.linalg.solve(gram + pull, weighted[:, : table.shape[1]] - gram @ start)

    def prior(self, table: NDArray) -> NDArray:
        return np.hstack([np.eye(len(table)), self.means.prior(table)])
