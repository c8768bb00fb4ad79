"""The options of the training loop, for any kind of model."""

from dataclasses import dataclass

from hdm.engine.schedules import SCHEDULES
from hdm.options.declaration import Group, choice, option, real, whole


@dataclass(frozen=True)
class Recipe(Group):
    """How a model is trained. The defaults are those of the DHM paper (section 4.1)."""

    title = "training"
    from_preset = True

    epochs: int = option(50, whole(1), "Passes over the training data. More take longer, and usually score higher.")
    batch_size: int = option(500, whole(1), "The number of samples behind each step of the optimiser.")
    learning_rate: float = option(
        1e-3, real(0, ends="()"), "The size of the optimiser's steps, at their largest. Lower it if training diverges."
    )
    schedule: str = option(
        "constant",
        choice(SCHEDULES),
        'How the learning rate changes. "cosine" and "linear" fall to 0; "one_cycle" is a cosine after a short '
        'warm-up; "step" drops to a tenth at half of the run, and again at three quarters.',
    )
    optimizer: str = option("adam", choice(("adam", "sgd")), "The rule that turns gradients into steps.")
    momentum: float = option(0.9, real(0, 1), 'For "sgd": the share of the last step that is carried into the next.')
    weight_decay: float = option(
        0.0, real(0), "Each step shrinks the weights by this times the learning rate. Raise it against overfitting."
    )
    patience: int | None = option(
        None, whole(1), "Stop after this many epochs without a better validation score, and keep the best epoch."
    )

    def steps(self, n_samples: int) -> int:
        return self.epochs * -(-n_samples // self.batch_size)


@dataclass(frozen=True)
class Validation(Group):
    title = "training"

    validation_fraction: float | None = option(
        None,
        real(0, 1),
        "The share of the samples that is kept out of training, and scored after each epoch or stage; "
        "0.1 if `patience` is set.",
    )
