"""The options of the training loop, for any kind of model."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hdm.engine.schedules import SCHEDULES
from hdm.options.declaration import SWITCH, Group, choice_or_code, option, real, refuse, whole

if TYPE_CHECKING:
    from hdm.engine.optimizers import Optimizer


def _is_optimizer(value: object) -> bool:
    from hdm.engine.optimizers import Optimizer  # which brings NumPy

    return isinstance(value, type) and issubclass(value, Optimizer)


@dataclass(frozen=True)
class Recipe(Group):
    """How a model is trained. The defaults are those of the DHM paper (section 4.1)."""

    title = "training"
    from_preset = True

    epochs: int = option(50, whole(1), "Passes over the training data. More take longer, and usually score higher.")
    batch_size: int = option(500, whole(1), "The number of samples behind each step of the optimiser.")
    learning_rate: float = option(
        1e-3,
        real(0, ends="()"),
        "The size of the optimiser's steps, at their largest. Lower it if training diverges. Unless "
        "`optimizer` is given too, "
        "it is on Adam's scale, where 0.001 to 0.01 is usual.",
    )
    schedule: str | Callable[[float], float] = option(
        "constant",
        choice_or_code(SCHEDULES, "callable", callable),
        'How the learning rate changes. "cosine" and "linear" fall to 0; "one_cycle" and "triangle" do so after a '
        'short warm-up; "step" drops to a tenth at half of the run, and again at three quarters. In Python, also a '
        "function from the share of the run that is done to a factor on the rate.",
    )
    optimizer: "str | type[Optimizer]" = option(
        "adam",
        choice_or_code(("adam", "sgd", "muon"), "class", _is_optimizer),
        'The rule that turns gradients into steps. "muon" needs the fewest, at a learning rate near 0.02. In Python, '
        "also a subclass of `Optimizer`.",
    )
    momentum: float = option(
        0.9, real(0, 1), 'For "sgd" and "muon": the share of the last step that is carried into the next.'
    )
    weight_decay: float = option(
        0.0, real(0), "Each step shrinks the weights by this times the learning rate. Raise it against overfitting."
    )
    averaging: float = option(
        0.0,
        real(0, 1, "[]"),
        "The model is the mean of the weights over about this share of the latest steps, which evens out their noise.",
    )
    patience: int | None = option(
        None, whole(1), "Stop after this many epochs without a better validation score, and keep the best epoch."
    )
    rate_factor: float = 1.0
    """What the optimiser's rate is, as a multiple of `learning_rate`. It is no option; see `with_options`."""
    newton_steps: int = 5
    """Those by which Muon makes a direction orthogonal: 5, or 3, which cost half as much. It is no option either."""

    @property
    def optimizer_class(self) -> "type[Optimizer]":
        from hdm.engine.optimizers import OPTIMIZERS

        return OPTIMIZERS[self.optimizer] if isinstance(self.optimizer, str) else self.optimizer

    @property
    def has_momentum(self) -> bool:
        return self.optimizer_class.takes_momentum

    def refuse_idle_momentum(self, given: Container[str]) -> None:
        refuse("momentum" in given and not self.has_momentum, "momentum applies to optimizer='sgd' and 'muon' only")

    def rate(self, done: float) -> float:
        """Return the learning rate when this share of the steps is done."""
        schedule = SCHEDULES[self.schedule] if isinstance(self.schedule, str) else self.schedule
        return self.learning_rate * schedule(done)

    def steps(self, n_samples: int) -> int:
        return self.epochs * -(-n_samples // self.batch_size)


@dataclass(frozen=True)
class Validation(Group):
    title = "training"

    validation_fraction: float | None = option(
        None,
        real(0, 1),
        "The share of the samples that is kept out of training, and scored after each epoch or stage; "
        "0.1 if `patience` is set. With 0, nothing is trained only to get a score.",
    )


@dataclass(frozen=True)
class Hashing(Group):
    title = "training"

    digest: bool = option(
        False,
        SWITCH,
        "Keep a hash of each training sample, by which `hdm eval` tells them from new ones. Whoever has the model and "
        "a sample can then tell whether it was in training.",
    )


@dataclass(frozen=True)
class WarmStart(Group):
    """`hdm train --from MODEL` sets this."""

    warm_start: bool = option(
        False,
        SWITCH._replace(flag=None),
        "Let `fit` go on from the fitted model, if there is one. The data may have new classes or categories.",
    )
