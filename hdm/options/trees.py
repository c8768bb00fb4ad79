"""The options of trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hdm.errors import check_real
from hdm.options.declaration import (
    SWITCH,
    Group,
    Kind,
    Overrides,
    choice,
    choice_or_code,
    option,
    overrides,
    parse_count,
    real,
    refuse,
    sizes,
    whole,
)
from hdm.options.thresholds import THRESHOLD
from hdm.options.training import Hashing, Recipe, Validation, WarmStart

if TYPE_CHECKING:
    from hdm.engine.losses import Loss
    from hdm.tree.architecture import Architecture

ONE_PATH = 0.5
"""The threshold of pruning from which only a node's best child is left."""

_TENFOLD_STEPS = 600


@dataclass(frozen=True)
class TreeChoice(Group):
    title = "the model"

    preset: str = option(
        "auto",
        choice(("auto", "pretrained", "basic", "separated", "connected", "sparse", "ndf")),
        'A ready-made model and the way to train it. "auto" is our best for the data. "pretrained" is for few '
        'photos, and downloads two networks. "basic" is a full tree over shared features. The others are the papers\'.',
    )
    architecture: "Architecture | None" = option(
        None,
        Kind("Architecture"),
        "Your own tree and layers, in place of the preset's and of `depth`, `n_trees`, `leaves`, `dropout`, `density`.",
    )
    loss: "Loss | str | None" = option(
        None,
        choice_or_code(("squared", "absolute", "poisson", "gamma"), "Loss", lambda value: not isinstance(value, str)),
        'What training minimises. "absolute" predicts the median. "poisson" is for a table of counts, and "gamma" for '
        "one of costs. By default it is the negative log-likelihood or the squared error; for a table whose target "
        "has a long tail, what does best on held-out rows.",
    )


@dataclass(frozen=True)
class DataKind(Group):
    """The commands have flags of their own for these, since they also say how files are read."""

    kind: str = option(
        "auto",
        choice(("auto", "images", "table", "sound", "sensors"))._replace(flag=None),
        'What X is. "auto" takes an array for a table or for images, by its shape, unless it has a `sample_rate`.',
    )
    sample_rate: float | None = option(
        None,
        real(0, ends="()")._replace(flag=None),
        "The steps a second of recordings in arrays; files give their own. Changed after `fit`, it makes the model "
        "resample such arrays.",
    )


@dataclass(frozen=True)
class TreeSize(Group):
    title = "trees and cascades"
    from_preset = True

    depth: int = option(7, whole(0), "The decisions on the way from the root to a leaf. 0 is a plain network.")
    n_trees: int = option(1, whole(1), "The number of trees, whose predictions are averaged.")


@dataclass(frozen=True)
class TreeDesign(TreeSize):
    """What shapes a preset's architecture. The defaults are the DHM paper's."""

    title = "trees"

    leaves: str = option(
        "constant",
        choice(("constant", "linear", "network")),
        "What a leaf gives: one stored answer, a linear function of the features, or a small network's output.",
    )
    dropout: float = option(
        0.0, real(0, 1), "The share of the features that training sets to zero. Raise it against overfitting."
    )
    density: float = option(
        0.5, real(0, 1, "(]"), 'For the preset "sparse": the share of the entries in its fixed kernels that are not 0.'
    )


