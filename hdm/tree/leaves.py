"""What the leaves predict, and how that is blended."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Index


class Reached(NamedTuple):
    """The leaves that a walk reached, one entry for each (case, leaf)."""

    n_cases: int
    case: Index
    leaf: Index
    weight: NDArray  # eq. 3
    prediction: NDArray  # (entries, outputs)

    def per_case(self, values: NDArray) -> NDArray:
        return np.bincount(self.case, values, self.n_cases)

    def blend(self) -> NDArray:
        """Return each case's prediction: eqs. 2, 4 and 9."""
        from hdm.tree import routing

        return routing.weighted_sums(self.case, self.n_cases, self.weight, self.prediction)

    def blend_backward(self, gradient: NDArray) -> tuple[NDArray, NDArray]:
        """Given dL/d(blend) for each case, return dL/d(log weight) and dL/d(prediction) for each entry."""
        from hdm.tree import routing

        gradient = np.ascontiguousarray(gradient, np.float64)
        return routing.weighted_sums_backward(self.case, self.weight, self.prediction, gradient)

    def normalized(self) -> "Reached":
        """Scale the weights of each case to sum to 1, which they do not once bounded training has dropped some."""
        return self._replace(weight=self.weight / self.per_case(self.weight)[self.case])


def leaf_predictions(leaf: Index, outputs: NDArray | None, table: NDArray | None, probabilities: bool) -> NDArray:
    """Return the leaves' rows of the table or else their networks' outputs, which for classes go through a softmax."""
    if table is not None:
        return table.take(leaf, axis=0)
    from hdm.tree import routing

    assert outputs is not None
    return routing.softmax(outputs) if probabilities else outputs


def softmax_backward(probabilities: NDArray, gradient: NDArray) -> NDArray:
    return probabilities * (gradient - np.einsum("ij,ij->i", probabilities, gradient)[:, None])
