"""From an estimator's options and its preset to a plan and a recipe."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from hdm.engine.losses import Loss, NegativeLogLikelihood, SquaredError
from hdm.errors import check_choice, check_sizes
from hdm.models.presets import PRESETS, Design, Problem
from hdm.models.recipe import TreeRecipe
from hdm.tree.architecture import Architecture, Plan

Settings = TypeVar("Settings")


def resolve(options: Mapping[str, Any], problem: Problem, n_outputs: int) -> tuple[Plan, TreeRecipe]:
    """Fill in every option that is None from the preset. An option that would have no effect is an error."""
    check_choice("preset", options["preset"], PRESETS)
    preset, architecture = PRESETS[options["preset"]], options["architecture"]
    design, recipe = preset.defaults(problem)
    shaping, training = given(options, Design), given(options, TreeRecipe)
    if architecture is None:
        refuse("density" in shaping and options["preset"] != "sparse", "density applies to preset='sparse' only")
        architecture = preset.architecture(problem, replace(design, **shaping))
    else:
        refuse(
            not isinstance(architecture, Architecture),
            f"architecture must be an hdm.Architecture; got {architecture!r}",
        )
        refuse(shaping, f"{', '.join(shaping)} cannot be set beside architecture, which describes the whole model")

    if (sizes := options.get("decoder_layer_sizes")) is not None:
        check_sizes("decoder_layer_sizes", sizes, 1)
        n_outputs = sizes[0]
        if architecture.leaf is None:
            rule = training.setdefault("leaf_update", "gradient")
            refuse(rule != "gradient", "constant leaves under a decoder need leaf_update='gradient'")
    if "objective" not in training and architecture.leaf is None:
        # Constant distributions cannot cancel each other, and least squares is about the blend by definition.
        blends = problem.classifies or training.get("leaf_update") == "least_squares"
        training["objective"] = "blend" if blends else recipe.objective
    recipe = replace(recipe, **training)

    least_squares = recipe.leaf_update == "least_squares"
    refuse("leaf_update" in training and architecture.leaf is not None, "leaf_update applies to constant leaves only")
    refuse(least_squares and problem.classifies, "leaf_update='least_squares' applies to regression only")
    refuse(least_squares and recipe.objective != "blend", "leaf_update='least_squares' needs objective='blend'")
    refuse(
        (recipe.shift or recipe.flip) and not problem.is_image, "shift and flip apply to images only, and X is a table"
    )
    refuse(recipe.shift >= max(problem.shape[:2]), f"shift={recipe.shift} would move the images out of their frame")
    refuse("momentum" in training and recipe.optimizer != "sgd", "momentum applies to optimizer='sgd' only")
    refuse(
        not isinstance(options["loss"], Loss | None), f"loss must be an instance of hdm.Loss; got {options['loss']!r}"
    )
    refuse(problem.classifies and isinstance(options["loss"], SquaredError), "SquaredError is a loss for regression")
    refuse(
        not problem.classifies and isinstance(options["loss"], NegativeLogLikelihood),
        "NegativeLogLikelihood is a loss for classes",
    )
    return Plan(architecture, problem.shape, n_outputs, recipe.leaf_update == "gradient"), recipe


def given(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Return the options that are fields of `kind` and are set; a parameter grid may hold NumPy's scalars."""
    values = {field.name: options.get(field.name) for field in fields(kind)}
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in values.items()
        if value is not None
    }


def overridden(defaults: Settings, options: Mapping[str, Any]) -> Settings:
    return replace(defaults, **given(options, type(defaults)))  # type: ignore[type-var]


def refuse(condition: object, message: str) -> None:
    if condition:
        raise ValueError(message)