@dataclass(frozen=True)
class TreeRecipe(Recipe):
    title = "trees"

    objective: str = option(
        "blend",
        choice(("blend", "each")),
        "Take the loss of the leaves' weighted mean, as in the paper; or of each leaf, which keeps one path as good "
        "as all.",
    )
    leaf_update: str = option(
        "running",
        choice(("running", "full", "least_squares", "gradient")),
        "How constant leaves learn: as the mean of the targets that reach them, over recent batches or over a full "
        "pass after each epoch (eqs. 8 and 12); by least squares, for regression; or by gradient descent.",
    )
    tolerance: float = option(
        1e-4,
        real(0, 1),
        "Training skips a subtree that can add less than this share to a sample's result. 0 is exact, and slow.",
    )
    final_tolerance: float | None = option(
        None,
        Kind("float", flag=real(0, 1).flag),
        "Let `tolerance` rise tenfold every 600 steps, up to this. That saves time, and may cost a little accuracy.",
    )
    balance: float = option(
        0.0, real(0), "The weight of a bonus for using the leaves evenly. Raise it if the tree uses too few."
    )
    shift: int = option(
        0, whole(0), "Training moves each image at random, by up to this many pixels; or sound, by frames."
    )
    flip: bool = option(False, SWITCH, "Training mirrors half of the images. Not for digits or text.")
    flips_in_turn: bool = False
    """Whether each image is mirrored in every second epoch, which teaches more than chance does. It is no option."""
    rotation: float = option(0.0, real(0, 180, "[]"), "Training turns each image or box by up to this many degrees.")
    zoom: float = option(
        0.0, real(0, 1), "Training stretches or shrinks each side of an image, or a sound, by up to this share."
    )
    colour: float = option(
        0.0, real(0, 1), "Training changes each image's brightness, contrast and saturation by up to this share."
    )
    exposure: float = option(
        0.0,
        real(0, 1),
        "Training makes each image brighter or darker, by a factor of up to 1 plus this; or varies a timbre.",
    )
    label_smoothing: float = option(
        0.0, real(0, 1), "For classes: this share of each label is spread over all classes, which curbs overconfidence."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.final_tolerance is not None:
            check_real("final_tolerance", self.final_tolerance, self.tolerance, 1)
            refuse(not self.tolerance, "final_tolerance needs a tolerance above 0 to rise from")

    def tolerance_after(self, steps: int) -> float:
        """It rises by steps and not by shares of the run, since a short run never outgrows its young subtrees."""
        return min(self.final_tolerance or self.tolerance, self.tolerance * 10 ** min(steps / _TENFOLD_STEPS, 30))


@dataclass(frozen=True)
class Pruning(Group):
    title = "trees and cascades"

    prune: float = option(
        ONE_PATH,
        real(0, 1, "[]"),
        "Prediction skips a branch whose probability is below this: 0.5 takes one path, and 0 takes all. "
        "It can be changed after `fit`.",
    )


_BYTES = real(0, ends="()")._replace(flag={"type": parse_count, "metavar": "BYTES"})


@dataclass(frozen=True)
class Budget(Group):
    title = "trees"

    budget: float | None = option(
        None,
        real(0, ends="()")._replace(flag={"type": parse_count, "metavar": "N"}),
        'The mean multiplications that "auto" may spend on a sample, such as 2e5. Changed after `fit`, it moves the '
        "exits of a model of images.",
    )
    flash: float | None = option(
        None, _BYTES, 'The bytes of flash that the int8 export may take, with its code. "auto" designs within them.'
    )
    ram: float | None = option(
        None, _BYTES, "The bytes of RAM that the int8 export may take, apart from its input and output."
    )


@dataclass(frozen=True)
class Decoding(Group):
    title = "trees and cascades"

    decoder_layer_sizes: Sequence[int] | None = option(
        None,
        sizes(1),
        "For many outputs that depend on each other. With (16, 64), an autoencoder first learns a code of 16 numbers "
        "for them, through a layer of 64. The leaves then give codes, which its decoder turns into outputs.",
    )


@dataclass(frozen=True)
class ClassWeights(Group):
    title = "trees"

    class_weight: Any = option(
        None,
        Kind('"balanced" or dict', flag={"choices": ["balanced"]}),
        'A weight for each label. "balanced" gives every class the same total, so that rare ones are not ignored.',
    )


def _check_networks(name: str, value: Any) -> None:
    entries = value if isinstance(value, list | tuple) else [value]
    is_valid = entries and all(isinstance(entry, str) for entry in entries)
    refuse(not is_valid, f"{name} must be a folder, or a list of names on the Hugging Face Hub; got {value!r}")


@dataclass(frozen=True)
class Teaching(Group):
    title = "trees"

    pretrained: str | Sequence[str] | None = option(
        None,
        Kind("path or list of str", _check_networks, {"action": "append", "metavar": "FOLDER"}),
        "A folder of .safetensors files, or names on the Hugging Face Hub, in place of the usual pre-trained networks.",
    )
    teacher: Any = option(
        None,
        Kind('"auto" or fitted model', flag={"metavar": "MODEL"}),
        'A fitted model, whose answers for unlabelled samples and for varied images are learned too. "auto" trains a '
        "pre-trained network for that, which is no part of the result.",
    )


@dataclass(frozen=True)
class Deciding(Group):
    title = "trees"

    threshold: float | str | None = option(
        None,
        THRESHOLD,
        'For two classes: the probability from which the second is predicted; or a goal for that class, "f1", '
        '"recall=0.9" or "precision=0.9", which is met on held-out samples. "LABEL:recall=0.9" names the class. '
        "It can be changed after `fit`.",
    )


@dataclass(frozen=True)
class TreeOptions(
    TreeChoice, DataKind, Teaching, Budget, Decoding, Pruning, ClassWeights, Deciding, Validation, Hashing, WarmStart
):
    """All that a tree estimator's options say about its model."""

    design: Overrides[TreeDesign] = overrides(TreeDesign)
    recipe: Overrides[TreeRecipe] = overrides(TreeRecipe)

    def __post_init__(self) -> None:
        super().__post_init__()
        is_pretrained = self.preset == "pretrained"
        refuse(is_pretrained and self.architecture is not None, "architecture cannot be set beside preset='pretrained'")
        refuse(is_pretrained and self.teacher == "auto", "teacher='auto' is for a model without a pre-trained part")
        refuse(
            self.pretrained is not None and not self.uses_pretrained,
            "pretrained applies to preset='pretrained' and teacher='auto' only",
        )

    @property
    def uses_pretrained(self) -> bool:
        return self.preset == "pretrained" or self.teacher == "auto"

    @property
    def is_default(self) -> bool:
        """Whether the kind of data decides on the model."""
        return self.preset in ("auto", "pretrained") and self.architecture is None
