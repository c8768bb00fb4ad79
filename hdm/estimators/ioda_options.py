"""The options that every IODA estimator takes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

from hdm.errors import check_choice
from hdm.estimators.inputs import held_share
from hdm.estimators.options import given, refuse
from hdm.models.ioda_presets import PAPER, IodaDesign, IodaPreset
from hdm.models.recipe import Recipe

IODA_OPTIONS = """preset : {"auto", "paper"}
        Our best, or the authors' recipe in its setup 2-1-1. Every option that is None takes the preset's value.
    hidden_layer_sizes : sequence of int
        The network has one layer more than this.
    activation : {"relu", "sigmoid", "tanh", "identity"}
    n_input_layers, pretrain_link, n_output_layers : int, bool, int
        The setup a-b-c: how many layers are pre-trained as encoders of the inputs; whether those in between are then
        trained to link the two codes; and how many are pre-trained, from the last backward, as decoders of the outputs.
    joint : bool
        Train eq. 1 in one phase, in place of Algorithm 1: those layers serve the autoencoders and the network at once.
    input_weight, output_weight : float
        The weights of the two reconstruction losses in the joint form.
    fade : bool
        Lower both weights evenly to 0 over the training.
    tied : bool
        Each autoencoder's decoder is the transpose of its encoder.
    corruption : float
        The share of its inputs that an input autoencoder gets as 0, and must restore.
    l1, l2 : float
        Penalties l1 |w| + l2 w^2 / 2 on the autoencoders' weights.
    pretrain_epochs : int, or (int, int)
        Of each phase before the last; or of the first input layer and of the others.
    pretrain_learning_rate : float
        Of the autoencoders.
    epochs, batch_size, learning_rate, schedule, optimizer, momentum, weight_decay, validation_fraction, patience
        As in `DHMRegressor`. Every phase stops early, on its own validation loss."""

_OF_AUTOENCODERS = {"tied", "l1", "l2", "pretrain_learning_rate"}
_OF_THE_JOINT_FORM = {"input_weight", "output_weight", "fade"}


@dataclass(repr=False, eq=False)
class IodaOptions:
    preset: str = "auto"
    _: KW_ONLY
    hidden_layer_sizes: Sequence[int] | None = None
    activation: str | None = None
    n_input_layers: int | None = None
    pretrain_link: bool | None = None
    n_output_layers: int | None = None
    joint: bool | None = None
    input_weight: float | None = None
    output_weight: float | None = None
    fade: bool | None = None
    tied: bool | None = None
    corruption: float | None = None
    l1: float | None = None
    l2: float | None = None
    pretrain_epochs: int | Sequence[int] | None = None
    pretrain_learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    schedule: str | None = None
    optimizer: str | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    validation_fraction: float | None = None
    patience: int | None = None

    def _held_share(self) -> float:
        """The authors held out 135 of 811 faces."""
        return held_share(self.validation_fraction, self.patience, 1 / 6 if self.preset == "paper" else 0.0)

    def _resolve(self, auto: IodaPreset, lone_inputs: bool, lone_outputs: bool) -> IodaPreset:
        """Fill in every option that is None, given which kinds of unpaired data there are."""
        check_choice("preset", self.preset, ("auto", "paper"))
        preset = PAPER if self.preset == "paper" else auto
        shaping, training = given(vars(self), IodaDesign), given(vars(self), Recipe)
        design = _design(preset.design, shaping, lone_inputs, lone_outputs)
        recipe = replace(preset.recipe if self._held_share() else replace(preset.recipe, patience=None), **training)
        refuse("momentum" in training and recipe.optimizer != "sgd", "momentum applies to optimizer='sgd' only")
        refuse(lone_inputs and not design.n_input_layers, "unpaired inputs train the input layers; n_input_layers is 0")
        refuse(
            lone_outputs and not design.n_output_layers,
            "unpaired outputs train the output layers; n_output_layers is 0",
        )
        return IodaPreset(design, recipe, preset.bounded)


def _design(base: IodaDesign, options: dict, lone_inputs: bool, lone_outputs: bool) -> IodaDesign:
    """A part of the setup that is not given takes the preset's value, as far as the given parts leave room for it."""
    sizes, joint = options.get("hidden_layer_sizes", base.hidden_layer_sizes), options.get("joint", False)
    room = len(sizes) + 1 if isinstance(sizes, list | tuple) else 0
    room -= sum(options[name] for name in ("n_input_layers", "n_output_layers") if isinstance(options.get(name), int))
    defaults: dict = {}
    for name, wanted in ("n_output_layers", lone_outputs), ("n_input_layers", lone_inputs):
        if name not in options:
            defaults[name] = max(0, min(room, max(getattr(base, name), int(wanted or joint is True))))
            room -= defaults[name]
    outputs = (defaults | options)["n_output_layers"]
    defaults["pretrain_link"] = base.pretrain_link and room > 0 and bool(outputs) and not joint
    defaults["corruption"] = 0.2 if joint else base.corruption
    design = replace(base, **defaults | options)

    autoencoders = design.n_input_layers + design.n_output_layers
    idle = {
        "applies to joint=True only": set() if design.joint else _OF_THE_JOINT_FORM,
        "does not apply to joint=True": {"pretrain_epochs", "pretrain_learning_rate"} if design.joint else set(),
        "needs n_input_layers": set() if design.n_input_layers else {"corruption", "input_weight"},
        "needs n_output_layers": set() if design.n_output_layers else {"output_weight"},
        "needs n_input_layers or n_output_layers": set() if autoencoders else _OF_AUTOENCODERS,
        "needs layers to pre-train": set() if autoencoders or design.pretrain_link else {"pretrain_epochs"},
    }
    for cause, names in idle.items():
        for name in sorted(names & options.keys()):
            refuse(options[name] != getattr(base, name), f"{name} {cause}")
    return design
