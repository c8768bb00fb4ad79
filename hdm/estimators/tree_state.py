"""What a file holds of a fitted classifier or regressor, and of any machine."""

from typing import Any

import numpy as np

from hdm.engine.layers import Shape
from hdm.errors import check_whole
from hdm.estimators.dhm import DHMClassifier, DHMRegressor
from hdm.estimators.encoding import decode, encode
from hdm.estimators.trees import BaseDHM
from hdm.models.machine import SCORE_BINS, Machine
from hdm.models.scaling import Scaling
from hdm.tree.architecture import Plan
from hdm_kernels.contract import Host


def machine_arrays(machine: Machine) -> dict[str, Host]:
    others = {"leaves": machine.table, "inputs": machine.inputs}
    return machine.blocks | {name: np.array(part) for name, part in others.items() if part is not None}


def restore_machine(
    architecture: Any,
    shape: Shape,
    n_outputs: int,
    probabilities: bool,
    arrays: dict[str, Host],
    inputs: Scaling | None,
) -> Machine:
    table = arrays.pop("leaves").astype(np.float64) if "leaves" in arrays else None
    plan = Plan(decode(architecture), shape, n_outputs, trained_constants=table is None)
    return Machine(plan, probabilities, inputs, arrays, table)


def describe(model: BaseDHM) -> tuple[dict[str, Any], dict[str, Host]]:
    description: dict[str, Any] = {
        "architecture": encode(model.architecture_),
        "input_shape": model.input_shape_,
        "feature_names": getattr(model, "feature_names_in_", np.array([])).tolist(),
        "histogram_steps": list(model.score_histograms_),
    }
    arrays = machine_arrays(model._fitted()) | {
        "leaf_use": model.leaf_use_,
        "score_histograms": np.array(list(model.score_histograms_.values())),
    }
    if isinstance(model, DHMClassifier):
        description["classes"] = {"dtype": model.classes_.dtype.str, "values": _plain_labels(model.classes_)}
    elif isinstance(model, DHMRegressor):
        description["target_shape"] = model._target_shape
        arrays["targets"] = np.array(model._targets)
    return description, arrays


def _plain_labels(classes: Host) -> list[Any]:
    return encode((classes.astype(np.int64) if classes.dtype.kind in "mM" else classes).tolist())


def restore(model: BaseDHM, description: dict[str, Any], arrays: dict[str, Host]) -> None:
    if isinstance(model, DHMClassifier):
        model.classes_ = np.array(description["classes"]["values"], description["classes"]["dtype"])
        n_outputs = len(model.classes_)
    elif isinstance(model, DHMRegressor):
        model._target_shape = tuple(description["target_shape"])
        n_outputs = int(np.prod(model._target_shape))
        model._targets = Scaling(*arrays.pop("targets").reshape(2, n_outputs))

    shape = tuple(check_whole("the input's size", side, 1) for side in description["input_shape"])
    if len(shape) not in (1, 3):
        raise ValueError(f"the input has shape {shape}")
    model.n_features_in_ = shape[0]
    if description["feature_names"]:
        model.feature_names_in_ = np.array(description["feature_names"], object)
    histograms = arrays.pop("score_histograms").reshape(-1, SCORE_BINS)
    model.score_histograms_ = dict(zip(description["histogram_steps"], histograms, strict=True))

    leaf_use, inputs = arrays.pop("leaf_use"), Scaling(*arrays.pop("inputs"))
    model._machine = restore_machine(description["architecture"], shape, n_outputs, model._classifies, arrays, inputs)
    model.leaf_use_ = leaf_use.reshape(model.architecture_.tree.n_leaves)
