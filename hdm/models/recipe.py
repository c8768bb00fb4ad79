"""The settings of a training run."""

from dataclasses import dataclass

from hdm.engine.optimizers import OPTIMIZERS, SCHEDULES
from hdm.errors import check_choice, check_real, check_whole
from hdm.tree.objective import OBJECTIVES

LEAF_UPDATES = ("running", "full", "least_squares", "gradient")
_TENFOLD_STEPS = 600


@dataclass(frozen=True)
class Recipe:
    """What the training loop needs, for any kind of model. The defaults are those of the DHM paper's section 4.1."""

    epochs: int = 50
    batch_size: int = 500
    learning_rate: float = 1e-3
    schedule: str = "constant"
    optimizer: str = "adam"
    momentum: float = 0.9
    weight_decay: float = 0.0
    patience: int | None = None

    def __post_init__(self) -> None:
        check_whole("epochs", self.epochs, 1)
        check_whole("batch_size", self.batch_size, 1)
        check_real("learning_rate", self.learning_rate, 0, ends="()")
        check_choice("schedule", self.schedule, SCHEDULES)
        check_choice("optimizer", self.optimizer, OPTIMIZERS)
        check_real("momentum", self.momentum, 0, 1)
        check_real("weight_decay", self.weight_decay, 0)
        if self.patience is not None:
            check_whole("patience", self.patience, 1)

    def steps(self, n: int) -> int:
        return self.epochs * -(-n // self.batch_size)


@dataclass(frozen=True)
class TreeRecipe(Recipe):
    """What training a tree needs besides."""

    objective: str = "blend"
    leaf_update: str = "running"
    tolerance: float = 1e-4
    final_tolerance: float | None = None
    balance: float = 0.0
    shift: int = 0
    flip: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("objective", self.objective, OBJECTIVES)
        check_choice("leaf_update", self.leaf_update, LEAF_UPDATES)
        check_real("tolerance", self.tolerance, 0, 1)
        if self.final_tolerance is not None:
            check_real("final_tolerance", self.final_tolerance, self.tolerance, 1)
            if not self.tolerance:
                raise ValueError("final_tolerance needs a tolerance above 0 to rise from")
        check_real("balance", self.balance, 0)
        check_whole("shift", self.shift, 0)
        check_choice("flip", self.flip, (False, True))

    def tolerance_after(self, steps: int) -> float:
        """It rises by steps and not by shares of the run, since a short run never outgrows its young subtrees."""
        return min(self.final_tolerance or self.tolerance, self.tolerance * 10 ** min(steps / _TENFOLD_STEPS, 30))
