"""From a tree estimator's options and data to an untrained model, its recipe, and what to train and validate on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from hdm.engine.losses import Loss, NegativeLogLikelihood, SquaredError
from hdm.inputs import checks, targets
from hdm.inputs.reading import InputFormat
from hdm.inputs.samples import Samples
from hdm.inputs.scaling import Scaling
from hdm.models.outputs import Classes, Values
from hdm.models.tree_model import TreeModel
from hdm.options.declaration import given, overridden, refuse
from hdm.options.trees import Decoding, Pruning, TreeChoice, TreeDesign, TreeRecipe
from hdm.training.array_task import Examples
from hdm.training.ioda import pretrain_decoder
from hdm.training.run import Run
from hdm.training.tree_presets import PRESETS, Problem
from hdm.training.tree_task import check_trainable
from hdm.tree.architecture import Architecture
from hdm.tree.gates import Exits
from hdm.tree.plan import Plan
from hdm_kernels.contract import Host, Index

Options = Mapping[str, Any]


class TreeSetup(NamedTuple):
    format: InputFormat
    scaling: Scaling
    output: Classes | Values
    model: TreeModel
    loss: Loss
    recipe: TreeRecipe
    training: Examples
    validation: Examples | None


def set_up(
    estimator: Any, classifies: bool, X: Any, y: Any, sample_weight: Any, rng: np.random.Generator, run: Run
) -> TreeSetup:
    """Check the data and the options, and change nothing in the estimator."""
    options = vars(estimator)
    overridden(Pruning(), options)
    targets.require_given(estimator, y)
    format, values = InputFormat.learn(X, type(estimator).__name__)
    weights = checks.read_weights(sample_weight, len(values))
    output, encoded, weights = (
        _read_labels(y, weights, options["class_weight"]) if classifies else _read_values(y, weights)
    )
    kept, held = _split(weights, encoded if classifies else None, options, rng)

    plan, recipe = resolve(options, Problem(format.shape, len(kept), classifies), output.size)
    check_trainable(plan, recipe)
    training_values = values if len(kept) == len(values) else values[kept]
    summary = run.summarize(training_values)
    run.trains_on(values, encoded, weights, *summary)
    scaling = Scaling.standard(summary)
    format = format.with_range(training_values, summary)

    relative = weights / weights.max()
    relative /= relative[weights > 0].mean()
    training = Examples(Samples(training_values, scaling), encoded[kept], relative[kept])
    validation = Examples(Samples(values[held], scaling), encoded[held], relative[held]) if len(held) else None
    model = TreeModel.draw(plan, classifies, rng)
    if sizes := options.get("decoder_layer_sizes"):
        model.decoder = pretrain_decoder(run.ops(0), training.targets, sizes, run.seed, run)
    return TreeSetup(
        format,
        scaling,
        output,
        model,
        loss_of(options, classifies, recipe.label_smoothing),
        recipe,
        training,
        validation,
    )


def loss_of(options: Options, classifies: bool, smoothing: float = 0.0) -> Loss:
    if options["loss"] is not None:
        return options["loss"]
    return NegativeLogLikelihood(smoothing) if classifies else SquaredError()


def _read_labels(y: Any, weights: Host, class_weight: Any) -> tuple[Classes | Values, Host, Host]:
    """Return the classes, each sample's position among them, and its weight."""
    y = targets.read_labels(y, len(weights))
    classes, positions = np.unique(y, return_inverse=True)
    if class_weight is not None:
        factors = compute_sample_weight(class_weight, y)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative; got {class_weight!r}")
        weights = weights * factors
    return Classes(classes), positions.astype(np.int64), weights


def _read_values(y: Any, weights: Host) -> tuple[Classes | Values, Host, Host]:
    """Return the form of the values, each sample's as a scaled row, and its weight."""
    y = targets.read_values("y", y, len(weights))
    rows = y.reshape(len(y), -1)
    scaling = Scaling.standard(targets.summarize_values(rows[weights > 0] if weights.any() else rows))
    return Values(y.shape[1:], scaling), scaling.apply(rows), weights


