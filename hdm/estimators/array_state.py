"""What a file holds of a fitted classifier or regressor."""

from typing import Any

import numpy as np

from hdm.errors import check_whole
from hdm.estimators.encoding import encode
from hdm.estimators.model_state import describe_model, restore_model
from hdm.estimators.samples import set_encoding
from hdm.estimators.trees import BaseDHM
from hdm.models.machine import SCORE_BINS
from hdm.models.scaling import Scaling
from hdm_data import TableEncoding
from hdm_kernels.contract import Host


def describe(model: Any) -> tuple[dict[str, Any], dict[str, Host]]:
    description, arrays = describe_model(model._fitted())
    description["input_shape"] = model.input_shape_
    description["feature_names"] = getattr(model, "feature_names_in_", np.array([])).tolist()
    description["table"] = model._encoding and model._encoding.to_json()
    description["target_name"] = model._target_name
    if model._classifies:
        description["classes"] = {"dtype": model.classes_.dtype.str, "values": _plain_labels(model.classes_)}
    else:
        arrays["targets"] = np.array(model._targets)
    if hasattr(model, "_target_shape"):
        description["target_shape"] = model._target_shape
    if isinstance(model, BaseDHM):
        description["histogram_steps"] = list(model.score_histograms_)
        arrays |= {"leaf_use": model.leaf_use_, "score_histograms": np.array(list(model.score_histograms_.values()))}
    return description, arrays


def _plain_labels(classes: Host) -> list[Any]:
    return encode((classes.astype(np.int64) if classes.dtype.kind in "mM" else classes).tolist())


def restore(model: Any, description: dict[str, Any], arrays: dict[str, Host]) -> None:
    is_tree = isinstance(model, BaseDHM)
    if is_tree == ("layers" in description) or "inputs" not in arrays:
        raise ValueError(f"its network is not that of a {type(model).__name__}")
    if not (is_tree and model._classifies):
        model._target_shape = _sizes("the output's size", description["target_shape"])
    if model._classifies:
        model.classes_ = np.array(description["classes"]["values"], description["classes"]["dtype"])
        n_outputs = len(model.classes_)
    else:
        n_outputs = int(np.prod(model._target_shape))
        model._targets = Scaling(*arrays.pop("targets").reshape(2, n_outputs))

    if len(shape := _sizes("the input's size", description["input_shape"])) not in (1, 3):
        raise ValueError(f"the input has shape {shape}")
    model.n_features_in_, model._encoding = shape[0], None
    if description.get("target_name") is not None:
        model._target_name = str(description["target_name"])
    if description.get("table"):
        set_encoding(model, TableEncoding.from_json(description["table"]))
        if (len(model._encoding.names),) != shape:
            raise ValueError(f"its table has {len(model._encoding.names)} inputs, and its network {shape}")
    elif description["feature_names"]:
        model.feature_names_in_ = np.array(description["feature_names"], object)
    if is_tree:
        histograms, leaf_use = arrays.pop("score_histograms").reshape(-1, SCORE_BINS), arrays.pop("leaf_use")
        model.score_histograms_ = dict(zip(description["histogram_steps"], histograms, strict=True))
    model._model = restore_model(description, arrays, shape, n_outputs, model._classifies)
    if is_tree:
        model.leaf_use_ = leaf_use.reshape(model.architecture_.tree.n_leaves)


def _sizes(name: str, sizes: list[Any]) -> tuple[int, ...]:
    return tuple(check_whole(name, size, 1) for size in sizes)
