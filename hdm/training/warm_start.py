"""Going on from a fitted tree, whatever its kind of data: new classes, and a gentler recipe."""

import copy
import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hdm.inputs.notes import warn
from hdm.inputs.scaling import Scaling, Summary
from hdm.models import outputs
from hdm.models.predictor import Predictor
from hdm.models.tree_model import TreeModel
from hdm.options.declaration import refuse
from hdm.options.trees import TreeOptions, TreeRecipe
from hdm.training.fit import Problem
from hdm.training.tree_recipes import with_options
from hdm.tree.plan import Plan
from hdm_data.dataset import some
from hdm_kernels.contract import Index

GENTLER = 0.3  # the share of the first fit's learning rate; at the whole, a model forgets what the new data lack
_LEAST_BATCH = 16
_OUTGROWN = 2.5  # old deviations, by which new data typically differ from the old mean
_STARTED_WARM = "warm_start"  # in a recipe whose learning rate is that share already


def warn_of_ignored(inputs: Sequence[str]) -> None:
    if inputs:
        warn(f"the first fit had no use for {some(inputs)}, which a warm start ignores too; train afresh to use it")


def classes_after(start: Predictor, labels: NDArray) -> NDArray:
    """Return the model's classes together with the new ones, given the distinct labels of the new data."""
    classes = cast(outputs.Classes, start.output).classes
    kinds = {isinstance(label, str) for label in (*classes.tolist(), *labels.tolist())}
    refuse(
        len(kinds) > 1,
        f"y has labels such as {labels.tolist()[-1]!r}, and the model has classes such as {classes.tolist()[0]!r}; "
        "all must be text, or all numbers",
    )
    if len(absent := np.setdiff1d(classes, labels)):
        names = some(map(repr, absent.tolist()))
        warn(f"the new data have no sample of the class {names}, which the model will unlearn; mix some in")
    return classes if np.isin(labels, classes).all() else np.union1d(classes, labels)


def has_outgrown(scaling: Scaling, summary: Summary) -> NDArray:
    """Return whether the new data of each column lie far off the scale that the model knows."""
    with np.errstate(over="ignore", invalid="ignore"):
        reach = np.hypot(summary.mean - scaling.offset, summary.deviation) * scaling.scale
    return (reach > _OUTGROWN) & summary.varies


def values_after(start: Predictor, y: NDArray, summary: Summary) -> outputs.Values:
    """Return the model's form of the outputs, with a new scaling for each that has outgrown its own."""
    output = cast(outputs.Values, start.output)
    refuse(y[0].size != output.size, f"y has {y[0].size} outputs for a sample, and the model gives {output.size}")
    is_renewed = has_outgrown(output.scaling, summary) | (summary.varies & (output.scaling.scale == 0))
    is_negative = summary.low.min() < 0
    refuse(is_negative and output.power, "y has values below 0, which this model's log link cannot give; train afresh")
    scaling = Scaling(*np.where(is_renewed, Scaling.standard(summary), output.scaling))
    return replace(output, scaling=scaling, floored=output.floored and not is_negative)


def _rescale_outputs(model: TreeModel, old: Scaling, new: Scaling) -> None:
    """Change a model's last layers, so that it predicts under the new scaling what it did under the old."""
    model = model.decoder or model
    offset = new.apply(old.offset)
    factor = new.apply(old.undo(np.ones_like(offset))) - offset
    if model.table is not None:
        model.table = model.table * factor + offset
    arrays = {name: model.weights.arrays()[name].copy() for name in model.plan.output_arrays()}
    for array in arrays.values():
        outputs = array[:, : len(factor)]  # an exit's confidence may follow them
        outputs[...] = outputs * factor + offset if array.ndim == 2 else outputs * factor[:, None]
    model.weights.update(arrays)


def recipe_after(start: Predictor, options: TreeOptions, problem: Problem) -> TreeRecipe:
    """Return the last fit's recipe, with a batch that suits the new data and a lower rate; then the given options."""
    last = start.provenance.recipe
    saved = {field.name: last.get(field.name) for field in fields(TreeRecipe)}
    recipe = TreeRecipe(**{name: value for name, value in saved.items() if value is not None})
    batch_size = min(recipe.batch_size, max(_LEAST_BATCH, math.isqrt(problem.n_samples)))
    rate = recipe.learning_rate * (batch_size / recipe.batch_size) ** 0.5 * (1 if last.get(_STARTED_WARM) else GENTLER)
    recipe = replace(recipe, batch_size=batch_size, learning_rate=rate, patience=None, flips_in_turn=False)
    recipe = with_options(recipe, options, problem)
    plan = start.core.plan
    refuse(
        plan.architecture.leaf is None and plan.has_table == (recipe.leaf_update == "gradient"),
        f"a warm start keeps the model's kind of leaves, and leaf_update was {last.get('leaf_update')!r}",
    )
    return recipe


def records_after(
    start: Predictor, recipe: dict[str, Any], history: list[dict[str, Any]]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the recipe and the history to keep. The epochs count on from those before."""
    earlier = start.provenance.history
    later = [record | {"epoch": record["epoch"] + earlier[-1]["epoch"]} for record in history]
    return recipe | {_STARTED_WARM: True}, [*earlier, *later]


def model_after(
    start: Predictor, weights: dict[str, NDArray], problem: Problem, output: outputs.Classes | outputs.Values
) -> TreeModel:
    """Return a copy of the model with these weights, and with the new classes."""
    old = start.core
    arrays = {name: array.copy() for name, array in weights.items()}
    table = None if old.table is None else old.table.copy()
    n_outputs = old.plan.n_outputs
    if isinstance(output, outputs.Classes) and output.size > n_outputs:
        n_outputs = output.size
        places = np.searchsorted(output.classes, cast(outputs.Classes, start.output).classes)
        for name in old.plan.output_arrays():
            arrays[name] = _with_new_classes(arrays[name], places, n_outputs)
        if table is not None:
            table = _with_new_classes(table, places, n_outputs)
            table /= table.sum(axis=1, keepdims=True)
    plan = Plan(old.plan.architecture, problem.shape, n_outputs, trained_constants=table is None)
    model = TreeModel(plan, old.probabilities, arrays, table, copy.deepcopy(old.decoder))
    if isinstance(output, outputs.Values) and not output.power:  # a log link keeps its own unit
        earlier = cast(outputs.Values, start.output).scaling
        if not np.array_equal(earlier, output.scaling):
            _rescale_outputs(model, earlier, output.scaling)
    return model


def _with_new_classes(array: NDArray, places: Index, n_classes: int) -> NDArray:
    """A new class starts as the mean of the others. Entries after the classes, such as a confidence, stay last."""
    known, rest = array[:, : len(places)], array[:, len(places) :]
    widened = np.repeat(known.mean(axis=1, keepdims=True), n_classes, axis=1)
    widened[:, places] = known
    return np.concatenate([widened, rest], axis=1)