def _split(weights: Host, classes: Index | None, options: Options, rng: np.random.Generator) -> tuple[Index, Index]:
    """Return the samples to train on and to validate on. Those of no weight are in neither."""
    used = np.flatnonzero(weights)
    refuse(not len(used), "all sample weights are zero; at least one must be positive")
    fraction = checks.held_share(options["validation_fraction"], options["patience"])
    kept, held = checks.hold_out(len(used), fraction, rng, None if classes is None else classes[used])
    return used[kept], used[held]


def resolve(options: Options, problem: Problem, n_outputs: int) -> tuple[Plan, TreeRecipe]:
    """Fill in every option that is None from the preset. An option that would have no effect is an error."""
    choice = overridden(TreeChoice(), options)
    if choice.preset == "auto":
        choice = replace(choice, preset="basic")
    design, recipe = PRESETS[choice.preset].defaults(problem)
    architecture = _architecture(choice, design, given(options, TreeDesign), problem)
    training = given(options, TreeRecipe)

    if code := overridden(Decoding(), options).decoder_layer_sizes:
        n_outputs = code[0]
        if architecture.leaf is None:
            rule = training.setdefault("leaf_update", "gradient")
            refuse(rule != "gradient", "constant leaves under a decoder need leaf_update='gradient'")
    if "objective" not in training and architecture.leaf is None:
        # Constant distributions cannot cancel each other, and least squares is about the blend by definition.
        blends = problem.classifies or training.get("leaf_update") == "least_squares"
        training["objective"] = "blend" if blends else recipe.objective
    recipe = replace(recipe, **training)

    refuse("leaf_update" in training and architecture.leaf is not None, "leaf_update applies to constant leaves only")
    recipe.refuse_idle_momentum(training)
    _check_recipe(recipe, problem)
    _check_loss(choice.loss, problem)
    if training.get("label_smoothing"):
        refuse(not problem.classifies, "label_smoothing applies to classes only")
        refuse(choice.loss is not None, "label_smoothing applies to the default loss only")
        refuse(
            architecture.leaf is None and recipe.leaf_update != "gradient",
            "label_smoothing needs leaves that are networks, or leaf_update='gradient'",
        )
    if isinstance(architecture.gates, Exits) and not problem.classifies:
        refuse(
            architecture.gates.confidence == "gap",
            'values have no gap between classes; use Exits(confidence="learned")',
        )
    return Plan(architecture, problem.shape, n_outputs, recipe.leaf_update == "gradient"), recipe


def _architecture(choice: TreeChoice, design: TreeDesign, shaping: Options, problem: Problem) -> Architecture:
    if choice.architecture is None:
        refuse("density" in shaping and choice.preset != "sparse", "density applies to preset='sparse' only")
        return PRESETS[choice.preset].architecture(problem, replace(design, **shaping))
    refuse(
        not isinstance(choice.architecture, Architecture),
        f"architecture must be an hdm.Architecture; got {choice.architecture!r}",
    )
    refuse(shaping, f"{', '.join(shaping)} cannot be set beside architecture, which describes the whole model")
    return choice.architecture


def _check_recipe(recipe: TreeRecipe, problem: Problem) -> None:
    if recipe.leaf_update == "least_squares":
        refuse(problem.classifies, "leaf_update='least_squares' applies to regression only")
        refuse(recipe.objective != "blend", "leaf_update='least_squares' needs objective='blend'")
    moves = recipe.shift or recipe.flip
    refuse(moves and not problem.is_image, "shift and flip apply to images only, and X is a table")
    warps = recipe.rotation or recipe.zoom or recipe.colour
    refuse(warps and not problem.is_image, "rotation, zoom and colour apply to images only, and X is a table")
    refuse(recipe.shift >= max(problem.shape[:2]), f"shift={recipe.shift} would move the images out of their frame")


def _check_loss(loss: Loss | None, problem: Problem) -> None:
    refuse(not isinstance(loss, Loss | None), f"loss must be an instance of hdm.Loss; got {loss!r}")
    if problem.classifies:
        refuse(isinstance(loss, SquaredError), "SquaredError is a loss for regression")
    else:
        refuse(isinstance(loss, NegativeLogLikelihood), "NegativeLogLikelihood is a loss for classes")
