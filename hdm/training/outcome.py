"""What the training of a tree leaves."""

from typing import NamedTuple

from numpy.typing import NDArray

from hdm.models.frontier import Frontier
from hdm.models.tree_model import TreeModel
from hdm.options.trees import TreeRecipe
from hdm.training.loop import Record
from hdm_kernels.contract import Index


class Outcome(NamedTuple):
    """Of a ladder, the recipe and the history are those of its last rung."""

    model: TreeModel
    recipe: TreeRecipe
    history: list[Record]
    histograms: dict[int, Index]
    held_out: tuple[NDArray, NDArray] | None  # the targets of samples that were not trained on, and their predictions
    frontier: Frontier | None = None
    notes: tuple[str, ...] = ()  # on the choices that were made
