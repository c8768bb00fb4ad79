"""What a tree with exits can trade: its cost against its score, as its thresholds move."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Frontier:
    """The best settings of the thresholds on held-out samples, from the cheapest to the most accurate."""

    thresholds: NDArray  # (settings, exits)
    costs: NDArray  # mean multiplications, raised by their uncertainty so that new samples stay below them
    default: int  # the setting to use without a budget

    def within(self, budget: float | None) -> tuple[float, ...]:
        """Return the best thresholds whose mean cost is at most `budget`."""
        if budget is not None and budget < self.costs[0]:
            raise ValueError(
                f"budget={budget:,.0f} is below the {self.costs[0]:,.0f} multiplications of the first exit"
            )
        setting = self.default if budget is None else np.flatnonzero(self.costs <= budget)[-1]
        return tuple(self.thresholds[setting].tolist())

    def budgets(self, count: int) -> list[float]:
        """Return budgets that span all the settings, in equal ratios."""
        return np.geomspace(self.costs[0], self.costs[-1], count).tolist()

    def to_array(self) -> NDArray:
        return np.column_stack([np.arange(len(self.costs)) == self.default, self.costs, self.thresholds])

    @classmethod
    def from_array(cls, array: NDArray, n_exits: int) -> Self:
        if array.shape[1:] != (2 + n_exits,) or not len(array):
            raise ValueError("its frontier does not fit its exits")
        return cls(array[:, 2:].astype(np.float64), array[:, 1].astype(np.float64), int(array[:, 0].argmax()))
