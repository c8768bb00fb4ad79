"""IODA's networks, and how each is trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hdm.engine.layers import Dense, Layer, ReLU, Sigmoid, Tanh
from hdm.errors import check_choice, check_real, check_sizes, check_whole
from hdm.models.recipe import Recipe

ACTIVATIONS: dict[str, list[Layer]] = {"relu": [ReLU()], "sigmoid": [Sigmoid()], "tanh": [Tanh()], "identity": []}


@dataclass(frozen=True)
class IodaDesign:
    """The network, and what is done before and beside its supervised training. The defaults are the authors' 2-1-1."""

    hidden_layer_sizes: Sequence[int] = (1024, 512, 64)
    activation: str = "sigmoid"
    n_input_layers: int = 2
    pretrain_link: bool = True
    n_output_layers: int = 1
    joint: bool = False
    tied: bool = False
    corruption: float = 0.0
    l1: float = 1e-5
    l2: float = 0.0
    pretrain_epochs: int | Sequence[int] = (200, 40)
    pretrain_learning_rate: float = 0.01
    input_weight: float = 1.0
    output_weight: float = 1.0
    fade: bool = True

    def __post_init__(self) -> None:
        check_sizes("hidden_layer_sizes", self.hidden_layer_sizes, 0)
        check_choice("activation", self.activation, ACTIVATIONS)
        for name in "pretrain_link", "joint", "tied", "fade":
            check_choice(name, getattr(self, name), (False, True))
        for name in "l1", "l2", "input_weight", "output_weight":
            check_real(name, getattr(self, name), 0)
        check_real("corruption", self.corruption, 0, 1)
        check_real("pretrain_learning_rate", self.pretrain_learning_rate, 0, ends="()")
        if len(self.epochs) != 2:
            raise ValueError(f"pretrain_epochs must be one number, or (first input layer, others); got {self.epochs}")
        for count in self.epochs:
            check_whole("pretrain_epochs", count, 1)
        self._check_setup()

    def _check_setup(self) -> None:
        inputs = check_whole("n_input_layers", self.n_input_layers, 0)
        outputs = check_whole("n_output_layers", self.n_output_layers, 0)
        wanted = f"n_input_layers={inputs} and n_output_layers={outputs}"
        if inputs + outputs > self.n_layers:
            raise ValueError(
                f"{wanted} pre-train {inputs + outputs} layers, and the network has {self.n_layers}: "
                "one more than hidden_layer_sizes; lower them, or add hidden layers"
            )
        if self.pretrain_link and inputs + outputs == self.n_layers:
            raise ValueError(f"{wanted} take all {self.n_layers} layers, and leave none for pretrain_link")
        if self.joint and self.pretrain_link:
            raise ValueError("pretrain_link is a phase of Algorithm 1, and joint=True trains in one phase")
        if self.joint and not inputs + outputs:
            raise ValueError("joint=True needs layers to share: set n_input_layers or n_output_layers")

    @property
    def n_layers(self) -> int:
        return len(self.hidden_layer_sizes) + 1

    @property
    def epochs(self) -> Sequence[int]:
        """Those of the first input layer's autoencoder, and of every other phase before the last."""
        given = self.pretrain_epochs
        return given if isinstance(given, Sequence) else (given, given)

    def layers(self, n_outputs: int, output: str) -> list[list[Layer]]:
        hidden = [[Dense(int(size)), *ACTIVATIONS[self.activation]] for size in self.hidden_layer_sizes]
        return [*hidden, [Dense(n_outputs), *ACTIVATIONS[output]]]


class IodaPreset(NamedTuple):
    design: IodaDesign
    recipe: Recipe
    bounded: bool  # whether inputs are scaled into [0, 1] and values into [-1, 1], or both to a deviation of 1


PAPER = IodaPreset(
    IodaDesign(),
    Recipe(epochs=300, batch_size=32, learning_rate=0.02, optimizer="sgd", patience=20),
    bounded=True,
)
_AUTO_DESIGN = IodaDesign((256, 256), "relu", 0, False, 0, l1=0.0, pretrain_epochs=10, pretrain_learning_rate=1e-3)


def auto(n: int) -> IodaPreset:
    """For `n` pairs of arrays. Small sets get smaller batches, and more epochs."""
    batch_size = min(128, max(16, n // 32))
    epochs = max(5, min(60, 20_000 * batch_size // n))
    return IodaPreset(_AUTO_DESIGN, Recipe(epochs, batch_size, 3e-3, "one_cycle", weight_decay=0.05), bounded=False)


def auto_faces(n: int) -> IodaPreset:
    """For `n` faces, each of which has a new box in every epoch."""
    recipe = Recipe(max(5, min(600, 500_000 // n)), 64, 1.5e-3, "one_cycle", weight_decay=0.5)
    return IodaPreset(_AUTO_DESIGN, recipe, bounded=False)
